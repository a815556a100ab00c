"""Why an approved rule isn't being tested yet, and what would move it on."""

from feedback_pipeline.rollout import log, promotion
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import IN_FORCE, RuleRecord, RuleStatus


def waits_for(deployment: Deployment, rule: RuleRecord) -> str | None:
    """None for a rule that isn't approved."""
    if rule.status != RuleStatus.APPROVED:
        return None
    if rule.scopes and rule.encoder != deployment.settings.patterns.encoder:
        everywhere = f"`feedback-pipeline rules approve {rule.rule_id} --everywhere`"
        return f"Its scope was made with another patterns.encoder. Set that back, reject it, or {everywhere}."
    if rule.obstacle:
        return f"It couldn't be replayed. {rule.obstacle} The next run tries again, unless you skip the replay."
    if rule.replay is None:
        return "Its replay on past requests, from its page or by `feedback-pipeline run`."
    for other in store.read(deployment.decisions, rule.agent_id):
        if rule.rule_id in other.replaces and other.status in IN_FORCE and other.replay:
            return f"Nothing: {other.rule_id} takes its place, and it retires when that goes live."
    state = log.read(deployment.decisions, rule.agent_id)
    if state.testing:
        return f"The end of {state.testing.experiment}: one test runs at a time."
    if not state.waiting or all(waiting.rule_id != rule.rule_id for waiting in state.waiting.release.rules):
        return "No release has it, since the same set was tried before. Approve it again to make a new one."
    if deployment.settings.rollout.automatic_start:
        return promotion.obstacle(deployment, state) or "The gate's next look, which starts its test."
    by_hand = "The start of its test, from its release's page or by `feedback-pipeline release approve`."
    return promotion.obstacle(deployment, state) or by_hand
