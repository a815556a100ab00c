"""Turning data into pages. Every value is escaped, and the policy allows no script but our own file."""

import os
import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.kinds import PHRASES
from feedback_pipeline.gaps.wording import counted
from feedback_pipeline.report.units import duration, percent
from feedback_pipeline.service import marking

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
SHORT_LABELS = {
    "factual": "fact",
    "coverage": "addition",
    "grammar": "grammar",
    "wording": "wording",
    "personal": "personal",
    "case": "case",
    "irrelevant": "cut",
    "introduced_error": "worse",
    "noise": "noise",
    "software": "software",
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


def _with_code(message: object) -> Markup:
    """Messages name commands between backticks, for a terminal."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


@pass_context
def _local_time(context: Context, moment: datetime | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{moment.astimezone(ZoneInfo(context.get('zone', 'UTC'))):%Y-%m-%d %H:%M}"


def _owner_and_label(kind: str | None) -> str:
    return kind if kind in ("personal", "case", "software") else f"team · {SHORT_LABELS[kind]}" if kind else "software"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals |= {"url": url, "asset_url": _asset_url, "differences": marking.differences, "labels": PHRASES}
_TEMPLATES.filters |= {
    "pieces": marking.pieces,
    "turns": _turns,
    "passages": _passages,
    "with_code": _with_code,
    "time": _local_time,
    "owner_and_label": _owner_and_label,
    "counted": counted,
    "duration": duration,
    "words": lambda name: str(name or "").replace("_", " "),
    "percent": lambda share: "–" if share is None else percent(share),
    "count": lambda number: f"{number:,}",
}


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    here = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
    frame: dict[str, Any] = {
        "reviewer": getattr(request.state, "reviewer", None),
        "blocks": [],
        "notice": "",
        "refusal": None,
    }
    page = _TEMPLATES.get_template(template).render(frame | {"path": request.url.path, "here": here} | values)
    return HTMLResponse(page, status, _HEADERS)
