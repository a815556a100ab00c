"""What a multilingual encoder knows of single words, read without running it.

Its input embeddings say what a word means and its tokenizer says how common the word is. Looking those
up needs no torch, and gives the same numbers in any batch and on any device.
"""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer

from feedback_pipeline.home.models import Vectors, loading

# The classifier's numbers were fitted to this model, so it isn't a setting.
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_SMOOTHING = 1e-4


class Word(NamedTuple):
    ids: tuple[int, ...]
    log_probability: float


@dataclass(frozen=True, eq=False)
class Lexicon:
    tokenizer: Tokenizer
    log_probabilities: Vectors
    vectors: Vectors
    """A unit vector for each piece of the vocabulary."""
    importance: Vectors
    """Near 0 for punctuation and the commonest pieces, and near 1 for rare ones."""

    @lru_cache(maxsize=200_000)  # noqa: B019  (there is one lexicon, and it lives as long as the process)
    def word(self, text: str) -> Word:
        ids = self.pieces(text)
        return Word(tuple(ids), float(self.log_probabilities[ids].sum()))

    def pieces(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def log_probability(self, word: str) -> float:
        return self.word(word).log_probability

    def meaning(self, ids: list[int]) -> Vectors:
        """The pieces' mean direction, weighted by importance. All zeros for no pieces."""
        total: Vectors = self.importance[ids] @ self.vectors[ids]
        return total / max(float(np.linalg.norm(total)), 1e-9)


@cache
def lexicon() -> Lexicon:
    with loading(ENCODER, None):
        vocabulary = Path(hf_hub_download(ENCODER, "tokenizer.json", revision=REVISION)).read_text("utf-8")
        weights = hf_hub_download(ENCODER, "model.safetensors", revision=REVISION)
    tokenizer = Tokenizer.from_str(vocabulary)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    pieces, scores = zip(*json.loads(vocabulary)["model"]["vocab"], strict=True)
    # Special pieces, the unknown one among them, are stored with a score of 0.
    log_probabilities = np.array([score or -20 for score in scores], dtype=np.float32)
    is_word = np.array([piece.lstrip("▁")[:1].isalnum() for piece in pieces])
    # Smooth inverse frequency (Arora, Liang and Ma, 2017).
    importance = is_word * _SMOOTHING / (_SMOOTHING + np.exp(log_probabilities))
    with safe_open(weights, framework="np") as file:
        vectors = file.get_tensor("embeddings.word_embeddings.weight")
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-9
    return Lexicon(tokenizer, log_probabilities, vectors, importance.astype(np.float32))
