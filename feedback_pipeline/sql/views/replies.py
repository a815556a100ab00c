"""The views that count replies, not events: how many needed a change, what that cost, and about what."""

from collections.abc import Callable

from feedback_pipeline.contract.event import REVIEW_ROLE
from feedback_pipeline.schemas import Table
from feedback_pipeline.schemas.report import REPLY_TOPICS, TOPICS
from feedback_pipeline.sql.views.edits import has_case
from feedback_pipeline.sql.views.own_columns import OwnColumn

REPLY_TABLES = ("edits", "amendments", "pattern_members", "rules", "topics", "reply_topics")
"""What the `replies` view reads."""
RELEASE = "coalesce(model_version, if(arm = 'candidate', experiment, NULL), '')"
"""What served a reply, as its events say. Empty before any release."""

_FIRST = (
    *("session_id", "user_id", "language", "model", "model_version", "experiment", "arm"),
    *("input_tokens", "output_tokens", "cost"),
)
_COLUMNS = (
    *("week", "agent_id", "reply_id", "replied_at", *_FIRST, "edited", "team_changes", "team_edited"),
    "case_edited",
    *("signal", "edit_seconds", "topic_id", "topic"),
)

# Cleaning drops floods and lazy cuts because they teach nothing. Here they are still work that someone did.
_BY_USERS = f"""
    SELECT *, feedback_type IN ('accepted', 'abandoned', 'text_correction') AND submitted IS NOT false AS is_outcome
    FROM edits
    WHERE fault IS DISTINCT FROM 'excluded' AND user_role IS DISTINCT FROM '{REVIEW_ROLE}'
          AND (source = 'human' OR feedback_type = 'shown') AND feedback_type != 'exemplar'"""
# An edit that wasn't split into changes, being older or without its texts, counts as one.
_TEAM_CHANGES = """
    if(feedback_type = 'text_correction', coalesce(team_changes, (signal IS DISTINCT FROM 'noise')::BIGINT), 0)"""

_TOTALS = """
    count(*) AS replies, count(*) FILTER (edited) AS edited, count(*) FILTER (team_edited) AS team_edited,
    count(*) FILTER (case_edited) AS case_edited, sum(team_changes)::BIGINT AS team_changes,
    count(*) FILTER (signal = 'hard_error') AS factual_fixes,
    count(edit_seconds) AS timed_replies, sum(edit_seconds) AS edit_seconds,
    sum(input_tokens)::BIGINT AS input_tokens, sum(output_tokens)::BIGINT AS output_tokens,
    count(cost) AS costed_replies, sum(cost) AS cost"""


def _replies(source: Callable[[Table], str], own: list[OwnColumn]) -> str:
    """A reply lies in the week of its first event, and its last outcome counts."""
    firsts = "".join(f", arg_min({name}, (timestamp, content_hash)) AS {name}" for name in _FIRST)
    theirs = "".join(
        f", arg_max({column.sql()}, timestamp) AS {column.identifier}"
        for column in own
        if column.name.lower() not in _COLUMNS
    )
    last = "(timestamp, content_hash)) FILTER (is_outcome)"
    return f"""
        SELECT r.*, r.team_changes > 0 AS team_edited, t.topic_id, names.topic
        FROM (SELECT min(week) AS week, agent_id, reply_id, min(replied_at) AS replied_at{firsts},
                     coalesce(arg_max(feedback_type = 'text_correction', {last}, false)
                         OR bool_or(feedback_type = 'tool_correction') AS edited,
                     coalesce(arg_max({_TEAM_CHANGES}, {last}, 0)
                         + bool_or(feedback_type = 'tool_correction')::BIGINT AS team_changes,
                     coalesce(arg_max({has_case("changes")}, {last}, false) AS case_edited,
                     nullif(arg_max(coalesce(signal, ''), {last}, '') AS signal,
                     arg_max(edit_seconds, (timestamp, content_hash)) AS edit_seconds{theirs}
              FROM ({_BY_USERS}) GROUP BY agent_id, reply_id) r
        LEFT JOIN (SELECT agent_id, reply_id, arg_min(topic_id, week) AS topic_id FROM {source(REPLY_TOPICS)}
                   GROUP BY ALL) t ON t.agent_id = r.agent_id AND t.reply_id = r.reply_id
        LEFT JOIN (SELECT agent_id, topic_id, arg_max(topic, week) AS topic FROM {source(TOPICS)}
                   GROUP BY ALL) names ON names.agent_id = r.agent_id AND names.topic_id = t.topic_id"""


def totals_by(by: str) -> str:
    """A log in which every reply has a team change is a log of edits alone, and has no rate."""
    rate = "if(bool_or(team_edited < replies) OVER (PARTITION BY agent_id), team_edited / replies, NULL)"
    return f"SELECT *, {rate} AS team_edit_rate FROM (SELECT {by}, {_TOTALS} FROM replies GROUP BY ALL)"


def definitions(source: Callable[[Table], str], own: list[OwnColumn]) -> dict[str, str]:
    """`source` gives the SQL that reads a table."""
    return {
        "replies": _replies(source, own),
        "weekly_totals": totals_by("week, agent_id"),
        "topic_totals": totals_by("week, agent_id, topic_id, topic"),
    }
