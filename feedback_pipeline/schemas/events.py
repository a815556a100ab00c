"""Events as they arrive, and once they are masked."""

from feedback_pipeline.schemas.erasing import ByEvent, NoText
from feedback_pipeline.schemas.table import COUNT, FLAG, HASH, NUMBER, TEXT, TEXTS, TIME, WEEK, Column, Table

CONTRACT: dict[str, Column] = {
    "event_id": (TEXT, "The event's id, or a hash of its content."),
    "timestamp": (TIME, "When it happened."),
    "feedback_type": (TEXT, "What happened to the reply."),
    "agent_id": (TEXT, "The assistant that replied."),
    "session_id": (TEXT, "The conversation."),
    "message_id": (TEXT, "The reply."),
    "user_id": (TEXT, "The user, as a keyed pseudonym."),
    "context": (TEXT, "The chat messages before the reply, as JSON."),
    "retrieved": (TEXT, "The passages that the assistant was given, as JSON."),
    "original": (TEXT, "The reply as shown."),
    "edited": (TEXT, "The reply after the edit, or the text of a `sent` message."),
    "edit_ops": (TEXT, "Null once applied to make `edited`: masking can't see across keystrokes."),
    "edit_ops_unit": (TEXT, "What the operations counted in: code_points or utf16."),
    "submitted": (FLAG, "Whether the edit was kept."),
    "private": (FLAG, "Whether the text was a note to colleagues, which is no reply."),
    "dwell_ms": (NUMBER, "Reading time before the edit began."),
    "rating": (NUMBER, "A vote (1 or -1) or stars (1 to 5)."),
    "rating_scale": (TEXT, "vote or stars."),
    "tags": (TEXTS, "Issue tags."),
    "comment": (TEXT, "The user's own words about the reply."),
    "source": (TEXT, "human, auto_validator, exemplar or judge."),
    "user_role": (TEXT, "The team's name for the user's role."),
    "tools": (TEXT, "The tools on offer, as JSON."),
    "original_tool_calls": (TEXT, "The calls made, as JSON."),
    "corrected_tool_calls": (TEXT, "The calls that should have been made, as JSON."),
    "suggested_prompt": (TEXT, "A rewrite of a prompt."),
    "target_prompt_type": (TEXT, "The prompt that the rewrite replaces."),
    "alternative": (TEXT, "The other reply of a comparison."),
    "preferred": (TEXT, "original, alternative or tie."),
    "experiment": (TEXT, "The test that the reply was part of."),
    "arm": (TEXT, "control or candidate."),
    "model_version": (TEXT, "The model that replied."),
    "rule_ids": (TEXTS, "The rules in its prompt."),
}
USAGE: dict[str, Column] = {
    "model": (TEXT, "The model that was called, as its provider names it."),
    "input_tokens": (COUNT, "The tokens of the prompt."),
    "output_tokens": (COUNT, "The tokens of the reply."),
    "cost": (NUMBER, "What the reply cost to generate, in the one currency that the team logs."),
    "edit_seconds": (NUMBER, "The time that the user spent editing."),
}
_EXTRA: dict[str, Column] = {
    "extra": (TEXT, "Columns outside the contract, as a JSON object."),
    "from_csv": (FLAG, "True where `extra` came from CSV, whose numbers are text."),
}

RAW = Table("raw", CONTRACT | USAGE | _EXTRA | HASH, erased=ByEvent())

REJECTED = Table(
    "rejected",
    {
        "file": (TEXT, "The file's name."),
        "row": (COUNT, "The row, counted from 1; the line in JSON Lines."),
        "reason": (TEXT, "Why it couldn't be read."),
    },
    erased=NoText(),
)

EVENTS = Table(
    "events",
    WEEK
    | RAW.columns
    | {
        "reply_id": (TEXT, "The message id, or a stand-in for an event that is a reply of its own."),
        "replied_at": (TIME, "The time of the reply's first event."),
        "sent_messages": (COUNT, "For a reply that was paired with its draft: how many `sent` messages it was."),
        "customer_key": (TEXT, "A pseudonym of the requester, or of an e-mail address in the request."),
        "readable": (TEXTS, "The links, numbers, addresses and names in it that are the desk's or the public's."),
        "trust": (NUMBER, "The weight of this user's vote."),
        "fault": (TEXT, "Why the event can't be understood, or why a message isn't a draft's reply."),
    },
    required=("week", "event_id", "timestamp", "feedback_type", "agent_id", "content_hash", "reply_id"),
    erased=ByEvent(),
)
