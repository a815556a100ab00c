"""When a week of an asset is built: the one condition that the daemon, `run` and `status` all evaluate.

Dagster's own `data_version_changed` and `code_version_changed` compare with a cursor, so each caller would need its
own, and would miss what changed before its first look. `Unsynced` compares what the instance has recorded instead.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import Any

import dagster as dg

from feedback_pipeline.assets.failures import Failure
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.provenance import Partition, Provenance
from feedback_pipeline.assets.specs import Group, group_of
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import Home, exists, locate
from feedback_pipeline.storage import outcomes

Wanted = Mapping[str, Collection[date]]
"""The weeks to keep up to date, by the name of an asset or of a group."""


@dataclass(frozen=True)
class WeekState:
    """A week's assets that aren't stored as built from their present inputs and code."""

    week: date
    unsynced: set[dg.AssetKey] = field(default_factory=set)
    """The wanted ones that can be built."""
    failed: dict[dg.AssetKey, Failure] = field(default_factory=dict)
    blocked: list[dg.AssetKey] = field(default_factory=list)
    """The wanted ones that read, directly or not, something that failed."""


def week_states(
    home: Home, instance: dg.DagsterInstance, specs: Sequence[dg.AssetSpec], wanted: Wanted, failures: Iterable[Failure]
) -> Iterator[WeekState]:
    """Oldest first. `specs` has each asset after those that it reads. A failure stands until an input changes."""
    weeks = home.events.weeks()
    provenance = Provenance(instance, weeks)
    last_failures = {(key, failure.week): failure for failure in failures for key in failure.assets}
    stuck: set[Partition] = set()

    def is_up_to_date(spec: dg.AssetSpec, week: date) -> bool:
        version = provenance.version(spec.key, week)
        return provenance.is_synced(spec, week) and outcomes.holds(home.tables, spec.key.path[-1], week, version)

    for week in sorted(set(weeks) - set(home.events.expired_weeks())):
        state = WeekState(week)
        for spec in specs:
            is_wanted = week in wanted.get(spec.key.path[-1], wanted.get(group_of(spec), ()))
            failure = last_failures.get((spec.key, week))
            if stuck and not stuck.isdisjoint(provenance.inputs(spec, week)):
                stuck.add((spec.key, week))
                if is_wanted and not is_up_to_date(spec, week):
                    state.blocked.append(spec.key)
            elif failure and failure.timestamp > provenance.last_change(spec, week) and not is_up_to_date(spec, week):
                stuck.add((spec.key, week))
                state.failed[spec.key] = failure
            elif is_wanted and not is_up_to_date(spec, week):
                state.unsynced.add(spec.key)
        yield state


@dataclass(frozen=True)
class Scope:
    """What the daemon, or one command, keeps up to date."""

    wanted: Callable[[Home], Wanted]
    failures: Callable[[Home, dg.DagsterInstance], Iterable[Failure]]
    """Those that aren't to be tried again yet."""


@dataclass(frozen=True, eq=False)
class Backlog:
    home: HomeInfo
    specs: Sequence[dg.AssetSpec]
    scope: Scope

    def oldest(self, instance: dg.DagsterInstance) -> WeekState | None:
        if not exists(locate(self.home.address)):
            return None
        home = self.home.open()
        with home.place.glancing():
            return self._oldest_in(home, instance)

    def _oldest_in(self, home: Home, instance: dg.DagsterInstance) -> WeekState | None:
        wanted = self.scope.wanted(home)
        first_week = min(wanted.get(Group.EDITS, ()), default=date.max)
        if home.settings != self.home.settings or first_week < self.home.first_week:
            raise UserError(
                f"{home.address} has new settings or an earlier week. Reload its code location, or `run` again."
            )
        states = week_states(home, instance, self.specs, wanted, self.scope.failures(home, instance))
        return next((state for state in states if state.unsynced), None)


@lru_cache(maxsize=1)  # `view` is new for each evaluation of the graph
def _oldest(backlog: Backlog, view: Any) -> WeekState | None:
    return backlog.oldest(view.instance)


@dataclass(frozen=True)
class Unsynced(dg.AutomationCondition[dg.AssetKey]):
    """True in the oldest week that has something to build, and in no other, since later ones build on it."""

    backlog: Backlog
    or_upstream: bool = False

    @property
    def name(self) -> str:
        return "unsynced_or_upstream_unsynced" if self.or_upstream else "unsynced"

    def evaluate(self, context: dg.AutomationContext[dg.AssetKey]) -> dg.AutomationResult[dg.AssetKey]:
        state, keys = _oldest(self.backlog, context.asset_graph_view), {context.key}
        if self.or_upstream:
            keys |= context.asset_graph.get_ancestor_asset_keys(context.key)
        if not (state and keys & state.unsynced and context.partitions_def):
            return dg.AutomationResult(context, context.get_empty_subset())
        week = context.candidate_subset.compute_intersection_with_partition_keys({str(state.week)})
        return dg.AutomationResult(context, week)


def build_when_unsynced(backlog: Backlog) -> dg.AutomationCondition[dg.AssetKey]:
    """An asset waits for any input that may yet change, so a rebuild stops where rows stay the same."""
    may_change = Unsynced(backlog, or_upstream=True) & ~dg.AutomationCondition.will_be_requested()
    return Unsynced(backlog) & ~dg.AutomationCondition.any_deps_match(may_change)
