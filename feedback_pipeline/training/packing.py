"""Running a batch as one row, in which what its sequences start with is computed once.

A desk's samples share their system prompt, and the two sides of a pair their whole prompt. Each token attends only to
those before it in its own sequence, at its own position, so outputs and gradients are those of the padded batch.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

Ids = list[int]

# Models whose layers see a sequence through full attention alone. Sliding windows and recurrent layers don't.
_PLAIN_ATTENTION = ("llama", "mistral", "qwen2", "qwen3")
_ATTENTION = "packed"
CACHED_BYTES = 2**30


def can_pack(config: Any) -> bool:
    return config.model_type in _PLAIN_ATTENTION and not getattr(config, "sliding_window", None)


@dataclass
class Row:
    """Sequences. Each adds only what follows the longest start that it shares with an earlier one."""

    tokens: Ids = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    _sequences: list[tuple[Ids, list[int]]] = field(default_factory=list)

    def add(self, ids: Ids) -> list[int]:
        """Returns where each of its tokens is."""
        known = ((Prefix.similarity(other, ids), places) for other, places in self._sequences)
        shared, places = max(known, key=lambda pair: pair[0], default=(0, []))
        places = places[:shared] + list(range(len(self.tokens), len(self.tokens) + len(ids) - shared))
        self.tokens += ids[shared:]
        self.positions += range(shared, len(ids))
        self._sequences.append((ids, places))
        return places


class KeptRow(Row):
    """It keeps each layer's keys and values, so that replies can be generated from what has been run."""

    def __init__(self) -> None:
        super().__init__()
        self._states: dict[int, Tensor] = {}

    def keep(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Takes the newest tokens' keys and values, and returns those of all."""
        new, end = torch.stack([key, value]), len(self.tokens)
        start, kept = end - key.shape[2], self._states.get(layer, new[:, :, :, :0])
        if end > kept.shape[3]:  # with room to spare, or each new token would copy all
            room = new.new_empty(*new.shape[:3], end + end // 4 - start, new.shape[4])
            kept = self._states[layer] = torch.cat([kept[:, :, :, :start], room], dim=3)
        kept[:, :, :, start:end] = new
        return kept[0, :, :, :end], kept[1, :, :, :end]


@dataclass(frozen=True)
class _Branches:
    """The attention of newly added sequences: for each, how many tokens it added, and the places of all of its own."""

    row: Row
    branches: list[tuple[int, Tensor]]

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if isinstance(self.row, KeptRow):
            key, value = self.row.keep(layer, key, value)
        queries, outputs = query.split([added for added, _ in self.branches], dim=2), []
        for its_query, (added, places) in zip(queries, self.branches, strict=True):
            keys, values = key.index_select(2, places), value.index_select(2, places)
            if query.is_cuda:  # an older card's only kernel for grouped heads holds every score
                keys, values = (
                    part.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for part in (keys, values)
                )
            causal = causal_lower_right(added, len(places))
            outputs.append(
                scaled_dot_product_attention(its_query, keys, values, causal, scale=scale, enable_gqa=not query.is_cuda)
            )
        return torch.cat(outputs, dim=2)


@dataclass(frozen=True)
class _NextTokens:
    """The attention of one new token for each sequence. `sees` has a row for each, and a column for each place."""

    row: KeptRow
    sees: Tensor

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        key, value = self.row.keep(layer, key, value)
        # The heads that share their keys ask as one, so that the keys are neither copied nor read again.
        grouped = query.reshape(1, key.shape[1], -1, query.shape[3])
        sees = self.sees.repeat(query.shape[1] // key.shape[1], 1)
        return scaled_dot_product_attention(grouped, key, value, sees, scale=scale).reshape(query.shape)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, scaling: float, attend: Any, **_: Any
) -> tuple[Tensor, None]:
    return attend(module.layer_idx, query, key, value, scaling).transpose(1, 2), None


AttentionInterface.register(_ATTENTION, _attention)


class FrozenLayers:
    """What comes out of the layers that don't learn, for the batches that will come round again."""

    def __init__(self, count: int) -> None:
        self._count, self._bytes = count, 0
        self._states: dict[tuple[int, ...], Tensor] = {}

    @contextmanager
    def skipped(self, decoder: Any, row: Row, inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The decoder and its `inputs`, starting above those layers if it can."""
        key, layers = (*row.tokens, *row.positions), decoder.layers

        def keep(_layer: Any, states: tuple[Tensor, ...]) -> None:
            if self._bytes + states[0].nbytes <= CACHED_BYTES:
                self._states[key], self._bytes = states[0].detach(), self._bytes + states[0].nbytes

        if key not in self._states:
            with layers[self._count].register_forward_pre_hook(keep):
                yield inputs
            return
        decoder.layers = layers[self._count :]
        try:
            yield inputs | {"input_ids": None, "inputs_embeds": self._states[key]}
        finally:
            decoder.layers = layers


def _inputs(row: Row, start: int, attend: Callable[..., Tensor], device: torch.device) -> dict[str, Any]:
    new = {"input_ids": row.tokens[start:], "position_ids": row.positions[start:]}
    inputs = {name: torch.tensor([values], device=device) for name, values in new.items()}
    return inputs | {"attend": attend, "use_cache": False}


def _added(row: Row, sequences: Sequence[Ids], device: torch.device) -> tuple[dict[str, Any], list[Tensor]]:
    """The decoder's inputs for what the sequences add to the row, and each one's places."""
    start, every, branches = len(row.tokens), [], []
    for ids in sequences:
        before = len(row.tokens)
        every.append(torch.tensor(row.add(ids), dtype=torch.long, device=device))
        if len(row.tokens) > before:
            branches.append((len(row.tokens) - before, every[-1]))
    return _inputs(row, start, _Branches(row, branches), device), every


def _forward(
    decoder: Any,
    input_ids: Tensor,
    attention_mask: Tensor | None = None,
    row: Row | None = None,
    frozen: FrozenLayers | None = None,
    **options: Any,
) -> Any:
    """The decoder's own, for a padded batch. `row` is an empty one."""
    forward = partial(type(decoder).forward, decoder)
    if "attend" in options:  # it is packed already
        return forward(input_ids=input_ids, **options)
    is_token = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
    sequences = [ids[its_tokens].tolist() for ids, its_tokens in zip(input_ids, is_token, strict=True)]
    inputs, places = _added(row := row or Row(), sequences, input_ids.device)
    if frozen:
        with frozen.skipped(decoder, row, inputs) as its_inputs:
            output = forward(**its_inputs)
    else:
        output = forward(**inputs)
    unpacking = torch.zeros_like(input_ids).masked_scatter(is_token, torch.cat(places))
    output.last_hidden_state = output.last_hidden_state[0, unpacking]
    return output


def pack_batches(model: Any) -> None:
    """From now on, whoever calls the model with a padded batch: we, or one of TRL's trainers."""
    model.set_attn_implementation(_ATTENTION)
    decoder = model.get_decoder()
    decoder.forward = partial(_forward, decoder)


class PackedDecoding:
    """Replies that grow at the end of a row. What the row has of their prompts isn't run again."""

    def __init__(self, model: Any, prompts: list[Ids], row: KeptRow) -> None:
        self._model, self._row = model, row
        inputs, places = _added(row, [prompt[:-1] for prompt in prompts], model.device)
        if inputs["input_ids"].numel():
            model(**inputs, logits_to_keep=1)
        self._positions = torch.tensor([len(prompt) - 1 for prompt in prompts])
        self._sees = torch.zeros(len(prompts), len(row.tokens), dtype=torch.bool, device=model.device)
        for sees, its_places in zip(self._sees, places, strict=True):
            sees[its_places] = True

    def logits(self, tokens: Ids, going: list[int]) -> Tensor:
        """After one more token for each of the replies that are `going`, of those that were last asked about."""
        start, positions = len(self._row.tokens), self._positions[going]
        self._row.tokens += tokens
        self._row.positions += positions.tolist()
        self._positions = positions + 1
        itself = torch.eye(len(tokens), dtype=torch.bool, device=self._model.device)
        self._sees = torch.cat([self._sees[going], itself], dim=1)
        inputs = _inputs(self._row, start, _NextTokens(self._row, self._sees), self._model.device)
        logits: Tensor = self._model(**inputs).logits[0]
        return logits
