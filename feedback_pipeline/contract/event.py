"""The event's columns, their other accepted names, and their limits. docs/events.md explains each."""

from collections.abc import Mapping
from datetime import date, datetime
from enum import StrEnum
from typing import Any, TypedDict

DEFAULT_AGENT = "default"
REVIEW_ROLE = "review_page"
"""The `user_role` of feedback that is given in the review pages."""

# What help desks call the author of a `sent` message.
EDITOR_ROLES = ("agent", "admin", "staff", "editor", "outgoing", "客服", "坐席")
CUSTOMER_ROLES = (
    *("customer", "client", "end_user", "contact", "requester", "visitor", "user", "incoming"),
    *("客户", "顾客", "用户", "访客"),
)
BOT_ROLES = ("bot", "agent_bot", "chatbot", "system", "automation", "trigger", "机器人", "系统")

MAX_REPLY_CHARS = 100_000
MAX_FIELD_CHARS = 1_000_000
MAX_ID_CHARS = 512
MAX_KEYS = 10_000
MAX_VALUES = 100_000
MAX_NESTING = 64
MAX_EDIT_OPS = 20_000
MAX_BODY_BYTES = 10_000_000
MAX_BATCH = 5_000


class FeedbackType(StrEnum):
    SHOWN = "shown"
    FAILED = "failed"
    SENT = "sent"
    ACCEPTED = "accepted"
    ABANDONED = "abandoned"
    TEXT_CORRECTION = "text_correction"
    RATING = "rating"
    PREFERENCE = "preference"
    ISSUE_TAG = "issue_tag"
    PROMPT_REWRITE = "prompt_rewrite"
    TOOL_CORRECTION = "tool_correction"
    FOLLOW_UP = "follow_up"
    COMPLAINT = "complaint"
    EXEMPLAR = "exemplar"
    COPIED = "copied"
    INSERTED = "inserted"
    LINK_FOLLOWED = "link_followed"
    REGENERATED = "regenerated"
    HANDED_OVER = "handed_over"


class Event(TypedDict, total=False):
    """Those of an event's columns that a step has read. `schemas` describes each, and says which may be null."""

    event_id: str
    content_hash: str
    timestamp: datetime
    week: date
    feedback_type: str
    agent_id: str
    session_id: str
    message_id: str
    user_id: str
    voter: str
    context: str
    retrieved: str
    original: str
    edited: str
    target: str
    alternative: str
    comment: str
    user_role: str | None
    tags: list[str]
    tools: str
    original_tool_calls: str
    corrected_tool_calls: str
    suggested_prompt: str
    preferred: str
    rating: float
    rating_scale: str
    from_csv: bool
    source: str
    submitted: bool
    private: bool
    fault: str
    language: str
    off_topic: bool
    reward: float
    changes: list[Any]


CLICKS = ("copied", "inserted", "link_followed", "regenerated", "handed_over")
"""What people do with a reply. None is its outcome: one that was inserted as it is may still be edited."""
PASSIVE = ("shown", "failed", "sent", "accepted", "abandoned", "follow_up", *CLICKS)
"""The kinds in which a user says nothing about the reply."""

ALIASES = {
    "interaction_id": "message_id",
    "original_prompt_context": "context",
    "conversation_context": "context",
    "prompt": "context",
    "original_agent_response": "original",
    "original_ai_response": "original",
    "corrected_response": "edited",
    "user_edited_response": "edited",
    "correction_details": "comment",
    "correction_reason": "comment",
}

CHOICES: dict[str, tuple[str, ...]] = {
    "feedback_type": tuple(FeedbackType),
    "source": ("human", "auto_validator", "exemplar", "judge"),
    "target_prompt_type": ("system_prompt", "user_prompt", "tool_instruction"),
    "preferred": ("original", "alternative", "tie"),
    "arm": ("control", "candidate"),
    "edit_ops_unit": ("code_points", "utf16"),
    "rating_scale": ("vote", "stars", "ambiguous"),
}

# What each kind can't do without: one column from every group. A `message_id` stands for a reply
# whose text another event carries.
_REPLY = ("original", "original_tool_calls", "message_id")
REQUIRED: dict[str, tuple[tuple[str, ...], ...]] = {
    FeedbackType.TEXT_CORRECTION: (("edited", "edit_ops"), ("original", "message_id")),
    FeedbackType.SENT: (("session_id", "message_id"),),
    FeedbackType.RATING: (("rating",),),
    FeedbackType.PREFERENCE: (("alternative",), ("preferred",), _REPLY),
    FeedbackType.ISSUE_TAG: (("tags", "comment"),),
    FeedbackType.PROMPT_REWRITE: (("suggested_prompt",),),
    FeedbackType.TOOL_CORRECTION: (("corrected_tool_calls",),),
    FeedbackType.EXEMPLAR: (("edited", *_REPLY),),
}

_IMPLIED_BY = {
    "corrected_tool_calls": FeedbackType.TOOL_CORRECTION,
    "suggested_prompt": FeedbackType.PROMPT_REWRITE,
    "preferred": FeedbackType.PREFERENCE,
    "rating": FeedbackType.RATING,
    "tags": FeedbackType.ISSUE_TAG,
    "comment": FeedbackType.ISSUE_TAG,
}


def feedback_type_of(event: Mapping[str, Any]) -> FeedbackType:
    """The stated kind, or else the one that the filled columns imply."""
    if stated := event.get("feedback_type"):
        return FeedbackType(stated)
    if event.get("source") == "exemplar":
        return FeedbackType.EXEMPLAR
    edited = event.get("edited")
    if edited is not None and event.get("session_id") and all(event.get(name) is None for name in _REPLY):
        return FeedbackType.SENT
    if edited is not None:
        return FeedbackType.ACCEPTED if edited == event.get("original") else FeedbackType.TEXT_CORRECTION
    if event.get("edit_ops") is not None:
        return FeedbackType.TEXT_CORRECTION
    filled = (kind for column, kind in _IMPLIED_BY.items() if event.get(column) is not None)
    return next(filled, FeedbackType.SHOWN)
