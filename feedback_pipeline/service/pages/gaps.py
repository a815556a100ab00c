"""The knowledge gaps: what to mend in the help centre, and what people have done about each."""

from datetime import date
from typing import Literal, get_args

from fastapi import APIRouter, Response

from feedback_pipeline.errors import UserError
from feedback_pipeline.gaps import deciding
from feedback_pipeline.gaps.wording import title
from feedback_pipeline.patterns import triage
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.service.progress import newest_built
from feedback_pipeline.service.visit import Form, Visiting, own_path
from feedback_pipeline.sql import queries

router = APIRouter()

Tab = Literal["open", "handled", "closed", "dismissed"]


@router.get("/gaps")
def gaps_page(visit: Visiting, status: Tab = "open", week: date | None = None) -> Response:
    tables = visit.home.tables
    week = week or newest_built(visit.home, KNOWLEDGE_GAPS)
    decided, rows = triage.standing(visit.home.decisions), queries.knowledge_gaps(tables, week)
    return visit.page(
        "gaps.html",
        gaps=[gap | {"title": title(gap)} for gap in rows.filter(status=status).to_dicts()],
        decided=decided,
        counts={name: rows.filter(status=name).height for name in get_args(Tab)},
        has_agents=rows["agent_id"].n_unique() > 1,
        status=status,
        week=week,
        weeks=tables.weeks(KNOWLEDGE_GAPS),
    )


@router.post("/gaps/{gap_id}")
def decide(visit: Visiting, form: Form, gap_id: str, back: str = "") -> Response:
    home, person = visit.home, visit.reviewer.name
    with home.decisions.lock:
        triage.require_seen(home.decisions, gap_id, form["seen"])
        if form["action"] == "reword":
            deciding.reword(home.tables, home.decisions, gap_id, form["text"], person)
        elif form["action"] in list(triage.TriageStatus):
            status = triage.TriageStatus(form["action"])
            deciding.decide(home.tables, home.decisions, gap_id, status, person, form["reason"])
        else:
            raise UserError("That is no action of this page.")
    home.publish_views()
    return visit.go(own_path(back, "/gaps"), "Saved.")
