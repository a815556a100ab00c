"""A team's folder: its settings, weeks, tables, state and views. Internal."""

from feedback_pipeline import telemetry

# Every part of the pipeline, but not the client, imports this package.
telemetry.switch_off()
