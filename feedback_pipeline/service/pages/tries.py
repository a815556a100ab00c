"""What `release try` found: candidates side by side, pattern by pattern, and the answers behind each figure."""

from dataclasses import dataclass, fields
from typing import Any

import polars as pl
from fastapi import APIRouter, HTTPException, Response

from feedback_pipeline.evaluation.comparison import ALL, PATTERN, Difference, is_share
from feedback_pipeline.home.folder import Home
from feedback_pipeline.presentation.terms import MEASURES
from feedback_pipeline.schemas import PATTERNS
from feedback_pipeline.schemas.tries import TRIED_ANSWERS, TRIES
from feedback_pipeline.service.visit import PageNumber, Visiting

router = APIRouter()

_SIDE_BY_SIDE, _ANSWERS = 4, 20


@dataclass(frozen=True)
class Line:
    """One measure, for each of the tries that has it."""

    measure: str
    by_try: dict[str, Difference]

    @property
    def is_share(self) -> bool:
        return is_share(self.measure)


def _names(home: Home) -> dict[str, str]:
    """Of each pattern, by its id and by its measure."""
    patterns = home.tables.scan(PATTERNS).sort("week").select("pattern_id", "name").collect()
    return {prefix + pattern_id: name for pattern_id, name in patterns.iter_rows() for prefix in ("", PATTERN)}


def _lines(rows: list[dict[str, Any]]) -> list[Line]:
    """Any change, then the commonest patterns, then the rest. What no answer has is left out."""
    found: dict[str, dict[str, Difference]] = {}
    for row in sorted(rows, key=lambda row: -row["live"]):
        difference = Difference(**{field.name: row[field.name] for field in fields(Difference)})
        found.setdefault(row["measure"], {})[row["try_id"]] = difference
    first, *rest = MEASURES
    measures = [first, *(measure for measure in found if measure.startswith(PATTERN)), *rest]
    lines = (Line(measure, found.get(measure, {})) for measure in measures)
    return [line for line in lines if line.measure == first or any(d.live or d.candidate for d in line.by_try.values())]


@router.get("/tries")
def tries_page(visit: Visiting, agent: str = "", page: PageNumber = 1) -> Response:
    every = visit.home.tables.scan(TRIES).filter(language=ALL).sort("tried_at", "try_id", descending=True).collect()
    agents = every["agent_id"].unique(maintain_order=True).to_list()
    agent = agent or next(iter(agents), "")
    tries = (
        every.filter(agent_id=agent)
        .group_by("try_id", maintain_order=True)
        .agg(pl.all().first(), most=pl.max("requests"))
    )
    shown = tries.slice(_SIDE_BY_SIDE * (page - 1), _SIDE_BY_SIDE)
    return visit.page(
        "tries.html",
        tries=shown.to_dicts(),
        lines=_lines(every.join(shown, on="try_id", how="semi").to_dicts()),
        names=_names(visit.home),
        agents=agents,
        agent=agent,
        page=page,
        pages=-(-tries.height // _SIDE_BY_SIDE),
    )


@router.get("/tries/{try_id}")
def answers_page(visit: Visiting, try_id: str, measure: str = "", page: PageNumber = 1) -> Response:
    """With a `measure`, the requests on which either answer has that fault."""
    tables = visit.home.tables
    if (tried := tables.scan(TRIES).filter(try_id=try_id).head(1).collect()).is_empty():
        raise HTTPException(404, "There is no such try.")
    answers = tables.scan(TRIED_ANSWERS).filter(try_id=try_id).collect()
    needs = pl.concat_list("live_needs", "candidate_needs")
    if measure:
        has_it = needs.list.contains(measure.removeprefix(PATTERN))
        answers = answers.filter(needs.list.len() > 0 if measure == "needs_edit" else has_it)
    return visit.page(
        "answers.html",
        tried=tried.row(0, named=True),
        answers=answers.slice(_ANSWERS * (page - 1), _ANSWERS).to_dicts(),
        names=_names(visit.home),
        measure=measure,
        page=page,
        pages=-(-answers.height // _ANSWERS),
    )
