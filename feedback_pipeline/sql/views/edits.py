"""The views that lay later weeks' amendments over each week's edits."""

from collections.abc import Callable

from feedback_pipeline import schemas
from feedback_pipeline.schemas import Table


def has_case(changes: str) -> str:
    return f"list_contains([change.owner FOR change IN {changes}], 'case')"


def definitions(source: Callable[[Table], str]) -> dict[str, str]:
    """`source` gives the SQL that reads a table."""
    latest = {name: f"if(a.week IS NULL, e.{name}, a.{name})" for name in schemas.AMENDED}
    # `unsettled` holds only while the week that said so is the last.
    last_week = f"(SELECT max(week) FROM {source(schemas.EDITS)})"
    has_settled = f"{latest['drop_reason']} = 'unsettled' AND coalesce(a.week, e.week) < {last_week}"
    latest["drop_reason"] = f"if({has_settled}, NULL, {latest['drop_reason']})"
    latest |= {name: f"if(a.changes IS NULL, e.{name}, a.{name})" for name in schemas.RELABELLED}
    stands = "a.changes IS NOT NULL AND e.feedback_type IN ('accepted', 'text_correction')"
    is_edit = f"a.signal IS NOT NULL OR len(a.edit_types) > 0 OR {has_case('a.changes')}"
    latest["feedback_type"] = f"if({stands}, if({is_edit}, 'text_correction', 'accepted'), e.feedback_type)"
    sourced = ", ".join(
        f"if(c.source_verdict IS NULL, NULL, c.{name}) AS {name}"
        for name in ("source", "source_says", "source_should_say", "claim_key")
    )
    amended = ", ".join(f"{value} AS {name}" for name, value in latest.items())
    return {
        "edits": f"""
            SELECT e.* REPLACE ({amended}), m.pattern_id, r.resolved_by, r.resolved_by IS NOT NULL AS resolved
            FROM {source(schemas.EDITS)} e
            LEFT JOIN (FROM {source(schemas.AMENDMENTS)}
                       QUALIFY week = max(week) OVER (PARTITION BY content_hash)) a
                   ON a.content_hash = e.content_hash
            LEFT JOIN (SELECT content_hash, arg_min(pattern_id, week) AS pattern_id FROM pattern_members
                       WHERE is_main GROUP BY content_hash) m ON m.content_hash = e.content_hash
            LEFT JOIN (SELECT pattern_id, arg_max(rule_id, resolved_until) AS resolved_by, max(resolved_until) AS until
                       FROM rules WHERE status IN ('approved', 'in_test', 'active') GROUP BY pattern_id) r
                   ON r.pattern_id = m.pattern_id AND e.timestamp <= r.until""",
        "changes": f"""
            SELECT c.* REPLACE ({sourced}), m.pattern_id
            FROM (SELECT event_id, content_hash, week, timestamp, agent_id, user_id, drop_reason,
                         unnest(changes, max_depth := 2) FROM edits) c
            LEFT JOIN (SELECT content_hash, number, arg_min(pattern_id, week) AS pattern_id
                       FROM (SELECT *, unnest(change_numbers) AS number FROM pattern_members) GROUP BY ALL) m
                   ON m.content_hash = c.content_hash AND m.number = c.number AND c.owner = 'team' """,
    }
