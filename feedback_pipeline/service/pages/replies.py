"""Searching the replies, and correcting, flagging or praising one."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, BeforeValidator, Field

from feedback_pipeline.audit.replies import FLAG, ReplyReview, plain_text, tags_in
from feedback_pipeline.datasets.preview import Preview
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer
from feedback_pipeline.hashing import pseudonym
from feedback_pipeline.home.folder import Home
from feedback_pipeline.presentation.translation import translator
from feedback_pipeline.schemas import PATTERNS
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.schemas.report import TOPICS
from feedback_pipeline.service import progress, replies
from feedback_pipeline.service.progress import release_names
from feedback_pipeline.service.rendering import language_of, render, url
from feedback_pipeline.service.replies import ReviewedReply
from feedback_pipeline.service.visit import Form, Posted, Visit, Visiting, own_path
from feedback_pipeline.sql.reply_search import Search

router = APIRouter()

PAGE = 25
NO_RELEASE = "-"
_MAX_CHOICES = 200
_STATES = {
    "team": "Any team change",
    "unedited": "Not edited",
    "corrected": "Corrected by a reviewer",
    "flagged": "Flagged",
    "exemplar": "Exemplar",
}

Day = Annotated[date | None, BeforeValidator(lambda given: given or None)]


class Filters(BaseModel, str_strip_whitespace=True):
    q: str = Field("", max_length=200)
    since: Day = None
    until: Day = None
    agent: str = ""
    editor: str = ""
    label: str = ""
    pattern: str = ""
    release: str = ""
    topic: str = ""
    gap: str = ""
    page: int = Field(1, ge=1, le=1_000_000)

    @property
    def chosen(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True, exclude={"page"})


def _search(home: Home, filters: Filters, names: dict[str, str]) -> Search:
    named = (key for key, name in names.items() if name.casefold() == filters.editor.casefold())
    editors = (filters.editor, pseudonym(home.events.pseudonym_key(), filters.editor), *named)
    of_gap = home.tables.scan(KNOWLEDGE_GAPS).filter(gap_id=filters.gap).select("event_ids").explode("event_ids")
    return Search(
        words=filters.q,
        editors=editors if filters.editor else (),
        release="" if filters.release == NO_RELEASE else filters.release or None,
        event_ids=tuple(of_gap.drop_nulls().collect().to_series()) if filters.gap else None,
        **filters.model_dump(include={"since", "until", "agent", "label", "pattern", "topic"}),
    )


@router.get("/replies")
def replies_page(visit: Visiting, filters: Annotated[Filters, Query()]) -> Response:
    home, unbuilt, editors = visit.home, visit.request.app.state.unbuilt, visit.editor_names()
    buffer.drain(home.events)
    with replies.index(home, unbuilt) as index:
        found, choices = (
            index.find(_search(home, filters, editors), PAGE * (filters.page - 1), PAGE),
            index.choices(_MAX_CHOICES),
        )
    if filters.page > 1 and not found.replies:
        return visit.go(url("/replies", **filters.chosen))
    names = release_names(home) | {"": translator(language_of(visit.request)).phrase(progress.NO_RELEASE)}
    patterns = home.tables.scan(PATTERNS).select("pattern_id", "name").collect()
    topics = home.tables.scan(TOPICS).group_by("agent_id", "topic_id").agg(pl.last("topic")).collect()["topic"]
    options = {
        "agent": {agent: agent for agent in sorted(choices.agents)},
        "pattern": dict(patterns.iter_rows()),
        "release": {label or NO_RELEASE: names.get(label, label) for label in choices.releases},
        "topic": {topic: topic for topic in sorted(topics)},
    }
    return visit.page(
        "replies.html",
        replies=list(map(ReviewedReply, found.replies)),
        total=found.total,
        pages=-(-found.total // PAGE),
        filters=filters,
        options=options,
        states=_STATES,
        editors=editors,
        editor_choices=sorted(editors[key] for key in choices.editors if key in editors),
        release_names=names,
        left_out=unbuilt.left_out,
    )


@dataclass(frozen=True)
class Entered:
    """A review as the form holds it."""

    text: str
    tags: str
    comment: str
    mark: str

    @classmethod
    def of(cls, review: ReplyReview) -> "Entered":
        mark = "exemplar" if review.is_exemplar else "flag" if FLAG in review.tags else ""
        return cls(review.text, ", ".join(tag for tag in review.tags if tag != FLAG), review.comment, mark)

    @property
    def review(self) -> ReplyReview:
        tags = tags_in(f"{self.tags},{FLAG if self.mark == 'flag' else ''}")
        return ReplyReview(plain_text(self.text), tags, " ".join(self.comment.split()), self.mark == "exemplar")


def _reply(visit: Visit, key: str) -> ReviewedReply:
    if (reply := replies.find(visit.home, visit.request.app.state.unbuilt, key)) is None:
        raise HTTPException(404, "There is no such reply. It may have been excluded or erased.")
    return reply


def _taught(visit: Visit, reply: ReviewedReply, entered: Entered) -> Preview | None:
    """None for a review that can't be saved."""
    with suppress(UserError):
        return replies.taught(visit.home, reply, visit.reviewer.name, entered.review)
    return None


def _reply_page(
    visit: Visit, key: str, back: str, form: Posted | None = None, refusal: UserError | None = None
) -> Response:
    reply = _reply(visit, key)
    entered = _entered(form) if form else Entered.of(reply.review)
    return visit.page(
        "reply.html",
        refusal,
        reply=reply,
        entered=entered,
        taught=_taught(visit, reply, entered),
        signature=replies.last_signature(visit.home, reply),
        release_names=release_names(visit.home),
        editors=visit.editor_names(),
        back=own_path(back, "/replies"),
    )


def _entered(form: Posted) -> Entered:
    return Entered(form["text"], form["tags"], form["comment"], form["mark"])


@router.get("/replies/{content_hash}")
def reply_page(visit: Visiting, content_hash: str, back: str = "") -> Response:
    return _reply_page(visit, content_hash, back)


@router.post("/replies/{content_hash}/preview")
def preview(visit: Visiting, form: Form, content_hash: str) -> Response:
    return render(visit.request, "taught.html", taught=_taught(visit, _reply(visit, content_hash), _entered(form)))


@router.post("/replies/{content_hash}")
def save_review(visit: Visiting, form: Form, content_hash: str, back: str = "") -> Response:
    unbuilt, review = visit.request.app.state.unbuilt, _entered(form).review
    try:
        is_new = replies.save(visit.home, unbuilt, content_hash, visit.reviewer.name, review, form["seen"])
    except UserError as refusal:
        return _reply_page(visit, content_hash, back, form, refusal)
    notice = "Saved. The next run applies it." if is_new else "Nothing had changed."
    return visit.go(f"{own_path(back, '/replies')}#reply-{content_hash}", notice)
