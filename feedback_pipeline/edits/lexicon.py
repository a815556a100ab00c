"""What a multilingual encoder knows of single words, read without running it.

Its input embeddings say what a word means and its tokenizer says how common the word is. Looking those
up needs no torch, and gives the same numbers in any batch and on any device.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from multiprocessing import parent_process
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from feedback_pipeline.encoders.exports import made_once
from feedback_pipeline.encoders.pinned import REVISIONS, SENTENCE_ENCODER
from feedback_pipeline.encoders.running import Vectors, embed, loading

# The classifier's numbers were fitted to this model, so it isn't a setting.
ENCODER = SENTENCE_ENCODER
REVISION = REVISIONS[ENCODER]
_SMOOTHING = 1e-4  # a word that is this frequent counts half
_UNKNOWN = 3  # the model's id for sentencepiece's 0. Every other id is one higher than sentencepiece's.


class Word(NamedTuple):
    ids: tuple[int, ...]
    log_probability: float


@dataclass(frozen=True, eq=False)
class Lexicon:
    tokenizer: SentencePieceProcessor
    table: Vectors
    """A unit vector for each piece. It is mapped from a file, so processes share it and read little of it."""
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
        return self.table.take(np.array(ids, dtype=np.intp), axis=0)

    def meaning(self, ids: list[int], vectors: Vectors | None = None) -> Vectors:
        """The pieces' mean direction, weighted by importance. All zeros for no pieces."""
        total: Vectors = self.importance[ids] @ (self.vectors(ids) if vectors is None else vectors)
        return total / max(float(total @ total) ** 0.5, 1e-9)

    @lru_cache(maxsize=50_000)  # noqa: B019
    def _word_meaning(self, word: str) -> Vectors:
        return self.meaning(self.pieces(word))

    def meanings(self, words: Sequence[str]) -> Vectors:
        return np.array([self._word_meaning(word) for word in words])


def _save_table(target: Path) -> None:
    with safe_open(hf_hub_download(ENCODER, "model.safetensors", revision=REVISION), "numpy") as weights:
        rows = weights.get_tensor("embeddings.word_embeddings.weight")
    rows *= (np.vecdot(rows, rows) ** -0.5)[:, None]
    with target.open("wb") as file:
        np.save(file, rows)


@cache
def lexicon() -> Lexicon:
    with loading(ENCODER, None):
        vocabulary = hf_hub_download(ENCODER, "sentencepiece.bpe.model", revision=REVISION)
        table = np.asarray(np.load(made_once(REVISION, "pieces.npy", _save_table), mmap_mode="r"))
    if parent_process():  # joblib restarts a worker that grows after its first batch, and counts these mapped pages
        table[:, 0].sum()
    tokenizer = SentencePieceProcessor(model_file=vocabulary)
    ids = list(range(len(tokenizer)))
    # Special pieces, the unknown one among them, are stored with a score of 0.
    log_probabilities = np.array([-20, *(score or -20 for score in tokenizer.get_score(ids))], dtype=np.float32)
    is_word = np.array([False, *(piece.lstrip("▁")[:1].isalnum() for piece in tokenizer.id_to_piece(ids))])
    # Smooth inverse frequency (Arora, Liang and Ma, 2017).
    importance = is_word * _SMOOTHING / (_SMOOTHING + np.exp(log_probabilities))
    return Lexicon(tokenizer, table, log_probabilities, importance.astype(np.float32))


def sentence_vectors(texts: list[str]) -> Vectors:
    """What the same encoder makes of whole texts. This does run it, for a few milliseconds a text."""
    return embed(ENCODER, texts)
