"""When a week of an asset is built: the one condition that the daemon, `run` and `status` all evaluate.

Dagster's own `data_version_changed` and `code_version_changed` compare with a cursor, so each caller would need its
own, and would miss what changed before its first look. `Unsynced` compares what the instance has recorded instead.
"""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import dagster as dg

from feedback_pipeline.hashing import digest
from feedback_pipeline.home.folder import Home, open_home
from feedback_pipeline.storage import outcomes
from feedback_pipeline.weeks import WEEK

DATA_VERSION = "dagster/data_version"
_BUILT_FROM = "feedback-pipeline/built_from"
_EVENTS = (dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_OBSERVATION)
_TAGS_OF_EVENTS = WeakKeyDictionary[dg.DagsterInstance, dict[int, Mapping[str, str]]]()

Scope = Callable[[Home], Mapping[str, Collection[date]]]
"""The weeks to keep up to date, by the name of an asset or of a group."""


def weeks_read(dep: dg.AssetDep, week: date, weeks: list[date]) -> list[date]:
    first, last = (week + getattr(dep.partition_mapping, f"{side}_offset", 0) * WEEK for side in ("start", "end"))
    return [other for other in weeks if first <= other <= last]


class Provenance:
    """The versions that Dagster holds. A source or a skipped stage has an observation in place of a materialisation."""

    def __init__(self, instance: dg.DagsterInstance, weeks: list[date]) -> None:
        self._instance, self._weeks, self.tags = instance, weeks, cache(self._latest_tags)

    def _latest_tags(self, key: dg.AssetKey) -> dict[str, Mapping[str, str]]:
        instance, latest = self._instance, dict[str, int]()
        seen = _TAGS_OF_EVENTS.setdefault(instance, {})
        for kind, fetch in zip(_EVENTS, (instance.fetch_materializations, instance.fetch_observations), strict=True):
            ids = instance.get_latest_storage_id_by_partition(key, kind, set(map(str, self._weeks)))
            latest |= {week: number for week, number in ids.items() if number > latest.get(week, 0)}
            if new := list(set(ids.values()) - seen.keys()):
                for record in fetch(dg.AssetRecordsFilter(key, storage_ids=new), len(new)).records:
                    seen[record.storage_id] = (record.asset_event and record.asset_event.tags) or {}
        return {week: seen[number] for week, number in latest.items()}

    def version(self, key: dg.AssetKey, week: date) -> str:
        return self.tags(key).get(str(week), {}).get(DATA_VERSION, "")

    def _inputs(self, spec: dg.AssetSpec, week: date, is_provisional: bool) -> str:
        read = ((dep.asset_key, other) for dep in spec.deps for other in weeks_read(dep, week, self._weeks))
        versions = sorted((key.path, other, version) for key, other in read if (version := self.version(key, other)))
        return digest(spec.code_version, versions, is_provisional and time.time() // 3600)

    def tags_for(self, spec: dg.AssetSpec, week: date) -> Callable[[bool], dict[str, str]]:
        """Take it before the work starts, so that what arrives meanwhile leaves the week unsynced."""
        inputs = {is_provisional: self._inputs(spec, week, is_provisional) for is_provisional in (False, True)}
        return lambda is_provisional: {_BUILT_FROM: inputs[is_provisional]}

    def is_synced(self, spec: dg.AssetSpec, week: date) -> bool:
        built_from = self.tags(spec.key).get(str(week), {}).get(_BUILT_FROM)
        return any(built_from == self._inputs(spec, week, is_provisional) for is_provisional in (False, True))


def unsynced_weeks(
    home: Home, instance: dg.DagsterInstance, specs: list[dg.AssetSpec], wanted: Mapping[str, Collection[date]]
) -> Iterator[tuple[date, set[dg.AssetKey]]]:
    """Oldest first, each with the wanted assets that aren't stored as built from their present inputs and code."""
    known = Provenance(instance, weeks := home.events.weeks())
    for week in sorted(set(weeks) - set(home.events.expired_weeks())):
        own = [spec for spec in specs if week in wanted.get(spec.key.path[-1], wanted.get(str(spec.group_name), ()))]
        held = (s for s in own if outcomes.holds(home.tables, s.key.path[-1], week, known.version(s.key, week)))
        if keys := {spec.key for spec in own} - {spec.key for spec in held if known.is_synced(spec, week)}:
            yield week, keys


@lru_cache(maxsize=1)  # `view` is new for each evaluation of the graph
def _oldest_unsynced(view: Any, home: Callable[[], Home | None], scope: Scope) -> tuple[date, set[dg.AssetKey]]:
    specs = [node.to_asset_spec() for node in view.asset_graph.asset_nodes if node.automation_condition]
    found = unsynced_weeks(folder, view.instance, specs, scope(folder)) if (folder := home()) else iter(())
    return next(found, (date.min, set()))


@dataclass(frozen=True)
class Unsynced(dg.AutomationCondition[dg.AssetKey]):
    """True in the oldest unsynced week alone, since later ones build on it."""

    home: Callable[[], Home | None]
    scope: Scope
    or_upstream: bool = False

    @property
    def name(self) -> str:
        return "unsynced" + "_or_upstream_unsynced" * self.or_upstream

    def evaluate(self, context: dg.AutomationContext[dg.AssetKey]) -> dg.AutomationResult[dg.AssetKey]:
        week, keys = _oldest_unsynced(context.asset_graph_view, self.home, self.scope)
        own = {context.key, *(context.asset_graph.get_ancestor_asset_keys(context.key) if self.or_upstream else ())}
        if not (own & keys and context.partitions_def):
            return dg.AutomationResult(context, context.get_empty_subset())
        return dg.AutomationResult(
            context, context.candidate_subset.compute_intersection_with_partition_keys({str(week)})
        )


def build_when_unsynced(loaded: Home, scope: Scope) -> dg.AutomationCondition[dg.AssetKey]:
    """An asset waits for any input that may yet change, so a rebuild stops where rows stay the same."""

    def home() -> Home | None:
        """None while the definitions wait to be reloaded with new settings."""
        return now if (now := open_home(loaded.root)).settings == loaded.settings else None

    may_change = Unsynced(home, scope, or_upstream=True) & ~dg.AutomationCondition.will_be_requested()
    return Unsynced(home, scope) & ~dg.AutomationCondition.any_deps_match(may_change)


def in_the_background(condition: dg.AutomationCondition[dg.AssetKey]) -> dg.AutomationCondition[dg.AssetKey]:
    """The daemon leaves alone what is running, and tries what failed again each hour."""
    may_try = ~dg.AutomationCondition.execution_failed() | dg.AutomationCondition.cron_tick_passed("0 * * * *")
    return condition & ~dg.AutomationCondition.in_progress() & may_try
