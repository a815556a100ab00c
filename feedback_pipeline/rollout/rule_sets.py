"""Putting the approved rules into releases, and keeping each rule's status in step with the release log."""

from collections.abc import Iterable

from feedback_pipeline.contract.release import Release, Rule
from feedback_pipeline.hashing import digest
from feedback_pipeline.rollout import log
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.kinds import OF_ONE_RULE, Stage, VerdictKind
from feedback_pipeline.rollout.log import Candidate, ReleaseChange, State
from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import IN_FORCE, RuleRecord, RuleStatus

_RULES = "rules-"


def rule_ids(candidate: Candidate | None) -> set[str]:
    return {rule.rule_id for rule in candidate.release.rules} if candidate else set()


def ready_rules(deployment: Deployment, agent: str) -> list[RuleRecord]:
    ready = [rule for rule in store.read(deployment.decisions, agent) if rule.status in IN_FORCE and rule.replay]
    replaced = {rule_id for rule in ready for rule_id in rule.replaces}
    # Vectors of another encoder can't be matched, so such a rule waits to be drafted again.
    encoder = deployment.settings.patterns.encoder
    return [rule for rule in ready if rule.rule_id not in replaced and (not rule.scopes or rule.encoder == encoder)]


def with_rules(deployment: Deployment, release: Release, rules: Iterable[Rule]) -> Release:
    settings = deployment.settings.rules
    parts = {"rules": tuple(rules), "max_rules": settings.max_injected, "rule_tokens": settings.token_budget}
    return release.model_copy(update=parts)


def with_rule_set(deployment: Deployment, agent: str, model: Candidate | None) -> Candidate | None:
    """The candidate's model, prompt and adapter, with every rule that is ready. None if that leaves nothing."""
    rules, settings = ready_rules(deployment, agent), deployment.settings.rules
    model = model if model and any(model.parts) else None
    if not rules and not model:
        return None
    parts: dict[str, object] = {"rules": tuple(rule.released() for rule in rules), "rule_set": None, "encoder": None}
    names = [model.stem] if model else []
    if rules:
        limits = {"max_rules": settings.max_injected, "rule_tokens": settings.token_budget}
        # With the time of approval in it, rules that were rolled back can be approved and tested again.
        approvals = [[step.at for step in rule.reviews][-1:] for rule in rules]
        names.append(_RULES + digest([rule.released().model_dump() for rule in rules], limits, approvals, length=8))
        parts |= limits | {"rule_set": names[-1]}
    if any(rule.scopes for rule in rules):
        from feedback_pipeline.rules import encoder

        parts["encoder"] = encoder.publish(deployment.settings.patterns.encoder, deployment.models.place)
    base = model or Candidate(release=Release(release_id=""), week=deployment.calendar().current)
    return base.model_copy(update={"release": base.release.model_copy(update=parts | {"release_id": "+".join(names)})})


def untested(deployment: Deployment, agent: str, release: Release) -> list[str]:
    """Its new rules whose replay showed nothing either way."""
    in_release = {rule.rule_id for rule in release.rules}
    rules = (
        rule
        for rule in store.read(deployment.decisions, agent)
        if rule.rule_id in in_release and rule.status == RuleStatus.APPROVED
    )
    return [rule.rule_id for rule in rules if rule.replay and not rule.replay.passed]


def withdrawn(deployment: Deployment, agent: str) -> set[str]:
    """The rules that a person has taken out. No release serves these, whichever is live."""
    return {
        rule.rule_id
        for rule in store.read(deployment.decisions, agent)
        if rule.status in (RuleStatus.RETIRED, RuleStatus.REJECTED) and rule.history[-1].actor != log.GATE
    }


def served(release: Release, withdrawn_ids: set[str]) -> Release:
    return release.model_copy(update={"rules": tuple(r for r in release.rules if r.rule_id not in withdrawn_ids)})


def _last_move(state: State, rule: RuleRecord) -> ReleaseChange:
    """The newest change that moved a release with this rule. Its actor is the rule's."""
    moves = (change for change in reversed(state.changes) if change.stage not in (Stage.WAITING, *OF_ONE_RULE))
    served = {candidate.release.release_id for candidate in state.served}
    return next(c for c in moves if rule.rule_id in rule_ids(c.candidate) and c.candidate.release.release_id in served)


def follow_log(deployment: Deployment, agent: str, state: State) -> None:
    live, testing = rule_ids(state.live), rule_ids(state.testing.candidate if state.testing else None)
    rules, gone, moved = store.read(deployment.decisions, agent), withdrawn(deployment, agent), []
    experiment = state.testing.experiment if state.testing else None
    successors = {old: rule.rule_id for rule in rules if rule.rule_id in live for old in rule.replaces}
    for rule in (rule for rule in rules if rule.rule_id not in gone):
        if rule.rule_id in live:
            if rule.status != RuleStatus.ACTIVE:
                cause, week = _last_move(state, rule), max(deployment.calendar().begun, default=None)
                why = f"By override: {cause.reasons[0]}" if cause.verdict == VerdictKind.OVERRIDE else None
                moved.append(rule.moved(RuleStatus.ACTIVE, cause.actor, why, live_after=week))
        elif rule.rule_id in successors:
            if rule.status != RuleStatus.RETIRED:
                moved.append(rule.moved(RuleStatus.RETIRED, log.GATE, f"Replaced by {successors[rule.rule_id]}."))
        elif rule.rule_id in testing:
            if rule.status != RuleStatus.IN_TEST or experiment not in rule.experiments:
                tested = (
                    rule
                    if rule.status == RuleStatus.IN_TEST
                    else rule.moved(RuleStatus.IN_TEST, _last_move(state, rule).actor)
                )
                moved.append(tested.model_copy(update={"experiments": [*rule.experiments, experiment]}))
        elif rule.status in (RuleStatus.IN_TEST, RuleStatus.ACTIVE):
            # Otherwise it would go out again with the next rule or adapter.
            last = _last_move(state, rule)
            reason = f"Its release was {last.stage.replace('_', ' ')}: {' '.join(last.reasons[:1])}"
            moved.append(rule.moved(RuleStatus.DRAFT, last.actor, reason, live_after=None))
    if moved:
        store.save(deployment.decisions, *moved)
