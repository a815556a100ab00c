"""Handing reviewers different rows. Each holds the one row that they have open, until they move on or go quiet."""

from datetime import UTC, datetime, timedelta

from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import AuditClaim, Review

HELD_FOR = timedelta(minutes=15)


def held_by_others(decisions: Decisions, holder: str) -> dict[str, str]:
    """The reviewer who has each row open, by its `content_hash`."""
    since, claims = (datetime.now(UTC) - HELD_FOR).isoformat(), decisions.read(AuditClaim)
    return {claim.content_hash: claim.reviewer for claim in claims if claim.holder != holder and claim.made_at > since}


def take(decisions: Decisions, holder: str, reviewer: str, content_hash: str) -> str | None:
    """Hold the row, or else name the reviewer who does."""
    with decisions.lock:
        if other := held_by_others(decisions, holder).get(content_hash):
            return other
        since = (datetime.now(UTC) - HELD_FOR).isoformat()
        decisions.delete(AuditClaim, [claim.holder for claim in decisions.read(AuditClaim) if claim.made_at <= since])
        decisions.save(AuditClaim(holder, reviewer, content_hash))
        return None


def take_next(decisions: Decisions, holder: str, reviewer: str, queue: list[str], after: str | None) -> str | None:
    """The first row that is neither judged nor held, going round from `after`. Without it, one's own comes first."""
    with decisions.lock:
        start = queue.index(after) + 1 if after in queue else 0
        already_held = [claim.content_hash for claim in decisions.read(AuditClaim, holder=holder) if not after]
        taken = {*held_by_others(decisions, holder), *(review.content_hash for review in decisions.read(Review))}
        for key in (*already_held, *queue[start:], *queue[:start]):
            if key in queue and key not in taken:
                take(decisions, holder, reviewer, key)
                return key
        return None
