"""Judging one row of the audit. A reviewer says what the row should be, and the differences are stored."""

import json
from dataclasses import asdict
from datetime import date

from feedback_pipeline.audit import reviews
from feedback_pipeline.audit.rows import Answer, AuditedRow, case_of
from feedback_pipeline.audit.standing import Audit
from feedback_pipeline.datasets.preview import Use
from feedback_pipeline.edits.kinds import PHRASES
from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.sql.records import Review

_MAX_UNDO = 20


def _same_reward(one: float | None, other: float | None) -> bool:
    """To the two decimals that the page shows."""
    return one is other if one is None or other is None else f"{one + 0:.2f}" == f"{other + 0:.2f}"


def _corrections(case: AuditedRow, answer: Answer) -> tuple[int | None, float | None, str | None]:
    """`keep`, `reward` and `change_kinds`, each None where the answer agrees with the pipeline.

    Other labels would have the cleaning decide afresh, so with those `keep` is stored too.
    """
    proposed = case.proposed
    kinds = {key: kind for key, kind in answer.kinds.items() if kind != proposed.kinds.get(key, kind)}
    is_decided = bool(kinds) and (not answer.keep or case.preview(answer).use != Use.NOTHING)
    return (
        int(answer.keep) if is_decided or answer.keep != proposed.keep else None,
        None if _same_reward(answer.reward, proposed.reward) else answer.reward,
        json.dumps(kinds, sort_keys=True) if kinds else None,
    )


def check(case: AuditedRow, answer: Answer) -> None:
    if any(kind not in PHRASES and kind != case.proposed.kinds.get(key) for key, kind in answer.kinds.items()):
        raise UserError("Choose one of the labels that the page offers.")
    if answer.reward is not None and not -1 <= answer.reward <= 1:
        raise UserError("A reward is a number from -1 to 1.")
    if answer.keep and not case.can_keep and not case.answer.keep:
        raise UserError("This row can't be kept.")


def _require_seen(case: AuditedRow, seen: str) -> None:
    if seen != case.revision:
        if seen.split(" ")[0] == case.revision.split(" ")[0]:
            raise Conflict("A run changed what this row teaches while you had it open, so nothing was saved.")
        who = f"{case.review.reviewer} judged this row" if case.review else "This row's judgement was undone"
        raise Conflict(f"{who} while you had it open, so nothing was saved.")


def judge(
    audit: Audit, week: date, content_hash: str, reviewer: str, answer: Answer, seen: str, is_telling: bool = False
) -> Review:
    """`seen` is the case's revision when the reviewer read it. Saying what stands already changes nothing.

    A row `is_telling` if it was picked for being in doubt, and not at random.
    """
    sample = audit.random_sample(week)
    with audit.decisions.lock:
        if (case := case_of(audit, week, content_hash)) is None:
            raise UserError(f"The week of {week} no longer has that row.")
        check(case, answer)
        keep, reward, kinds = _corrections(case, answer)
        if (last := case.review) and (keep, reward, kinds) == _corrections(case, case.answer):
            return last
        _require_seen(case, seen)
        review = Review(content_hash, str(week), reviewer, keep, None, reward, kinds)
        review.proposed, review.is_telling = case.proposed.model_dump_json(), int(is_telling)
        review.seen = case.seen
        if last:
            review.sample_size, review.is_telling = last.sample_size or None, last.is_telling
            review.earlier = json.dumps(
                [*json.loads(last.earlier or "[]"), asdict(last) | {"earlier": None, "seen": None}][-_MAX_UNDO:]
            )
        unplaced = [other for other in audit.decisions.read(Review, week=str(week), sample_size=None) if other != last]
        for placed in (review, *unplaced):  # 0.2 noted no row's place
            placed.sample_size = placed.sample_size or (len(sample) if placed.content_hash in sample else 0)
        audit.decisions.save(review, *unplaced)
        reviews.snapshot(audit.decisions)
        return review


def last_of(audit: Audit, week: date, reviewer: str) -> Review | None:
    """The judgement that `undo` would take back."""
    made = audit.decisions.read(Review, week=str(week), reviewer=reviewer)
    return max(made, key=lambda review: review.reviewed_at, default=None)


def undo(audit: Audit, content_hash: str, reviewer: str, seen: str) -> None:
    """Put back whatever stood before the reviewer's own judgement."""
    with audit.decisions.lock:
        review = reviews.find(audit.decisions, content_hash)
        if review is None or (review.reviewer, review.reviewed_at) != (reviewer, seen):
            raise Conflict("That judgement has been changed or undone since, so nothing was undone.")
        if earlier := json.loads(review.earlier or "[]"):
            audit.decisions.save(Review(**earlier[-1] | {"seen": review.seen, "earlier": json.dumps(earlier[:-1])}))
        else:
            audit.decisions.delete(Review, [content_hash])
        reviews.snapshot(audit.decisions)
