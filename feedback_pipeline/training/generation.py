"""Generating replies.

`model.generate` would go on computing every reply until the longest ends, and each prompt's copy of the system prompt.
It would also apply a model's saved temperature or penalties, and PPO would be sampling another policy.
"""

import math
import time
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from feedback_pipeline.training import packing
from feedback_pipeline.training.encoding import ChatEncoder
from feedback_pipeline.training.forward import in_batches, padded
from feedback_pipeline.training.packing import Ids

_LEAST_LOOP = 48  # tokens. A rule of dashes, or a row of a table, repeats itself for fewer.


class _PaddedDecoding:
    """For a model that can't be packed, with its own kind of cache."""

    def __init__(self, model: Any, prompts: list[Ids]) -> None:
        self._model, self._cache = model, None
        self._waiting = padded([prompt[:-1] for prompt in prompts], torch.long, 0, "left").to(model.device)
        self._mask = padded([[1] * (len(prompt) - 1) for prompt in prompts], torch.long, 0, "left").to(model.device)

    def logits(self, tokens: Ids, going: list[int]) -> Tensor:
        ids = torch.tensor(tokens, device=self._model.device)[:, None]
        if self._cache is None:
            ids = torch.cat([self._waiting, ids], dim=1)
        elif len(going) < len(self._mask):
            self._cache.reorder_cache(torch.tensor(going, device=ids.device))
        self._mask = pad(self._mask[going], (0, 1), value=1)
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": self._mask, "position_ids": positions, "cache": self._cache}
        output = self._model(**inputs, use_cache=True, logits_to_keep=1)
        self._cache = output.cache
        logits: Tensor = output.logits[:, -1]
        return logits


def _chosen(logits: Tensor, temperature: float) -> Ids:
    if not temperature:
        return logits.argmax(dim=-1).tolist()
    # torch.multinomial draws a number for every token of the vocabulary, which is a third of a small model's work.
    cumulative = (logits.float() / temperature).softmax(dim=-1).cumsum(dim=-1)
    return torch.searchsorted(cumulative, torch.rand_like(cumulative[:, :1]) * cumulative[:, -1:])[:, 0].tolist()


def _cycle(reply: Ids) -> Ids:
    """What it goes round in, if it has ended with the same thing three times in a row."""
    periods = (size for size in range(1, len(reply) // 3 + 1) if reply[-1] == reply[-1 - size])
    for size in periods:
        repeated = max(2 * size, _LEAST_LOOP)
        if len(reply) >= repeated + size and reply[-repeated:] == reply[-repeated - size : -size]:
            return reply[-size:]
    return []


@torch.no_grad()
def generate_batch(
    model: Any,
    encoder: ChatEncoder,
    prompts: list[Ids],
    max_new_tokens: int,
    temperature: float = 0,
    seconds: float = math.inf,
    row: packing.KeptRow | None = None,
) -> list[Ids]:
    """Each prompt's reply, up to and including its end token. `row` may have been run over the prompts already."""
    saved, deadline = model.generation_config.eos_token_id, time.monotonic() + seconds
    ends = {*(saved if isinstance(saved, list) else [saved]), encoder.tokenizer.eos_token_id, encoder.end_of_turn}
    decoding = (
        packing.PackedDecoding(model, prompts, row or packing.KeptRow())
        if packing.can_pack(model.config)
        else _PaddedDecoding(model, prompts)
    )
    replies: list[Ids] = [[] for _ in prompts]
    open_replies, tokens, going = replies, [prompt[-1] for prompt in prompts], list(range(len(prompts)))
    for _ in range(max_new_tokens):
        for reply, token in zip(open_replies, _chosen(decoding.logits(tokens, going), temperature), strict=True):
            reply.append(token)
            if not temperature:  # it would never leave a loop, so the rest of one needn't be computed
                reply += islice(cycle(_cycle(reply)), max_new_tokens - len(reply))
        going = [at for at, reply in enumerate(open_replies) if reply[-1] not in ends and len(reply) < max_new_tokens]
        if not going or time.monotonic() > deadline:
            break
        open_replies = [open_replies[at] for at in going]
        tokens = [reply[-1] for reply in open_replies]
    return replies


def generate(
    model: Any,
    encoder: ChatEncoder,
    prompts: list[Ids],
    max_new_tokens: int,
    temperature: float = 0,
    seconds: float = math.inf,
) -> list[Ids]:
    """For any number of prompts. Each batch stops after `seconds`."""
    replies: dict[int, Ids] = {}
    for batch in in_batches(model, prompts, max_new_tokens):
        made = generate_batch(model, encoder, [prompts[at] for at in batch], max_new_tokens, temperature, seconds)
        replies.update(zip(batch, made, strict=True))
    return [replies[at] for at in range(len(prompts))]
