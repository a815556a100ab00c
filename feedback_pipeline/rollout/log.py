"""The append-only release log. What is live, waiting and in test is whatever its entries add up to."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import BaseModel, Field, TypeAdapter

from feedback_pipeline.contract.release import Release, Test
from feedback_pipeline.rollout.kinds import OF_ONE_RULE, Stage, VerdictKind
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.schemas import DECISIONS, RELEASES, Table
from feedback_pipeline.settings import Rollout
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import LogEntry
from feedback_pipeline.storage.files import portable, rooted

GATE = "gate"
PARTS = ("model", "system_prompt", "adapter")
"""What a release has besides its rules."""
_WITH_THE_MODEL = ("model", "adapter", "base_model", "base_revision", "model_version")


class Candidate(BaseModel, frozen=True):
    """A release, and where it came from."""

    release: Release
    week: date
    run_id: str | None = None
    dataset_version: str | None = None
    given: tuple[str, ...] = ()
    """Those of the `PARTS` that it brings. The others are the live release's."""
    added_by: str | None = None
    replay: str | None = None
    """What offline evaluation predicted for the parts that it brings, or why it wasn't tried."""

    @property
    def parts(self) -> list[object]:
        return [getattr(self.release, name) for name in PARTS]

    @property
    def stem(self) -> str:
        """Its id without that of its rules."""
        return self.release.release_id.partition("+")[0]

    def built_on(self, live: "Candidate | None") -> Self:
        """With the parts that it doesn't bring as they are in `live`. A model or an adapter replaces either."""
        base = live or Candidate(release=Release(release_id=""), week=self.week)
        given = set(self.given or ["adapter"])  # 0.2 made no other part
        kept = [] if "system_prompt" in given else ["system_prompt"]
        origin = {}
        if not given & {"model", "adapter"}:
            kept += _WITH_THE_MODEL
            origin = base.model_dump(include={"run_id", "dataset_version"})
            if base.run_id:
                origin["week"] = base.week
        release = self.release.model_copy(update={name: getattr(base.release, name) for name in kept})
        return self.model_copy(update=origin | {"release": release})


class Decision(BaseModel, frozen=True):
    """The gate's verdict at one look."""

    kind: Literal["decision"] = "decision"
    decided_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    week: date
    release_id: str | None = None
    experiment: str | None = None
    stage: Stage
    verdict: VerdictKind
    reasons: list[str]
    metrics: dict[str, Any] = {}
    unmeasured: list[str] = []
    expired: bool = False


class ReleaseChange(BaseModel, frozen=True):
    """A release moves to another stage."""

    kind: Literal["change"] = "change"
    changed_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    stage: Stage
    candidate: Candidate
    test: Test | None = None
    """The stage that this change starts."""
    plan: Plan | None = None
    """What its test is judged by, from the canary's start until the watch on the live release ends."""
    experiment: str | None = None
    verdict: VerdictKind | None = None
    actor: str = GATE
    reasons: list[str]

    def plan_or(self, settings: Rollout) -> Plan:
        """An override has no plan, and nor has a test that 0.2 started."""
        return self.plan or Plan.of(settings, unit=self.test and self.test.unit)


Entry = Decision | ReleaseChange
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])


@dataclass
class State:
    promoted: list[ReleaseChange] = field(default_factory=list)
    """Each promotion that hasn't been rolled back, oldest first."""
    waiting: Candidate | None = None
    testing: ReleaseChange | None = None
    changes: list[ReleaseChange] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    """The last verdict on each stage of each release."""

    @property
    def live(self) -> Candidate | None:
        return self.promoted[-1].candidate if self.promoted else None

    @property
    def served(self) -> list[Candidate]:
        """Each candidate that has met users, once for each stage."""
        return [change.candidate for change in self.changes if change.stage in (Stage.CANARY, Stage.TRIAL, Stage.LIVE)]

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Decision):
            self.decisions.append(entry)
            return
        self.changes.append(entry)
        if entry.stage in OF_ONE_RULE:
            return
        if self.waiting == entry.candidate:
            self.waiting = None
        if self.testing and self.testing.candidate == entry.candidate:
            self.testing = None
        if entry.stage == Stage.WAITING:
            self.waiting = entry.candidate
        elif entry.stage == Stage.LIVE:
            self.promoted.append(entry)
        elif entry.stage == Stage.ROLLED_BACK and self.live == entry.candidate:
            self.promoted.pop()
        elif entry.test:
            self.testing = entry


def _entry(decisions: Decisions, row: LogEntry) -> Entry:
    return _ENTRY.validate_json(rooted(row.entry, decisions.place.address))


def states(decisions: Decisions, agent: str | None = None) -> dict[str, State]:
    found: defaultdict[str, State] = defaultdict(State)
    for row in decisions.standing_log(agent):
        found[row.agent_id].add(_entry(decisions, row))
    return dict(sorted(found.items()))


def read(decisions: Decisions, agent: str) -> State:
    return states(decisions, agent).get(agent, State())


def looks(decisions: Decisions, agent: str, release_id: str | None) -> list[Decision]:
    """Every verdict on a release's tests."""
    rows = (decisions.read(LogEntry, agent_id=agent, subject=f"{release_id} {stage}") for stage in ("canary", "trial"))
    return [Decision.model_validate_json(row.entry) for of_stage in rows for row in of_stage]


def append(decisions: Decisions, agent: str, *entries: Entry) -> None:
    subjects = [f"{e.release_id} {e.stage}" if isinstance(e, Decision) else None for e in entries]
    texts = [portable(entry.model_dump_json(), decisions.place.address) for entry in entries]
    decisions.save(*(LogEntry(agent, *row) for row in zip(texts, subjects, strict=True)))


def live_release(decisions: Decisions, agent: str) -> Release | None:
    live = read(decisions, agent).live
    return live.release if live else None


def snapshot(decisions: Decisions) -> None:
    """Bring the `decisions` and `releases` views up to date."""
    rows: dict[Table, list[dict[str, Any]]] = {DECISIONS: [], RELEASES: []}
    with decisions.lock:
        for row in decisions.read(LogEntry):
            if isinstance(entry := _entry(decisions, row), Decision):
                rows[DECISIONS].append(vars(entry) | {"agent_id": row.agent_id, "metrics": json.dumps(entry.metrics)})
            else:
                release = entry.candidate.release
                more = {"agent_id": row.agent_id, "rule_ids": [rule.rule_id for rule in release.rules]}
                rows[RELEASES].append(dict(entry) | dict(entry.candidate) | dict(release) | more)
        for table, found in rows.items():
            shown = [[row[name] for name in table.columns] for row in found]
            decisions.snapshots.write(table, pl.DataFrame(shown, schema=table.schema, orient="row"))
