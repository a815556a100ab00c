"""What the weekly assets declare in the same way: their groups, code versions, tables and checks.

Each is a `multi_asset` that can be subset, since Dagster runs the checks of no other kind of asset alone.
"""

from collections.abc import Iterable, Sequence
from enum import StrEnum

import dagster as dg

from feedback_pipeline import __version__
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.metadata import column_schema
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import Table
from feedback_pipeline.schemas.checks import MEANINGS, CheckName
from feedback_pipeline.schemas.table import DECLARED
from feedback_pipeline.settings import Settings

REVISION = 11
"""Part of every code version. Raise it when a stage gives other rows, so that each home builds them again."""
_GROUP_TAG = "feedback-pipeline/group"


class Group(StrEnum):
    """Of the weekly assets, in the order that `run --until` takes them."""

    EDITS = "edits"
    REPORT = "report"
    PATTERNS = "patterns"
    DATASETS = "datasets"
    TRAINING = "training"
    GATE = "gate"


def groups_until(last: Group) -> list[Group]:
    return list(Group)[: list(Group).index(last) + 1]


def weekly_out(
    home: HomeInfo,
    name: str,
    group: Group,
    *,
    kinds: set[str],
    settings: Settings,
    tables: Sequence[Table] = (),
    derived_from: Sequence[str] = (),
    description: str | None = None,
    code: str = "",
) -> dg.AssetOut:
    """`settings` has only the sections that the stage reads. The last of the `tables` is the one that the UI shows.

    A column that has no namesake upstream is shown as `derived_from` those columns. `code` is the stage's own version.
    """
    sections = settings.sections(*(vars(settings).keys() - {"timezone", "engine"}))
    metadata: dict[str, object] = {"settings": sorted(sections), "tables": [table.name for table in tables]}
    if tables:
        metadata |= {"dagster/column_schema": column_schema(tables[-1]), "derived_from": list(derived_from)}
    return dg.AssetOut(
        key=home.key(name),
        description=description,
        group_name=home.name(group),
        tags={_GROUP_TAG: group.value},
        kinds=kinds,
        code_version=digest(__version__, REVISION, code, sections),
        metadata=metadata,
        io_manager_key=home.io_manager_key,
        is_required=False,
    )


def check_specs(home: HomeInfo, asset: str, *names: CheckName) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(
            name.value, asset=home.key(asset), description=MEANINGS[name], blocking=True, partitions_def=home.weeks
        )
        for name in names
    ]


def tables_of(spec: dg.AssetSpec) -> list[Table]:
    return [DECLARED[name] for name in spec.metadata.get("tables", ())]


def group_of(spec: dg.AssetSpec) -> Group:
    return Group(spec.tags[_GROUP_TAG])


def keys_in(specs: Iterable[dg.AssetSpec], groups: Iterable[Group]) -> list[dg.AssetKey]:
    wanted = set(groups)
    return [spec.key for spec in specs if group_of(spec) in wanted]


def with_column_lineage(spec: dg.AssetSpec, specs: Iterable[dg.AssetSpec]) -> dg.AssetSpec:
    if not (tables := tables_of(spec)):
        return spec
    parents = {dep.asset_key for dep in spec.deps}
    upstream = {other.key: tables_of(other)[-1] for other in specs if other.key in parents and tables_of(other)}

    def sources(names: Iterable[str]) -> list[dg.TableColumnDep]:
        return [
            dg.TableColumnDep(key, name) for name in names for key, table in upstream.items() if name in table.columns
        ]

    lineage = {name: sources([name]) or sources(spec.metadata["derived_from"]) for name in tables[-1].columns}
    known = dg.TableColumnLineage({name: deps for name, deps in lineage.items() if deps})
    return spec.merge_attributes(metadata={"dagster/column_lineage": known})
