"""The overview: is the assistant getting better, what is live or in test, and what needs me now."""

from datetime import UTC, datetime

from fastapi import APIRouter, Response

from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.report.tasks import tasks_of
from feedback_pipeline.rollout import log
from feedback_pipeline.schemas import EDITS
from feedback_pipeline.service.progress import newest_built, release_cards, release_names, trend_of
from feedback_pipeline.service.visit import Visiting
from feedback_pipeline.sql import queries
from feedback_pipeline.weeks import WEEK

router = APIRouter()

_SHOWN_ALERTS = 5


@router.get("/")
def overview_page(visit: Visiting) -> Response:
    home, states = visit.home, log.states(visit.home.decisions)
    totals = queries.totals_by_release(home.tables, home.settings.timezone)
    cards = [card for agent, state in states.items() for card in release_cards(agent, state, home.settings.rollout)]
    cards = [card for card in cards if card.is_current]
    since = (datetime.now(UTC) - WEEK).isoformat()
    # Gaps are among the tasks for as long as they are open.
    alerts = [
        alert for alert in alerts_of(home).unresolved() if alert.seen_at > since and alert.kind != "knowledge_gap"
    ]
    trends = {
        str(agent): trend_of(agent_totals, states.get(str(agent), log.State()), release_names(home))
        for (agent,), agent_totals in totals.group_by("agent_id", maintain_order=True)
    }
    return visit.page(
        "overview.html",
        trends=trends,
        cards=cards,
        has_agents=len({*trends, *states}) > 1,
        tasks=tasks_of(home.tables, home.decisions, home.settings, newest_built(home, EDITS)),
        alerts=alerts[::-1][:_SHOWN_ALERTS],
    )
