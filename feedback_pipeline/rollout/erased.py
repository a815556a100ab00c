"""Saying when what is live learned from someone who has been erased. The receipts and the release log tell."""

from feedback_pipeline.contract.release import Release
from feedback_pipeline.rollout import log, rule_sets
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import RuleRecord
from feedback_pipeline.storage import receipts

ALERT = "erased_person_live"


def _has_adapter(live: Release, state: log.State, model_versions: set[str]) -> bool:
    """By its weights, since `release add` can bring the same adapter back under another name."""
    releases = (change.candidate.release for change in state.changes)
    weights = {
        release.adapter.sha256 for release in releases if release.adapter and release.model_version in model_versions
    }
    return live.adapter is not None and live.adapter.sha256 in weights


def _inherits(rule: RuleRecord, older: RuleRecord) -> bool:
    """A merge takes over its rules' scopes, fixes and wording. A rule that only replaces another has its own."""
    is_shared = set(older.scopes) & set(rule.scopes) or set(older.fixes) & set(rule.fixes) or older.text in rule.text
    return older.rule_id in rule.replaces and bool(is_shared)


def _with_heirs(rules: list[RuleRecord], rule_ids: set[str]) -> set[str]:
    learned = [rule for rule in rules if rule.rule_id in rule_ids]
    return rule_ids | {rule.rule_id for rule in rules if any(_inherits(rule, older) for older in learned)}


def warnings(deployment: Deployment, agent: str) -> dict[str, str]:
    """Each part of the live release that learned from an erased person, with what to say of it."""
    state = log.read(deployment.decisions, agent)
    if not state.live or not (erasures := receipts.read(deployment.decisions.place)):
        return {}
    live, found = rule_sets.served(state.live.release, rule_sets.withdrawn(deployment, agent)), {}
    if _has_adapter(live, state, {name for receipt in erasures for name in receipt.adapters}):
        name = live.model_version or state.live.stem
        found[name] = (
            f"The live adapter {name} of {agent} learned from someone who has been erased. Release one that "
            "`feedback-pipeline run` has trained since, or use `release rollback --live`."
        )
    listed = {rule_id for receipt in erasures for rule_id in receipt.rules}
    learned = _with_heirs(store.read(deployment.decisions, agent), listed)
    for rule_id in (rule.rule_id for rule in live.rules if rule.rule_id in learned):
        found[rule_id] = (
            f"The live rule {rule_id} of {agent} learned from someone who has been erased. Take it out with "
            f"`feedback-pipeline rules retire {rule_id}`, or release a new rule that replaces it."
        )
    return found


def keep_alerts(deployment: Deployment, agent: str) -> None:
    """Raise an alert for each such part, and resolve those of the parts that are no longer live."""
    with deployment.decisions.lock:
        found = warnings(deployment, agent)
        for part, message in found.items():
            deployment.alerts.announce(ALERT, part, message, agent)
        for part in set(deployment.alerts.subjects(ALERT, agent)) - found.keys():
            message = f"{part} of {agent}, which learned from someone who has been erased, is no longer live."
            deployment.alerts.resolve(ALERT, part, message, agent)
