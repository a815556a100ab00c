"""The views of the patterns and the knowledge gaps, which know what people have made of them."""

_UNSEEN = "No reply had it this week."
_WAITING = "It waits for room among the drafts. Review some, or raise rules.max_drafts, and `run` again."


def patterns(source: str) -> str:
    """`source` is the SQL that reads the table."""
    return f"""
        SELECT p.* REPLACE (CASE WHEN t.subject IS NOT NULL THEN t.actor || ' has dismissed it.'
                                 WHEN own.pattern_id IS NOT NULL THEN NULL
                                 WHEN p.intent = '' THEN coalesce(p.why_no_draft, 'No instruction follows from it.')
                                 WHEN same.rule_id IS NOT NULL THEN 'Rule ' || same.rule_id || ' says the same.'
                                 WHEN p.size = 0 THEN '{_UNSEEN}'
                                 ELSE '{_WAITING}' END AS why_no_draft),
               t.subject IS NOT NULL AS dismissed
        FROM {source} p
        LEFT JOIN triage t ON t.subject = p.pattern_id AND t.status = 'dismissed'
        LEFT JOIN (SELECT DISTINCT pattern_id FROM rules WHERE status != 'retired' OR reviewer IS NOT NULL) own
               ON own.pattern_id = p.pattern_id
        LEFT JOIN (SELECT agent_id, text, min(rule_id) AS rule_id FROM rules
                   WHERE status != 'retired' GROUP BY ALL) same
               ON same.agent_id = p.agent_id AND same.text = p.intent"""


def knowledge_gaps(source: str) -> str:
    """A gap that was handled, closed and then opened again is open."""
    return f"""
        SELECT g.* REPLACE (
                   coalesce(t.wording, g.should_say) AS should_say,
                   CASE WHEN 'dismissed' IN (t.status, p.status) THEN 'dismissed'
                        WHEN g.status = 'open' AND t.status = 'handled' AND g.status_week <= t.week THEN 'handled'
                        ELSE g.status END AS status),
               coalesce(p.actor, t.actor) AS decided_by, coalesce(p.decided_at, t.decided_at) AS decided_at
        FROM {source} g
        LEFT JOIN triage t ON t.subject = g.gap_id
        LEFT JOIN triage p ON p.subject = g.pattern_id AND p.status = 'dismissed'"""
