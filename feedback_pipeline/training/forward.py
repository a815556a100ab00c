"""Running the model: the log-probabilities of replies, and generating new ones."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from feedback_pipeline.progress import track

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


class ReplyTokens(NamedTuple):
    """A row for each reply token of a batch, in order."""

    log_probs: Tensor
    vocabulary: Tensor
    """The log-probability of every token that could have stood there."""
    hidden: Tensor


def reply_tokens(model: Any, batch: dict[str, Tensor]) -> ReplyTokens:
    """Run the model, projecting onto the vocabulary only where a reply token is predicted.

    That projection is a large part of a small model's work, and prompts and padding don't need it.
    Padding is on the right, where causal attention never looks, so no attention mask is needed either.
    """
    ids, predicts = batch["input_ids"], batch["reply_mask"][:, 1:]
    hidden: list[Tensor] = []

    def keep_replies(_module: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        hidden.append(inputs[0][predicts.to(inputs[0].device)])
        return hidden[0][None]

    head = getattr(model, "module", model).get_output_embeddings()
    with head.register_forward_pre_hook(keep_replies):
        logits = model(input_ids=ids[:, :-1], use_cache=False).logits[0]
    vocabulary = logits.float().log_softmax(dim=-1)
    return ReplyTokens(vocabulary.gather(1, ids[:, 1:][predicts][:, None])[:, 0], vocabulary, hidden[0])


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
    for rows in track(list(_by_length(lengths, 0, _BATCH_TOKENS // 4)), "Scoring"):
        batch = batch_of([prompts[row] for row in rows], [replies[row] for row in rows])
        log_probs = reply_tokens(model, {name: value.to(model.device) for name, value in batch.items()}).log_probs
        for row, part in zip(rows, log_probs.split([len(replies[row]) for row in rows]), strict=True):
            totals[row] = float(part.sum())
    return totals


@torch.no_grad()
def generate(
    model: Any,
    tokenizer: Any,
    prompts: list[Ids],
    max_new_tokens: int,
    sample: bool = False,
    seconds: float | None = None,
) -> list[Ids]:
    """Each prompt's reply, up to and including its end token. Sampling is from the model's own distribution."""
    ends = model.generation_config.eos_token_id
    ends = sorted({*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None})
    # A model's saved defaults (a temperature, top-k, a repetition penalty) would make PPO's log-probabilities
    # those of another policy than the one that was sampled.
    sampling = {"temperature": 1.0, "top_k": 0, "top_p": 1.0} if sample else {}
    config = GenerationConfig(
        max_new_tokens=max_new_tokens,
        max_time=seconds,
        do_sample=sample,
        repetition_penalty=1.0,
        eos_token_id=ends,
        pad_token_id=tokenizer.pad_token_id,
        **sampling,
    )
    replies: list[Ids] = [[] for _ in prompts]
    batches = list(_by_length([len(prompt) for prompt in prompts], max_new_tokens, 2 * _BATCH_TOKENS))
    for rows in batches if sample else track(batches, "Generating"):
        ids = padded([prompts[row] for row in rows], torch.long, tokenizer.pad_token_id, "left")
        mask = padded([[1] * len(prompts[row]) for row in rows], torch.long, 0, "left")
        output = model.generate(
            input_ids=ids.to(model.device), attention_mask=mask.to(model.device), generation_config=config
        )
        for row, reply in zip(rows, output[:, ids.shape[1] :].tolist(), strict=True):
            end = next((index for index, token in enumerate(reply) if token in ends), len(reply))
            replies[row] = reply[: end + 1]
    return replies
