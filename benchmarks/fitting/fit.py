"""Fitting and calibrating the classifier from scratch."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge

from feedback_pipeline.edits.boosting import COMMON_PARAMS, KINDS_PARAMS
from feedback_pipeline.edits.classifier import Classifier, Matrix, matrix, raw_scores
from feedback_pipeline.edits.features import Features
from feedback_pipeline.edits.kinds import CLASSES
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.edits.roles import Roles
from fitting import corpus
from fitting.corpus import Example
from fitting.factual import fit_facts
from fitting.lines import fit_roles

_ROUNDS = 150


def _sides(*names: str) -> list[str]:
    return [f"{side}_{name}" for side in ("removed", "added") for name in names]


# Severity sees the changes and nothing of the text around them. With no share or ratio of the reply, the
# same fix costs the same in a padded one. It may only rise with each amount of change, so a reply that left
# more for the user to add costs more.
_AMOUNTS = [
    *("replacements", "deletions", "insertions", "letter_distance", "swap_changes", "content_changes"),
    *("swapped_names", "swapped_numbers", "flipped_negation", "lost_unsupported", "gained_supported"),
    *_sides("mass", "unmatched", "most_unmatched", "unsupported", "odd_words"),
]
_QUALITIES = [
    *("han", "change_similarity", "least_likeness", "reordering", "spelling_gain", "lost_name", "gained_name"),
    *_sides("support", "quoted", "relevance", "rarest", "mean_rarity", "rarest_word", "capitals", "latin"),
    *_sides("brackets", "variety", "pieces_per_word"),
]
SEVERITY_FEATURES = _AMOUNTS + _QUALITIES
_SEVERITY = COMMON_PARAMS | {
    "learning_rate": 0.03,
    "num_leaves": 10,
    "min_data_in_leaf": 40,
    "feature_fraction": 0.4,
    "monotone_constraints": [1] * len(_AMOUNTS) + [0] * len(_QUALITIES),
}


@dataclass(frozen=True)
class _Labelled:
    features: Features
    kind: str
    weight: float


def _kind_rows(examples: list[Example]) -> Iterator[_Labelled]:
    """An edit that adds or corrects is taken to do so in its largest change."""
    for example in examples:
        changes = [reading.features for reading in example.changes]
        if example.kind == "wording" and not example.is_planted and example.source != "support":
            # Beside a rewording, or in a set with no class for it, a small word's change may well be grammar.
            is_own = len(changes) == 1 and example.source == "revisions"
            changes = [features for features in changes if features["content_changes"] or is_own]
        if example.kind in ("factual", "coverage") and changes and example.kind not in example.settled:
            largest = max(changes, key=lambda f: f["added_mass"] + f["removed_mass"] * (example.kind == "factual"))
            yield _Labelled(largest, example.kind, example.weight)
        elif example.kind and example.kind not in ("factual", "coverage"):
            yield from (_Labelled(features, example.kind, example.weight / len(changes) ** 0.5) for features in changes)


def _kinds(rows: list[_Labelled]) -> lightgbm.Booster:
    names = list(rows[0].features)
    labels, weights = [CLASSES.index(row.kind) for row in rows], [row.weight for row in rows]
    data = lightgbm.Dataset(matrix([row.features for row in rows], names), labels, weight=weights, feature_name=names)
    return lightgbm.train(KINDS_PARAMS, data, _ROUNDS)


def _temperature(model: lightgbm.Booster, unseen: list[_Labelled]) -> float:
    """The divisor of the scores that fits examples the trees never saw."""
    scores = raw_scores(model, [row.features for row in unseen])
    truth, weights = (np.arange(len(unseen)), [CLASSES.index(row.kind) for row in unseen]), [r.weight for r in unseen]

    def loss(temperature: float) -> float:
        return -float(np.average(log_softmax(scores / temperature, axis=1)[truth], weights=weights))

    return round(float(minimize_scalar(loss, bounds=(0.5, 4)).x), 3)


def fit_comments() -> Matrix:
    stored = json.loads(Path(__file__).with_name("comments.json").read_text(encoding="utf-8"))["comments"]
    texts = [text for kind in CLASSES for text in stored[kind]]
    labels = [index for index, kind in enumerate(CLASSES) for _ in stored[kind]]
    # Balanced and without an intercept, the scores are evidence alone: the edit's model holds the prior.
    model = LogisticRegression(C=10, class_weight="balanced", fit_intercept=False, max_iter=1000)
    return np.asarray(model.fit(sentence_vectors(texts), labels).coef_.T, dtype=np.float64)


def _severity(examples: list[Example]) -> tuple[lightgbm.Booster, Matrix]:
    rated = [(example.whole, example.badness) for example in examples if example.whole]
    features, badness = (
        matrix([whole.features for whole, _ in rated], SEVERITY_FEATURES),
        np.array([b for _, b in rated]),
    )
    trees = lightgbm.train(_SEVERITY, lightgbm.Dataset(features, label=badness, feature_name=SEVERITY_FEATURES), 400)
    rest = badness - trees.predict(features)
    return trees, Ridge(alpha=30, fit_intercept=False).fit([whole.direction for whole, _ in rated], rest).coef_


def fit(examples: list[Example], comment_weights: Matrix, roles: Roles, temperature: float | None = None) -> Classifier:
    """Without a `temperature`, one is found by a trial fit that leaves the last fold out."""
    if temperature is None:
        last = max(example.fold for example in examples)
        trial = _kinds(list(_kind_rows([example for example in examples if example.fold != last])))
        temperature = _temperature(trial, list(_kind_rows([example for example in examples if example.fold == last])))
    kinds = _kinds(list(_kind_rows(examples)))
    return Classifier(kinds, temperature, *_severity(examples), comment_weights, roles, fit_facts(examples))


def fit_shipped(folder: Path) -> Classifier:
    roles = fit_roles(corpus.answers(folder))
    examples = [example for example in corpus.build(folder, roles) if example.fold != corpus.HELD_OUT_FOLD]
    return fit(examples, fit_comments(), roles)
