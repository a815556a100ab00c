"""One row of the audit: what the pipeline proposed, what a reviewer has said, and what any answer would teach."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic import BaseModel

from feedback_pipeline.audit import reviews
from feedback_pipeline.audit.standing import Audit
from feedback_pipeline.datasets.preview import Preview, Use, preview
from feedback_pipeline.edits.changes import Change, as_reviewed, is_taught, kind_if_taught, sum_up, target_of
from feedback_pipeline.edits.corrections import kinds_of_changes
from feedback_pipeline.edits.cross_row import FINAL
from feedback_pipeline.edits.kinds import SIGNALS, ChangeKind, LabelledBy, Owner, Shape, Signal, SourceVerdict
from feedback_pipeline.edits.seen import AsAudited
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import LABELS
from feedback_pipeline.settings import Reward
from feedback_pipeline.sql import queries
from feedback_pipeline.sql.records import Review
from feedback_pipeline.text.sentences import sentences

UNCONFIRMED = "unconfirmed"
"""Stands for the kind of a team change that is taught only as far as other editors bear it out."""
_SIGNING = (Shape.GREETING, Shape.SIGNATURE, Shape.NAME, Shape.FOOTER)
_TAUGHT = [kind for kind, signal in SIGNALS.items() if signal != Signal.NOISE and kind != ChangeKind.PERSONAL]


class Answer(BaseModel, frozen=True):
    keep: bool
    kinds: dict[str, str]
    """By `change_key`."""
    reward: float | None


def is_judged(change: Change) -> bool:
    """Line ends and a stripped reasoning block are no one's to label."""
    return change["shape"] not in (Shape.FORM, Shape.REASONING)


def _kind(change: Change) -> str:
    lacks_support = change["lesson"] or change["new_values"] or change["source_verdict"] == SourceVerdict.OPEN
    return UNCONFIRMED if is_taught(change) and lacks_support else change["kind"] or ChangeKind.SOFTWARE


def _kinds(changes: list[Change] | None) -> dict[str, str]:
    return {change["change_key"]: _kind(change) for change in changes or [] if is_judged(change)}


def _is_framing(change: Change, changes: list[Change]) -> bool:
    """A greeting, a signature or what software did. But a label alone mustn't cut the reply's body out of it."""
    if change["owner"] == Owner.PERSONAL and change["shape"] in _SIGNING:
        return all(len(sentences(line)) <= 1 for line in change["added"].splitlines())
    is_last = all(other["owner"] in (Owner.PERSONAL, Owner.SOFTWARE) for other in changes[change["number"] :])
    return change["owner"] == Owner.SOFTWARE and (is_last or change["shape"] != Shape.FOOTER)


def _relabelled(row: dict[str, Any], kinds: dict[str, str]) -> dict[str, Any]:
    """As a run would make it."""
    differing = {key: kinds[key] for key, kind in _kinds(row["changes"]).items() if kinds[key] != kind}
    if not differing:
        return row
    changes = [
        as_reviewed(change, ChangeKind(differing[change["change_key"]]))
        if change["change_key"] in differing
        else change
        for change in row["changes"]
    ]
    edit = row | {"changes": changes, "target": target_of(row["original"], changes), "off_topic": False}
    sum_up(edit, Reward())  # whose values weigh a sample, and have no say in its text
    return edit | {"feedback_type": "text_correction"}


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
        """Of its review, and of the text that the page shows, which a run may change."""
        return f"{self.review.reviewed_at if self.review else ''} {digest(self.row['target'])}"

    @property
    def seen(self) -> str | None:
        """What the first judgement of this row saw, since a run may have written that judgement into it."""
        changes, reason, first = self.row["changes"], self.row["drop_reason"], self.review and self.review.seen
        if changes and first and AsAudited.model_validate_json(first).is_of(changes):
            return first
        if not changes or self.row["before_audit"] or reason in (*FINAL, "reviewer"):
            return None
        return AsAudited.of(changes, reason).model_dump_json()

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

    def preview(self, answer: Answer) -> Preview:
        """What the row would teach, were this answer saved."""
        if not (answer.keep and self.can_keep):
            is_the_pipelines = not self.can_keep or (answer.kinds == self.proposed.kinds and not self.proposed.keep)
            return Preview.nothing((is_the_pipelines and preview(self.row).why_not) or "reviewer")
        if any(answer.kinds[key] == UNCONFIRMED != kind for key, kind in _kinds(self.row["changes"]).items()):
            return Preview(Use.UNKNOWN)  # a run has applied a correction that is now taken back
        return preview(_relabelled(self.row, answer.kinds) | {"drop_reason": None, "reward": answer.reward})

    def with_editors_reply(self, answer: Answer) -> Answer:
        """The answer that teaches all that the editor sent, other than their greeting and signature."""
        changes = self.row["changes"] or []
        kinds = dict(answer.kinds)
        for change in (change for change in self.changes if not _is_framing(change, changes)):
            if kinds[change["change_key"]] not in _TAUGHT:
                kinds[change["change_key"]] = kind_if_taught(change)
        return Answer(keep=True, kinds=kinds, reward=answer.reward)

    def meant_by(self, answer: Answer) -> Answer:
        """To keep an edit that is set aside for what it says, changing no label, is to vouch for all of it."""
        if not answer.keep or self.answer.keep or answer.kinds != self.proposed.kinds:
            return answer
        is_for_its_text = self.row["drop_reason"] in (None, self.row["screen_reason"])
        return self.with_editors_reply(answer) if is_for_its_text or self.preview(answer).use == Use.NOTHING else answer


def _proposed(row: dict[str, Any], unsettled: list[Change] | None, review: Review | None) -> Answer:
    """A run writes a correction into the row, along with what it replaced. A review from 0.2 noted none of that."""
    corrected = {c["change_key"] for c in row["changes"] or [] if c["labelled_by"] == LabelledBy.REVIEWER}
    is_corrected = review and not reviews.agrees(review)
    if noted := row["before_audit"] or (review.proposed if review and is_corrected else None):
        before = Answer.model_validate_json(noted)
    else:
        is_kept = preview(row).use != Use.NOTHING if row["changes"] else row["drop_reason"] is None
        unnoted = review if review and not review.proposed else None
        before = Answer(
            keep=not unnoted.keep if unnoted and unnoted.keep is not None else is_kept,
            kinds=_kinds(unsettled),
            reward=None if unnoted and unnoted.reward is not None else row["reward"],
        )
    kinds = _kinds(row["changes"])
    return before.model_copy(
        update={"kinds": kinds | {key: before.kinds[key] for key in corrected & set(before.kinds)}}
    )


def case_of(audit: Audit, week: date, content_hash: str) -> AuditedRow | None:
    if (row := queries.edit_row(audit.tables, week, content_hash)) is None:
        return None
    labels = audit.tables.scan(LABELS, [week]).filter(content_hash=content_hash).select("changes").collect()
    review = reviews.find(audit.decisions, content_hash)
    return AuditedRow(row, _proposed(row, next(iter(labels["changes"].to_list()), None), review), review)
