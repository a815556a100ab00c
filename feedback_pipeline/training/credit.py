"""What each token of a fix teaches: the base model's own choices, turned wherever the team turns them.

Copying text that it wrote itself would teach the model to say its commonest reply to everyone. Another model's text,
such as a hosted one's, is news to it, and is copied.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

from feedback_pipeline.settings import Training
from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.team_changes import TeamChanges
from feedback_pipeline.training.turnings import NO_TOKEN, Turnings, changed_runs

_PLAUSIBLE = 0.1  # of the likeliest token's chance, below which a kept token isn't the base model's own
_OWN = 0.8  # the share of kept tokens that are its first choice, from which the base model wrote the replies
_HELD = 4  # the credit for staying like the base model, which keeps a statement's words out of other replies
_STATED, _HABITUAL = 0.15, 0.25  # of a junction's credit: within a statement, and for what editors keep writing

Chances = dict[int, float]


@dataclass
class Target:
    credit: float
    chances: Chances
    """What to predict. Whatever they leave of 1 belongs to all other tokens together."""
    avoided: int = NO_TOKEN
    penalty: float = 0.0


def rerouted(usual: Chances, ways: Mapping[int, int], dead_ends: Collection[int]) -> Chances:
    """A way's token takes over the chance of the one that it replaces. A dead end's is shared among all others."""
    if not ways and not dead_ends:
        return usual
    chances = dict.fromkeys(usual, 0.0)
    for token, chance in usual.items():
        chances[ways.get(token, token)] = chances.get(ways.get(token, token), 0.0) + chance
    left = max(1 - sum(chances.get(token, 0.0) for token in dead_ends), 1e-4)
    return {token: 0.0 if token in dead_ends else min(chance / left, 1) for token, chance in chances.items()}


def keeps_text(draw: Draw) -> bool:
    """A model wrote the chosen side, but for what an editor changed."""
    return bool(draw.encoded.rejected) or draw.sample["kind"] == "anchor"


def base_wrote(draws: Sequence[Draw], usual: Sequence[Sequence[Chances]], turnings: Turnings) -> bool:
    """Whether the kept text is the base model's, or that of an adapter that differs by the team's changes alone."""
    shares = []
    for draw, chances in zip(draws, usual, strict=True):
        ids, teams = draw.encoded.chosen, {at for run in changed_runs(draw.encoded) for at in run.positions}
        teams |= {at for said in turnings.statements(draw.sample) for at in said.positions}
        kept = [at for at in range(len(ids) - 1) if at not in teams and not turnings.is_teams_way(ids, at)]
        shares += [mean(chances[at].get(ids[at]) == max(chances[at].values()) for at in kept)] if kept else []
    return bool(shares) and mean(shares) >= _OWN


def targets_of(
    draw: Draw, usual: Sequence[Chances], turnings: Turnings, team: TeamChanges, settings: Training, by_base: bool
) -> list[Target]:
    """One for each token of the chosen side, given the base model's chances there and whether it wrote the replies."""
    ids, said = draw.encoded.chosen, turnings.statements(draw.sample)
    vote = settings.junction_weight * min(draw.sample["weight"], 1)
    is_own = by_base and keeps_text(draw)
    runs = list(changed_runs(draw.encoded))
    written = {position for run in runs for position in run.positions}
    instead_of = {run.start: run.removed[0] for run in runs if run.removed}
    openings = {positions[0]: number for number, positions in said}
    stated = {position for _, positions in said for position in positions}
    overlooked = {position for phrase, _ in turnings.unwanted(draw.sample, "chosen") for position in phrase} - written
    end, targets = len(ids) - 1, []
    for position, token in enumerate(ids):
        ways, dead_ends = turnings.at(ids, position), turnings.dead_ends(ids, position)
        at_stake = vote * sum(usual[position].get(old, 0.0) for old in {*ways, *dead_ends})
        is_habit = turnings.is_teams_way(ids, position)
        habit = max(at_stake, vote * _HABITUAL * is_habit)
        could_end = 0 < position < end and ids[position - 1] == ids[end - 1]
        chances = rerouted(usual[position], ways, dead_ends | {ids[end]} if could_end else dead_ends)
        if position in openings:
            target = Target(vote, {turnings.opening(openings[position], ids, position): 1.0})
        elif position in stated:
            target = Target(max(vote * _STATED, draw.weight), {token: 1.0})
        elif position == end:
            target = Target(0.0 if team.forgotten(draw.sample) else vote, {token: 1.0})
        elif position in overlooked and not could_end:
            target = Target(at_stake, chances)
        elif is_own and instead_of.get(position) in usual[position]:
            turned = rerouted(usual[position], ways | {instead_of[position]: token}, dead_ends - {token})
            target = Target(draw.weight * 2 * settings.added_weight + habit, turned)
        elif is_habit or position in written:
            target = Target(draw.weight * settings.added_weight + habit, {token: 1.0})
        elif is_own and chances.get(ways.get(token, token), 0.0) >= _PLAUSIBLE * max(chances.values()):
            target = Target(vote if could_end else draw.weight * _HELD + at_stake, chances)
        else:
            target = Target(vote if could_end else draw.weight, {ways.get(token, token): 1.0})
        targets.append(target)
    for start, _, removed in runs:
        if removed and removed[0] != ids[start]:
            targets[start].avoided, targets[start].penalty = removed[0], draw.weight * settings.removed_weight
    return targets
