"""Whole-sentence vectors of the labelling encoder, computed in numpy.

Labelling needs them for a few edits in a hundred. sentence-transformers gives the same vectors, but would cost each
worker process 8 seconds and a gigabyte to load. Texts are laid end to end here, so nothing is spent on padding.
"""

from itertools import pairwise

import numpy as np

from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.home.models import Vectors

_LAYERS, _HEADS, _MAX_TOKENS = 12, 12, 128
_START, _END = 0, 2
_BATCH_TEXTS = 32
_REMEMBERED = 10_000

_remembered: dict[str, Vectors] = {}


def _dense(rows: Vectors, name: str) -> Vectors:
    weights = lexicon().weights
    result = rows @ weights[f"{name}.weight"].T
    result += weights[f"{name}.bias"]
    return result


def _normalised(rows: Vectors, name: str) -> Vectors:
    weights = lexicon().weights
    rows = rows - rows.mean(axis=1, keepdims=True)
    rows *= ((np.vecdot(rows, rows) / rows.shape[1] + 1e-12) ** -0.5)[:, None]
    return np.asarray(rows * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"])


def _attended(*parts: Vectors) -> Vectors:
    """Of one text's queries, keys and values."""
    queries, keys, values = (part.reshape(len(part), _HEADS, -1).swapaxes(0, 1) for part in parts)
    scores = queries @ keys.swapaxes(1, 2) * queries.shape[2] ** -0.5
    scores = np.exp(scores - scores.max(axis=2, keepdims=True))
    return np.asarray((scores @ values / scores.sum(axis=2, keepdims=True)).swapaxes(0, 1).reshape(parts[0].shape))


def _encode(texts: list[str]) -> Vectors:
    words = lexicon()
    ids = [[_START, *words.pieces(text[: 20 * _MAX_TOKENS])[: _MAX_TOKENS - 2], _END] for text in texts]
    starts = np.cumsum([0, *map(len, ids)])
    tables = {
        "word": np.concatenate(ids),
        "position": np.concatenate([range(len(own)) for own in ids]),
        "token_type": np.zeros(1, dtype=int),
    }
    word, position, kind = (words.weights[f"embeddings.{name}_embeddings.weight"][at] for name, at in tables.items())
    hidden = _normalised(word + position + kind, "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        parts = [_dense(hidden, f"{layer}.attention.self.{name}") for name in ("query", "key", "value")]
        mixed = np.concatenate([_attended(*(part[a:b] for part in parts)) for a, b in pairwise(starts)])
        hidden = _normalised(hidden + _dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = _dense(hidden, f"{layer}.intermediate.dense")
        wide *= 0.5 + 0.5 * np.tanh(wide * (0.7978846 + 0.0356774 * wide * wide))  # GELU, to within 0.001
        hidden = _normalised(hidden + _dense(wide, f"{layer}.output.dense"), f"{layer}.output")
    sums = np.add.reduceat(hidden, starts[:-1])
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def sentence_vectors(texts: list[str]) -> Vectors:
    """Unit vectors. A text that was lately encoded isn't encoded again."""
    if len(_remembered) > _REMEMBERED:
        _remembered.clear()
    new = sorted(set(texts) - _remembered.keys())
    for start in range(0, len(new), _BATCH_TEXTS):
        batch = new[start : start + _BATCH_TEXTS]
        _remembered.update(zip(batch, _encode(batch), strict=True))
    return np.array([_remembered[text] for text in texts], dtype=np.float32)
