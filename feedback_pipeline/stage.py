"""What a stage gives back: its frames, and a typed summary of what it did."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import polars as pl
from pydantic import BaseModel

from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import Table

Counts = dict[str, int]


class Summary(BaseModel):
    """Counts and ids, never users' text. Its fields are the asset's metadata, and `run` prints its lines."""

    warning: str | None = None

    def lines(self) -> Iterator[str]:
        yield from ()

    def text(self) -> list[str]:
        return [*self.lines(), f"warning: {self.warning}"] if self.warning else list(self.lines())


S = TypeVar("S", bound=Summary)


class ByAgent(Summary, Generic[S]):
    agents: dict[str, S] = {}
    skipped_agents: dict[str, str] = {}

    def lines(self) -> Iterator[str]:
        said = {agent: summary.text() for agent, summary in self.agents.items()}
        said |= {agent: [f"skipped: {reason}"] for agent, reason in self.skipped_agents.items()}
        yield from (f"{agent}: {line}" if len(said) > 1 else line for agent, lines in said.items() for line in lines)


@dataclass(frozen=True)
class Result:
    """The value of a weekly asset."""

    summary: Summary = field(default_factory=Summary)
    frames: Mapping[Table, pl.DataFrame | pl.LazyFrame] = field(default_factory=dict)
    documents: Mapping[str, str] = field(default_factory=dict)
    """Texts to store, by their path in the home."""
    skipped: str | None = None
    is_provisional: bool = False
    """An endpoint left the work unfinished, so it holds for the hour and is then done again."""

    def scan(self, table: Table) -> pl.LazyFrame:
        return self.frames[table].lazy()

    @cached_property
    def _totals(self) -> dict[Table, tuple[int, int]]:
        """Each table's number of rows, and the sum of their hashes."""
        totals = pl.len(), pl.struct(pl.all()).hash().sum()
        return {table: self.scan(table).select(*table.columns).select(totals).collect().row(0) for table in self.frames}

    def rows(self, table: Table) -> int:
        return self._totals[table][0]

    @property
    def data_version(self) -> str:
        """A hash of the rows in any order, or without tables, of the summary."""
        content = list(self._totals.values()) or self.summary.model_dump(mode="json", serialize_as_any=True)
        return digest(content, dict(self.documents), self.skipped)


def by_agent(outcomes: Mapping[str, Summary | str], without_agents: str) -> Result:
    """A text says why an agent was skipped. The stage is skipped if every agent was."""
    reasons = {agent: outcome for agent, outcome in outcomes.items() if isinstance(outcome, str)}
    if agents := {agent: outcome for agent, outcome in outcomes.items() if isinstance(outcome, Summary)}:
        return Result(ByAgent(agents=agents, skipped_agents=reasons))
    return Result(skipped="; ".join(dict.fromkeys(reasons.values())) or without_agents)


def listed(counts: Counts) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items(), key=lambda item: -item[1]))
