"""Running the model: the log-probabilities of replies, and generating new ones."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from feedback_pipeline.progress import track
from feedback_pipeline.training import packing

Ids = list[int]

_BATCH_TOKENS = 4096


def padded(rows: Sequence[Sequence[float]], dtype: torch.dtype, fill: float = 0, side: str = "right") -> Tensor:
    tensors = [torch.tensor(row, dtype=dtype) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=fill, padding_side=side)


def batch_of(prompts: Sequence[Ids], replies: Sequence[Ids]) -> dict[str, Tensor]:
    pairs = list(zip(prompts, replies, strict=True))
    return {
        "input_ids": padded([prompt + reply for prompt, reply in pairs], torch.long),
        "reply_mask": padded([[0] * len(prompt) + [1] * len(reply) for prompt, reply in pairs], torch.bool),
    }


@dataclass(frozen=True)
class ReplyTokens:
    """A row for each reply token of a batch, in order."""

    log_probs: Tensor
    vocabulary: Tensor
    """The log-probability of every token that could have stood there."""
    hidden: Tensor
    cached_states: "CachedHiddenStates | None"


@dataclass(frozen=True)
class CachedHiddenStates:
    """The hidden states with which the tokens of a padded batch, all but each row's last, enter a layer."""

    layer: int
    states: Tensor


@contextmanager
def _starting_at(decoder: Any, layer: int) -> Iterator[None]:
    layers, decoder.layers = decoder.layers, decoder.layers[layer:]
    try:
        yield
    finally:
        decoder.layers = layers


def reply_tokens(
    model: Any, batch: dict[str, Tensor], start: CachedHiddenStates | None = None, keep_before: int = 0
) -> ReplyTokens:
    """Run the model, projecting onto the vocabulary only where a reply token is predicted.

    That projection is a large part of a small model's work, and prompts and padding don't need it.
    Padding is on the right, where causal attention never looks, so no attention mask is needed either.
    What enters the layer `keep_before` is returned, and given as `start` it spares a later run the layers below.
    """
    ids, predicts = batch["input_ids"], batch["reply_mask"][:, 1:]
    inner, packed = getattr(model, "module", model), None
    if ids.device.type == "cpu" and packing.has_plain_attention(inner.config):
        lengths = (predicts * torch.arange(1, ids.shape[1])).amax(dim=1).tolist()
        packed = packing.pack(ids[:, :-1], lengths, inner.config.hidden_size)
    inputs = packed.inputs if packed else {"input_ids": ids[:, :-1]}
    hidden: list[Tensor] = []
    kept: list[CachedHiddenStates] = []

    def unpacked(states: Tensor, wanted: Tensor | slice) -> Tensor:
        return states[0, packed.places[wanted]] if packed else states[wanted]

    def keep_replies(_module: Any, states: tuple[Tensor, ...]) -> Tensor:
        hidden.append(unpacked(states[0], predicts))
        return hidden[0][None]

    def keep_states(_module: Any, states: tuple[Tensor, ...]) -> None:
        kept.append(CachedHiddenStates(keep_before, unpacked(states[0], slice(None))))

    with ExitStack() as stack:
        stack.enter_context(inner.get_output_embeddings().register_forward_pre_hook(keep_replies))
        if keep_before:
            stack.enter_context(inner.get_decoder().layers[keep_before].register_forward_pre_hook(keep_states))
        if start:
            stack.enter_context(_starting_at(inner.get_decoder(), start.layer))
            del inputs["input_ids"]
            inputs["inputs_embeds"] = start.states.flatten(0, 1)[None, packed.sources] if packed else start.states
        logits = model(**inputs, use_cache=False).logits[0]
    vocabulary = logits.float().log_softmax(dim=-1)
    log_probs = vocabulary.gather(1, ids[:, 1:][predicts][:, None])[:, 0]
    return ReplyTokens(log_probs, vocabulary, hidden[0], kept[0] if kept else None)


def _by_length(lengths: list[int], extra: int, budget: int) -> Iterator[list[int]]:
    """Indices in batches of like length."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * (lengths[index] + extra) > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


@torch.no_grad()
def log_likelihoods(model: Any, prompts: list[Ids], replies: list[Ids]) -> list[float]:
    totals = [0.0] * len(prompts)
    lengths = [len(prompt) + len(reply) for prompt, reply in zip(prompts, replies, strict=True)]
    # The sides of a pair are given one length, which keeps them together, to share their prompt.
    longest = {tuple(prompt): length for length, prompt in sorted(zip(lengths, prompts, strict=True))}
    batches = _by_length([longest[tuple(prompt)] for prompt in prompts], 0, _BATCH_TOKENS // 4)
    for rows in track(list(batches), "Scoring"):
        batch = batch_of([prompts[row] for row in rows], [replies[row] for row in rows])
        log_probs = reply_tokens(model, {name: value.to(model.device) for name, value in batch.items()}).log_probs
        for row, part in zip(rows, log_probs.split([len(replies[row]) for row in rows]), strict=True):
            totals[row] = float(part.sum())
    return totals


def _decode(model: Any, prompts: list[Ids], ends: Tensor, limit: int, sample: bool, seconds: float) -> list[Ids]:
    """`model.generate` would go on computing every reply until the longest ends, and each prompt's copy of the system
    prompt. It would also apply a model's saved temperature or penalties, and PPO would be sampling another policy."""
    deadline, cache, shared = time.monotonic() + seconds, None, 0
    if packing.has_plain_attention(model.config):
        shared = min(Prefix.similarity(prompts[0], prompt[:-1]) for prompt in prompts)
    if shared:
        start = torch.tensor([prompts[0][:shared]], device=model.device)
        cache = model(input_ids=start, use_cache=True, logits_to_keep=1).cache
        cache.batch_repeat_interleave(len(prompts))
    ids = padded([prompt[shared:] for prompt in prompts], torch.long, 0, "left").to(model.device)
    mask = padded([[1] * (len(prompt) - shared) for prompt in prompts], torch.long, 0, "left")
    mask = pad(mask, (shared, 0), value=1).to(model.device)
    replies: list[Ids] = [[] for _ in prompts]
    open_replies = replies
    for _ in range(limit):
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, "cache": cache}
        output = model(**inputs, use_cache=True, logits_to_keep=1)
        logits, cache = output.logits[:, -1].float(), output.cache
        ids = logits.softmax(dim=-1).multinomial(1) if sample else logits.argmax(dim=-1, keepdim=True)
        for reply, token in zip(open_replies, ids[:, 0].tolist(), strict=True):
            reply.append(token)
        going = (~torch.isin(ids[:, 0], ends)).nonzero()[:, 0]
        if not len(going) or time.monotonic() > deadline:
            break
        if len(going) < len(open_replies):
            cache.reorder_cache(going)
            open_replies = [open_replies[row] for row in going.tolist()]
        ids, mask = ids[going], pad(mask[going], (0, 1), value=1)
    return replies


@torch.no_grad()
def generate(
    model: Any,
    tokenizer: Any,
    prompts: list[Ids],
    max_new_tokens: int,
    sample: bool = False,
    seconds: float | None = None,
    end_of_turn: int | None = None,
) -> list[Ids]:
    """Each prompt's reply, up to and including its end token. Sampling is from the model's own distribution."""
    saved = model.generation_config.eos_token_id
    ends = {*(saved if isinstance(saved, list) else [saved]), tokenizer.eos_token_id, end_of_turn} - {None}
    stops = torch.tensor(sorted(ends), device=model.device)
    replies: list[Ids] = [[] for _ in prompts]
    batches = list(_by_length([len(prompt) for prompt in prompts], max_new_tokens, 3 * _BATCH_TOKENS))
    for rows in batches if sample else track(batches, "Generating"):
        made = _decode(model, [prompts[row] for row in rows], stops, max_new_tokens, sample, seconds or math.inf)
        for row, reply in zip(rows, made, strict=True):
            replies[row] = reply
    return replies
