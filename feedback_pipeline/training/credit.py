"""Self-distillation from the base model, with probability moved to the editors' tokens: a target for each token.

Copying text that it wrote itself would teach the model to say its commonest reply to everyone. Another model's text,
such as a hosted one's, is news to it, and is copied.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

from feedback_pipeline.settings import Training
from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.substitutions import NO_TOKEN, TokenSubstitutions, changed_runs
from feedback_pipeline.training.team_changes import TeamChanges

_PLAUSIBLE = 0.1  # of the likeliest token's probability, below which a kept token isn't the base model's own
_BASE_WROTE = 0.8  # the share of kept tokens that are its first choice, from which the base model wrote the replies
_HELD = 4  # the credit for staying like the base model, which keeps a statement's words out of other replies
_STATED, _HABITUAL = 0.15, 0.25  # of a junction's credit: within a statement, and for what editors keep writing

TopKProbs = dict[int, float]
"""The probabilities of the likeliest tokens at one position, by token id."""


@dataclass
class Target:
    credit: float
    probs: TopKProbs
    """What to predict. Whatever they leave of 1 belongs to all other tokens together."""
    avoided: int = NO_TOKEN
    penalty: float = 0.0


def rerouted(base_probs: TopKProbs, replacements: Mapping[int, int], banned_tokens: Collection[int]) -> TopKProbs:
    """A replaced token's probability goes to its replacement. A banned token's is shared among all the others."""
    if not replacements and not banned_tokens:
        return base_probs
    probs = dict.fromkeys(base_probs, 0.0)
    for token, prob in base_probs.items():
        probs[replacements.get(token, token)] = probs.get(replacements.get(token, token), 0.0) + prob
    left = max(1 - sum(probs.get(token, 0.0) for token in banned_tokens), 1e-4)
    return {token: 0.0 if token in banned_tokens else min(prob / left, 1) for token, prob in probs.items()}


def keeps_text(draw: Draw) -> bool:
    """A model wrote the chosen side, but for what an editor changed."""
    return bool(draw.encoded.rejected) or draw.sample["kind"] == "anchor"


def base_wrote(
    draws: Sequence[Draw], base_probs: Sequence[Sequence[TopKProbs]], substitutions: TokenSubstitutions
) -> bool:
    """Whether the kept text is the base model's, or that of an adapter that differs by the team's changes alone."""
    shares = []
    for draw, probs in zip(draws, base_probs, strict=True):
        ids, teams = draw.encoded.chosen, {at for run in changed_runs(draw.encoded) for at in run.positions}
        teams |= {at for said in substitutions.statements(draw.sample) for at in said.positions}
        kept = [at for at in range(len(ids) - 1) if at not in teams and not substitutions.is_habitual(ids, at)]
        if kept:
            shares.append(mean(probs[at].get(ids[at]) == max(probs[at].values()) for at in kept))
    return bool(shares) and mean(shares) >= _BASE_WROTE


def targets_of(
    draw: Draw,
    base_probs: Sequence[TopKProbs],
    substitutions: TokenSubstitutions,
    team: TeamChanges,
    settings: Training,
    by_base: bool,
) -> list[Target]:
    """One for each token of the chosen side, given the base model's probabilities and whether it wrote the replies."""
    ids, said = draw.encoded.chosen, substitutions.statements(draw.sample)
    vote = settings.junction_weight * min(draw.sample["weight"], 1)
    is_base_text = by_base and keeps_text(draw)
    runs = list(changed_runs(draw.encoded))
    written = {position for run in runs for position in run.positions}
    instead_of = {run.start: run.removed[0] for run in runs if run.removed}
    openings = {span.positions[0]: span.number for span in said}
    stated = {position for span in said for position in span.positions}
    overlooked = {
        position for phrase, _ in substitutions.unwanted(draw.sample, "chosen") for position in phrase
    } - written
    end, targets = len(ids) - 1, []
    for position, token in enumerate(ids):
        replacements, banned_tokens = substitutions.at(ids, position), substitutions.banned_tokens(ids, position)
        at_stake = vote * sum(base_probs[position].get(old, 0.0) for old in {*replacements, *banned_tokens})
        is_habit = substitutions.is_habitual(ids, position)
        habit = max(at_stake, vote * _HABITUAL if is_habit else 0.0)
        could_end = 0 < position < end and ids[position - 1] == ids[end - 1]
        probs = rerouted(base_probs[position], replacements, banned_tokens | {ids[end]} if could_end else banned_tokens)
        if position in openings:
            target = Target(vote, {substitutions.opening(openings[position], ids, position): 1.0})
        elif position in stated:
            target = Target(max(vote * _STATED, draw.weight), {token: 1.0})
        elif position == end:
            target = Target(0.0 if team.forgotten(draw.sample) else vote, {token: 1.0})
        elif position in overlooked and not could_end:
            target = Target(at_stake, probs)
        elif is_base_text and instead_of.get(position) in base_probs[position]:
            moved = rerouted(
                base_probs[position], replacements | {instead_of[position]: token}, banned_tokens - {token}
            )
            target = Target(draw.weight * 2 * settings.added_weight + habit, moved)
        elif is_habit or position in written:
            target = Target(draw.weight * settings.added_weight + habit, {token: 1.0})
        elif is_base_text and probs.get(replacements.get(token, token), 0.0) >= _PLAUSIBLE * max(probs.values()):
            target = Target(vote if could_end else draw.weight * _HELD + at_stake, probs)
        else:
            target = Target(vote if could_end else draw.weight, {replacements.get(token, token): 1.0})
        targets.append(target)
    for run in runs:
        if run.removed and run.removed[0] != ids[run.start]:
            targets[run.start].avoided = run.removed[0]
            targets[run.start].penalty = draw.weight * settings.removed_weight
    return targets
