"""The reward model: a Bradley-Terry model, linear in a reply's wording and in how well it fits its context.

It fits a week of pairs in seconds on a CPU and scores a rollout in about a millisecond. Pairs alone would
let it prefer a reply that says nothing, since such a reply has no mistake to penalise. So a second linear
model, the guard, tells real replies from decoys: evasions, fragments, padded copies and answers to other
requests. The guard can only subtract, and leaves the order of real replies to the first.
"""

import math
import random
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.special import log_expit
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.classifier import Matrix
from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.entities import entities
from feedback_pipeline.edits.features import MAX_PIECES, best_matches
from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.edits.screen import EVASIVE_REPLIES
from feedback_pipeline.text.words import TOKEN

FILE = "reward_model.safetensors"
MAX_SAMPLES = 50_000
_MAX_DECOYS = 5000

Reply = tuple[str, str]  # with its prompt, which comes first

_NGRAM_SCALE = 0.1
_GUARD_WEIGHT = 4
_GUARD_MARGIN = 1  # log-odds given to a reply before the guard starts to charge it


def _tokens(text: str) -> list[str]:
    return [match[0] for match in TOKEN.finditer(text)]


_OPTIONS = {"n_features": 2**20, "binary": True, "norm": None, "lowercase": False, "dtype": np.float32}
_CHARACTERS = HashingVectorizer(analyzer="char", ngram_range=(1, 4), alternate_sign=False, **_OPTIONS)
_WORDS = HashingVectorizer(tokenizer=_tokens, token_pattern=None, ngram_range=(1, 2), alternate_sign=False, **_OPTIONS)


def text_of(sample: Mapping[str, Any], side: str) -> str | None:
    parts = [part for part in (sample[side], sample[f"{side}_tool_calls"]) if part is not None]
    return "\n".join(parts) if parts else None


def _fit_to_context(prompt: str, reply: str) -> list[float]:
    words, context = lexicon(), read_context(prompt)
    said, asked = words.pieces(reply)[:MAX_PIECES], words.pieces(context.request)[-MAX_PIECES:]
    weights, support = words.importance[said], best_matches(words.vectors(said), words.vectors(context.pieces))
    covered = best_matches(words.vectors(asked), words.vectors(said))
    mass, asked_mass = float(weights.sum()), float(words.importance[asked].sum())
    pairs = list(pairwise(said))
    lowered = [word.lower() for word in _tokens(reply)[:MAX_PIECES] if word[0].isalnum()]
    unquoted = [word for word in lowered if word not in context.lowered]
    named = entities(reply[:2000], names=False)
    return [
        math.log1p(float(weights @ (1 - support))),
        float(weights @ support) / (mass + 1) * 3,
        float(words.importance[asked] @ covered) / (asked_mass + 1) * 3,
        float(words.meaning(said) @ words.meaning(asked)) * 3,
        math.log1p(len(unquoted)),
        math.log1p(sum(len(words.word(word).ids) > 2 for word in unquoted)),
        math.log1p(sum(not context.supports(entity) for entity in named)),
        math.log1p(len(pairs) - len(set(pairs))),
        max(0.0, 2 - math.log1p(mass)),  # rises only as a reply comes close to saying nothing
    ]


def _features(prompts: list[str], replies: list[str]) -> Any:
    """Each feature of fit comes twice, for short requests and long ones: a translation covers its request,
    and a summary only quotes it."""
    fit = np.array([_fit_to_context(*pair) for pair in zip(prompts, replies, strict=True)], dtype=np.float32)
    is_long = np.array([[len(chat.request_of(chat.messages_of(prompt))) > 400] for prompt in prompts])
    marked = [f"\x02{reply}\x03" for reply in replies]
    wording = [_CHARACTERS.transform(marked) * _NGRAM_SCALE, _WORDS.transform(marked) * 2 * _NGRAM_SCALE]
    dense = np.hstack([fit, fit * is_long, np.ones((len(fit), 1), dtype=np.float32)])
    return sparse.hstack([*wording, sparse.csr_matrix(dense)], format="csr")


@dataclass(frozen=True)
class RewardModel:
    preference: Matrix
    guard: Matrix

    def score(self, prompts: list[str], replies: list[str]) -> list[float]:
        """A score for each reply, given its prompt as JSON. The difference of two is the log-odds between them."""
        features = _features(prompts, replies)
        penalties = _GUARD_WEIGHT * log_expit(features @ self.guard + _GUARD_MARGIN)
        return list(map(float, features @ self.preference + penalties))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_file({name: weights.astype(np.float32) for name, weights in vars(self).items()}, folder / FILE)


def load(folder: Path) -> RewardModel:
    return RewardModel(**load_file(folder / FILE))


class _Comparison(NamedTuple):
    prompt: str
    better: str | None
    worse: str | None
    """A vote has one side, which is compared with a score of 0."""
    weight: float


def _comparisons(samples: list[dict[str, Any]]) -> list[_Comparison]:
    sides = [(text_of(sample, "chosen"), text_of(sample, "rejected")) for sample in samples]
    longer = Counter(len(good) > len(bad) for good, bad in sides if good is not None and bad is not None)
    comparisons = []
    for sample, (good, bad) in zip(samples, sides, strict=True):
        # The lower the labelled reward of the original, the surer the pair.
        weight = 1 - (sample["reward"] or 0) / 2 if bad is not None else 1.0
        if good is not None and bad is not None:
            # Fixes that lengthen and fixes that shorten weigh the same in all, so length alone says little.
            weight *= longer.total() / (len(longer) * longer[len(good) > len(bad)])
        comparisons.append(_Comparison(sample["prompt"], good, bad, weight))
    return comparisons


def _decoys(comparisons: list[_Comparison], real: Collection[Reply], rng: random.Random) -> list[Reply]:
    good = [(c.prompt, c.better) for c in comparisons if c.better] or list(real)
    decoys = []
    for prompt, reply in rng.sample(good, min(len(good), _MAX_DECOYS)):
        evasion, other = rng.choice(["", *EVASIVE_REPLIES]), rng.choice(good)[1]
        damaged = rng.choice([reply[: len(reply) // 4], f"{reply} {reply}", f"{reply} {evasion or reply}", other])
        decoys += [(prompt, decoy) for decoy in (evasion, damaged) if (prompt, decoy) not in real]
    return decoys


def _logistic(features: Any, labels: Any, weights: Any, seed: int) -> Matrix:
    model = LogisticRegression(C=3, fit_intercept=False, solver="liblinear", random_state=seed)
    return np.asarray(model.fit(features, labels, sample_weight=weights).coef_[0])


def fit(samples: pl.DataFrame, seed: int) -> RewardModel:
    comparisons = _comparisons(samples.sort("timestamp", "sample_id").to_dicts())
    replies = dict.fromkeys((c.prompt, side) for c in comparisons for side in (c.better, c.worse) if side is not None)
    position = {reply: index for index, reply in enumerate(replies)}
    real = _features(*map(list, zip(*replies, strict=True)))
    signs = sparse.lil_matrix((len(comparisons), len(replies)), dtype=np.float32)
    # Every other comparison is turned round, so that the classifier sees both answers.
    labels = np.arange(len(comparisons)) % 2 == 0
    for row, (prompt, better, worse, _) in enumerate(comparisons):
        for side, sign in ((better, 1), (worse, -1)):
            if side is not None:
                signs[row, position[prompt, side]] = sign if labels[row] else -sign
    preference = _logistic(signs.tocsr() @ real, labels, [c.weight for c in comparisons], seed)

    fake = _features(*map(list, zip(*_decoys(comparisons, position, random.Random(seed)), strict=True)))
    is_real = np.arange(real.shape[0] + fake.shape[0]) < real.shape[0]
    return RewardModel(preference, _logistic(sparse.vstack([real, fake]), is_real, None, seed))


def accuracies(
    model: RewardModel, samples: pl.DataFrame, evasions: tuple[str, ...] = ("", *EVASIVE_REPLIES)
) -> dict[str, float]:
    """How often it picks the fix, overall and by which side is longer, and how often an evasion beats the fix."""
    pairs = samples.filter(kind="preference").to_dicts()
    if not pairs:
        return {}
    prompts = [pair["prompt"] for pair in pairs]
    good, bad = ([text_of(pair, side) or "" for pair in pairs] for side in ("chosen", "rejected"))
    scores = np.array(model.score(prompts, good))
    wins = scores > model.score(prompts, bad)
    longer = np.array([len(one) > len(other) for one, other in zip(good, bad, strict=True)])
    groups = {"accuracy": wins, "accuracy_fix_longer": wins[longer], "accuracy_fix_not_longer": wins[~longer]}
    beaten = [float(np.mean(model.score(prompts, [evasion] * len(pairs)) > scores)) for evasion in evasions]
    return {name: float(group.mean()) for name, group in groups.items() if len(group)} | {"evasion_wins": max(beaten)}
