"""The review pages' routes. Each reads or records through the packages below, and renders a template."""

import asyncio
import getpass
from contextlib import suppress
from datetime import date
from typing import Annotated, Any
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

import polars as pl
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from feedback_pipeline.edits import audit, reviews
from feedback_pipeline.edits.kinds import PHRASES
from feedback_pipeline.edits.settle import FINAL
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.home import tables, views
from feedback_pipeline.home.folder import Home, open_home
from feedback_pipeline.home.schemas import EDITS, PATTERNS
from feedback_pipeline.rollout import promotion
from feedback_pipeline.rules import evidence, review, store
from feedback_pipeline.service import overview, replies
from feedback_pipeline.service.access import credentials
from feedback_pipeline.service.collector import entries_of, read_body
from feedback_pipeline.service.rendering import render

router = APIRouter()

_SHOWN_PATTERNS = 50


def _home(request: Request) -> Home:
    request.app.state.access.require(request, "review")
    return open_home(request.app.state.root)


Opened = Annotated[Home, Depends(_home)]


async def _form(request: Request, _: Opened) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request)).decode(errors="replace")[:2_000_000], keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_form)]


def _reviewer(request: Request) -> str:
    """The name that they signed in with. On loopback without tokens, whoever runs the server."""
    return credentials(request)[0].strip()[:100] or (
        "reviewer" if request.app.state.access.tokens else getpass.getuser()
    )


def _next(path: str) -> Response:
    return RedirectResponse(path, 303)


def _built_weeks(home: Home) -> list[date]:
    return [week for week in home.weeks() if home.table_file(EDITS.name, week).exists()]


def _row(home: Home, week: date, content_hash: str) -> dict[str, Any]:
    if not (rows := tables.scan_existing(home, EDITS, [week]).filter(content_hash=content_hash).collect().to_dicts()):
        raise UserError(f"The week of {week} has no such row.")
    return rows[0]


@router.get("/")
def overview_page(request: Request, home: Opened) -> Response:
    figures = {
        "edit_rates": overview.edit_rates(home),
        "funnel": overview.funnel(home),
        "releases": overview.releases(home),
    }
    return render(request, "overview.html", **figures)


@router.get("/audit")
def audit_page(
    request: Request, home: Opened, week: date | None = None, queue: str = "random", at: int | None = None
) -> Response:
    """One row at a time: the one at position `at`, or else the first that nobody has judged."""
    weeks = _built_weeks(home)
    if not weeks:
        return render(
            request, "error.html", message="There is nothing to audit until `feedback-pipeline run` has built a week."
        )
    week, judged = week or weeks[-1], {row["content_hash"]: row for row in reviews.read(home).to_dicts()}
    queues = audit.queues(home, week)
    keys = queues.get(queue, [])
    at = next((index for index, key in enumerate(keys) if key not in judged), len(keys)) if at is None else at
    row = _row(home, week, keys[at]) if 0 <= at < len(keys) else None
    progress = {name: (audit.QUEUES[name], sum(key in judged for key in own), len(own)) for name, own in queues.items()}
    shown = {"weeks": weeks, "week": week, "queue": queue, "at": at, "size": len(keys), "progress": progress}
    return render(
        request,
        "audit.html",
        **shown,
        row=row,
        earlier=row and judged.get(row["content_hash"]),
        standing=audit.standing(home, week),
        kinds=PHRASES,
        final=FINAL,
    )


def _reward(text: str) -> float | None:
    with suppress(ValueError):
        if not text.strip() or -1 <= float(text) <= 1:
            return float(text) if text.strip() else None
    raise UserError("A reward is a number from -1 to 1.")


@router.post("/audit/{week}/{content_hash}")
def judge(request: Request, home: Opened, form: Form, week: date, content_hash: str) -> Response:
    _row(home, week, content_hash)
    kind, queue = form.get("kind") or None, form.get("queue", "random")
    if kind not in (None, *PHRASES) or queue not in audit.QUEUES:
        raise UserError("Choose one of the labels that the page offers.")
    keep = {"keep": True, "drop": False}.get(form.get("cleaning", ""))
    reviews.record(home, week, content_hash, _reviewer(request), keep, kind, _reward(form.get("reward", "")))
    views.publish(home)
    return _next(f"/audit?week={week}&queue={queue}")


@router.get("/replies")
def replies_page(request: Request, home: Opened, page: Annotated[int, Query(ge=0, le=1000)] = 0) -> Response:
    buffer.drain(home)
    return render(request, "replies.html", replies=replies.recent(home, page), page=page, full=replies.PAGE)


@router.post("/replies/{content_hash}")
async def react(request: Request, home: Opened, form: Form, content_hash: str, page: int = 0) -> Response:
    event = await asyncio.to_thread(
        replies.feedback_on, home, content_hash, _reviewer(request), form.get("action", ""), form
    )
    await request.app.state.intake.accept(entries_of([event], ZoneInfo("UTC")))
    return _next(f"/replies?page={page}#{content_hash}")


@router.get("/patterns")
def patterns_page(request: Request, home: Opened) -> Response:
    rows = tables.scan_existing(home, PATTERNS, home.weeks()[-12:]).sort("week").collect()
    newest = rows.group_by("pattern_id").agg(pl.all().last(), rates=pl.col("rate"))
    ranked = newest.sort("week", pl.col("size") * pl.col("severity"), "pattern_id", descending=True).head(
        _SHOWN_PATTERNS
    )
    rules = {rule.pattern_id: rule for rule in store.read(home)}
    return render(request, "patterns.html", patterns=ranked.to_dicts(), total=newest.height, rules=rules)


@router.get("/rules")
def rules_page(request: Request, home: Opened) -> Response:
    rules = sorted(store.read(home), key=lambda rule: ("draft", *store.IN_FORCE, rule.status).index(rule.status))
    return render(request, "rules.html", rules=rules, conflicts=review.conflicts(rules))


@router.get("/rules/{rule_id}")
def rule_page(request: Request, home: Opened, rule_id: str) -> Response:
    rule = store.get(home, rule_id)
    conflicts = review.conflicts(store.read(home, rule.agent_id))[rule_id]
    examples, effect = evidence.events(home, rule.evidence), evidence.effect(home, rule)
    return render(request, "rule.html", rule=rule, conflicts=conflicts, examples=examples, effect=effect)


@router.post("/rules/{rule_id}")
def decide(request: Request, home: Opened, form: Form, rule_id: str) -> Response:
    person, reason = _reviewer(request), form.get("reason") or None
    match form.get("action", "").split():
        case ["approve", *replaced]:
            review.approve(home, rule_id, person, form.get("text"), replaces=replaced)
        case ["reject"]:
            review.reject(home, rule_id, person, reason)
        case ["retire"]:
            promotion.retire_rule(home, rule_id, person, reason)
        case ["merge", other]:
            rule_id = review.merge(home, [rule_id, other], person, None).rule_id
        case _:
            raise UserError("The action must be approve, reject, retire or merge.")
    views.publish(home)
    return _next(f"/rules/{rule_id}")
