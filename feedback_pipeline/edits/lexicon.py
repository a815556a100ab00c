"""What a multilingual encoder knows of single words, read without running it.

Its input embeddings say what a word means and its tokenizer says how common the word is. Looking those
up needs no torch, and gives the same numbers in any batch and on any device.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor

from feedback_pipeline.home.models import Vectors, loading

# The classifier's numbers were fitted to this model, so it isn't a setting.
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_SMOOTHING = 1e-4
_UNKNOWN = 3  # the model's id for sentencepiece's 0. Every other id is one higher than sentencepiece's.


class Word(NamedTuple):
    ids: tuple[int, ...]
    log_probability: float


@dataclass(frozen=True, eq=False)
class Lexicon:
    tokenizer: SentencePieceProcessor
    weights: dict[str, Vectors]
    """The model's tensors by name. They are mapped from its file, so processes share them."""
    log_probabilities: Vectors
    importance: Vectors
    """Near 0 for punctuation and the commonest pieces, and near 1 for rare ones."""

    @lru_cache(maxsize=200_000)  # noqa: B019  (there is one lexicon, and it lives as long as the process)
    def word(self, text: str) -> Word:
        ids = self.pieces(text)
        return Word(tuple(ids), float(self.log_probabilities[ids].sum()))

    def pieces(self, text: str) -> list[int]:
        return [piece + 1 if piece else _UNKNOWN for piece in self.tokenizer.encode(text.encode(errors="replace"))]

    def log_probability(self, word: str) -> float:
        return self.word(word).log_probability

    def vectors(self, ids: Sequence[int]) -> Vectors:
        """A unit vector for each piece."""
        rows = self.weights["embeddings.word_embeddings.weight"].take(np.array(ids, dtype=np.intp), axis=0)
        rows *= (np.vecdot(rows, rows) ** -0.5)[:, None]
        return rows

    def meaning(self, ids: list[int], vectors: Vectors | None = None) -> Vectors:
        """The pieces' mean direction, weighted by importance. All zeros for no pieces."""
        total: Vectors = self.importance[ids] @ (self.vectors(ids) if vectors is None else vectors)
        return total / max(float(total @ total) ** 0.5, 1e-9)


def _mapped(path: str) -> dict[str, Vectors]:
    """The safetensors library copies a tensor whole, and the vocabulary's is 384 MB, of which a run reads little."""
    file = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int(file[:8].view("<u8")[0])
    return {
        name: file[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in json.loads(file[8:start].tobytes()).items()
        if entry.get("dtype") == "F32"
    }


@cache
def lexicon() -> Lexicon:
    with loading(ENCODER, None):
        vocabulary, weights = (
            hf_hub_download(ENCODER, name, revision=REVISION)
            for name in ("sentencepiece.bpe.model", "model.safetensors")
        )
    tokenizer = SentencePieceProcessor(model_file=vocabulary)
    ids = list(range(len(tokenizer)))
    # Special pieces, the unknown one among them, are stored with a score of 0.
    log_probabilities = np.array([-20, *(score or -20 for score in tokenizer.get_score(ids))], dtype=np.float32)
    is_word = np.array([False, *(piece.lstrip("▁")[:1].isalnum() for piece in tokenizer.id_to_piece(ids))])
    # Smooth inverse frequency (Arora, Liang and Ma, 2017).
    importance = is_word * _SMOOTHING / (_SMOOTHING + np.exp(log_probabilities))
    return Lexicon(tokenizer, _mapped(weights), log_probabilities, importance.astype(np.float32))
