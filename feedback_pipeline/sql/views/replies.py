"""The views that count replies, not events: how many needed a change, what that cost, and about what."""

from collections.abc import Callable

from feedback_pipeline.schemas import Table
from feedback_pipeline.schemas.report import REPLY_TOPICS, TOPICS
from feedback_pipeline.sql.views.outcomes import CASE_EDITED, LAST, OUTCOMES, USED, drafts
from feedback_pipeline.sql.views.own_columns import OwnColumn

REPLY_TABLES = ("edits", "amendments", "pattern_members", "rules", "topics", "reply_topics")
"""What the `replies` view reads."""
RELEASE = "coalesce(model_version, if(arm = 'candidate', experiment, NULL), '')"
"""What served a reply, as its events say. Empty before any release."""

_FIRST = ("user_id", "language", "model", "model_version", "experiment", "input_tokens", "output_tokens", "cost")
REPLY_COLUMNS = (
    *("week", "agent_id", "reply_id", "replied_at", "session_id", "arm", *_FIRST, "outcome", "sent_messages"),
    *("edited", "team_changes", "team_edited", "case_edited", "signal", "edit_seconds", "topic_id", "topic"),
)

_IS_EDIT = "feedback_type = 'text_correction'"
# An edit that wasn't split into changes, being older or without its texts, counts as one.
_TEAM_CHANGES = f"if({_IS_EDIT}, coalesce(team_changes, (signal IS DISTINCT FROM 'noise')::BIGINT), 0)"

_TOTALS = f"""
    count(*) AS replies, count(outcome) AS known, count(*) FILTER (edited) AS edited,
    count(*) FILTER (team_edited) AS team_edited,
    {", ".join(f"count(*) FILTER (outcome = '{name}') AS {name}" for name in OUTCOMES if name != "edited")},
    count(*) FILTER (case_edited) AS case_edited, sum(team_changes)::BIGINT AS team_changes,
    count(*) FILTER (signal = 'hard_error') AS factual_fixes,
    count(edit_seconds) AS timed_replies, sum(edit_seconds) AS edit_seconds,
    sum(input_tokens)::BIGINT AS input_tokens, sum(output_tokens)::BIGINT AS output_tokens,
    count(cost) AS costed_replies, sum(cost) AS cost"""

# A team that doesn't log its desk's messages can't know of replies without a draft.
_DRAFT_SHARES = f"""
    SELECT week, agent_id, count(*) FILTER (is_alone) AS undrafted,
           count(*) FILTER (is_used) / nullif(count(*) FILTER (is_used OR is_alone), 0) AS draft_share
    FROM (SELECT week, agent_id, outcome IN {USED} AS is_used, false AS is_alone, sent_messages > 0 AS is_message
          FROM replies
          UNION ALL
          SELECT min(week), agent_id, false, true, true FROM edits WHERE fault = 'no_draft' GROUP BY agent_id, reply_id)
    GROUP BY ALL HAVING bool_or(is_message)"""


def _replies(source: Callable[[Table], str], team_columns: list[OwnColumn]) -> str:
    """A reply lies in the week of its first event, and its last outcome counts."""
    theirs = [column for column in team_columns if column.name.lower() not in REPLY_COLUMNS]
    columns = (
        *(f"arg_min({name}, (timestamp, content_hash)) AS {name}" for name in _FIRST),
        f"coalesce(arg_max({_IS_EDIT}, {LAST}, false) OR bool_or(feedback_type = 'tool_correction') AS edited",
        f"coalesce(arg_max({_TEAM_CHANGES}, {LAST}, 0) + bool_or(feedback_type = 'tool_correction')::BIGINT"
        " AS team_changes",
        CASE_EDITED,
        f"nullif(arg_max(if({_IS_EDIT}, coalesce(signal, ''), ''), {LAST}, '') AS signal",
        "arg_max(edit_seconds, (timestamp, content_hash)) AS edit_seconds",
        *(f"arg_max({column.sql()}, timestamp) AS own_{number}" for number, column in enumerate(theirs)),
    )
    renamed = ", ".join(f"own_{number} AS {column.identifier}" for number, column in enumerate(theirs))
    return f"""
        SELECT r.* EXCLUDE (is_step) {f"RENAME ({renamed})" if theirs else ""},
               r.outcome <> 'accepted' AS team_edited, t.topic_id, names.topic
        FROM ({drafts("edits", ", ".join(columns))}) r
        LEFT JOIN (SELECT agent_id, reply_id, arg_min(topic_id, week) AS topic_id FROM {source(REPLY_TOPICS)}
                   GROUP BY ALL) t ON t.agent_id = r.agent_id AND t.reply_id = r.reply_id
        LEFT JOIN (SELECT agent_id, topic_id, arg_max(topic, week) AS topic FROM {source(TOPICS)}
                   GROUP BY ALL) names ON names.agent_id = r.agent_id AND names.topic_id = t.topic_id"""


def totals_by(by: str) -> str:
    """A log in which no reply was accepted is a log of edits alone, and has no rate."""
    rate = "if(bool_or(accepted > 0) OVER (PARTITION BY agent_id), team_edited / nullif(known, 0), NULL)"
    return f"SELECT *, {rate} AS team_edit_rate FROM (SELECT {by}, {_TOTALS} FROM replies GROUP BY ALL)"


def definitions(source: Callable[[Table], str], team_columns: list[OwnColumn]) -> dict[str, str]:
    """`source` gives the SQL that reads a table."""
    return {
        "replies": _replies(source, team_columns),
        "weekly_totals": f"FROM ({totals_by('week, agent_id')}) LEFT JOIN ({_DRAFT_SHARES}) USING (week, agent_id)",
        "topic_totals": totals_by("week, agent_id, topic_id, topic"),
    }
