"""The recurring mistakes, each with the rules that address it."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query, Response

from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import RuleRecord, RuleStatus
from feedback_pipeline.service.visit import Visiting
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
def patterns_page(visit: Visiting, page: Annotated[int, Query(ge=1, le=100_000)] = 1, only: str = "") -> Response:
    rows = queries.recent_patterns(visit.home.tables, visit.home.settings.timezone)
    newest = rows.group_by("pattern_id").agg(pl.all().last(), rates=pl.col("rate"))
    newest = newest.filter(pattern_id=only) if only else newest
    ranked = newest.sort("week", pl.col("size") * pl.col("severity"), "pattern_id", descending=True)
    rules, shown = store.read(visit.home.decisions), ranked.slice(PAGE * (page - 1), PAGE).to_dicts()
    patterns = [pattern | {"rules": rules_for(pattern["pattern_id"], rules)} for pattern in shown]
    return visit.page("patterns.html", patterns=patterns, page=page, pages=-(-ranked.height // PAGE), only=only)
