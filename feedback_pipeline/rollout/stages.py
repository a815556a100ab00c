"""The weekly gate and promotion stages, and the same look and step between weeks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from feedback_pipeline.contract.release import Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.frames import value_counts
from feedback_pipeline.rollout import gate, log, promotion, serving
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.kinds import Stage, VerdictKind
from feedback_pipeline.rollout.log import Candidate, Decision
from feedback_pipeline.rollout.rule_replay import replayed
from feedback_pipeline.rollout.suggesting import suggest
from feedback_pipeline.rollout.trying import Desk
from feedback_pipeline.rollout.verdict import main_figure
from feedback_pipeline.rules import store
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.store import RuleRecord
from feedback_pipeline.stage import ByAgent, Result, Summary, by_agent
from feedback_pipeline.training.summaries import Evaluated, Model

_OLD = "a later week is current, and an old one never changes what is live"


class Judged(Summary):
    release_id: str | None
    stage: str
    verdict: str
    reasons: list[str]
    metrics: dict[str, Any] = {}

    def lines(self) -> Iterator[str]:
        yield f"{self.verdict}: {self.reasons[0]}"


class Serving(Summary):
    live: str | None
    live_model: str | None = None
    live_model_version: str | None
    live_week: date | None
    live_run_id: str | None
    live_dataset: str | None
    live_rules: str | None
    in_test: str | None
    waiting: str | None
    blocked: str | None
    release_file: str
    predicted: list[str] = []
    """What offline evaluation said of the last release that was tested..."""
    happened: str | None = None
    """...and what its test has shown."""
    changes: list[str] = []
    verdict: str | None = None
    reasons: list[str] = []

    def lines(self) -> Iterator[str]:
        if said := [*self.changes, f"live: {self.live}"] if self.live else self.changes:
            yield "; ".join(said)


def _is_old(deployment: Deployment, week: date) -> bool:
    changes = (change for state in log.states(deployment.decisions).values() for change in state.changes)
    offered = (change.candidate.week for change in changes if change.candidate.run_id)
    return week < max([deployment.calendar().current, *offered])


def _candidate(deployment: Deployment, week: date, model: Model, finding: str | None) -> Candidate:
    release = Release(
        release_id=f"{week}-{model.method}-{model.run_id[:6]}",
        adapter=serving.stored_adapter(deployment.models, model.run_id),
        **model.model_dump(include={"base_model", "base_revision", "model_version"}),
    )
    return Candidate(
        release=release,
        week=week,
        run_id=model.run_id,
        dataset_version=model.dataset_version,
        given=("adapter",),
        replay=finding,
    )


def gate_week(deployment: Deployment, evaluations: Mapping[str, Evaluated], week: date) -> Result:
    if _is_old(deployment, week):
        return Result(skipped=_OLD)
    agents = {}
    for agent in sorted({*evaluations, *log.states(deployment.decisions)}):
        evaluated, refusal = evaluations.get(agent), None
        if evaluated and evaluated.passed and evaluated.best:
            trained = _candidate(deployment, week, evaluated.best, " ".join(evaluated.reasons))
            gate.offer_adapter(deployment, agent, trained, evaluated.reasons)
        elif evaluated:
            reasons = ["There is no live traffic for this week's adapter: it didn't pass offline.", *evaluated.reasons]
            refusal = Decision(week=week, stage=Stage.OFFLINE, verdict=VerdictKind.HOLD, reasons=reasons)
            gate.record(deployment.decisions, agent, refusal)
        if decision := gate.look(deployment, agent) or refusal:
            agents[agent] = Judged.model_validate(decision, from_attributes=True)
    log.snapshot(deployment.decisions)
    return by_agent(agents, "no candidate to judge")


def suggest_week(deployment: Deployment, feedback: Feedback) -> Result:
    if _is_old(deployment, feedback.weeks[-1]):
        return Result(skipped=_OLD)
    outcomes: dict[str, Summary | str] = {}
    has_failed = False
    for agent in value_counts(feedback.edits.filter(week=feedback.weeks[-1]), "agent_id"):
        try:
            found = suggest(Desk(deployment, agent, feedback), log.GATE)
        except UserError as error:
            found, has_failed = str(error), True
        outcomes[agent] = found if isinstance(found, str) else found.summary
    return replace(by_agent(outcomes, "no replies"), is_provisional=has_failed)


def _prediction(deployment: Deployment, agent: str, state: log.State) -> dict[str, Any]:
    looks = (decision for decision in reversed(state.decisions) if decision.experiment)
    if (look := next(looks, None)) is None:
        return {}
    tested = next(candidate for candidate in state.served if candidate.release.release_id == look.release_id)
    rules = (rule for rule in store.read(deployment.decisions, agent) if look.experiment in rule.experiments)
    predicted = [f"{tested.stem}: {tested.replay}"] if tested.replay else []
    predicted += [f"{rule.rule_id}: {line}" for rule in rules if rule.replay for line in rule.replay.lines]
    measured = main_figure(look.metrics)
    return {"predicted": predicted, "happened": f"In {look.experiment}: {measured}."} if predicted and measured else {}


def describe(deployment: Deployment, agent: str) -> Serving:
    state = log.read(deployment.decisions, agent)
    live, test = state.live, state.testing.test if state.testing else None
    return Serving(
        live=live and live.release.release_id,
        live_model=live and live.release.model,
        live_model_version=live and live.release.model_version,
        live_week=live.week if live and (live.run_id or not live.added_by) else None,
        live_run_id=live and live.run_id,
        live_dataset=live and live.dataset_version,
        live_rules=live and ", ".join(rule.rule_id for rule in live.release.rules),
        in_test=test and f"{test.experiment}, for {test.candidate_share:.0%} of {test.unit}s",
        waiting=state.waiting and state.waiting.release.release_id,
        blocked=promotion.obstacle(deployment, state),
        release_file=str(deployment.models.release_file(agent)),
        **_prediction(deployment, agent, state),
    )


def _act(deployment: Deployment, agent: str) -> Serving:
    changes = [f"{change.candidate.release.release_id}: {change.stage}" for change in promotion.act(deployment, agent)]
    return describe(deployment, agent).model_copy(update={"changes": changes})


def promote_week(deployment: Deployment, week: date) -> Result:
    if _is_old(deployment, week):
        return Result(skipped=_OLD)
    return by_agent(
        {agent: _act(deployment, agent) for agent in log.states(deployment.decisions)}, "nothing to promote"
    )


def check(deployment: Deployment, agent: str) -> Serving:
    """Look and act, once."""
    decision = gate.look(deployment, agent)
    said = decision.model_dump(mode="json", include={"verdict", "reasons"}) if decision else {}
    return _act(deployment, agent).model_copy(update=said)


def look_and_act(deployment: Deployment) -> ByAgent[Serving]:
    return ByAgent(agents={agent: check(deployment, agent) for agent in log.states(deployment.decisions)})


def queue_rules(deployment: Deployment, agent: str) -> Serving:
    """Once they are replayed, the approved rules that didn't fail wait for the gate."""
    for rule in store.awaiting_replay(deployment.decisions):
        if rule.agent_id == agent and rule.obstacle:
            message = f"Approved rules of {agent} can't be replayed, and wait. {rule.obstacle}"
            deployment.alerts.announce("rule_waiting", rule.obstacle, message, agent)
    gate.offer_rules(deployment, agent)
    gate.look(deployment, agent)
    return _act(deployment, agent)


def replay_and_queue(deployment: Deployment, waiting: list[RuleRecord], feedback: Feedback) -> ByAgent[Serving]:
    agents = {}
    for agent in sorted({rule.agent_id for rule in waiting}):
        rules = [rule for rule in waiting if rule.agent_id == agent]
        for before, after in zip(rules, replayed(Desk(deployment, agent, feedback), rules), strict=True):
            store.save_unless_changed(deployment.decisions, [before], [after])
        agents[agent] = queue_rules(deployment, agent)
    return ByAgent(agents=agents)
