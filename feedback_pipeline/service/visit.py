"""What every review page needs of a request: who is there, the home, the posted form, and the ways to answer."""

from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, unquote

from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.datastructures import FormData
from fastapi.responses import RedirectResponse

from feedback_pipeline.audit.standing import AuditStatus
from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.events.store import scan_raw
from feedback_pipeline.frames import collect_column
from feedback_pipeline.hashing import pseudonym
from feedback_pipeline.home.assembly import audit_of
from feedback_pipeline.home.folder import Home, open_home
from feedback_pipeline.service.access import Reviewer
from feedback_pipeline.service.collector import read_body
from feedback_pipeline.service.rendering import render

_NOTICE = "feedback_notice"
_MAX_FIELDS = 5000


class NotSignedIn(Exception):
    pass


def own_path(given: object, default: str = "/") -> str:
    """A place to go back to, which can't be on another site."""
    is_own = isinstance(given, str) and given[:1] == "/" and given[1:2] not in ("/", "\\") and given.isprintable()
    return str(given) if is_own else default


@dataclass(frozen=True)
class Visit:
    request: Request
    home: Home
    reviewer: Reviewer

    def blocks(self) -> list[AuditStatus]:
        return audit_of(self.home).blocks(self.home.calendar(), self.home.settings.datasets.window_weeks)

    def editor_names(self) -> dict[str, str]:
        """By pseudonym, if the team allows it. They come from the raw events, so no table holds one."""
        if not self.home.settings.pages.editor_names:
            return {}
        events, key = self.home.events, self.home.events.pseudonym_key()
        ids = collect_column(scan_raw(events, events.weeks()).select("user_id").drop_nulls().unique(), "user_id")
        return {pseudonym(key, user_id): user_id for user_id in ids}

    def page(self, template: str, refusal: UserError | None = None, /, **values: Any) -> Response:
        """With a `refusal`, the page says why the form that it shows again wasn't taken."""
        shared = {
            "reviewer": self.reviewer,
            "zone": self.home.settings.timezone,
            "audit": audit_of(self.home),
            "blocks": self.blocks(),
            "notice": unquote(self.request.cookies.get(_NOTICE, "")),
            "refusal": refusal,
            "is_conflict": isinstance(refusal, Conflict),
        }
        status = 409 if isinstance(refusal, Conflict) else 400 if refusal else 200
        response = render(self.request, template, status, **shared | values)
        if shared["notice"]:
            response.delete_cookie(_NOTICE)
        return response

    def go(self, path: str, notice: str = "") -> Response:
        """The next page says the `notice`, once."""
        response = RedirectResponse(path, 303)
        if notice:
            response.set_cookie(_NOTICE, quote(notice[:300]), max_age=60, httponly=True)
        return response


def _visit(request: Request) -> Visit:
    request.state.is_page = True
    home = open_home(request.app.state.root)
    request.app.state.language = home.settings.pages.language
    if (reviewer := request.app.state.access.reviewer(request, home.decisions)) is None:
        raise NotSignedIn
    request.state.reviewer = reviewer
    return Visit(request, home, reviewer)


Visiting = Annotated[Visit, Depends(_visit)]
PageNumber = Annotated[int, Query(ge=1, le=100_000)]


async def read_form(request: Request) -> FormData:
    text = (await read_body(request)).decode(errors="replace")
    if text.count("&") > _MAX_FIELDS:
        raise HTTPException(413, f"A form can have {_MAX_FIELDS:,} fields.")
    request.state.form = form = FormData([*parse_qsl(text, keep_blank_values=True)])
    return form


@dataclass(frozen=True)
class Posted:
    fields: FormData

    def __getitem__(self, name: str) -> str:
        """Empty if it wasn't sent."""
        return str(self.fields.get(name, ""))

    def all(self, name: str) -> list[str]:
        return list(map(str, self.fields.getlist(name)))


async def _posted(request: Request, _: Visiting) -> Posted:
    return Posted(await read_form(request))


Form = Annotated[Posted, Depends(_posted)]
