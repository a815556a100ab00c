"""Running the model over given replies: their tokens' log-probabilities."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from feedback_pipeline.training import hardware, packing
from feedback_pipeline.training.packing import Ids

_MAX_PROMPTS = 48
_BATCH_TOKENS = 8192  # of the prompts that are run together, and as many of their replies


def padded(rows: Sequence[Sequence[float]], dtype: torch.dtype, fill: float = 0, side: str = "right") -> Tensor:
    tensors = [torch.tensor(row, dtype=dtype) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=fill, padding_side=side)


def batch_of(prompts: Sequence[Ids], replies: Sequence[Ids]) -> dict[str, Tensor]:
    pairs = list(zip(prompts, replies, strict=True))
    return {
        "input_ids": padded([prompt + reply for prompt, reply in pairs], torch.long),
        "attention_mask": padded([[1] * (len(prompt) + len(reply)) for prompt, reply in pairs], torch.long),
        "reply_mask": padded([[0] * len(prompt) + [1] * len(reply) for prompt, reply in pairs], torch.bool),
    }


@dataclass(frozen=True)
class ReplyTokens:
    """A row for each reply token of a batch, in order."""

    log_probs: Tensor
    hidden: Tensor
    others: Tensor | None
    """The log-probabilities of the other tokens that were asked about."""


@contextmanager
def _only_replies(model: Any, batch: dict[str, Tensor], hidden: list[Tensor]) -> Iterator[dict[str, Any]]:
    """The model's inputs. Its output layer, which is much of a small model's work, sees no prompt and no padding."""
    inner = getattr(model, "module", model)
    inner = inner.get_base_model() if isinstance(inner, PeftModel) else inner
    inputs = {name: batch[name].to(inner.device) for name in ("input_ids", "attention_mask")}

    def select(_backbone: Any, _inputs: Any, output: Any) -> None:
        hidden.append(output.last_hidden_state[:, :-1][batch["reply_mask"][:, 1:]])
        output.last_hidden_state = hidden[0][None]

    with inner.base_model.register_forward_hook(select):
        yield inputs | {"use_cache": False}


def reply_tokens(model: Any, batch: dict[str, Tensor], others: Tensor | None = None, **packed: Any) -> ReplyTokens:
    """`others` has some tokens for each reply token, and is padded with -1."""
    hidden: list[Tensor] = []
    labels = batch["input_ids"][batch["reply_mask"]]
    with _only_replies(model, batch, hidden) as inputs:
        if hardware.recomputes_activations():  # TRL's fused output layer never holds the whole vocabulary
            scored = {"shift_labels": labels[None], "score_ids": None if others is None else others[None]}
            output = model(**inputs, **packed, **scored, fused_lm_head=True)
            return ReplyTokens(output.log_probs[0], hidden[0], None if others is None else output.score_log_probs[0])
        vocabulary = model(**inputs, **packed).logits[0].float().log_softmax(dim=-1)
    asked = labels[:, None] if others is None else torch.cat([labels[:, None], others.clamp(min=0)], dim=1)
    log_probs = vocabulary.gather(1, asked)
    return ReplyTokens(log_probs[:, 0], hidden[0], None if others is None else log_probs[:, 1:])


@torch.no_grad()
def reply_logits(model: Any, batch: dict[str, Tensor], **packed: Any) -> Tensor:
    with _only_replies(model, batch, []) as inputs:
        logits: Tensor = model(**inputs, **packed).logits[0]
    return logits


@torch.no_grad()
def log_likelihoods(model: Any, prompts: list[Ids], replies: list[Ids], row: packing.Row | None = None) -> list[float]:
    """Of one batch, which a model that can be packed adds to `row`."""
    packed = {"row": row} if packing.can_pack(model.config) else {}
    log_probs = reply_tokens(model, batch_of(prompts, replies), None, **packed).log_probs
    return [float(part.sum()) for part in log_probs.split(list(map(len, replies)))]


def _is_full(batch: list[Ids], row: packing.Row | None, reply_length: int) -> bool:
    """A packed batch's first prompt is free, since the others may share it. Its output is padded all the same."""
    limit, padded_tokens = _BATCH_TOKENS, len(batch) * max(map(len, batch))
    has_room = (
        len(row.tokens) - len(batch[0]) <= limit and padded_tokens <= 16 * limit if row else padded_tokens <= limit
    )
    return not has_room or len(batch) >= min(limit / reply_length, _MAX_PROMPTS)


def in_batches(model: Any, prompts: Sequence[Ids], reply_length: int) -> list[list[int]]:
    """The prompts' indices, those that start alike together, or those of like length for a model that is padded."""
    is_packed = packing.can_pack(model.config)
    batches: list[list[int]] = []
    row = packing.Row()
    for index in sorted(range(len(prompts)), key=lambda index: prompts[index] if is_packed else [len(prompts[index])]):
        if not batches or _is_full([prompts[at] for at in batches[-1]], row if is_packed else None, reply_length):
            batches.append([])
            row = packing.Row()
        batches[-1].append(index)
        row.add(prompts[index])
    return batches
