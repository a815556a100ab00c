"""PPO's arithmetic (Schulman et al., 2015 and 2017), on one value for each reply token."""

from collections import Counter
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

CLIP = 0.2
GAMMA = 1.0
LAMBDA = 0.95
MIN_BUCKET = 4


def gae(rewards: Tensor, values: Tensor, gamma: float = GAMMA, lam: float = LAMBDA) -> Tensor:
    """One reply's advantages: A_t = δ_t + γλ·A_{t+1}, where δ_t = r_t + γ·V_{t+1} − V_t and V is 0 at the end."""
    deltas = (rewards + gamma * torch.cat([values[1:], values.new_zeros(1)]) - values).tolist()
    for step in reversed(range(len(deltas) - 1)):
        deltas[step] += gamma * lam * deltas[step + 1]
    return rewards.new_tensor(deltas)


def policy_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
    """−mean(min(ρ·A, clip(ρ, 1 − ε, 1 + ε)·A)), where ρ is the new probability over the old."""
    ratio = (log_probs - old_log_probs).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages).mean()


def value_loss(values: Tensor, returns: Tensor) -> Tensor:
    return 0.5 * (values - returns).square().mean()


def normalise_within(advantages: list[Tensor], buckets: Sequence[tuple[Hashable, ...]]) -> list[Tensor]:
    """Give each bucket's advantages mean 0 and variance 1, so that no topic wins by being easy.

    A bucket with too few replies gives up the last part of its key, until it has enough or holds them all.
    """
    sizes = Counter(key[:length] for key in buckets for length in range(len(key) + 1))
    result = []
    for advantage, key in zip(advantages, buckets, strict=True):
        length = max((n for n in range(len(key) + 1) if sizes[key[:n]] >= MIN_BUCKET), default=0)
        peers = torch.cat(
            [other for other, its in zip(advantages, buckets, strict=True) if its[:length] == key[:length]]
        )
        result.append((advantage - peers.mean()) / (peers.std(correction=0) + 1e-6))
    return result
