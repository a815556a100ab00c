"""Turning declared columns and summaries into what the Dagster UI shows."""

import base64
from collections.abc import Mapping
from typing import Any

import dagster as dg

from feedback_pipeline.schemas import Table
from feedback_pipeline.stage import ByAgent, Summary

Metadata = dict[str, Any]


def column_schema(table: Table) -> dg.TableSchema:
    columns = table.columns.items()
    return dg.TableSchema([dg.TableColumn(name, str(dtype), description) for name, (dtype, description) in columns])


def picture(title: str, png: bytes) -> dg.MetadataValue[str]:
    return dg.MetadataValue.md(f"![{title}](data:image/png;base64,{base64.b64encode(png).decode()})")


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> Metadata:
    flat: Metadata = {}
    for name, value in fields.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}/")
        elif value not in (None, "", []):
            flat[prefix + name] = value
    return flat


def metadata_of(summary: Summary) -> Metadata:
    """Each count and figure is an entry of its own, such as `by_signal/noise`, which Dagster plots by week."""
    shown = _flattened(summary.model_dump(mode="json", exclude={"agents"}))
    if isinstance(summary, ByAgent):
        shown["agents"] = len(summary.agents)
        for agent, of_agent in summary.agents.items():
            shown |= _flattened(metadata_of(of_agent), f"{agent}/" if len(summary.agents) > 1 else "")
    return shown


def run_links(metadata: Mapping[str, Any], mlflow_url: str) -> Metadata:
    """A `run_url` for each `run_id`."""
    return {
        f"{name.removesuffix('_id')}_url": dg.MetadataValue.url(f"{mlflow_url}/#/runs/{run_id}")
        for name, run_id in metadata.items()
        if name.endswith("run_id")
    }
