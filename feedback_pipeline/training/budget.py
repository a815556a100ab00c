"""Choosing what to train on within a token budget, and in which order."""

import random
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.progress import say
from feedback_pipeline.settings import Training
from feedback_pipeline.training.encoding import ChatEncoder, Encoded, TooLong
from feedback_pipeline.training.job import Job
from feedback_pipeline.training.template import Refused

_UPSAMPLING = 2
_SORTED_BATCHES = 16
_MISFITS = 8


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
    counts: dict[str, int]
    """samples = samples_used + samples_too_long + samples_refused + samples_unused"""

    def report(self, job: Job) -> dict[str, int]:
        """Records which samples were used, whole or as part of a recombined one, and returns the counts."""
        samples = (draw.sample for draw in self.draws)
        job.record_used(key for sample in samples for key in sample.get("made_from") or [sample["sample_id"]])
        return self.counts


def select(
    samples: pl.DataFrame,
    encoder: ChatEncoder,
    cost: Callable[[Encoded], int],
    budget: int,
    settings: Training,
    epochs: int = 1,
    by_weight: bool = False,
    upsampled: Collection[str] = (),
) -> Selection:
    """Draw samples until the budget is spent: the newest week's first, but older ones for `replay_share`.

    Entity fixes and the sample ids in `upsampled` come round twice as often. With `by_weight`, for trainers whose
    loss takes no weights, a sample's weight sets how soon it is drawn instead.
    """
    rng = random.Random(settings.seed)
    rows = samples.sort("sample_id").with_columns(
        is_old=pl.col("timestamp") < pl.col("timestamp").max() - timedelta(weeks=1),
        repeats=pl.when(pl.col("entity_fix") | pl.col("sample_id").is_in(list(upsampled)))
        .then(_UPSAMPLING)
        .otherwise(1),
    )
    queues: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
    for row, (is_old, times, weight) in enumerate(rows.select("is_old", "repeats", "weight").iter_rows()):
        laps, rate = (epochs, weight) if by_weight else (epochs * times, times)
        queues[is_old] += [((lap + rng.random()) / rate, row) for lap in range(laps)]
    for queue in queues.values():
        queue.sort(reverse=True)

    encoded: dict[int, Encoded | None] = {}
    drawn: list[tuple[int, Draw]] = []
    unfit: list[TooLong | Refused] = []
    spent, misfits = {False: 0, True: 0}, 0
    while queues[False] or queues[True]:
        is_old = not queues[False] or (bool(queues[True]) and spent[True] < settings.replay_share * sum(spent.values()))
        row = queues[is_old].pop()[1]
        sample = rows.row(row, named=True)
        if row not in encoded:
            try:
                encoded[row] = encoder.encode(sample)
            except (TooLong, Refused) as error:
                encoded[row] = None
                unfit += [] if sample.get("made_from") else [error.with_traceback(None)]
        if (ids := encoded[row]) is not None:
            if drawn and sum(spent.values()) + cost(ids) > budget:
                if (misfits := misfits + 1) > _MISFITS or budget - sum(spent.values()) < budget / 50:
                    break
                continue  # a shorter one may still fit
            spent[is_old] += cost(ids)
            weight = sample["weight"] / sample["repeats"]
            drawn.append((row, Draw(sample, ids, cost(ids), weight)))
    reasons = "; ".join(f"{count:,} {why}" for why, count in Counter(map(encoder.reason, unfit)).most_common(3))
    if not drawn:
        raise UserError(f"No sample can be trained on: {reasons}.")
    if unfit:
        say(f"Samples left out of training: {reasons}.")
    real = rows["made_from"].null_count() if "made_from" in rows else rows.height
    used = len({row for row, draw in drawn if not draw.sample.get("made_from")})
    too_long = sum(isinstance(error, TooLong) for error in unfit)
    counts = {"samples": real, "samples_used": used, "samples_too_long": too_long}
    counts |= {"samples_refused": len(unfit) - too_long, "samples_unused": real - used - len(unfit)}
    counts["tokens"] = sum(spent.values())
    return Selection(_in_batches([draw for _, draw in drawn], settings.batch_size, rng), counts)


def _in_batches(draws: list[Draw], size: int, rng: random.Random) -> list[Draw]:
    """Shuffled, but with each batch's samples alike in length, so that little of it is padding."""
    rng.shuffle(draws)
    whole = len(draws) - len(draws) % size
    batches = []
    for start in range(0, whole, size * _SORTED_BATCHES):
        block = sorted(draws[start : min(start + size * _SORTED_BATCHES, whole)], key=lambda draw: draw.tokens)
        batches += [block[index : index + size] for index in range(0, len(block), size)]
    rng.shuffle(batches)
    return [draw for batch in batches for draw in batch] + draws[whole:]
