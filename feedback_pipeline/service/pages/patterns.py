"""The recurring mistakes, each with the rules that address it."""

import polars as pl
from fastapi import APIRouter, Response

from feedback_pipeline.errors import UserError
from feedback_pipeline.patterns import triage
from feedback_pipeline.patterns.triage import TriageStatus
from feedback_pipeline.rules import dismissing, store
from feedback_pipeline.rules.store import RuleRecord, RuleStatus
from feedback_pipeline.service.visit import Form, PageNumber, Visiting, own_path
from feedback_pipeline.sql import queries

router = APIRouter()

PAGE = 50
_STANDING = ("active", "in_test", "approved", "draft", "rejected", "retired")


def rules_for(pattern_id: str, rules: list[RuleRecord]) -> list[RuleRecord]:
    """Its own and those that they went into, the furthest along first. A closed one only where none is open."""
    its_ids = {rule.rule_id for rule in rules if rule.pattern_id == pattern_id}
    found = [rule for rule in reversed(rules) if rule.rule_id in its_ids or its_ids.intersection(rule.replaces)]
    found.sort(key=lambda rule: _STANDING.index(rule.status))
    return [rule for rule in found if rule.status not in (RuleStatus.REJECTED, RuleStatus.RETIRED)] or found[:1]


@router.get("/patterns")
def patterns_page(visit: Visiting, page: PageNumber = 1, only: str = "", dismissed: bool = False) -> Response:
    rows = queries.recent_patterns(visit.home.tables, visit.home.settings.timezone)
    newest = rows.group_by("pattern_id").agg(pl.all().last(), rates=pl.col("rate"))
    wanted = newest.filter(pattern_id=only) if only else newest.filter(dismissed=dismissed)
    ranked = wanted.sort("week", pl.col("size") * pl.col("severity"), "pattern_id", descending=True)
    rules, shown = store.read(visit.home.decisions), ranked.slice(PAGE * (page - 1), PAGE).to_dicts()
    return visit.page(
        "patterns.html",
        patterns=[pattern | {"rules": rules_for(pattern["pattern_id"], rules)} for pattern in shown],
        decided=triage.standing(visit.home.decisions),
        counts={value: newest.filter(dismissed=value).height for value in (False, True)},
        has_agents=newest["agent_id"].n_unique() > 1,
        dismissed=dismissed,
        page=page,
        pages=-(-ranked.height // PAGE),
        only=only,
    )


@router.post("/patterns/{pattern_id}")
def decide(visit: Visiting, form: Form, pattern_id: str, back: str = "") -> Response:
    home = visit.home
    if form["action"] not in (TriageStatus.OPEN, TriageStatus.DISMISSED):
        raise UserError("That is no action of this page.")
    with home.decisions.lock:
        triage.require_seen(home.decisions, pattern_id, form["seen"])
        status = TriageStatus(form["action"])
        dismissing.decide(home.tables, home.decisions, pattern_id, status, visit.reviewer.name, form["reason"])
    home.publish_views()
    return visit.go(own_path(back, "/patterns"), "Saved.")
