"""Recurring mistakes."""

import polars as pl

from feedback_pipeline.schemas.edits import EDITS
from feedback_pipeline.schemas.erasing import ByEvent, Elsewhere, Quoting
from feedback_pipeline.schemas.table import COUNT, FLAG, HASH, NUMBER, TEXT, TEXTS, TIME, WEEK, Table

PATTERN_MEMBERS = Table(
    "pattern_members",
    WEEK
    | HASH
    | {
        "pattern_id": (TEXT, "The recurring mistake that the feedback is about."),
        "is_main": (FLAG, "One edit can fix several mistakes. This is its gravest."),
        "change_numbers": (pl.List(COUNT), "The `number` of each of the edit's changes that is a case of it."),
    },
    erased=ByEvent(),
)

PATTERNS = Table(
    "patterns",
    EDITS.pick("week", "agent_id")
    | PATTERN_MEMBERS.pick("pattern_id")
    | {
        "name": (TEXT, "What the assistant does wrong."),
        "kind": (TEXT, "wording, judgement, missing, invented, misread, wrong, outdated, or remark."),
        "status": (TEXT, "Its trend: new, growing, steady, fading, gone or back_again."),
        "size": (COUNT, "The records that joined it this week, with those of earlier weeks that had waited."),
        "users": (COUNT, "The users who made them."),
        "replies": (COUNT, "The agent's replies this week."),
        "rate": (NUMBER, "This week's own records, over its replies."),
        "severity": (NUMBER, "How bad a reply with this mistake is, from 0 to 1."),
        "mean_reward": (NUMBER, "The mean reward of the replies that had it."),
        "intent": (TEXT, "What the users want instead, as an instruction; empty if none can be made."),
        "why_no_draft": (TEXT, "Why no rule was drafted for it; null if one was."),
        "cause": (TEXT, "system_prompt, tool_use, retrieval, reasoning or misread_context."),
        "fix_in": (TEXT, "Where to fix it."),
        "tool_step": (TEXT, "The tool call that went wrong, if one did."),
        "source": (TEXT, "The source that lacks its fact, or says otherwise."),
        "says": (TEXT, "The line of that source that editors contradict."),
        "should_say": (TEXT, "That line as they correct it, or the missing fact in the words of one of them."),
        "edits": (COUNT, "Its records in the whole window; 0 once the miner no longer finds it."),
        "editors": (COUNT, "The editors who made those, and agree."),
        "customers": (COUNT, "The customers that they were for."),
        "occasions": (COUNT, "The mined replies that called for the change, whether or not they got it."),
        "share_low": (NUMBER, "The 95% interval of the share of those that got it, from here..."),
        "share_high": (NUMBER, "...to here."),
        "goes": (TEXTS, "The terms that editors take out, the best attested first."),
        "comes": (TEXTS, "Those that they bring in."),
        "signs": (
            TEXT,
            "Its check, as JSON: each term that shows it, whether that goes, and the cues of its occasion.",
        ),
        "proposed_fixes": (TEXTS, "The fixes that are tried for its draft, as JSON."),
        "examples": (TEXTS, "Its most typical changes."),
        "example_event_ids": (TEXTS, "The events that those come from."),
    },
    erased=Quoting(
        ("name", "intent", "tool_step", "examples", "says", "should_say", "goes", "comes", "signs"),
        cites="example_event_ids",
        examples="examples",
        emptied=("proposed_fixes",),
        by_pattern=True,
    ),
)

TRIAGE = Table(
    "triage",
    {
        "subject": (TEXT, "A `gap_id` or a `pattern_id`."),
        "week": (WEEK["week"][0], "The newest built week when it was decided."),
        "status": (TEXT, "open, handled or dismissed."),
        "wording": (TEXT, "What a gap's source should say, in the person's own words."),
        "actor": (TEXT, "Who decided last."),
        "reason": (TEXT, "Why, if they said."),
        "decided_at": (TIME, "When."),
    },
    erased=Elsewhere("the triage among the decisions"),
)
