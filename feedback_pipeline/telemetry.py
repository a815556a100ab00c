"""Keeps the libraries that the pipeline runs on from phoning home."""

import os

_SWITCHES = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",  # TRL reports through the Hub's client too
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def switch_off() -> None:
    """Call before importing those libraries: most read their switch once, on import."""
    os.environ.update(_SWITCHES)
