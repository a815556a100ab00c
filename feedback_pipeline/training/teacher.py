"""The base model's outputs, as the teacher. On a CPU they are computed once, however often a sample is drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feedback_pipeline.training import packing
from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.credit import Target, TopKProbs
from feedback_pipeline.training.forward import CachedHiddenStates, batch_of, reply_tokens

_TOP_K = 24  # the tokens at each position that are told apart
_KEPT_BYTES, _TARGET_BYTES = 2**30, 2000


@dataclass(frozen=True)
class TeacherOutput:
    targets: list[Target]
    states: Tensor | None
    """The hidden states after the frozen layers."""


@torch.no_grad()
def base_probs_of(
    model: Any, draws: Sequence[Draw], layer: int = 0
) -> tuple[list[list[TopKProbs]], CachedHiddenStates | None]:
    """The base model's top-k probabilities at each token of each chosen side, and the states that enter `layer`."""
    batch = batch_of([draw.encoded.prompt for draw in draws], [draw.encoded.chosen for draw in draws])
    with model.disable_adapter():
        tokens = reply_tokens(model, {name: value.to(model.device) for name, value in batch.items()}, keep_before=layer)
    log_probs, likeliest = tokens.vocabulary.topk(_TOP_K)
    base_probs = (
        dict(zip(*top, strict=True)) for top in zip(likeliest.tolist(), log_probs.exp().tolist(), strict=True)
    )
    return [[next(base_probs) for _ in draw.encoded.chosen] for draw in draws], tokens.cached_states


class TeacherCache:
    def __init__(
        self,
        model: Any,
        frozen: int,
        draws: Sequence[Draw],
        targets_of: Callable[[Draw, list[TopKProbs]], list[Target]],
    ) -> None:
        self._model, self._targets_of = model, targets_of
        on_cpu = model.device.type == "cpu"
        self.layer = frozen if on_cpu and packing.has_plain_attention(model.config) else 0
        """The layer that the cached states enter, or 0 where none are cached."""
        distinct = list({draw.sample["sample_id"]: draw for draw in draws}.values())
        size = _TARGET_BYTES + (4 * model.config.hidden_size if self.layer else 0)
        is_kept = on_cpu and size * sum(draw.tokens for draw in distinct) <= _KEPT_BYTES
        # Rounding depends on what else is in a batch. With fixed batches, a resumed run ends where a whole one does.
        batches = [distinct[start : start + 4] for start in range(0, len(distinct), 4)] if is_kept else []
        self._batch_of = {draw.sample["sample_id"]: batch for batch in batches for draw in batch}
        self._kept: dict[str, TeacherOutput] = {}

    def read(self, draws: Sequence[Draw]) -> list[TeacherOutput]:
        if not self._batch_of:
            return self._read(draws)
        keys = [draw.sample["sample_id"] for draw in draws]
        for batch in (self._batch_of[key] for key in keys if key not in self._kept):
            self._kept.update(zip((draw.sample["sample_id"] for draw in batch), self._read(batch), strict=True))
        return [self._kept[key] for key in keys]

    def _read(self, draws: Sequence[Draw]) -> list[TeacherOutput]:
        base_probs, cached_states = base_probs_of(self._model, draws, self.layer)
        return [
            TeacherOutput(
                self._targets_of(draw, probs),
                cached_states.states[row, : draw.tokens - 1].clone() if cached_states else None,
            )
            for row, (draw, probs) in enumerate(zip(draws, base_probs, strict=True))
        ]
