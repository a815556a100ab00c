"""From an evaluated adapter to what is live: statistics, the gate and the release log. Internal."""
