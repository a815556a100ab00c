"""The base model as a teacher. Copying its own text would teach it to say its commonest reply to everyone."""

import random
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from feedback_pipeline.training.budget import Draw
from feedback_pipeline.training.credit import TopKProbs, is_edited_draft, kept_positions
from feedback_pipeline.training.forward import batch_of, reply_logits

_TOP_K = 24  # the tokens at each position that are told apart
_PROBED = 8  # the replies from which it is told who wrote them all


def _logits(model: Any, draws: Sequence[Draw], **packed: Any) -> Tensor:
    batch = batch_of([draw.encoded.prompt for draw in draws], [draw.encoded.chosen for draw in draws])
    with model.disable_adapter():
        return reply_logits(model, batch, **packed)


def base_wrote(model: Any, draws: Sequence[Draw], seed: int) -> bool:
    """Whether the text that editors kept surprises the base model less than its entropy says that text will.

    A server samples at a temperature of 1 or less, so its own does. Another model's text is news to it.
    """
    drafts, excess = list(filter(is_edited_draft, draws)), 0.0
    for draw in random.Random(seed).sample(drafts, min(len(drafts), _PROBED)):
        kept = kept_positions(draw.encoded)
        log_probs = _logits(model, [draw])[kept].float().log_softmax(dim=-1)
        surprise = -log_probs[range(len(kept)), [draw.encoded.chosen[position] for position in kept]]
        excess += float(surprise.sum() + (log_probs.exp() * log_probs).sum())
    return excess < 0


def base_probs_of(model: Any, draws: Sequence[Draw], **packed: Any) -> list[list[TopKProbs]]:
    """At each token of each good reply."""
    logits = _logits(model, draws, **packed).float()
    top, likeliest = logits.topk(_TOP_K)
    probs = (top - logits.logsumexp(dim=-1, keepdim=True)).exp()
    rows = (dict(zip(*row, strict=True)) for row in zip(likeliest.tolist(), probs.tolist(), strict=True))
    return [[next(rows) for _ in draw.encoded.chosen] for draw in draws]
