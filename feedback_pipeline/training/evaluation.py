"""Offline evaluation of adapters on the future splits: the best is chosen on validation, and judged on test.

The checks, the guards and the verdict are those of `release try`. What a model's weights show is added to them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import BaseModel

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.release import Release
from feedback_pipeline.datasets.conversation import IS_JUDGED, JUDGED
from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.roles import LineRole, Roles
from feedback_pipeline.evaluation.checks import checks_of, standing_patterns
from feedback_pipeline.evaluation.comparison import Difference, Verdict, metrics_of, overall, verdict_of
from feedback_pipeline.evaluation.judge import judged
from feedback_pipeline.evaluation.reading import Criteria, Reading, side_by_side
from feedback_pipeline.evaluation.requests import request_of
from feedback_pipeline.evaluation.serving import Served
from feedback_pipeline.llm.model import CachedModel
from feedback_pipeline.patterns.triage import undismissed
from feedback_pipeline.schemas import EVENTS, PATTERNS
from feedback_pipeline.settings import Settings
from feedback_pipeline.storage.tables import Tables
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.training import budget, hardware
from feedback_pipeline.training.encoding import ChatEncoder, Sample
from feedback_pipeline.training.evaluator import ModelEvaluator, ModelRef
from feedback_pipeline.training.local_model import local_requests
from feedback_pipeline.training.regression import regression_cases

_SURE_SIGNATURE = 0.8
_BUDGET_SHARE = 1 / 4  # for a split's prompts, which at least two models read


class Background(BaseModel, frozen=True):
    """What evaluation needs of a home, beside a dataset version."""

    patterns: list[dict[str, Any]] = []
    source_names: dict[str, tuple[str, ...]] = {}
    """By `event_id`. A sample has its passages' text alone."""
    live: Release = Release(release_id="")
    """Its rules and fixes go with every model."""

    @classmethod
    def of(cls, tables: Tables, dataset: pl.DataFrame, live: Release | None) -> Self:
        patterns = standing_patterns(undismissed(tables, tables.scan(PATTERNS)).filter(agent_id=dataset["agent_id"][0]))
        is_held_out = pl.col("event_id").is_in(dataset.filter(pl.col("split") != "train")["event_id"].implode())
        events = tables.scan(EVENTS).filter(is_held_out).select("event_id", "context", "retrieved").collect()
        return cls(
            patterns=patterns,
            source_names={event_id: read_context(*given).source_names for event_id, *given in events.iter_rows()},
            live=Release(
                release_id="", **live.model_dump(include={"rules", "max_rules", "rule_tokens"}) if live else {}
            ),
        )


@dataclass
class AdapterResult:
    """One adapter against the live model."""

    forgetting: float
    differences: dict[str, list[Difference]] = field(default_factory=dict)
    replies: dict[str, pl.DataFrame] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def metrics(self) -> dict[str, float]:
        flat = {"forgetting": self.forgetting}
        for split, differences in self.differences.items():
            flat |= metrics_of(differences, f"{split}_")
        return flat


@dataclass(frozen=True)
class EvaluationOutcome:
    best: str | None
    passed: bool
    reasons: list[str]
    results: dict[str, AdapterResult]


def held_out(dataset: pl.DataFrame, split: str, limit: int) -> list[dict[str, Any]]:
    """One sample with a good side for each reply, taken from each language in turn."""
    return (
        dataset.filter(IS_JUDGED, split=split)
        .sort(pl.col("kind").cast(pl.Enum(list(map(str, JUDGED)))), "sample_id")
        .unique("event_id", keep="first", maintain_order=True)
        .sort("sample_id")
        .sort(pl.int_range(pl.len()).over("language"), maintain_order=True)
        .head(limit)
        .to_dicts()
    )


def _affordable(samples: list[dict[str, Any]], encoder: ChatEncoder, least: int) -> list[dict[str, Any]]:
    """Those with the shortest prompts in each language, up to a share of the device's token budget."""
    fitting = encoder.fitting(samples)[0]
    probed = [ids.prompt for _, ids in fitting[: budget.PROBED]]
    costs = pl.DataFrame(
        [(sample["sample_id"], sample["language"], budget.own_tokens(ids.prompt, probed)) for sample, ids in fitting],
        {"sample_id": pl.String, "language": pl.String, "tokens": pl.Int64},
        orient="row",
    ).sort(pl.col("tokens").rank("ordinal").over("language"), maintain_order=True)
    is_affordable = pl.col("tokens").cum_sum() <= _BUDGET_SHARE * hardware.token_budget()
    taken = set(costs.filter(is_affordable | (pl.int_range(pl.len()) < least))["sample_id"])
    return [sample for sample in samples if sample["sample_id"] in taken]


@cache
def _roles() -> Roles:
    return classifier.load().roles


def is_signed(reply: str) -> bool:
    *before, last = sentences(reply) or [""]
    return bool(before) and _roles().probabilities(last.strip())[LineRole.SIGNATURE] >= _SURE_SIGNATURE


class _Split:
    """Held-out samples as they would be served, with what the live model made of them."""

    def __init__(
        self, name: str, samples: Sequence[Sample], background: Background, encoder: str, judge: CachedModel | None
    ) -> None:
        self.name, self._served, self._judge = name, Served(background.live, encoder, ""), judge
        self._requests = {
            sample["sample_id"]: request_of(sample, background.source_names.get(sample["event_id"], ()))
            for sample in samples
        }
        self._criteria = Criteria(list(self._requests.values()), checks_of(background.patterns))
        self._samples = [
            {**sample, "prompt": chat.to_json(self._served.conversation(self._requests[sample["sample_id"]]))}
            for sample in samples
        ]
        self.live: dict[str, Reading] = {}

    def read(self, model: ModelEvaluator) -> dict[str, Reading]:
        readings = {}
        for sample_id, (reply, measures) in model.answers(self._samples).items():
            request = self._requests[sample_id]
            if "tool_accuracy" in measures:
                readings[sample_id] = Reading(request, reply, [], [], measures, is_text=False)
                continue
            reply = self._served.fixed(request, reply)
            signs = float(is_signed(reply) and not is_signed(request.sent))  # as it would, had it learned an editor's
            readings[sample_id] = self._criteria.read(request, reply, self._served, signs=signs, **measures)
        return readings

    def compare(self, candidate: ModelEvaluator, result: AdapterResult) -> tuple[Verdict, list[str]]:
        pairs = [(self.live[key], reading) for key, reading in self.read(candidate).items() if key in self.live]
        pairs, notes = judged(pairs, self._judge, self._criteria.agreed) if self._judge else (pairs, [])
        result.differences[self.name] = self._criteria.compare(pairs)
        result.replies[self.name] = side_by_side(pairs).drop("content_hash")
        verdict, reasons = verdict_of(result.differences[self.name])
        if verdict == Verdict.WORSE:
            result.faults += [f"On {self.name}: {fault}" for fault in reasons]
        return verdict, reasons + notes


def _rank(result: AdapterResult) -> tuple[float, ...]:
    found = overall(result.differences.get("validation", []))
    names = ("needs_edit", "changes_needed", "edit_distance", "loss")
    return (bool(result.faults), *(found[name].candidate if name in found else 0 for name in names))


def evaluate(
    dataset: pl.DataFrame,
    background: Background,
    candidates: dict[str, ModelRef],
    live: ModelRef,
    settings: Settings,
    regression_file: Path | None = None,
    reward_folder: Path | None = None,
    judge: CachedModel | None = None,
) -> EvaluationOutcome:
    limit = local_requests(settings.evaluation)
    samples = {split: held_out(dataset, split, limit) for split in ("validation", "test")}
    if len(candidates) == 1:  # nothing is chosen on validation, so its replies can fill up test
        samples = {"test": (samples["test"] + samples["validation"])[:limit]}
    needed = min(settings.datasets.min_held_out, limit)
    too_few = f"Too few held-out replies to judge: {needed} are needed in {' and in '.join(samples)}."
    if not all(samples.values()):
        return EvaluationOutcome(None, False, [too_few], {})

    evaluator = ModelEvaluator(live, settings, reward_folder)
    if not settings.evaluation.max_samples:
        samples = {name: _affordable(rows, evaluator.encoder, needed) or rows for name, rows in samples.items()}
    splits = {name: _Split(name, rows, background, settings.patterns.encoder, judge) for name, rows in samples.items()}
    for split in splits.values():
        split.live = split.read(evaluator)
    # Forgetting is measured from the base model, or a little more could be lost with every release.
    cases = regression_cases(regression_file)
    evaluator.switch_to(replace(next(iter(candidates.values())), adapter=None))
    known = evaluator.loss(cases)

    results = {}
    for name, model_ref in candidates.items():
        evaluator.switch_to(model_ref)
        result = results[name] = AdapterResult(round(evaluator.loss(cases) - known, 4))
        if not result.forgetting <= settings.evaluation.max_forgetting:
            result.faults.append(f"It forgets: its loss on the regression set is {result.forgetting:.2f} higher.")
        if "validation" in splits:
            splits["validation"].compare(evaluator, result)

    best = min(results, key=lambda name: _rank(results[name]))
    result = results[best]
    evaluator.switch_to(candidates[best])
    verdict, gains = splits["test"].compare(evaluator, result)
    reasons = list(result.faults)
    if min(replies.height for replies in result.replies.values()) < needed:
        reasons.append(too_few)
    elif verdict == Verdict.SAME:
        reasons.append("It isn't shown to be better than the live model on test.")
    return EvaluationOutcome(best, not reasons, reasons or [f"On test: {gain}" for gain in gains], results)
