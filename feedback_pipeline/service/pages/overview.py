"""The overview: is the assistant getting better, what is live or in test, and what needs me now."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from fastapi import APIRouter, Response

from feedback_pipeline.gaps.wording import counted, title
from feedback_pipeline.home.assembly import alerts_of, audit_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import RuleStatus
from feedback_pipeline.schemas import EDITS
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.service.progress import ReleaseCard, newest_built, release_cards, release_names, trend_of
from feedback_pipeline.service.rendering import url
from feedback_pipeline.service.visit import Visiting
from feedback_pipeline.sql import queries
from feedback_pipeline.weeks import WEEK

router = APIRouter()

_SHOWN_ALERTS = 5


@dataclass(frozen=True)
class Task:
    title: str
    detail: str
    link: str


def _tasks(home: Home, cards: list[ReleaseCard]) -> Iterator[Task]:
    """The most pressing first. A blocked audit is above them all, on every page."""
    testing = {card.agent for card in cards if card.stage in ("canary", "trial")}
    for card in cards:
        link = url("/release", agent=card.agent, name=card.name)
        if card.has_won:
            yield Task("Promote a release", f"{card.name} has won its trial, and waits for a person.", link)
        elif card.stage == "waiting" and card.agent not in testing and not home.settings.rollout.automatic_start:
            yield Task("Start a test", f"{card.name} waits for approval.", link)
    week = newest_built(home, KNOWLEDGE_GAPS)
    gaps = home.tables.scan(KNOWLEDGE_GAPS, [week] if week else []).filter(status="open").collect()
    for gap in gaps.top_k(1, by="edits").to_dicts():
        yield Task(
            f"Mend {counted(gaps.height, 'knowledge gap')}", f"{title(gap)}: {counted(gap['edits'], 'edit')}.", "/gaps"
        )
    rules = store.read(home.decisions)
    if drafts := [rule for rule in rules if rule.status == RuleStatus.DRAFT]:
        saved = max((rule.backtest.saving.saved_share for rule in drafts if rule.backtest), default=0)
        detail = f"One would save {saved:.0%} of the editing." if saved > 0 else "Each is for a recurring mistake."
        yield Task(f"Review {counted(len(drafts), 'draft')}", detail, "/rules?show=draft")
    if stuck := [rule for rule in rules if rule.status == RuleStatus.APPROVED and rule.obstacle]:
        yield Task(f"Unblock {counted(len(stuck), 'approved rule')}", stuck[0].obstacle or "", "/rules?show=in_force")
    if (week := newest_built(home, EDITS)) and (audit := audit_of(home).standing(week)).judged < audit.size:
        yield Task(
            "Audit the labels", f"{audit.judged} of {audit.size} rows of the week of {week} are judged.", "/audit"
        )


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
        tasks=list(_tasks(home, cards)),
        alerts=alerts[::-1][:_SHOWN_ALERTS],
    )
