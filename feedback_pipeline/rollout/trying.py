"""Trying releases on one agent's past requests: which requests, and on which model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from feedback_pipeline.client.injection import tokens_in
from feedback_pipeline.contract.release import Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.evaluation.checks import Check, checks_of, standing_patterns
from feedback_pipeline.evaluation.held_out import made_until
from feedback_pipeline.evaluation.judge import judge_of
from feedback_pipeline.evaluation.reading import Criteria
from feedback_pipeline.evaluation.requests import PastRequest, past_requests, standing_prompt
from feedback_pipeline.evaluation.serving import Served
from feedback_pipeline.evaluation.trying import Arm, Evaluator, Tried
from feedback_pipeline.llm.endpoint import Endpoint
from feedback_pipeline.llm.model import CachedModel, Model, cache_folder
from feedback_pipeline.progress import say
from feedback_pipeline.rollout import log, rule_sets
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.try_records import record
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.training.local_model import LocalModel, local_requests

_NO_ASSISTANT = "No endpoint is set. Under [llm] in settings.toml, give your assistant's url and model."
_AS_IT_IS = "live"
"""The id of the assistant before its first release."""


@dataclass
class Desk:
    deployment: Deployment
    agent: str
    feedback: Feedback

    @cached_property
    def live(self) -> Release:
        release = log.live_release(self.deployment.decisions, self.agent) or Release(release_id=_AS_IT_IS)
        return rule_sets.served(release, rule_sets.withdrawn(self.deployment, self.agent))

    @cached_property
    def checks(self) -> list[Check]:
        return checks_of(standing_patterns(self.feedback.patterns.filter(agent_id=self.agent)))

    def requests(self, limit: int, wanted: pl.Expr | bool = True) -> list[PastRequest]:
        return past_requests(self.feedback.edits.filter(agent_id=self.agent), limit, wanted)

    @cached_property
    def recent(self) -> list[PastRequest]:
        return self.requests(self.deployment.settings.evaluation.requests)

    def served(self, release: Release) -> Served:
        return Served(release, self.deployment.settings.patterns.encoder, standing_prompt(self.recent))

    def model_of(self, release: Release) -> Model:
        """The assistant's endpoint is taken to serve the live adapter, and a new one only under a model's name."""
        settings, models = self.deployment.settings, self.deployment.models
        assistant = settings.assistant_llm
        if assistant.url and (release.model or release.adapter in (None, self.live.adapter)):
            return Endpoint(assistant.model_copy(update={"model": release.model or assistant.model}))
        if release.model or not (name := release.base_model or (not assistant.url and assistant.model)):
            is_unnamed = release.adapter and not release.model
            raise UserError("The adapter's adapter_config.json names no base model." if is_unnamed else _NO_ASSISTANT)
        base = {"base_model": models.model_name(name), "base_revision": release.base_revision}
        return LocalModel(settings.training.model_copy(update=base), models.adapter_folder(release))

    def cached(self, model: Model, max_tokens: int) -> CachedModel:
        return CachedModel(model, cache_folder(self.deployment.models.place), max_tokens)

    def arm(self, release: Release) -> Arm:
        longest = max((tokens_in(text) for request in self.recent for text in (request.draft, request.sent)), default=1)
        max_tokens = self.deployment.settings.evaluation.max_new_tokens or 2 * longest
        return Arm(self.served(release), self.cached(self.model_of(release), max_tokens))

    def evaluator(self, requests: Sequence[PastRequest], checks: Sequence[Check]) -> Evaluator:
        """For these requests. The recent ones are what an answer to another question would suit better."""
        settings, chosen = self.deployment.settings, {request.content_hash for request in requests}
        others = [request for request in self.recent if request.content_hash not in chosen]
        criteria, judge = Criteria([*others, *requests], checks), judge_of(settings, self.deployment.models.place)
        return Evaluator(criteria, self.deployment.alerts.masker(), settings.evaluation, judge)

    def try_on(self, live: Arm, candidates: Sequence[Arm], requests: Sequence[PastRequest]) -> list[Tried]:
        """The results also go to the views and to MLflow."""
        results = list(self.evaluator(requests, self.checks).try_out(live, candidates, requests))
        for tried in results:
            record(self.deployment.models, self.agent, tried)
        return results

    def held_out(self, candidates: Sequence[Release], limit: int) -> list[PastRequest]:
        """The newest requests that none of them was made from."""
        if until := made_until(self.deployment.models.lineage, self.agent, self.live, candidates):
            say(f"Requests up to {until:%Y-%m-%d %H:%M} UTC are left out: a candidate may have been made from them.")
        return self.requests(limit, pl.col("timestamp") > until if until else True)

    def try_releases(self, candidates: Sequence[Release], limit: int | None = None) -> list[Tried]:
        """Nothing, if there is no request to try them on. With no assistant, an adapter is set against its base."""
        settings, live = self.deployment.settings, self.live
        if not (live.base_model or live.model or settings.assistant_llm.model):
            live = live.model_copy(update=candidates[0].model_dump(include={"base_model", "base_revision"}))
        arms = list(map(self.arm, [live, *candidates]))
        is_local = any(isinstance(arm.model.model, LocalModel) for arm in arms)
        limit = limit or (local_requests(settings.evaluation) if is_local else settings.evaluation.requests)
        requests = self.held_out(candidates, limit)
        return self.try_on(arms[0], arms[1:], requests) if requests else []
