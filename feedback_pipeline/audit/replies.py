"""What reviewers say of a whole reply: its right text, tags, a comment, and whether it is an exemplar.

That is feedback like any other, so it is stored as events. A save takes over the ids of the review's earlier events,
which replaces them, so only what the page last showed is taught.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from secrets import token_hex
from typing import Any

from feedback_pipeline.contract.event import MAX_REPLY_CHARS, REVIEW_ROLE
from feedback_pipeline.errors import UserError

Row = Mapping[str, Any]

FLAG = "flagged"
"""The tag of a reply that is flagged."""
USER_PREFIX = "reviewer:"


def plain_text(text: str) -> str:
    """As a browser's text box can hold it."""
    return re.sub("\r\n?", "\n", text).strip()


def tags_in(text: str) -> tuple[str, ...]:
    tags = (" ".join(tag.split()) for tag in re.split("[,，、;；]", text))
    return tuple({tag.casefold(): tag for tag in tags if tag}.values())


@dataclass(frozen=True)
class ReplyReview:
    text: str
    """The reply as it should be."""
    tags: tuple[str, ...] = ()
    comment: str = ""
    is_exemplar: bool = False


def standing_events(events: Sequence[Row]) -> list[Row]:
    """Of a reply's events in time order, the reviewers' that nothing has replaced or withdrawn."""
    latest = {event["event_id"]: event for event in events if event["user_role"] == REVIEW_ROLE}
    standing = (event for event in latest.values() if event["feedback_type"] != "shown")
    return sorted(standing, key=lambda event: event["timestamp"])


def review_in(events: Sequence[Row], unreviewed: str) -> ReplyReview:
    """`unreviewed` is the reply's text while no reviewer has changed it."""
    standing = standing_events(events)
    written = (event for event in standing if event["feedback_type"] != "issue_tag")
    texts = [event["original"] or "" if event["edited"] is None else event["edited"] for event in written]
    return ReplyReview(
        text=plain_text(texts[-1] if texts else unreviewed),
        tags=tags_in(",".join(tag for event in standing for tag in event["tags"] or [])),
        comment=" ".join(dict.fromkeys(event["comment"] for event in standing if event["comment"])),
        is_exemplar=any(event["feedback_type"] == "exemplar" for event in standing),
    )


def _feedback(review: ReplyReview, original: str, unreviewed: str) -> list[dict[str, Any]]:
    is_original = review.text == plain_text(original)
    said: list[dict[str, Any]] = []
    if review.text != plain_text(unreviewed):
        kind, text = ("accepted", original) if is_original else ("text_correction", review.text)
        said.append({"feedback_type": kind, "edited": text})
    if review.is_exemplar:
        said.append({"feedback_type": "exemplar", "source": "exemplar", "edited": None if is_original else review.text})
    if review.tags or review.comment:
        if not said or (review.tags and said[-1]["feedback_type"] == "accepted"):
            said.insert(0, {"feedback_type": "issue_tag"})
        said[0] |= {"tags": list(review.tags) or None, "comment": review.comment or None}
    return said


def events_for(review: ReplyReview, events: Sequence[Row], original: str, unreviewed: str) -> list[dict[str, Any]]:
    """What turns the review in `events` into this one. The caller adds who said it, when, and of which reply."""
    if not review.text and unreviewed.strip():
        raise UserError("The reply can't be empty. To say that it is bad without correcting it, flag it.")
    if len(review.text) > MAX_REPLY_CHARS:
        raise UserError(f"A reply can have {MAX_REPLY_CHARS:,} characters.")
    ids = [event["event_id"] for event in standing_events(events)]
    return [
        (said or {"feedback_type": "shown"})
        | {"event_id": event_id or f"review-{token_hex(6)}", "user_role": REVIEW_ROLE}
        for event_id, said in zip_longest(ids, _feedback(review, original, unreviewed))
    ]
