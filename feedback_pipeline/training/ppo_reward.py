"""PPO's reward: the reward model's score, less a price for each pattern whose check a reply fails.

A model of a reply's wording can't tell that a statement is on the wrong topic, since no editor ever took one out.
"""

from collections.abc import Callable, Sequence

import polars as pl

from feedback_pipeline.datasets.sample_patterns import read_patterns, signs_in
from feedback_pipeline.evaluation.checks import Check
from feedback_pipeline.evaluation.requests import request_of
from feedback_pipeline.training import reward_model
from feedback_pipeline.training.encoding import Sample
from feedback_pipeline.training.job import Job

Scorer = Callable[[list[Sample], list[str]], list[float]]
"""Scores a reply to each sample's prompt."""

_PRICE = 3  # in log-odds: an editor would prefer the reply without the fault 19 times in 20


def failed_checks(checks: Sequence[Check], sample: Sample, reply: str) -> int:
    request = request_of(sample, read_patterns(sample["patterns"]).sources)
    return sum(check.is_needed(request, reply) or check.is_misplaced(request, reply) for check in checks)


def scorer_of(job: Job, samples: pl.DataFrame) -> Scorer:
    assert job.reward_model is not None
    model, checks = reward_model.load(job.reward_model), [Check(signs) for signs in signs_in(samples)]

    def score(asked: list[Sample], replies: list[str]) -> list[float]:
        scores = model.score([sample["prompt"] for sample in asked], replies)
        return [
            score - _PRICE * failed_checks(checks, sample, reply)
            for score, sample, reply in zip(scores, asked, replies, strict=True)
        ]

    return score
