"""Running a batch as one row, in which what its samples start with is computed once.

A desk's samples share their system prompt, and the two sides of a pair their whole prompt. Each token attends only to
those before it in its own sample, at its own position, so outputs and gradients are those of the padded batch.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# Models whose layers follow any attention mask. Sliding windows and recurrent layers don't.
_PLAIN_ATTENTION = ("llama", "qwen2", "qwen3")


@dataclass(frozen=True)
class Packed:
    inputs: dict[str, Tensor]
    places: Tensor
    """For each token of the padded batch, where it is in the packed row."""
    sources: Tensor
    """For each token of the packed row, where it first is in the flattened batch."""


def has_plain_attention(config: Any) -> bool:
    return config.model_type in _PLAIN_ATTENTION and not getattr(config, "sliding_window", None)


def _work(tokens: int, attended: float, width: int) -> float:
    """A layer costs a token about 24·width² operations, and 4·width more for each token that it attends to."""
    return tokens * (6 * width + attended)


def pack(ids: Tensor, lengths: list[int], width: int) -> Packed | None:
    """None where it would be more work: a mask saves no attention, so long samples with little in common stay apart."""
    tree: dict[tuple[int, int], int] = {}
    tokens: list[int] = []
    sources, places = [], torch.zeros_like(ids)
    for row, (row_ids, length) in enumerate(zip(ids.tolist(), lengths, strict=True)):
        path = [-1]
        for position, token in enumerate(row_ids[:length]):
            if (path[-1], token) not in tree:
                tree[path[-1], token] = len(tokens)
                tokens.append(token)
                sources.append(row * ids.shape[1] + position)
            path.append(tree[path[-1], token])
        places[row, :length] = torch.tensor(path[1:])
    if _work(len(tokens), len(tokens), width) >= _work(ids.numel(), ids.shape[1] / 2, width):
        return None
    sees = torch.zeros(len(tokens), len(tokens), dtype=torch.bool)
    for row_places, length in zip(places, lengths, strict=True):
        sees[row_places[:length, None], row_places[:length]] = torch.ones(length, length, dtype=torch.bool).tril()
    inputs = {"input_ids": torch.tensor([tokens]), "position_ids": torch.tensor([sources]) % ids.shape[1]}
    return Packed(inputs | {"attention_mask": sees[None, None]}, places, torch.tensor(sources))
