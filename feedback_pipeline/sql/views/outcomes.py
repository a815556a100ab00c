"""What became of each draft. The `replies` view, the rewards and the gate all read it from here."""

from feedback_pipeline.contract.event import REVIEW_ROLE
from feedback_pipeline.sql.views.edits import has_case

OUTCOMES = ("accepted", "edited", "rewritten", "discarded", "regenerated", "failed")
USED, UNUSED = OUTCOMES[:3], OUTCOMES[3:]

_KEPT_SHARE = 1 / 3
STATED = f"""
    CASE WHEN NOT submitted THEN NULL
         WHEN feedback_type IN ('failed', 'regenerated', 'accepted') THEN feedback_type
         WHEN feedback_type = 'abandoned' THEN 'discarded'
         WHEN feedback_type <> 'text_correction' THEN NULL
         WHEN edited = '' THEN 'discarded'
         WHEN kept_share < {_KEPT_SHARE} THEN 'rewritten'
         ELSE 'edited' END"""
"""What one event says became of its draft, in SQL that both DuckDB and polars read."""

# A greeting that the desk shares is taught. It is still no fault of a draft's, or every draft would have one.
_IS_SOUND = """NOT list_contains([
    c.owner = 'team' AND (c.labelled_by = 'reviewer'
        OR NOT (c.shape = 'greeting' OR c.shape IN ('courtesy', 'signature') AND c.removed = ''))
    FOR c IN changes], true)"""
_STATED = f"if(({STATED}) = 'edited' AND {_IS_SOUND}, 'accepted', {STATED})"

# Cleaning drops floods and lazy cuts because they teach nothing. Here they are still work that someone did.
BY_USERS = f"""
    fault IS DISTINCT FROM 'excluded' AND user_role IS DISTINCT FROM '{REVIEW_ROLE}'
    AND (source = 'human' OR feedback_type IN ('shown', 'failed')) AND feedback_type <> 'exemplar'"""

LAST = "(timestamp, stated_outcome <> 'regenerated', content_hash)) FILTER (stated_outcome <> 'failed')"
"""Ends an `arg_max` over a reply's events with the one whose outcome stands."""
CASE_EDITED = f"coalesce(arg_max(coalesce({has_case('changes')}, false), {LAST}, false) AS case_edited"


def _drafts_that(test: str) -> str:
    """How many of the arm's that week. A window's FILTER would make the whole view several times as slow."""
    return f"count(if({test}, 1, NULL)) OVER arm_week"


_ODDS = 10
_SILENT, _SOUND = _drafts_that("stated IS NULL"), _drafts_that("stated = 'accepted'")
_RECENTLY = "OVER (PARTITION BY agent_id ORDER BY week RANGE INTERVAL 4 WEEKS PRECEDING)"
_ALONGSIDE = "OVER (PARTITION BY agent_id, week, arm IS NULL)"
# A stray save without a change doesn't show that a team logs outcomes, and nor does a past export where edits alone
# now arrive. Signatures do if nearly every reply has one, except in an arm whose editors correct but no longer sign.
_HABITS = f"""
    {_ODDS} * {_drafts_that("is_confirmed")} > {_SILENT} AS confirms,
    {_ODDS} * {_drafts_that(f"stated IN {USED} AND NOT is_confirmed")} > {_SILENT} AS logs_edits,
    {_SOUND} > {_ODDS} * (1 + {_drafts_that("stated IS NULL OR is_confirmed")}) AS signs,
    {_ODDS} * {_SOUND} < count(stated) OVER arm_week AS only_corrects"""
_LOGS_OUTCOMES = f"""
    bool_or(confirms) {_ALONGSIDE}
    OR bool_or(confirms) {_RECENTLY} AND NOT logs_edits
    OR bool_or(signs) {_RECENTLY} AND NOT only_corrects"""
_WORKING = (
    *("stated", "request", "message_id", "has_text", "is_step", "has_failed", "is_confirmed", "sent_at"),
    *("is_tool_corrected", "is_doubtful", "is_redrafted", "is_passed_over"),
    *("confirms", "logs_edits", "signs", "only_corrects"),
)


def drafts(events: str, columns: str, request: str = "if(context IS NULL, NULL, hash(context))") -> str:
    """A row for each draft among the `events`, with its `outcome`, and with `columns`, which are aggregates."""
    return f"""
        WITH grouped AS (
            SELECT agent_id, reply_id, min(week) AS week, min(replied_at) AS replied_at,
                   arg_min(session_id, (timestamp, content_hash)) AS session_id,
                   arg_min(arm, (timestamp, content_hash)) AS arm,
                   arg_max(stated_outcome, {LAST} AS stated,
                   min({request}) AS request, min(message_id) AS message_id,
                   coalesce(bool_or(original <> ''), false) AS has_text,
                   count(original_tool_calls) > 0 AS is_step,
                   bool_or(feedback_type = 'failed' OR (original = '' AND original_tool_calls IS NULL)) AS has_failed,
                   bool_or(feedback_type = 'tool_correction') AS is_tool_corrected,
                   coalesce(bool_or(feedback_type = 'accepted' AND changes IS NULL OR sent_messages > 0), false)
                       AS is_confirmed,
                   bool_or(submitted IS false OR feedback_type = 'sent') AS is_doubtful,
                   max(timestamp) FILTER (sent_messages > 0) AS sent_at,
                   max(sent_messages) AS sent_messages, {columns}
            FROM (SELECT *, {_STATED} AS stated_outcome FROM {events} WHERE {BY_USERS})
            GROUP BY agent_id, reply_id
            HAVING bool_or(feedback_type <> 'sent' OR original IS NOT NULL)),
        compared AS (
            SELECT *, {_HABITS},
                   if(request IS NULL, lead(message_id) OVER ticket = message_id, lead(request) OVER ticket = request)
                       AND NOT is_step AS is_redrafted,
                   max(sent_at) OVER (PARTITION BY agent_id, session_id) > replied_at
                       AND session_id IS NOT NULL AND NOT is_step AS is_passed_over
            FROM grouped
            WINDOW arm_week AS (PARTITION BY agent_id, week, arm),
                   ticket AS (PARTITION BY agent_id, coalesce(session_id, message_id, reply_id)
                              ORDER BY replied_at, stated IS NOT NULL, reply_id))
        SELECT * EXCLUDE ({", ".join(_WORKING)}), is_step, CASE
            WHEN has_failed AND NOT has_text THEN 'failed'
            WHEN is_tool_corrected AND coalesce(stated, 'accepted') = 'accepted' THEN 'edited'
            WHEN stated IS NOT NULL THEN stated
            WHEN is_redrafted THEN 'regenerated'
            WHEN is_passed_over THEN 'discarded'
            WHEN is_doubtful THEN NULL
            WHEN NOT ({_LOGS_OUTCOMES}) THEN 'accepted' END AS outcome
        FROM compared"""
