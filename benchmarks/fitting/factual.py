"""Fitting the models that tell a factual fix from any other change."""

from collections import Counter

import lightgbm
import numpy as np
from numpy.typing import NDArray

from feedback_pipeline.edits.classifier import Matrix, matrix, script_of
from feedback_pipeline.edits.facts import DIRECTIONS
from fitting.corpus import Example

_TREES = {
    "objective": "binary",
    "learning_rate": 0.07,
    "num_leaves": 6,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.5,
    "lambda_l2": 10,
    "max_bin": 63,
    "monotone_constraints": list(DIRECTIONS.values()),
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbose": -1,
}
_ROUNDS = 250
_FULL_SET = 150  # edits of one class, from which a set has its full say
_PLANTED = {"latin": 0.15, "han": 0.6}
# How much of the weight is on fixes. Most changes are none, and an edit has several chances to be taken for one.
_FIX_SHARE = {"latin": 0.365, "han": 0.33}


def _weights(examples: list[Example], script: str) -> Matrix:
    """Every set has the same say about each class, whatever its size."""
    groups = [(example.source, example.is_planted, example.kind == "factual") for example in examples]
    sizes = Counter(groups)
    weights = np.array([_PLANTED[script] ** group[1] / max(sizes[group], _FULL_SET) for group in groups])
    is_fix = np.array([group[2] for group in groups])
    for in_class, share in ((is_fix, _FIX_SHARE[script]), (~is_fix, 1 - _FIX_SHARE[script])):
        weights[in_class] *= share * len(examples) / weights[in_class].sum()
    return weights


def _fit_script(examples: list[Example], script: str) -> lightgbm.Booster:
    """A factual edit has one fix at least. A first model says which change that is, and the others are left out."""
    examples = [
        example
        for example in examples
        if example.changes and "factual" not in example.settled and script_of(example.changes[0]) == script
    ]
    edit = np.array([n for n, example in enumerate(examples) for _ in example.changes])
    names, counts = list(DIRECTIONS), np.bincount(edit)[edit]
    quick, close = (matrix([pair[at] for example in examples for pair in example.evidence], names) for at in (0, 1))
    is_fix = np.array([example.kind == "factual" for example in examples])[edit]
    weights = _weights(examples, script)[edit] / np.where(is_fix, 1, counts**0.5)

    def trained(chosen: NDArray[np.bool]) -> lightgbm.Booster:
        # Each change is there twice, so that one model serves before the encoders have run and after.
        rows, twice = np.vstack([quick[chosen], close[chosen]]), np.tile(np.flatnonzero(chosen), 2)
        data = lightgbm.Dataset(rows, is_fix[twice], weight=weights[twice] / 2, feature_name=names)
        return lightgbm.train(_TREES, data, _ROUNDS)

    odds, likeliest = np.asarray(trained(~is_fix | (counts == 1)).predict(close)), np.zeros(len(examples))
    np.maximum.at(likeliest, edit, odds)
    return trained(~is_fix | (odds >= likeliest[edit]))


def fit_facts(examples: list[Example]) -> dict[str, lightgbm.Booster]:
    return {script: _fit_script(examples, script) for script in _PLANTED}
