"""From labelled edits to a dataset version: samples, splits, checks, DVC and exports. Internal."""
