"""What SFT teaches at each token of a reply, and how much that counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rapidfuzz.distance import Indel

from feedback_pipeline.settings import Training
from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.encoding import ChatEncoder, Encoded
from feedback_pipeline.training.statements import Statement
from feedback_pipeline.training.unwanted import UnwantedPhrases

_PLAUSIBLE = 0.1  # of the likeliest token's probability, below which a kept token isn't the base model's own
_HELD = 4  # the credit for staying like the base model, which keeps a statement's words out of other replies

TopKProbs = dict[int, float]
"""The probabilities of the likeliest tokens at one position, by token id."""


@dataclass
class Target:
    credit: float
    probs: TopKProbs
    """What to predict. Whatever they leave of 1 belongs to all other tokens together."""
    avoided: set[int] = field(default_factory=set)
    penalty: float = 0.0


@dataclass(frozen=True)
class ChangedRun:
    """Tokens of the fix that the editor wrote. After a pure deletion there are none."""

    start: int
    end: int
    removed: list[int]

    @property
    def positions(self) -> range:
        """Where the fix parts from the original. After a pure deletion, that is the next token that was kept."""
        return range(self.start, max(self.end, self.start + 1))


def changed_runs(encoded: Encoded) -> Iterator[ChangedRun]:
    fix, original = encoded.chosen, encoded.rejected
    if not original:
        return
    old = new = 0
    for i, j, size in Indel.opcodes(original, fix).as_matching_blocks():
        if (i, j) != (old, new):
            # "A. B." is aligned with "A." as well by adding ". B" as " B.", but the model parts ways after the stop.
            shift = 0
            while shift < size and (i == old or j == new) and original[old + shift] == fix[new + shift]:
                shift += 1
            if j + shift < len(fix):
                yield ChangedRun(new + shift, j + shift, original[old + shift : i + shift])
        old, new = i + size, j + size


def is_edited_draft(draw: Draw) -> bool:
    """A model wrote the good reply, but for what an editor changed."""
    return bool(draw.encoded.rejected) or draw.sample["kind"] == "anchor"


def kept_positions(encoded: Encoded) -> list[int]:
    """Without the reply's end, which may be where it was cut off."""
    written = {position for run in changed_runs(encoded) for position in run.positions}
    return [position for position in range(len(encoded.chosen) - 1) if position not in written]


def _without(probs: TopKProbs, tokens: set[int]) -> TopKProbs:
    """Their probability is shared among all the others."""
    left = max(1 - sum(probs.get(token, 0.0) for token in tokens), 1e-4)
    return {token: min(prob / left, 1) for token, prob in probs.items() if token not in tokens}


@dataclass(frozen=True)
class Credit:
    settings: Training
    encoder: ChatEncoder
    statements: Sequence[Statement]
    unwanted: UnwantedPhrases

    def targets(self, draw: Draw, base_probs: Sequence[TopKProbs] | None) -> list[Target]:
        """One for each token of the good reply. `base_probs` are given where the base model wrote the drafts."""
        targets = [Target(draw.weight, {token: 1.0}) for token in draw.encoded.chosen]
        if base_probs and is_edited_draft(draw):
            self._distil(draw, base_probs, targets)
        self._credit_changes(draw, targets)
        self._ban_unwanted(draw, targets)
        if self.statements and draw.sample["chosen"] and not draw.sample["chosen_tool_calls"]:
            self._credit_junctions(draw, targets)
        return targets

    def _vote(self, draw: Draw) -> float:
        return self.settings.junction_weight * min(float(draw.sample["weight"]), 1)

    def _distil(self, draw: Draw, base_probs: Sequence[TopKProbs], targets: list[Target]) -> None:
        ids = draw.encoded.chosen
        for position in kept_positions(draw.encoded):
            probs = base_probs[position]
            if probs.get(ids[position], 0.0) >= _PLAUSIBLE * max(probs.values()):
                targets[position] = Target(draw.weight * _HELD, _without(probs, {ids[-1]}))

    def _credit_changes(self, draw: Draw, targets: list[Target]) -> None:
        for run in changed_runs(draw.encoded):
            for position in run.positions:
                targets[position].credit = draw.weight * self.settings.added_weight
            if run.removed and run.removed[0] != draw.encoded.chosen[run.start]:
                targets[run.start].avoided = {run.removed[0]}
                targets[run.start].penalty = draw.weight * self.settings.removed_weight

    def _ban_unwanted(self, draw: Draw, targets: list[Target]) -> None:
        for position in self.unwanted.overlooked(draw.sample):
            targets[position].credit = 0
        for target, banned in zip(targets, self.unwanted.banned(draw), strict=True):
            if banned:
                target.probs, target.avoided = _without(target.probs, banned), target.avoided | banned
                target.penalty = self._vote(draw)

    def _credit_junctions(self, draw: Draw, targets: list[Target]) -> None:
        """After a sentence, a reply may go on, stop or make a statement. One that forgot it has no say on stopping."""
        sample, ids, vote = draw.sample, draw.encoded.chosen, self._vote(draw)
        for position in range(1, len(ids)):
            if ids[position - 1] == ids[-2]:
                targets[position].credit = vote
        for statement in self.statements:
            if statement.is_forgotten(sample):
                targets[-1].credit = 0
            elif span := statement.span_in(sample):
                said = self.encoder.positions(sample, "chosen", *span)
                for position in said:
                    targets[position] = Target(draw.weight * self.settings.added_weight, {ids[position]: 1.0})
                # However this editor worded it, it opens in the usual way.
                usual = self.encoder.reply_ids(sample["chosen"][: span.start] + statement.usual)
                if said and usual[: said[0]] == ids[: said[0]]:
                    targets[said[0]] = Target(vote, {usual[said[0]]: 1.0})
