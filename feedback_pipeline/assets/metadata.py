"""Turning declared columns and summaries into what the Dagster UI shows."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from feedback_pipeline.schemas import Table
from feedback_pipeline.stage import ByAgent, Summary

_LINKS = {"run_url": dg.MetadataValue.url, "release_file": dg.MetadataValue.path}


def columns_of(table: Table, upstream: Mapping[str, Table], derived_from: Sequence[str]) -> dict[str, Any]:
    """The column schema and lineage. A column comes from its namesake upstream, or else from `derived_from`."""
    schema = [dg.TableColumn(name, str(dtype), description) for name, (dtype, description) in table.columns.items()]

    def sources(*names: str) -> list[dg.TableColumnDep]:
        pairs = ((asset, name) for asset, other in upstream.items() for name in names if name in other.columns)
        return [dg.TableColumnDep(dg.AssetKey(asset), name) for asset, name in pairs]

    lineage = {name: found for name in table.columns if (found := sources(name) or sources(*derived_from))}
    return {"dagster/column_schema": dg.TableSchema(schema), "dagster/column_lineage": dg.TableColumnLineage(lineage)}


def picture(title: str, png: bytes) -> dg.MetadataValue[str]:
    return dg.MetadataValue.md(f"![{title}](data:image/png;base64,{base64.b64encode(png).decode()})")


def metadata_of(summary: Summary) -> dict[str, Any]:
    fields = summary.model_dump(mode="json", exclude={"agents"})
    fields |= fields.pop("best", None) or {}
    shown = {
        name: _LINKS[name](v) if name in _LINKS else v for name, v in fields.items() if v not in (None, "", [], {})
    }
    for agent, own in (agents := summary.agents if isinstance(summary, ByAgent) else {}).items():
        shown |= {f"{agent}: " * (len(agents) > 1) + name: value for name, value in metadata_of(own).items()}
    return shown
