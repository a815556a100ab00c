"""Changing what is served: on the gate's recorded verdict, or on a named person's word."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from feedback_pipeline.contract.release import Test
from feedback_pipeline.errors import UserError
from feedback_pipeline.rollout import gate, log, power, serving
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.evidence import HISTORY
from feedback_pipeline.rollout.kinds import Stage, VerdictKind
from feedback_pipeline.rollout.log import Candidate, Decision, ReleaseChange, State
from feedback_pipeline.rollout.plan import Plan
from feedback_pipeline.rollout.power import Forecast


@dataclass(frozen=True)
class Rollback:
    change: ReleaseChange
    is_repeat: bool = False


def forecast(deployment: Deployment, agent: str) -> Forecast:
    """For a test that started now. It reads recent traffic, so call it before taking the lock."""
    settings = deployment.settings.rollout
    return power.choose(deployment.traffic(agent, settings.metric, HISTORY), settings)


def _started(candidate: Candidate, plan: Plan, canary: Test | None = None, **why: Any) -> ReleaseChange:
    """The canary, or the trial that follows this one."""
    stage: Literal["canary", "trial"] = "trial" if canary else "canary"
    share, control_share = plan.shares(stage)
    share = max(share, canary.candidate_share) if canary else share
    test = Test(
        experiment=f"{candidate.release.release_id}-{stage}",
        stage=stage,
        salt=canary.salt if canary else secrets.token_hex(8),
        unit=plan.unit,
        or_user=plan.or_user,
        candidate_share=share,
        control_share=min(control_share, 1 - share),
        candidate=candidate.release,
    )
    return ReleaseChange(
        stage=Stage(stage), candidate=candidate, test=test, plan=plan, experiment=test.experiment, **why
    )


def _unsound(deployment: Deployment, candidate: Candidate) -> str | None:
    """Why a candidate mustn't go further, whatever its test says."""
    adapter = candidate.release.adapter
    if adapter and not serving.is_intact(deployment.models, adapter):
        return f"The adapter in {adapter.location} is missing, or has changed since it was evaluated."
    if candidate.dataset_version:
        try:
            deployment.require_sound(candidate.week, candidate.dataset_version)
        except UserError as error:
            return f"Its data doesn't pass the checks: {error}"
    return None


def _cooling_down(deployment: Deployment, state: State) -> str | None:
    rollbacks = [change.changed_at for change in state.changes if change.stage == Stage.ROLLED_BACK]
    if not rollbacks:
        return None
    until = rollbacks[-1] + timedelta(hours=deployment.settings.rollout.cooldown_hours)
    if until > datetime.now(UTC):
        return f"No test starts before {until:%Y-%m-%d %H:%M} UTC, because of the last rollback."
    return None


def last_decision(state: State) -> Decision | None:
    """The newest verdict on the running test."""
    experiment = state.testing.experiment if state.testing else None
    return next((entry for entry in reversed(state.decisions) if experiment and entry.experiment == experiment), None)


def obstacle(deployment: Deployment, state: State) -> str | None:
    """What keeps the gate from taking the step that is next, if anything does."""
    decision = last_decision(state)
    if state.testing and decision and decision.verdict == VerdictKind.ADVANCE:
        waived = {*deployment.settings.rollout.waive, *state.testing.plan_or(deployment.settings.rollout).waive}
        unwaived = [name for name in decision.unmeasured if name not in waived]
        if decision.stage == Stage.TRIAL and unwaived:
            return f"Not measured: {', '.join(unwaived)}. List it in rollout.waive, or promote with `release approve`."
        return _unsound(deployment, state.testing.candidate)
    if state.waiting and not state.testing:
        return _cooling_down(deployment, state) or _unsound(deployment, state.waiting)
    return None


def _withdrawn(state: State, **why: Any) -> list[ReleaseChange]:
    """Roll back what is live. A running test ends too: its control arm is no longer what it began with."""
    assert state.live is not None
    cause = {"actor": why.get("actor", log.GATE), "reasons": ["The live release was rolled back."]}
    ended = [ReleaseChange(stage=Stage.ENDED, candidate=state.testing.candidate, **cause)] if state.testing else []
    return [*ended, ReleaseChange(stage=Stage.ROLLED_BACK, candidate=state.live, **why)]


def _next(deployment: Deployment, state: State, planned: Forecast | None) -> list[ReleaseChange]:
    """`planned` is for a canary that may start by itself."""
    live_id = state.live.release.release_id if state.live else None
    for entry in state.decisions:
        if (entry.stage, entry.release_id) == (Stage.LIVE, live_id):  # only harm is logged for a live release
            return _withdrawn(state, verdict=entry.verdict, reasons=entry.reasons)
    if state.testing and (decision := last_decision(state)):
        candidate, why = state.testing.candidate, {"verdict": decision.verdict, "reasons": decision.reasons}
        if decision.verdict in (VerdictKind.ROLLBACK, VerdictKind.INVALID) or decision.expired:
            stage = Stage.ROLLED_BACK if decision.verdict == VerdictKind.ROLLBACK else Stage.ENDED
            return [ReleaseChange(stage=stage, candidate=candidate, experiment=decision.experiment, **why)]
        if decision.verdict == VerdictKind.ADVANCE and not obstacle(deployment, state):
            plan = state.testing.plan_or(deployment.settings.rollout)
            if decision.stage == Stage.CANARY:
                return [_started(candidate, plan, state.testing.test, **why)]
            return [
                ReleaseChange(stage=Stage.LIVE, candidate=candidate, plan=plan, experiment=decision.experiment, **why)
            ]
    if planned and state.waiting and not state.testing and not obstacle(deployment, state):
        return [_started(state.waiting, planned.plan, reasons=["Automatic starts are on.", *planned.lines])]
    return []


def commit(deployment: Deployment, agent: str, changes: list[ReleaseChange]) -> list[ReleaseChange]:
    log.append(deployment.decisions, agent, *changes)
    for change in changes:
        if change.stage == Stage.ROLLED_BACK or change.verdict == VerdictKind.INVALID:
            name = change.candidate.release.release_id
            message = (
                f"{name} of {agent} was {change.stage.replace('_', ' ')} by {change.actor}. {' '.join(change.reasons)}"
            )
            deployment.alerts.announce(
                "rollback" if change.stage == Stage.ROLLED_BACK else "invalid_test", name, message, agent
            )
    try:
        serving.publish(deployment, agent)
        if changes:
            gate.offer_rules(deployment, agent)  # what waits must build on what is live now
    finally:
        log.snapshot(deployment.decisions)
    return changes


def act(deployment: Deployment, agent: str) -> list[ReleaseChange]:
    """Do what the recorded verdicts call for. With none, this still heals the release file and the alias."""
    state = log.read(deployment.decisions, agent)
    may_start = deployment.settings.rollout.automatic_start and state.waiting and not state.testing
    planned = forecast(deployment, agent) if may_start else None
    with deployment.decisions.lock:
        return commit(deployment, agent, _next(deployment, log.read(deployment.decisions, agent), planned))


def _approved(candidate: Candidate, planned: Forecast, person: str, reason: str | None) -> ReleaseChange:
    """The approval waives the guardrails that have never been logged, and says so."""
    plan, reasons = planned.plan, [reason or "Approved.", *planned.lines]
    if unlogged := planned.unlogged:
        plan = Plan.of(plan, waive=sorted({*plan.waive, *unlogged}))
        them = "it" if len(unlogged) == 1 else "them"
        reasons.append(
            f"Never logged: {' and '.join(unlogged)}. This approval waives {them}, unless you log {them} later."
        )
    return _started(candidate, plan, actor=person, reasons=reasons)


def approve(
    deployment: Deployment, agent: str, person: str, reason: str | None, override: bool = False
) -> ReleaseChange:
    """Start the waiting candidate's canary, or waive a won trial's unmeasured guardrails.

    With `override`, put the candidate live at once, without a verdict.
    """
    state = log.read(deployment.decisions, agent)
    planned = forecast(deployment, agent) if state.waiting and not state.testing and not override else None
    with deployment.decisions.lock:
        gate.offer_rules(deployment, agent)
        state = log.read(deployment.decisions, agent)
        candidate = state.testing.candidate if state.testing else state.waiting
        if candidate is None:
            raise UserError(f"No release of {agent} is waiting. `feedback-pipeline run` or `release add` makes one.")
        decision = last_decision(state)
        has_won = decision is not None and (decision.stage, decision.verdict) == (Stage.TRIAL, VerdictKind.ADVANCE)
        if state.testing and not has_won and not override:
            raise UserError(
                f"{state.testing.experiment} is running, and one test runs at a time. See `release status`."
            )
        if (override or has_won) and not reason:
            raise UserError("Promoting past the gate needs --reason, which is recorded with your name.")
        problem = _unsound(deployment, candidate)
        if not (problem or override or has_won):
            problem = _cooling_down(deployment, state)
        if problem:
            raise UserError(problem)
        if override or has_won:
            why: dict[str, Any] = {"actor": person, "reasons": [reason], "plan": state.testing and state.testing.plan}
            change = ReleaseChange(
                stage=Stage.LIVE,
                candidate=candidate,
                verdict=VerdictKind.ADVANCE if has_won else VerdictKind.OVERRIDE,
                **why,
            )
        else:
            change = _approved(candidate, planned or forecast(deployment, agent), person, reason)
        return commit(deployment, agent, [change])[0]


def _done_already(state: State, reason: str, live: bool, release_id: str | None) -> ReleaseChange | None:
    """The rollback that this one repeats: of the release that it names, or else the last, for the same reason."""
    moves = [
        change for change in state.changes if change.stage in (Stage.CANARY, Stage.TRIAL, Stage.LIVE, Stage.ROLLED_BACK)
    ]
    if release_id:
        moves = [change for change in moves if change.candidate.release.release_id == release_id]
    if not moves or (last := moves[-1]).stage != Stage.ROLLED_BACK:
        return None
    return last if release_id or (last.reasons == [reason] and not (live and last.experiment)) else None


def roll_back(
    deployment: Deployment, agent: str, person: str, reason: str, live: bool = False, release_id: str | None = None
) -> Rollback:
    """End the running test. With none, or with `live`, go back to the release before the live one.

    A `release_id` says which of the two is meant. A repeat only heals the release file and the alias.
    """
    with deployment.decisions.lock:
        state = log.read(deployment.decisions, agent)
        if earlier := _done_already(state, reason, live, release_id):
            commit(deployment, agent, [])
            return Rollback(earlier, is_repeat=True)
        test, why = state.testing, {"actor": person, "reasons": [reason]}
        if test and not live and release_id in (None, test.candidate.release.release_id):
            changes = [
                ReleaseChange(stage=Stage.ROLLED_BACK, candidate=test.candidate, experiment=test.experiment, **why)
            ]
        elif state.live and release_id in (None, state.live.release.release_id):
            changes = _withdrawn(state, **why)
        elif release_id:
            raise UserError(
                f"{release_id} is {'not live' if live else 'neither live nor in test'}. See `release status`."
            )
        else:
            raise UserError(f"{agent} has no live release{'' if live else ' or running test'} to roll back.")
        return Rollback(commit(deployment, agent, changes)[-1])
