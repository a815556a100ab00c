"""Which requests a rule is for, learned from the requests that led to its pattern and from the agent's others.

Nearness alone is a poor guide: "return the lamp" is nearer to "clean the lamp" than to "return the tent". So a
request must also lie on the pattern's side of a linear discriminant over meaning and words, which
ignores what all requests vary in.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedback_pipeline.client.vectors import MAX_TOKENS, pack, with_words
from feedback_pipeline.contract.release import Scope
from feedback_pipeline.edits.asking import asked_about
from feedback_pipeline.encoders.running import Vectors, embed
from feedback_pipeline.rules.evidence import request_of
from feedback_pipeline.settings import Settings

DEFAULT_THRESHOLD = 0.7
UNNAMED = "like its examples"
MAX_REQUESTS, MAX_OTHERS = 100, 400
_ANCHORS = 8
_MIN_TO_CALIBRATE = 6
_FEW_FLOOR = 0.45
_REWORDING = 0.3  # how much further off than the held-out requests a fresh wording may lie
_NEW_SUBJECT = 0.1  # and how much more with a discriminant, which looks past the thing that is asked about
_EVERYWHERE = 0.15  # a threshold under this keeps nothing out
_SEPARABLE = 0.75  # the held-out AUC from which the mistake is tied to a kind of request
_SHRINKAGE = 1.0
_CUT = 0.52  # past halfway: a rule where it doesn't belong does more harm than one that is missing

Events = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Calibration:
    scope: Scope | None
    """None for a mistake that is made on every kind of request."""
    description: str


def _anchors(vectors: Vectors) -> Vectors:
    from sklearn.cluster import KMeans

    if len(vectors) <= _ANCHORS:
        return vectors
    with warnings.catch_warnings(action="ignore"):  # that there are fewer distinct points than centres
        centres = KMeans(_ANCHORS, n_init=3, random_state=0).fit(vectors).cluster_centers_
    return np.asarray(centres / np.linalg.norm(centres, axis=1, keepdims=True), dtype=np.float32)


def _direction(inside: Vectors, outside: Vectors) -> Vectors:
    """Fisher's discriminant, shrunk, since there are fewer requests than dimensions."""
    spread = np.cov(inside.T) + np.cov(outside.T)
    spread += (_SHRINKAGE * np.trace(spread) / len(spread) + 1e-9) * np.eye(len(spread))
    direction = np.linalg.solve(spread, inside.mean(axis=0) - outside.mean(axis=0))
    return np.asarray(direction / np.linalg.norm(direction), dtype=np.float32)


def _worded(encoder: str, requests: list[str]) -> Vectors:
    return np.array(list(map(with_words, embed(encoder, requests, MAX_TOKENS), requests)))


def _split(vectors: Vectors) -> tuple[Vectors, Vectors]:
    held_out = np.arange(len(vectors)) % 3 == 2
    return vectors[~held_out], vectors[held_out]


def _discriminant(inside: Vectors, outside: Vectors) -> dict[str, object]:
    """Nothing, unless it tells held-out requests apart. The cut lies between their two medians."""
    from sklearn.metrics import roc_auc_score

    if min(len(inside), len(outside)) < _MIN_TO_CALIBRATE:
        return {}
    (fit_in, held_in), (fit_out, held_out) = _split(inside), _split(outside)
    # The others include requests of the same kind whose replies nobody edited. A first fit finds them.
    first = _direction(fit_in, fit_out)
    is_other = fit_out @ first < (np.median(fit_in @ first) + np.median(fit_out @ first)) / 2
    trial = _direction(fit_in, fit_out[is_other]) if is_other.sum() > 1 else first
    scores = held_in @ trial, held_out @ trial
    if roc_auc_score([1] * len(held_in) + [0] * len(held_out), np.concatenate(scores)) < _SEPARABLE:
        return {}
    cut = float(_CUT * np.median(scores[0]) + (1 - _CUT) * np.median(scores[1]))
    return {"direction": pack(trial[None])[0], "direction_threshold": round(cut, 3)}


def calibrate(
    encoder: str, requests: list[str], others: list[str], threshold: float | None, about: str | None = None
) -> Calibration:
    """`requests` led to the mistake, and `others` are the agent's other requests. `about` has their common words.

    A team's own `threshold` is the whole test: no discriminant stands behind it.
    """
    known = dict.fromkeys(requests)
    requests, others = list(known)[:MAX_REQUESTS], [text for text in dict.fromkeys(others) if text not in known]
    inside, more = embed(encoder, requests, MAX_TOKENS), {}
    if threshold is None and len(requests) >= _MIN_TO_CALIBRATE:
        fitted, held_out = _split(inside)
        threshold = round(float(np.quantile((held_out @ _anchors(fitted).T).max(axis=1), 0.1)) - _REWORDING, 2)
        more = _discriminant(_worded(encoder, requests), _worded(encoder, others[:MAX_OTHERS]))
        if threshold < _EVERYWHERE and not more:
            return Calibration(None, "every request: the mistake isn't tied to a kind of request")
        threshold = round(threshold - _NEW_SUBJECT, 2) if more else threshold
    elif threshold is None and len(requests) > 2:  # too few to hold out, but each should have matched the others
        loneliest = float(np.sort(inside @ inside.T, axis=1)[:, -2].min())
        threshold = round(min(DEFAULT_THRESHOLD, max(_FEW_FLOOR, loneliest - 0.1)), 2)
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    scope = Scope.model_validate({"threshold": threshold, "vectors": pack(_anchors(inside))} | more)
    which = f"about “{about}”" if about else UNNAMED
    return Calibration(scope, f"requests {which}")


def scope_fields(fitted: Events, members: Events, traffic: Events, settings: Settings) -> dict[str, Any]:
    """For a rule that is made from the `fitted` ones of its `members`. The rest are no counter-examples."""
    found = Calibration(None, "every request: its feedback names no request")
    if requests := list(filter(None, map(request_of, reversed(fitted)))):
        its_requests = set(map(request_of, members))
        others = [request for request in map(request_of, traffic) if request not in its_requests]
        found = calibrate(settings.patterns.encoder, requests, others, settings.rules.threshold, asked_about(members))
    scopes = (found.scope,) if found.scope else ()
    return {"scopes": scopes, "scope": found.description, "encoder": settings.patterns.encoder}
