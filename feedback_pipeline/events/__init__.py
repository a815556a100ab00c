"""From a team's files to the raw store. Internal."""
