"""LightGBM's settings for the model of kinds, and boosting that model on a team's reviewed labels."""

from dataclasses import replace

import lightgbm
import numpy as np
from scipy.special import softmax

from feedback_pipeline.edits.classifier import Classifier, Matrix, matrix
from feedback_pipeline.edits.features import EditFeatures
from feedback_pipeline.edits.kinds import CLASSES

COMMON_PARAMS = {"deterministic": True, "force_col_wise": True, "seed": 0, "verbose": -1, "max_bin": 63}
KINDS_PARAMS = COMMON_PARAMS | {
    "objective": "multiclass",
    "num_class": len(CLASSES),
    "learning_rate": 0.07,
    "num_leaves": 24,
    "min_data_in_leaf": 30,
    "min_sum_hessian_in_leaf": 1,
    "feature_fraction": 0.2,
    "lambda_l2": 10,
}
_SMALL_TREES = {"num_leaves": 6, "min_data_in_leaf": 5, "min_sum_hessian_in_leaf": 0, "lambda_l2": 1}


def adapt(base: Classifier, labels: list[tuple[EditFeatures, str]]) -> Classifier:
    """Add a few small trees that correct `base` towards a team's reviewed labels."""
    if len(labels) < 2 * _SMALL_TREES["min_data_in_leaf"]:
        return base
    readings, names = [reading for reading, _ in labels], base.kinds.feature_name()
    start, truth = base.scores(readings), np.eye(len(CLASSES))[[CLASSES.index(kind) for _, kind in labels]]

    def softmax_loss(scores: Matrix, _: lightgbm.Dataset) -> tuple[Matrix, Matrix]:
        # LightGBM sizes a leaf by its hessian. With the true one, rows that the model is sure of count as
        # none, and those are the ones to correct. Its upper bound counts every row.
        return softmax(start + scores, axis=1) - truth, np.full(scores.shape, 0.25)

    features = matrix([reading.features for reading in readings], names)
    data = lightgbm.Dataset(
        features, truth.argmax(axis=1), feature_name=names, params=KINDS_PARAMS | _SMALL_TREES
    ).construct()
    if not any(data.feature_num_bin(column) for column in range(len(names))):
        return base  # the changes are all alike, so there is nothing to split on
    return replace(
        base, corrections=lightgbm.train(KINDS_PARAMS | _SMALL_TREES | {"objective": softmax_loss}, data, 40)
    )
