"""Turning data into pages. Every value is escaped, and the policy allows no script but our own file."""

from collections.abc import Iterator, Mapping
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.diff import diff

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _inline_diff(event: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Pieces of text, each kept, removed or added."""
    original, position = event["original"] or "", 0
    for span in diff(original, event["edited"]).spans if event["edited"] is not None else []:
        yield from (
            ("kept", original[position : span.original_start]),
            ("removed", span.removed),
            ("added", span.added),
        )
        position = span.original_end
    yield "kept", original[position:]


def _turns(event: Mapping[str, Any]) -> list[tuple[str, str]]:
    said = [(turn["role"], chat.text_of(turn)) for turn in chat.messages_of(event["context"])]
    return said + [("retrieved", passage) for passage in chat.passages_of(event["retrieved"])]


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {
    "inline_diff": _inline_diff,
    "turns": _turns,
    "words": lambda name: str(name or "").replace("_", " "),
    "percent": lambda share: "–" if share is None else f"{share:.1%}",
    "count": lambda number: f"{number:,}",
}


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(path=request.url.path, **values), status, _HEADERS)
