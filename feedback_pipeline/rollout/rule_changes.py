"""Making the releases follow, at once, what a person does to a rule."""

from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.rollout import gate, log, promotion
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.kinds import Stage
from feedback_pipeline.rollout.log import ReleaseChange
from feedback_pipeline.rollout.rule_sets import rule_ids
from feedback_pipeline.rules import review, store
from feedback_pipeline.rules.store import RuleRecord, RuleStatus


def follow(deployment: Deployment, agent: str) -> None:
    """What waits for a test has the rules that are ready now, as they are now."""
    with deployment.decisions.lock:
        gate.offer_rules(deployment, agent)
        log.snapshot(deployment.decisions)


def _take_out(deployment: Deployment, rule: RuleRecord) -> RuleRecord:
    """`rule` has just been rejected or retired. What was made from it is a draft again, and a test of either ends.

    The other rules of that test did nothing wrong. They stay approved, and wait for a test of their own.
    """
    decisions, was, step = deployment.decisions, rule.history[-2].status, rule.history[-1]
    state, said = log.read(decisions, rule.agent_id), f"{rule.rule_id} was {step.status}."
    pending = [r for r in store.read(decisions, rule.agent_id) if r.status in (RuleStatus.APPROVED, RuleStatus.IN_TEST)]
    made_from_it = [other for other in pending if rule.rule_id in other.made_from]
    moved = [other.moved(RuleStatus.DRAFT, step.actor, said) for other in made_from_it]
    why: dict[str, Any] = {"actor": step.actor, "reasons": [f"{said} {step.reason or ''}".strip()]}
    changes = []
    if (test := state.testing) and RuleStatus.IN_TEST in (was, *(other.status for other in made_from_it)):
        others = (other for other in pending if other.status == RuleStatus.IN_TEST and other not in made_from_it)
        moved += [other.moved(RuleStatus.APPROVED, log.GATE, f"Its test ended, because {said}") for other in others]
        changes.append(ReleaseChange(stage=Stage.ENDED, candidate=test.candidate, experiment=test.experiment, **why))
    if was == RuleStatus.ACTIVE and state.live:
        changes.append(ReleaseChange(stage=Stage.RULE_RETIRED, candidate=state.live, **why))
    store.save(decisions, *moved)
    if changes:
        promotion.commit(deployment, rule.agent_id, changes)
    follow(deployment, rule.agent_id)
    return rule


def reject(deployment: Deployment, rule_id: str, person: str, reason: str | None) -> RuleRecord:
    with deployment.decisions.lock:
        return _take_out(deployment, review.reject(deployment.decisions, rule_id, person, reason))


def retire(deployment: Deployment, rule_id: str, person: str, reason: str | None) -> RuleRecord:
    """Take a rule out of every reply."""
    with deployment.decisions.lock:
        return _take_out(deployment, review.retire(deployment.decisions, rule_id, person, reason))


def restore(deployment: Deployment, rule_id: str, person: str, reason: str | None) -> RuleRecord:
    """A rule of the live release is served again at once, since it went live with that."""
    with deployment.decisions.lock:
        agent = store.get(deployment.decisions, rule_id).agent_id
        state = log.read(deployment.decisions, agent)
        live, test = state.live, state.testing
        is_live = rule_id in rule_ids(live)
        if is_live and test and rule_id not in rule_ids(test.candidate):
            raise UserError(f"Only one arm of {test.experiment} would get {rule_id}. Restore it once that has ended.")
        rule = review.restore(deployment.decisions, rule_id, person, reason, is_live)
        if live and is_live:
            reasons = [f"{rule_id} was restored. {reason or ''}".strip()]
            change = ReleaseChange(stage=Stage.RULE_RESTORED, candidate=live, actor=person, reasons=reasons)
            promotion.commit(deployment, agent, [change])
        return rule
