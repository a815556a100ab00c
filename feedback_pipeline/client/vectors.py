"""Requests and rules as vectors, without torch."""

import base64
import re
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedback_pipeline.contract.release import Rule

Vectors = NDArray[np.float32]

MAX_TOKENS = 48
"""How much of a request is read. Matching time grows with it."""
_WORD_SLOTS, _WORD_WEIGHT = 512, 0.35
_STEM = re.compile(r"[^\W\d_\u3400-\u9fff]+")
_HAN = re.compile(r"[\u3400-\u9fff]+")


def pack(vectors: Vectors) -> tuple[str, ...]:
    return tuple(
        base64.b64encode((127 * row / np.abs(row).max()).round().astype(np.int8).tobytes()).decode() for row in vectors
    )


def unpack(packed: Sequence[str]) -> Vectors:
    rows = np.array([np.frombuffer(base64.b64decode(text), dtype=np.int8) for text in packed], dtype=np.float32)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), dtype=np.float32)


def with_words(vector: Vectors, request: str) -> Vectors:
    """The request's vector, followed by hashed counts of its words. Stored directions depend on this staying as it is.

    The encoder alone confuses near subjects, such as 发票 (invoice) and 优惠券 (coupon), that their words tell apart.
    """
    text = request[: 4 * MAX_TOKENS].lower()
    words = [word[:5] for word in _STEM.findall(text)]
    words += [run[at : at + size] for run in _HAN.findall(text) for size in (1, 2) for at in range(len(run) - size + 1)]
    counts = np.zeros(_WORD_SLOTS, dtype=np.float32)
    for code in (zlib.crc32(word.encode()) for word in words):
        counts[code % _WORD_SLOTS] += 1 if code >> 31 else -1
    return np.concatenate([vector, _WORD_WEIGHT * counts / max(1.0, float(np.linalg.norm(counts)))])


class OnnxEncoder:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores are the assistant's
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()

    def encode(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(text[: 20 * MAX_TOKENS].encode(errors="replace").decode()).ids])
        vector = self._session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0][0]
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)


load_encoder = cache(OnnxEncoder)


class Index:
    """The scopes of many rules, for one product with a request."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [rule for rule in rules for _ in rule.scopes]
        scopes = [scope for rule in rules for scope in rule.scopes]
        self._vectors = unpack([vector for scope in scopes for vector in scope.vectors])
        self._starts = np.cumsum([0, *(len(scope.vectors) for scope in scopes[:-1])])
        no_direction = pack(np.ones((1, self._vectors.shape[1] + _WORD_SLOTS), dtype=np.float32))[0]
        self._directions = unpack([scope.direction or no_direction for scope in scopes])
        self._thresholds = np.array([(s.threshold, s.direction_threshold if s.direction else -2) for s in scopes])

    def matches(self, vector: Vectors, request: str) -> dict[str, float]:
        """The id of each rule that the request is inside, with its cosine."""
        # einsum, since a threaded BLAS would go on spinning while the encoder wants the cores.
        cosines = np.maximum.reduceat(np.einsum("ij,j->i", self._vectors, vector), self._starts)
        sides = np.einsum("ij,j->i", self._directions, with_words(vector, request))
        inside = np.flatnonzero((cosines >= self._thresholds[:, 0]) & (sides >= self._thresholds[:, 1]))
        return {self._rules[index].rule_id: float(cosines[index]) for index in inside[np.argsort(cosines[inside])]}
