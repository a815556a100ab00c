"""The fitted models that say what kind of change this is and how much an edit changed, and their file.

The file is gzipped JSON holding LightGBM's text format and plain numbers. Loading it runs no code.
"""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax, logsumexp, softmax

from feedback_pipeline.edits import facts
from feedback_pipeline.edits.features import EditFeatures, Features
from feedback_pipeline.edits.kinds import CLASSES
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.edits.roles import Roles
from feedback_pipeline.errors import UserError
from feedback_pipeline.storage.files import replacing

if TYPE_CHECKING:
    from lightgbm import Booster

SHIPPED = Path(__file__).with_name("classifier.json.gz")
FORMAT_VERSION = 2

# The encoders are slow. They read a change, or a long comment, only where the cheap features leave doubt.
_SHORT_COMMENT, _READ_CHARS, _SURE = 40, 120, 0.9
_UNSURE, _CLEAR_FIX = (-2.0, 2.0), 1.2  # log-odds of a factual fix
_KINDS_SHARE = 0.2  # the model of kinds' share of a verdict that no encoder has read
_NOISE = CLASSES.index("introduced_error")  # the classes from here on

Matrix = NDArray[np.float64]


def matrix(features: list[Features], names: list[str]) -> Matrix:
    """Rounded, so that the last bits of a machine's arithmetic rarely decide a branch."""
    rows = list(map(itemgetter(*names), features))
    return np.array(rows, dtype=np.float64).reshape(len(rows), len(names)).round(3)


def raw_scores(trees: "Booster", features: list[Features]) -> Matrix:
    scores = trees.predict(matrix(features, trees.feature_name()), raw_score=True, num_threads=1)
    return np.asarray(scores, dtype=np.float64)


def script_of(reading: EditFeatures) -> str:
    return "han" if reading.features["han"] else "latin"


@dataclass(frozen=True)
class Classifier:
    kinds: "Booster"
    temperature: float
    severity: "Booster"
    direction_weights: Matrix
    """Adds to severity what the changed words themselves say of it."""
    comment_weights: Matrix
    """Maps a comment's embedding to evidence for each class, in log-odds."""
    roles: Roles
    facts: dict[str, "Booster"]
    """For each script, the log-odds of a factual fix."""
    corrections: "Booster | None" = None
    """What a team's reviewed labels add to the scores."""
    known: dict[str, str] = field(default_factory=dict)
    """The kinds that its reviewers gave to particular changes and claims, by their keys."""

    @cached_property
    def _stored(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "classes": CLASSES,
            "kinds": self.kinds.model_to_string(),
            "temperature": self.temperature,
            "severity": self.severity.model_to_string(),
            "direction_weights": self.direction_weights.round(5).tolist(),
            "comment_weights": self.comment_weights.round(4).tolist(),
            "role_weights": self.roles.weights.round(4).tolist(),
            "facts": {script: trees.model_to_string() for script, trees in self.facts.items()},
            "corrections": self.corrections and self.corrections.model_to_string(),
            "known": self.known,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """It goes to a worker with every batch, so each side converts the trees only once."""
        return _assembled, (self._stored,)

    def _fact_odds(self, readings: list[EditFeatures], post_edits: Mapping[int, float]) -> Matrix:
        odds = np.zeros(len(readings))
        for script, trees in self.facts.items():
            in_script = [n for n, reading in enumerate(readings) if script_of(reading) == script]
            evidence = {n: facts.evidence(readings[n]) for n in in_script}
            if in_script:
                odds[in_script] = raw_scores(trees, list(evidence.values()))
            if unsure := [n for n in in_script if _UNSURE[0] < odds[n] < _UNSURE[1] and n not in post_edits]:
                odds[unsure] = raw_scores(trees, [evidence[n] | facts.close_reading(readings[n]) for n in unsure])
        for n, severity in post_edits.items():
            # Short of a clear fix, a post-edit mends the meaning if raters would have thought the translation poor.
            if odds[n] < _CLEAR_FIX and readings[n].features["content_changes"]:
                odds[n] = 8 * (severity - 0.5)
        return odds

    def scores(self, readings: list[EditFeatures], post_edits: Mapping[int, float] | None = None) -> Matrix:
        """Log-odds for each of `CLASSES`. `post_edits` are the places of changes to translations, with severities."""
        features = [reading.features for reading in readings]
        scores = raw_scores(self.kinds, features) / self.temperature
        scores = log_softmax(scores, axis=1)
        fact_odds = self._fact_odds(readings, post_edits or {})[:, None]

        # No encoder can read a cut or Chinese for entailment, so there the model of kinds has a say too.
        is_unread = np.array([[bool(f["han"] or not f["added_words"])] for f in features])
        is_unread[list(post_edits or ())] = False
        kinds_odds = (scores[:, :1] - logsumexp(scores[:, 1:_NOISE], axis=1, keepdims=True)).clip(-4, 4)
        fact_odds = np.where(is_unread, (1 - _KINDS_SHARE) * fact_odds + _KINDS_SHARE * (kinds_odds + 1), fact_odds)

        # Of the chance that the change is no noise, the model of facts says how much goes to a fix.
        not_noise = logsumexp(scores[:, :_NOISE], axis=1, keepdims=True)
        others = log_expit(-fact_odds) + log_softmax(scores[:, 1:_NOISE], axis=1)
        scores = np.hstack([not_noise + log_expit(fact_odds), not_noise + others, scores[:, _NOISE:]])
        return scores + raw_scores(self.corrections, features) if self.corrections else scores

    def probabilities(
        self, readings: list[EditFeatures], comments: Sequence[str | None], post_edits: Mapping[int, float]
    ) -> tuple[Matrix, list[bool]]:
        """For each change, the probability of each of `CLASSES`, and whether its comment was read."""
        scores = self.scores(readings, post_edits)
        is_sure = softmax(scores, axis=1).max(axis=1) >= _SURE
        if read := {n: c for n, c in enumerate(comments) if c and (len(c) <= _SHORT_COMMENT or not is_sure[n])}:
            scores[list(read)] += (
                sentence_vectors([text[:_READ_CHARS] for text in read.values()]) @ self.comment_weights
            )
        return np.asarray(softmax(scores, axis=1)), [n in read for n in range(len(readings))]

    def severities(self, readings: list[EditFeatures]) -> Matrix:
        of_words = np.array([reading.direction @ self.direction_weights for reading in readings])
        return np.asarray(raw_scores(self.severity, [reading.features for reading in readings]) + of_words).clip(0, 1)

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_bytes(gzip.compress(json.dumps(self._stored).encode(), mtime=0))


@lru_cache(maxsize=8)
def _trees(text: str) -> "Booster":
    try:
        from lightgbm import Booster  # which loads scikit-learn and pandas
    except OSError as error:
        raise UserError(
            f"LightGBM can't be loaded: {str(error).splitlines()[0]}. It needs OpenMP: "
            "run `brew install libomp` on a Mac, or `apt install libgomp1` on Debian and Ubuntu."
        ) from error
    return Booster(model_str=text)


def _assembled(stored: dict[str, Any]) -> Classifier:
    return Classifier(
        _trees(stored["kinds"]),
        stored["temperature"],
        _trees(stored["severity"]),
        np.array(stored["direction_weights"]),
        np.array(stored["comment_weights"]),
        Roles(np.array(stored["role_weights"])),
        {script: _trees(text) for script, text in stored["facts"].items()},
        _trees(stored["corrections"]) if stored["corrections"] else None,
        stored["known"],
    )


def load(path: Path = SHIPPED) -> Classifier:
    return _load(path, path.stat().st_mtime_ns)


@cache
def _load(path: Path, _changed_at: int) -> Classifier:
    stored = json.loads(gzip.decompress(path.read_bytes()))
    if stored["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} was fitted by a newer release. Upgrade feedback-pipeline.")
    if stored["format_version"] < FORMAT_VERSION:
        raise UserError(
            f"{path} was fitted by release 0.2.0, and can't be used. Move it out of the home, and run "
            "`feedback-pipeline run`. Then `feedback-pipeline refit` fits a new one on your audits or your labels."
        )
    return _assembled(stored)


def own_or_shipped(refitted: Path) -> Classifier:
    return load(refitted if refitted.exists() else SHIPPED)
