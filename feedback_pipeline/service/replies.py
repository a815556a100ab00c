"""Replies as the review pages show them: built or not, always masked, and with what reviewers have said."""

import json
import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from feedback_pipeline.audit import replies as reviews
from feedback_pipeline.audit.replies import ReplyReview
from feedback_pipeline.audit.rows import case_of
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import REVIEW_ROLE
from feedback_pipeline.datasets.preview import Preview, Use, preview
from feedback_pipeline.edits.cross_row import KEPT
from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.events import store
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.assembly import audit_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.masking.conversations import VOUCHED
from feedback_pipeline.masking.prepare import prepare
from feedback_pipeline.schemas import EDITS, EVENTS, RAW, SPLITS
from feedback_pipeline.sql.reply_search import ReplyIndex, Search, reply_index
from feedback_pipeline.weeks import CLOCK_SKEW, WEEK, week_of

Row = dict[str, Any]

MAX_UNBUILT = 5000
_OUTCOMES = ("accepted", "abandoned", "text_correction", "tool_correction")


class UnbuiltEvents:
    """The newest events that no run has built. Each is masked once, and stays in memory until a run has it."""

    def __init__(self) -> None:
        self._lock, self._masked, self._settings = threading.Lock(), EVENTS.empty(), ""
        self.left_out = 0

    def read(self, home: Home) -> pl.DataFrame:
        raw = store.scan_raw(home.events, home.events.weeks())
        listed = raw.select("content_hash", "timestamp", is_review=pl.col("user_role").eq_missing(REVIEW_ROLE))
        listed = listed.filter(pl.col("timestamp") <= datetime.now(UTC) + CLOCK_SKEW)
        unbuilt = listed.join(home.tables.scan(EDITS), on="content_hash", how="anti").collect()
        newest = unbuilt.top_k(MAX_UNBUILT, by=["is_review", "timestamp"])["content_hash"]
        is_wanted, settings = pl.col("content_hash").is_in(newest.implode()), digest(home.settings.sections("masking"))
        with self._lock:
            known = self._masked.filter(is_wanted & (settings == self._settings))
            if known.height < len(newest):
                is_new = is_wanted & ~pl.col("content_hash").is_in(known["content_hash"].implode())
                key = home.events.pseudonym_key()
                known = pl.concat(
                    [known, prepare(raw.filter(is_new).collect(), raw.filter(~is_new), home.settings, key)]
                )
            self._masked, self._settings, self.left_out = known, settings, unbuilt.height - len(newest)
            return known


@dataclass(frozen=True)
class ReviewedReply:
    events: list[Row]
    """Masked, in time order."""

    @cached_property
    def feedback(self) -> list[Row]:
        return [event for event in self.events if not event["is_review"]]

    @property
    def key(self) -> str:
        return str(self.feedback[0]["content_hash"])

    @cached_property
    def shown(self) -> Row:
        """Its editor's last outcome, or else the first event with its text."""
        whole = [event for event in self.feedback if (event["original"], event["original_tool_calls"]) != (None, None)]
        sent = [e for e in whole if e["feedback_type"] in _OUTCOMES and e["source"] == "human"]
        return next((event for event in reversed(sent) if event["submitted"] is not False), whole[0])

    @property
    def request(self) -> str:
        return chat.request_of(chat.messages_of(self.shown["context"]))

    @property
    def original(self) -> str:
        return self.shown["original"] or ""

    @property
    def unreviewed(self) -> str:
        """With its editor's team changes, once a run has told them from the rest."""
        return str(self.shown["target"]) if self.shown["target"] and not self.shown["screen_reason"] else self.original

    @cached_property
    def review(self) -> ReplyReview:
        return reviews.review_in(self.events, self.unreviewed)

    @property
    def is_corrected(self) -> bool:
        return self.review.text != reviews.plain_text(self.unreviewed)

    @property
    def revision(self) -> str:
        return digest(self.unreviewed, [event["content_hash"] for event in self.events if event["is_review"]])


@dataclass(frozen=True)
class Signature:
    reviewer: str
    at: datetime


def index(home: Home, unbuilt: UnbuiltEvents) -> AbstractContextManager[ReplyIndex]:
    return reply_index(home.tables, home.settings.timezone, unbuilt.read(home))


def find(home: Home, unbuilt: UnbuiltEvents, content_hash: str) -> ReviewedReply | None:
    """The reply that this event is about."""
    with index(home, unbuilt) as replies:
        return next(map(ReviewedReply, replies.find(Search(content_hash=content_hash), 0, 1).replies), None)


def _raw(home: Home, event: Row) -> Row | None:
    """None once its week's raw events have expired."""
    found = home.events.scan_stored([event["week"]]).filter(content_hash=event["content_hash"]).collect()
    return next(found.iter_rows(named=True), None)


def last_signature(home: Home, reply: ReviewedReply) -> Signature | None:
    reviewed = [event for event in reply.events if event["is_review"]]
    if not reviewed or (raw := _raw(home, reviewed[-1])) is None:
        return None
    at = json.loads(raw["extra"] or "{}").get("reviewed_at")
    name = str(raw["user_id"]).removeprefix(reviews.USER_PREFIX)
    return Signature(name, datetime.fromisoformat(at) if at else raw["timestamp"])


def _about(home: Home, reply: ReviewedReply, reviewer: str) -> Row:
    """A review is filed just after its reply, so that it trains in that reply's week and split, at the next run.

    If no dataset reaches that week any more, it is filed as of now. It has the masked texts, which they saw.
    """
    shown, now = reply.shown, datetime.now(UTC)
    filed = reply.events[-1]["timestamp"] + timedelta(milliseconds=1)
    week, oldest = (
        week_of(filed, home.settings.timezone),
        home.calendar().current - WEEK * home.settings.datasets.window_weeks,
    )
    raw = _raw(home, shown) or shown
    return {name: shown[name] for name in ("context", "retrieved", "original", "tools")} | {
        "timestamp": (
            filed if week > oldest and week not in home.events.expired_weeks() else max(now, filed)
        ).isoformat(),
        "agent_id": raw["agent_id"] or shown["agent_id"],
        "session_id": raw["session_id"],
        "message_id": raw["message_id"] if shown["reply_id"] == shown["message_id"] else shown["reply_id"],
        "user_id": f"{reviews.USER_PREFIX}{reviewer}",
        "reviewed_event": shown["content_hash"],
        "reviewed_at": now.isoformat(),
    }


def _as_events(home: Home, reply: ReviewedReply, reviewer: str, review: ReplyReview) -> pl.DataFrame:
    about = _about(home, reply, reviewer)
    said = reviews.events_for(review, reply.events, reply.original, reply.unreviewed)
    if readable := home.masker().left_readable([reply.original, review.text, review.comment]):
        about[VOUCHED] = readable
    try:
        events = [normalise(about | feedback, UTC) for feedback in said]
    except BadRow as error:
        raise UserError(f"That can't be saved: {error}.") from None
    return pl.from_dicts([dict(event) for event in events if event], schema=RAW.schema)


def _of_editors_text(home: Home, shown: Row) -> Preview:
    case = case_of(audit_of(home), shown["week"], shown["content_hash"])
    if case is None or case.row["drop_reason"] == "overruled":
        return Preview(Use.UNKNOWN)
    newest = home.tables.scan(SPLITS, home.tables.weeks(SPLITS)[-1:])
    samples = newest.filter(KEPT, content_hash=shown["content_hash"], kind="sft").select("chosen").collect()
    if case.review is None and samples.height and samples.item():  # a dataset finds its patterns for itself
        return Preview(Use.TAUGHT, samples.item())
    return case.preview(case.answer)


def taught(home: Home, reply: ReviewedReply, reviewer: str, review: ReplyReview) -> Preview:
    """What the reply would teach with this review. The reviewer's own text is masked as a run will mask it."""
    is_original = review.text == reviews.plain_text(reply.original)
    if review.is_exemplar or review.text != reviews.plain_text(reply.unreviewed):
        raw = _as_events(home, reply, reviewer, review)
        earlier = store.scan_raw(home.events, home.events.weeks())
        events = prepare(raw, earlier, home.settings, home.events.pseudonym_key())
        written = events.filter(pl.col("feedback_type").is_in(["exemplar", *_OUTCOMES])).row(0, named=True)
        kind = "accepted" if is_original and not review.is_exemplar else "exemplar"
        found = preview(written | {"feedback_type": kind})
    else:
        found = _of_editors_text(home, reply.shown)
    is_edit_unknown = found.use == Use.UNKNOWN and reply.shown["feedback_type"] == "text_correction"
    has_another_text = found.use == Use.TAUGHT and (review.is_exemplar or found.text != reply.original)
    return Preview(Use.BAD) if review.tags and not (has_another_text or is_edit_unknown) else found


def save(home: Home, unbuilt: UnbuiltEvents, content_hash: str, reviewer: str, review: ReplyReview, seen: str) -> bool:
    """`seen` is the reply's revision when the reviewer read it. False if the review stands so already."""
    unbuilt.read(home)  # the slow part, outside the locks
    with home.decisions.lock, home.events.lock:
        if (reply := find(home, unbuilt, content_hash)) is None:
            raise UserError("That reply has been excluded or erased.")
        if review == reply.review:
            return False
        if seen != reply.revision:
            raise Conflict("This reply was reviewed or rebuilt while you had it open, so nothing was saved.")
        store.append(home.events, _as_events(home, reply, reviewer, review))
        return True
