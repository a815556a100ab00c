"""Reading answers with the checks and the guards, and the measures that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl
from rapidfuzz.distance import Levenshtein

from feedback_pipeline.evaluation.checks import Check
from feedback_pipeline.evaluation.comparison import PATTERN, Difference, Paired, compare
from feedback_pipeline.evaluation.guards import Guard, Guards
from feedback_pipeline.evaluation.requests import PastRequest
from feedback_pipeline.evaluation.serving import Served
from feedback_pipeline.schemas.tries import TRIED_ANSWERS
from feedback_pipeline.text.words import TOKEN


@dataclass(frozen=True)
class Reading:
    request: PastRequest
    answer: str
    patterns: list[str]
    """The ids of those whose change it would still need."""
    guards: list[Guard]
    measures: Mapping[str, float | None] = field(default_factory=dict)
    """Whatever else is known of it, such as its cost."""
    is_text: bool = True
    """A tool call isn't, and has those measures alone."""


Pair = tuple[Reading, Reading]
"""Of the live release's answer to a request, and of the candidate's."""


class Criteria:
    """What answers are held to. `requests` are the desk's: any that are answered, and enough others to compare with."""

    def __init__(self, requests: Sequence[PastRequest], checks: Sequence[Check]) -> None:
        self.checks, self.agreed = checks, [check.agreed for check in checks if check.agreed]
        self._guards = Guards(requests, checks, self.agreed)

    def read(self, request: PastRequest, answer: str, served: Served, **measures: float | None) -> Reading:
        needed = [check.pattern_id for check in self.checks if check.is_needed(request, answer)]
        return Reading(request, answer, needed, self._guards.tripped(request, answer, served), measures)

    def _measures(self, reading: Reading) -> dict[str, float | None]:
        if not reading.is_text:
            return dict(reading.measures)
        flags = {"needs_edit": bool(reading.patterns or reading.guards)}
        flags |= {PATTERN + check.pattern_id: check.pattern_id in reading.patterns for check in self.checks}
        flags |= {guard.value: guard in reading.guards for guard in Guard}
        return {name: float(flag) for name, flag in flags.items()} | {
            "changes_needed": len(reading.patterns),
            "edit_distance": Levenshtein.normalized_distance(reading.answer, reading.request.sent),
            "length": len(TOKEN.findall(reading.answer)),
            **reading.measures,
        }

    def compare(self, pairs: Sequence[Pair]) -> list[Difference]:
        return compare([Paired(old.request.language, self._measures(old), self._measures(new)) for old, new in pairs])


def side_by_side(pairs: Sequence[Pair]) -> pl.DataFrame:
    rows = [
        {
            "content_hash": live.request.content_hash,
            "event_id": live.request.event_id,
            "request": live.request.given.request,
            "sent": live.request.sent,
            "live": live.answer,
            "candidate": candidate.answer,
            "live_needs": [*live.patterns, *map(str, live.guards)],
            "candidate_needs": [*candidate.patterns, *map(str, candidate.guards)],
        }
        for live, candidate in pairs
    ]
    return pl.from_dicts(rows, TRIED_ANSWERS.empty().drop("try_id", "agent_id", "release_id", "run_id").schema)
