"""Judging one row of the audit. A reviewer says what the row should be, and only the differences are stored."""

import json
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from pydantic import BaseModel

from feedback_pipeline.audit import reviews
from feedback_pipeline.audit.standing import Audit
from feedback_pipeline.edits.changes import Change
from feedback_pipeline.edits.corrections import kinds_of_changes
from feedback_pipeline.edits.cross_row import FINAL
from feedback_pipeline.edits.kinds import PHRASES, LabelledBy, Shape
from feedback_pipeline.errors import Conflict, UserError
from feedback_pipeline.schemas import EDITS, LABELS
from feedback_pipeline.sql.records import Review

SOFTWARE = "software"
"""Stands for the kind of a change that no person made."""
_MAX_UNDO = 20


class Answer(BaseModel, frozen=True):
    keep: bool
    kinds: dict[str, str]
    """By `change_key`."""
    reward: float | None


def is_judged(change: Change) -> bool:
    """Line ends and a stripped reasoning block are no one's to label."""
    return change["shape"] not in (Shape.FORM, Shape.REASONING)


@dataclass(frozen=True)
class AuditedRow:
    """A row, with what the pipeline made of it and what a reviewer has said."""

    row: dict[str, Any]
    proposed: Answer
    review: Review | None

    @property
    def changes(self) -> list[Change]:
        return [change for change in self.row["changes"] or [] if is_judged(change)]

    @property
    def can_keep(self) -> bool:
        return self.row["drop_reason"] not in FINAL

    @property
    def revision(self) -> str:
        return self.review.reviewed_at if self.review else ""

    @property
    def answer(self) -> Answer:
        """As it stands, whether or not a run has applied the review."""
        if (review := self.review) is None:
            return self.proposed
        named = kinds_of_changes(self.row["changes"], review.kind, review.change_kinds) if self.changes else {}
        return Answer(
            keep=self.proposed.keep if review.keep is None else bool(review.keep),
            kinds=self.proposed.kinds
            | {c["change_key"]: named[c["number"]] for c in self.changes if c["number"] in named},
            reward=self.proposed.reward if review.reward is None else review.reward,
        )


def _kinds(changes: list[Change] | None) -> dict[str, str]:
    return {change["change_key"]: change["kind"] or SOFTWARE for change in changes or [] if is_judged(change)}


def _proposed(row: dict[str, Any], unsettled: list[Change] | None, review: Review | None) -> Answer:
    """A run writes a review into the row, so for the parts that it corrects, the review has what was there."""
    noted = Answer.model_validate_json(review.proposed) if review and review.proposed else None
    corrected = {
        change["change_key"] for change in row["changes"] or [] if change["labelled_by"] == LabelledBy.REVIEWER
    }
    corrected |= set(json.loads(review.change_kinds or "{}")) if review else set()
    before = _kinds(unsettled) | (noted.kinds if noted else {})
    return Answer(
        keep=not review.keep if review and review.keep is not None else row["drop_reason"] in (None, "reviewer"),
        kinds={
            key: before.get(key, kind) if key in corrected else kind for key, kind in _kinds(row["changes"]).items()
        },
        reward=(noted.reward if noted else None) if review and review.reward is not None else row["reward"],
    )


def case_of(audit: Audit, week: date, content_hash: str) -> AuditedRow | None:
    for row in audit.tables.scan(EDITS, [week]).filter(content_hash=content_hash).collect().to_dicts():
        labels = audit.tables.scan(LABELS, [week]).filter(content_hash=content_hash).select("changes").collect()
        review = reviews.find(audit.decisions, content_hash)
        return AuditedRow(row, _proposed(row, next(iter(labels["changes"].to_list()), None), review), review)
    return None


def _same_reward(one: float | None, other: float | None) -> bool:
    """To the two decimals that the page shows."""
    return one is other if one is None or other is None else f"{one + 0:.2f}" == f"{other + 0:.2f}"


def _corrections(case: AuditedRow, answer: Answer) -> tuple[int | None, float | None, str | None]:
    """`keep`, `reward` and `change_kinds`, each None where the answer agrees with the pipeline."""
    proposed = case.proposed
    kinds = {key: kind for key, kind in answer.kinds.items() if kind != proposed.kinds.get(key, kind)}
    return (
        None if answer.keep == proposed.keep else int(answer.keep),
        None if _same_reward(answer.reward, proposed.reward) else answer.reward,
        json.dumps(kinds, sort_keys=True) if kinds else None,
    )


def _check(case: AuditedRow, answer: Answer) -> None:
    if any(kind not in PHRASES and kind != case.proposed.kinds.get(key) for key, kind in answer.kinds.items()):
        raise UserError("Choose one of the labels that the page offers.")
    if answer.reward is not None and not -1 <= answer.reward <= 1:
        raise UserError("A reward is a number from -1 to 1.")
    if answer.keep and not case.can_keep and not case.answer.keep:
        raise UserError(f"A row that is set aside as {case.row['drop_reason']} can't be kept.")


def _require_seen(case: AuditedRow, seen: str) -> None:
    if seen != case.revision:
        who = f"{case.review.reviewer} judged this row" if case.review else "This row's judgement was undone"
        raise Conflict(f"{who} while you had it open, so nothing was saved.")


def judge(audit: Audit, week: date, content_hash: str, reviewer: str, answer: Answer, seen: str) -> Review:
    """`seen` is the case's revision when the reviewer read it. Saying what stands already changes nothing."""
    sample, telling = audit.random_sample(week), audit.most_uncertain(week)
    with audit.decisions.lock:
        if (case := case_of(audit, week, content_hash)) is None:
            raise UserError(f"The week of {week} no longer has that row.")
        _check(case, answer)
        keep, reward, kinds = _corrections(case, answer)
        if (last := case.review) and (keep, reward, kinds) == _corrections(case, case.answer):
            return last
        _require_seen(case, seen)
        review = Review(content_hash, str(week), reviewer, keep, None, reward, kinds)
        review.proposed = case.proposed.model_dump_json()
        if last:
            review.sample_size, review.is_telling = last.sample_size or None, last.is_telling
            review.earlier = json.dumps(
                [*json.loads(last.earlier or "[]"), asdict(last) | {"earlier": None}][-_MAX_UNDO:]
            )
        unplaced = [other for other in audit.decisions.read(Review, week=str(week), sample_size=None) if other != last]
        for placed in (review, *unplaced):  # 0.2 noted no row's place
            placed.sample_size = placed.sample_size or (len(sample) if placed.content_hash in sample else 0)
            placed.is_telling = int(placed.is_telling or placed.content_hash in telling)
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
            audit.decisions.save(Review(**earlier[-1] | {"earlier": json.dumps(earlier[:-1])}))
        else:
            audit.decisions.delete(Review, [content_hash])
        reviews.snapshot(audit.decisions)
