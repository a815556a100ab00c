"""What someone has to fix in a source."""

from feedback_pipeline.schemas.erasing import Quoting
from feedback_pipeline.schemas.events import EVENTS
from feedback_pipeline.schemas.table import COUNT, NUMBER, TEXT, TEXTS, TIME, WEEK, Table

KNOWLEDGE_GAPS = Table(
    "knowledge_gaps",
    EVENTS.pick("week", "agent_id")
    | {
        "gap_id": (TEXT, "The same from week to week."),
        "pattern_id": (TEXT, "The pattern that it comes from."),
        "rank": (COUNT, "From 1, by `edits`. Open gaps come first."),
        "kind": (TEXT, "outdated or missing."),
        "status": (TEXT, "open or closed. In the view, what a person decided: handled or dismissed."),
        "source": (TEXT, "A passage's id, title or first words, system_prompt, a tool, or null if none covers it."),
        "says": (TEXT, "The line that is out of date. Null for a missing fact."),
        "should_say": (TEXT, "That line with the editors' corrections, or the fact as they write it."),
        "question": (TEXT, "Words that several of its customers used in their requests."),
        "reply_said": (
            TEXT,
            "A sentence, like those sent to several customers, that was corrected, or after which the fact was added.",
        ),
        "users": (COUNT, "The editors who agree."),
        "edits": (COUNT, "The replies edited for it, in the weeks of the window."),
        "edits_this_week": (COUNT, "Those of this week."),
        "edit_seconds": (NUMBER, "Its part of their editing time, where that is logged."),
        "first_seen": (TIME, "The first such edit."),
        "last_seen": (TIME, "The last."),
        "status_week": (WEEK["week"][0], "The week in which it opened, opened again or closed."),
        "reason": (TEXT, "Why it has that status."),
        "event_ids": (TEXTS, "The newest edits, up to 100."),
    },
    required=("week", "agent_id", "gap_id", "rank", "kind", "status", "should_say", "users", "edits", "status_week"),
    erased=Quoting(("source", "says", "should_say", "question", "reply_said"), cites="event_ids"),
)
