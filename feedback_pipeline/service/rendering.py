"""Turning data into pages. Every value is escaped, and the policy allows no script but our own file."""

import os
from collections.abc import Mapping
from datetime import date, datetime
from functools import cache
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, pass_context
from jinja2.runtime import Context

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.kinds import PHRASES
from feedback_pipeline.presentation.templates import environment
from feedback_pipeline.presentation.translation import Language
from feedback_pipeline.rules.fixes.wording import described
from feedback_pipeline.service import marking

LANGUAGE_COOKIE = "feedback_language"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; "
        "connect-src 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _asset_url(asset: str, week: date | None = None) -> str:
    dagster = os.environ.get("FEEDBACK_DAGSTER_URL", "http://127.0.0.1:3000").rstrip("/")
    return url(f"{dagster}/assets/{asset}", view=week and "partitions", partition=week)


def _turns(event: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(turn["role"], chat.text_of(turn)) for turn in chat.messages_of(event["context"])]


def _passages(event: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(passage.name or "passage", passage.body) for passage in chat.read_passages(event["retrieved"])]


@pass_context
def _local_time(context: Context, moment: datetime | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{moment.astimezone(ZoneInfo(context.get('zone', 'UTC'))):%Y-%m-%d %H:%M}"


@cache
def _templates(language: Language) -> Environment:
    templates = environment(__package__, language)
    templates.globals |= {"url": url, "asset_url": _asset_url, "differences": marking.differences, "labels": PHRASES}
    templates.filters |= {
        "pieces": marking.pieces,
        "turns": _turns,
        "passages": _passages,
        "time": _local_time,
        "described": described,
    }
    return templates


def language_of(request: Request) -> Language:
    """The one that the reviewer chose, else the team's, else the browser's."""
    chosen = request.cookies.get(LANGUAGE_COOKIE) or request.app.state.language
    return "zh" if (chosen or request.headers.get("accept-language", "")).lower().startswith("zh") else "en"


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    here = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
    frame: dict[str, Any] = {
        "reviewer": getattr(request.state, "reviewer", None),
        "blocks": [],
        "notice": "",
        "refusal": None,
        "path": request.url.path,
        "here": here,
    }
    page = _templates(language_of(request)).get_template(template).render(frame | values)
    return HTMLResponse(page, status, HEADERS)
