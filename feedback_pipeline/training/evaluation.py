"""Offline evaluation on the future splits: the best adapter is chosen on validation, and judged on test."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from feedback_pipeline.datasets.conversation import IS_JUDGED, JUDGED
from feedback_pipeline.settings import Settings
from feedback_pipeline.training import base_model, comparison, reward_model
from feedback_pipeline.training.calls import makes_calls
from feedback_pipeline.training.comparison import Difference
from feedback_pipeline.training.encoding import ChatEncoder, Sample
from feedback_pipeline.training.forward import generate, log_likelihoods
from feedback_pipeline.training.measures import measure
from feedback_pipeline.training.regression import regression_cases
from feedback_pipeline.training.team_changes import TeamChanges

_SCORES = {"sample_id": pl.String, "language": pl.String, "reply": pl.String, "tokens": pl.Int64}
_SCHEMA = _SCORES | dict.fromkeys(comparison.DIRECTION, pl.Float64)


@dataclass(frozen=True)
class ModelRef:
    """A base model, with or without an adapter."""

    base_model: str
    revision: str | None
    adapter: Path | None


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
            for d in differences:
                name = f"{split}_{d.measure}" + ("" if d.language == "all" else f"_{d.language}")
                flat |= {name: d.candidate, f"{name}_live": d.baseline, f"{name}_change_low": d.low}
                flat[f"{name}_change_high"] = d.high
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


def scores_of(team: TeamChanges, samples: Sequence[Sample], answers: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """A row for each sample. Its answer has a `reply`, and whatever else is known, which stands."""
    texts = [(s, a["reply"]) for s, a in zip(samples, answers, strict=True) if not s["chosen_tool_calls"]]
    measured = iter(measure(team, [sample for sample, _ in texts], [reply for _, reply in texts]))
    rows = [
        {"sample_id": sample["sample_id"], "language": sample["language"]}
        | ({} if sample["chosen_tool_calls"] else next(measured))
        | answer
        for sample, answer in zip(samples, answers, strict=True)
    ]
    return pl.DataFrame(rows, schema=_SCHEMA)


def scores_of_sent(team: TeamChanges, samples: Sequence[Sample]) -> pl.DataFrame:
    return scores_of(team, samples, [{"reply": sample["chosen"]} for sample in samples])


class ModelEvaluator:
    """Loads one model, and scores it on samples."""

    def __init__(self, model_ref: ModelRef, settings: Settings, reward_folder: Path | None = None) -> None:
        tokenizer = base_model.load_tokenizer(model_ref.base_model, model_ref.revision)
        self.encoder = ChatEncoder(tokenizer, settings.training.max_length, settings.training.chat_template_kwargs)
        self.model = base_model.load_to_reply(model_ref.base_model, model_ref.revision, model_ref.adapter)
        self.max_new_tokens = settings.evaluation.max_new_tokens
        self.reward_model = reward_model.load(reward_folder) if reward_folder else None

    def loss(self, samples: Sequence[Sample]) -> float:
        fitting = [ids for _, ids in self.encoder.fitting(samples)[0]]
        total = sum(log_likelihoods(self.model, [ids.prompt for ids in fitting], [ids.chosen for ids in fitting]))
        return -total / max(sum(len(ids.chosen) for ids in fitting), 1)

    def scores(self, team: TeamChanges, samples: Sequence[Sample]) -> pl.DataFrame:
        """A row for each sample that fits."""
        encoder, cases = self.encoder, self.encoder.fitting(samples)[0]
        sides = [(ids.prompt, side) for _, ids in cases for side in (ids.chosen, ids.rejected) if side]
        likelihoods = iter(log_likelihoods(self.model, [prompt for prompt, _ in sides], [side for _, side in sides]))
        prompts = [ids.prompt + encoder.empty_thought for _, ids in cases]
        limit = min(self.max_new_tokens, 2 * max((len(ids.chosen) for _, ids in cases), default=0))
        replies = generate(self.model, encoder.tokenizer, prompts, limit, end_of_turn=encoder.end_of_turn)
        answers = []
        for (sample, ids), reply_ids in zip(cases, replies, strict=True):
            likelihood = next(likelihoods)
            answer: dict[str, Any] = {
                "reply": encoder.decode(reply_ids),
                "tokens": len(ids.chosen),
                "loss": -likelihood,
            }
            if ids.rejected:  # by the mean over tokens, or the shorter side would always win
                is_preferred = likelihood / len(ids.chosen) > next(likelihoods) / len(ids.rejected)
                answer["preference_accuracy"] = float(is_preferred)
            if sample["chosen_tool_calls"]:
                answer["tool_accuracy"] = float(makes_calls(encoder, sample, reply_ids))
            elif len(reply_ids) == limit < len(ids.chosen):
                answer["too_short"] = None  # it was cut off, not finished
            if self.reward_model:
                answer["reward"] = self.reward_model.score([sample["prompt"]], [answer["reply"]])[0]
            answers.append(answer)
        return scores_of(team, [sample for sample, _ in cases], answers)


class _Split:
    """Held-out samples, with what the live model and the team made of them."""

    def __init__(self, name: str, samples: list[dict[str, Any]], team: TeamChanges, live: ModelEvaluator) -> None:
        self.name, self.samples, self.team = name, samples, team
        self.live, self.sent = live.scores(team, samples), scores_of_sent(team, samples)

    def compare(self, candidate: ModelEvaluator, result: AdapterResult) -> None:
        scores = candidate.scores(self.team, self.samples)
        result.differences[self.name] = comparison.compare(self.live, scores, self.sent)
        result.faults += [f"On {self.name}: {fault}" for fault in comparison.faults(result.differences[self.name])]
        wanted = pl.DataFrame(
            [(s["sample_id"], s["prompt"], reward_model.text_of(s, "chosen")) for s in self.samples],
            ["sample_id", "prompt", "user"],
            orient="row",
        )
        result.replies[self.name] = wanted.join(self.live.select("sample_id", live="reply"), on="sample_id").join(
            scores.select("sample_id", candidate="reply", candidate_needs_edit="needs_edit"), on="sample_id"
        )


def _rank(result: AdapterResult) -> tuple[float, ...]:
    names = ("needs_edit", "changes_needed", "edit_distance", "loss")
    figures = (comparison.overall(result.differences.get("validation", []), name) for name in names)
    return (bool(result.faults), *(figure.candidate if figure else 0 for figure in figures))


def evaluate(
    dataset: pl.DataFrame,
    candidates: dict[str, ModelRef],
    live: ModelRef,
    settings: Settings,
    regression_file: Path | None = None,
    reward_folder: Path | None = None,
) -> EvaluationOutcome:
    limit = settings.evaluation.max_samples or (1000 if base_model.on_gpu() else 64)
    samples = {split: held_out(dataset, split, limit) for split in ("validation", "test")}
    if len(candidates) == 1:  # nothing is chosen on validation, so its replies can fill up test
        samples = {"test": (samples["test"] + samples["validation"])[:limit]}
    needed = min(settings.datasets.min_held_out, limit)
    too_few = f"Too few held-out replies to judge: {needed} are needed in {' and in '.join(samples)}."
    if not all(samples.values()):
        return EvaluationOutcome(None, False, [too_few], {})

    evaluator, team = ModelEvaluator(live, settings, reward_folder), TeamChanges(dataset)
    splits = {name: _Split(name, rows, team, evaluator) for name, rows in samples.items()}
    # Forgetting is measured from the base model, or a little more could be lost with every release.
    cases = regression_cases(regression_file)
    untrained = replace(next(iter(candidates.values())), adapter=None)
    known = (evaluator if untrained == live else ModelEvaluator(untrained, settings)).loss(cases)

    results = {}
    for name, model_ref in candidates.items():
        del evaluator  # one model in memory at a time
        evaluator = ModelEvaluator(model_ref, settings, reward_folder)
        result = results[name] = AdapterResult(round(evaluator.loss(cases) - known, 4))
        if not result.forgetting <= settings.evaluation.max_forgetting:
            result.faults.append(f"It forgets: its loss on the regression set is {result.forgetting:.2f} higher.")
        if "validation" in splits:
            splits["validation"].compare(evaluator, result)
    del evaluator

    best = min(results, key=lambda name: _rank(results[name]))
    result = results[best]
    splits["test"].compare(ModelEvaluator(candidates[best], settings, reward_folder), result)
    gains = comparison.gains(result.differences["test"])
    reasons = list(result.faults)
    if min(replies.height for replies in result.replies.values()) < needed:
        reasons.append(too_few)
    elif not gains:
        reasons.append("It isn't shown to be better than the live model on test.")
    return EvaluationOutcome(
        best, not reasons, reasons or [f"It is better on test: {gain}." for gain in gains], results
    )
