"""Choosing what to train on within a token budget, and in which order."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl
from rapidfuzz.distance import Prefix

from feedback_pipeline.errors import UserError
from feedback_pipeline.progress import say
from feedback_pipeline.training.defaults import FullSettings
from feedback_pipeline.training.encoding import ChatEncoder, Encoded, TooLong
from feedback_pipeline.training.job import Job
from feedback_pipeline.training.packing import Ids
from feedback_pipeline.training.template import Refused

_UPSAMPLING = 2
_MISFITS = 8
PROBED = 32  # prompts, which show what starts are common
_SHARED_BY = 1 / 4  # of those. Most batches then have such a start more than once.

Cost = Callable[[int, Encoded], int]
"""The tokens that a sample takes, given how many of its prompt's are its own."""


@dataclass(frozen=True)
class Draw:
    sample: dict[str, Any]
    encoded: Encoded
    tokens: int
    weight: float
    """The sample's weight, shared among its repeats: upsampling steadies a lesson, and adds nothing to it."""


@dataclass(frozen=True)
class Selection:
    draws: list[Draw]
    """A batch that comes round again has the same samples."""
    counts: dict[str, int]
    """samples = samples_used + samples_too_long + samples_refused + samples_unused"""

    def report(self, job: Job) -> dict[str, int]:
        """Records which samples were used, and returns the counts."""
        job.record_used(draw.sample["sample_id"] for draw in self.draws)
        return self.counts


def own_tokens(prompt: Ids, probed: Sequence[Ids]) -> int:
    """Those after the start that is common among the `probed` prompts, such as a system prompt."""
    shared = sorted((Prefix.similarity(prompt, other) for other in probed), reverse=True)[1:]  # one may be itself
    return len(prompt) - (shared[int(_SHARED_BY * len(shared)) - 1] if len(shared) * _SHARED_BY >= 1 else 0)


def _queues(rows: pl.DataFrame, by_weight: bool, rng: random.Random) -> dict[bool, list[int]]:
    """The older weeks' rows and the newest week's, each with the first to be drawn last.

    A sample with a long conversation teaches no more than one with a short one, so it waits as much longer as it costs.
    """
    size = pl.col("prompt").str.len_chars()
    reply = pl.coalesce("chosen", "rejected").str.len_chars().mean().fill_null(0) + 1
    rate = (pl.col("weight") if by_weight else pl.col("repeats")) / (size - size.min() + reply)
    queues: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
    for row, (is_old, repeats, its_rate) in enumerate(rows.select("is_old", "repeats", rate=rate).iter_rows()):
        queues[is_old] += [((lap + rng.random()) / its_rate, row) for lap in range(1 if by_weight else repeats)]
    return {is_old: [row for _, row in sorted(queue, reverse=True)] for is_old, queue in queues.items()}


def _epochs(draws: list[Draw], size: int, epochs: int, rng: random.Random) -> Iterator[list[Draw]]:
    """Batches, in another order in each epoch. The few samples that fill none come last."""
    rng.shuffle(draws)
    whole = len(draws) - len(draws) % size
    batches = [draws[start : start + size] for start in range(0, whole, size)]
    for _ in range(epochs):
        yield from rng.sample(batches, len(batches))
    yield from ([draw] for draw in draws[whole:] * epochs)


def _repeated(drawn: list[Draw], budget: int, size: int, epochs: int, rng: random.Random) -> list[Draw]:
    """Each of them once, and then again while the budget lasts."""
    draws, seen, spare = [], set[int](), budget - sum(draw.tokens for draw in drawn)
    for batch in _epochs(drawn, size, epochs, rng):
        if (again := sum(draw.tokens for draw in batch if id(draw) in seen)) <= max(spare, 0):
            draws += batch
            seen.update(map(id, batch))
            spare -= again
    return draws


def select(
    samples: pl.DataFrame,
    encoder: ChatEncoder,
    cost: Cost,
    budget: int,
    settings: FullSettings,
    epochs: int = 1,
    by_weight: bool = False,
) -> Selection:
    """Draw samples until the budget is spent: the newest week's first, but older ones for `replay_share`.

    Entity fixes come round twice as often. With `by_weight`, for trainers whose loss takes no weights, a sample's
    weight sets how soon it is drawn instead.
    """
    rng = random.Random(settings.seed)
    rows = samples.sort("sample_id").with_columns(
        is_old=pl.col("timestamp") < pl.col("timestamp").max() - timedelta(weeks=1),
        repeats=pl.when(pl.col("entity_fix")).then(_UPSAMPLING).otherwise(1),
    )
    some = (rows.row(row, named=True) for row in rng.sample(range(rows.height), min(rows.height, PROBED)))
    probed, queues = [ids.prompt for _, ids in encoder.fitting(some)[0]], _queues(rows, by_weight, rng)
    encoded: dict[int, Encoded | None] = {}
    drawn: list[Draw] = []
    unfit: list[TooLong | Refused] = []
    spent, misfits = {False: 0, True: 0}, 0
    while queues[False] or queues[True]:
        is_old = not queues[False] or (bool(queues[True]) and spent[True] < settings.replay_share * sum(spent.values()))
        row = queues[is_old].pop()
        sample = rows.row(row, named=True)
        if row not in encoded:
            try:
                encoded[row] = encoder.encode(sample)
            except (TooLong, Refused) as error:
                encoded[row] = None
                unfit.append(error.with_traceback(None))
        if (ids := encoded[row]) is not None:
            tokens, left = cost(own_tokens(ids.prompt, probed), ids), budget - sum(spent.values())
            if drawn and tokens > left:
                if (misfits := misfits + 1) > _MISFITS or left < budget / 50:
                    break
                continue  # a shorter one may still fit
            spent[is_old] += tokens
            drawn.append(Draw(sample, ids, tokens, sample["weight"] / sample["repeats"]))
    reasons = "; ".join(f"{count:,} {why}" for why, count in Counter(map(encoder.reason, unfit)).most_common(3))
    if not drawn:
        raise UserError(f"No sample can be trained on: {reasons}.")
    if unfit:
        say(f"Samples left out of training: {reasons}.")
    draws = _repeated(drawn, budget, settings.batch_size, epochs, rng)
    used = len({draw.sample["sample_id"] for draw in draws})
    too_long = sum(isinstance(error, TooLong) for error in unfit)
    counts = {"samples": rows.height, "samples_used": used, "samples_too_long": too_long}
    counts |= {"samples_refused": len(unfit) - too_long, "samples_unused": rows.height - used - len(unfit)}
    return Selection(draws, counts | {"tokens": sum(draw.tokens for draw in draws)})
