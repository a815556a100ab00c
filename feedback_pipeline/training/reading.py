"""What the base model makes of the samples. On a CPU it is worked out once, however often a sample is drawn."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from feedback_pipeline.training import packing
from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.credit import Chances, Target
from feedback_pipeline.training.forward import Midway, batch_of, reply_tokens

_LIKELIEST = 24  # the tokens at each position that are told apart
_KEPT_BYTES, _TARGET_BYTES = 2**30, 2000


class Reading(NamedTuple):
    targets: list[Target]
    states: Tensor | None
    """What the frozen layers make of the sample."""


@torch.no_grad()
def chances_in(model: Any, draws: Sequence[Draw], layer: int = 0) -> tuple[list[list[Chances]], Midway | None]:
    """The base model's chances at each token of each chosen side, and the states that enter `layer`."""
    batch = batch_of([draw.encoded.prompt for draw in draws], [draw.encoded.chosen for draw in draws])
    with model.disable_adapter():
        tokens = reply_tokens(model, {name: value.to(model.device) for name, value in batch.items()}, keep_before=layer)
    log_probs, likeliest = tokens.vocabulary.topk(_LIKELIEST)
    usual = (dict(zip(*own, strict=True)) for own in zip(likeliest.tolist(), log_probs.exp().tolist(), strict=True))
    return [[next(usual) for _ in draw.encoded.chosen] for draw in draws], tokens.midway


class Reader:
    def __init__(
        self, model: Any, frozen: int, draws: Sequence[Draw], targets_of: Callable[[Draw, list[Chances]], list[Target]]
    ) -> None:
        self._model, self._targets_of = model, targets_of
        on_cpu = model.device.type == "cpu"
        self.layer = frozen if on_cpu and packing.has_plain_attention(model.config) else 0
        """The layer that a reading's states enter, or 0 where it has none."""
        distinct = list({draw.sample["sample_id"]: draw for draw in draws}.values())
        size = _TARGET_BYTES + (4 * model.config.hidden_size if self.layer else 0)
        is_kept = on_cpu and size * sum(draw.tokens for draw in distinct) <= _KEPT_BYTES
        # Rounding depends on what else is in a batch. With fixed batches, a resumed run ends where a whole one does.
        batches = [distinct[start : start + 4] for start in range(0, len(distinct) * is_kept, 4)]
        self._batch_of = {draw.sample["sample_id"]: batch for batch in batches for draw in batch}
        self._kept: dict[str, Reading] = {}

    def read(self, draws: Sequence[Draw]) -> list[Reading]:
        if not self._batch_of:
            return self._read(draws)
        keys = [draw.sample["sample_id"] for draw in draws]
        for batch in (self._batch_of[key] for key in keys if key not in self._kept):
            self._kept.update(zip((draw.sample["sample_id"] for draw in batch), self._read(batch), strict=True))
        return [self._kept[key] for key in keys]

    def _read(self, draws: Sequence[Draw]) -> list[Reading]:
        usual, midway = chances_in(self._model, draws, self.layer)
        return [
            Reading(self._targets_of(draw, own), midway.states[row, : draw.tokens - 1].clone() if midway else None)
            for row, (draw, own) in enumerate(zip(draws, usual, strict=True))
        ]
