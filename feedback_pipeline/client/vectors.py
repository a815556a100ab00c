"""Requests and rules as vectors, without torch."""

import base64
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedback_pipeline.contract.release import Rule

Vectors = NDArray[np.float32]

MAX_TOKENS = 48
"""How much of a request is read. Matching time grows with it."""


def pack(vectors: Vectors) -> tuple[str, ...]:
    return tuple(
        base64.b64encode((127 * row / np.abs(row).max()).round().astype(np.int8).tobytes()).decode() for row in vectors
    )


def unpack(packed: Sequence[str]) -> Vectors:
    rows = np.array([np.frombuffer(base64.b64decode(text), dtype=np.int8) for text in packed], dtype=np.float32)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), dtype=np.float32)


class OnnxEncoder:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores are the assistant's
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])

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
        self._directions = unpack([scope.direction or scope.vectors[0] for scope in scopes])
        self._thresholds = np.array([(s.threshold, s.direction_threshold if s.direction else -2) for s in scopes])

    def matches(self, request: Vectors) -> dict[str, float]:
        """The id of each rule that the request is inside, with its cosine."""
        # einsum, since a threaded BLAS would go on spinning while the encoder wants the cores.
        cosines = np.maximum.reduceat(np.einsum("ij,j->i", self._vectors, request), self._starts)
        sides = np.einsum("ij,j->i", self._directions, request)
        inside = np.flatnonzero((cosines >= self._thresholds[:, 0]) & (sides >= self._thresholds[:, 1]))
        return {self._rules[index].rule_id: float(cosines[index]) for index in inside[np.argsort(cosines[inside])]}
