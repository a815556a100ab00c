"""Looking at a candidate or a running test, and recording the verdict. Acting on it is `promotion`'s job."""

from dataclasses import asdict
from datetime import timedelta

import polars as pl

from feedback_pipeline.contract.release import Rule
from feedback_pipeline.rollout import clock, log, outcomes, rule_sets
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.evidence import BASELINE, HISTORY, evidence_for
from feedback_pipeline.rollout.kinds import Stage, VerdictKind
from feedback_pipeline.rollout.log import Candidate, Decision, ReleaseChange, State
from feedback_pipeline.rollout.verdict import Evidence, Verdict, judge
from feedback_pipeline.sql.decisions import Decisions


def offer(deployment: Deployment, agent: str, candidate: Candidate, reasons: list[str], actor: str = log.GATE) -> None:
    """Make this the one candidate that waits. A release is tested once, so a rejected one can't come back."""
    with deployment.decisions.lock:
        state, name = log.read(deployment.decisions, agent), candidate.release.release_id
        if name in {tried.release.release_id for tried in state.served}:
            return
        waits = ReleaseChange(stage=Stage.WAITING, candidate=candidate, actor=actor, reasons=reasons)
        if not state.waiting or state.waiting.release.release_id != name:
            log.append(deployment.decisions, agent, *_displaced(state, f"{name} took its place.", actor), waits)
        elif (state.waiting.parts, state.waiting.replay) != (candidate.parts, candidate.replay):
            log.append(deployment.decisions, agent, waits)


def _displaced(state: State, reason: str, actor: str = log.GATE) -> list[ReleaseChange]:
    return (
        [ReleaseChange(stage=Stage.ENDED, candidate=state.waiting, actor=actor, reasons=[reason])]
        if state.waiting
        else []
    )


def offer_parts(deployment: Deployment, agent: str, new: Candidate, reasons: list[str], actor: str = log.GATE) -> None:
    """Offer a model, a prompt or an adapter, with the rest of what is live and the rules that are ready."""
    with deployment.decisions.lock:
        new = new.built_on(log.read(deployment.decisions, agent).live)
        offer(deployment, agent, rule_sets.with_rule_set(deployment, agent, new) or new, reasons, actor)


def offer_adapter(deployment: Deployment, agent: str, trained: Candidate, reasons: list[str]) -> None:
    """A weekly run's adapter doesn't take the place of what a person added."""
    with deployment.decisions.lock:
        state = log.read(deployment.decisions, agent)
        if any(change.candidate.run_id == trained.run_id for change in state.changes):
            return
        if state.waiting and state.waiting.added_by:
            why = f"It isn't offered while {state.waiting.stem} waits, which {state.waiting.added_by} added."
            record(
                deployment.decisions,
                agent,
                _decision(trained, Stage.OFFLINE, Verdict(VerdictKind.HOLD, [why, *reasons])),
            )
        else:
            offer_parts(deployment, agent, trained, reasons)


def _behaviour(rule: Rule) -> Rule:
    """The rule without what makes no difference to a reply: a priority only orders the rules in a prompt."""
    return rule if rule.in_prompt else rule.model_copy(update={"priority": 0})


def offer_rules(deployment: Deployment, agent: str) -> None:
    """Keep the waiting candidate to the rules that are ready, on its own untested parts and the live release's."""
    with deployment.decisions.lock:
        state = log.read(deployment.decisions, agent)
        rule_sets.follow_log(deployment, agent, state)
        waiting, tried = state.waiting, {candidate.stem for candidate in state.served}
        base: Candidate | None
        if waiting and any(waiting.parts) and waiting.stem not in tried:
            base, has_new_parts = waiting.built_on(state.live), True
        else:
            base, has_new_parts = state.live and state.live.model_copy(update={"added_by": None, "replay": None}), False
        wanted = rule_sets.with_rule_set(deployment, agent, base)
        out_there = (state.live, state.testing.candidate if state.testing else None)
        known = {_behaviour(rule) for candidate in out_there if candidate for rule in candidate.release.rules}
        if wanted and (has_new_parts or not set(map(_behaviour, wanted.release.rules)) <= known):
            listed = ", ".join(rule.rule_id for rule in wanted.release.rules) or "none"
            reasons = [f"Its approved rules: {listed}."]
            if has_new_parts and waiting and base != waiting:
                reasons.insert(0, "It builds on what is live now.")
            offer(deployment, agent, wanted, reasons)
        elif waiting and waiting.release.rule_set:
            log.append(deployment.decisions, agent, *_displaced(state, "It has no rule left to test."))


def _is_news(decision: Decision, last: Decision) -> bool:
    """While a test runs its figures move with each event, so they alone are logged once for each hour of it."""
    if "hours" not in decision.metrics or "hours" not in last.metrics:
        return (decision.verdict, decision.reasons) != (last.verdict, last.reasons)
    same = ("verdict", "experiment", "unmeasured", "expired")
    units, had = (sum(entry.metrics["units"].values()) for entry in (decision, last))
    has_grown = abs(decision.metrics["hours"] - last.metrics["hours"]) >= 1 or abs(units - had) > had / 10
    return has_grown or any(getattr(decision, name) != getattr(last, name) for name in same)


def record(decisions: Decisions, agent: str, decision: Decision) -> Decision:
    with decisions.lock:
        subject = (decision.release_id, decision.stage)
        earlier = [
            entry for entry in log.read(decisions, agent).decisions if (entry.release_id, entry.stage) == subject
        ]
        if not earlier or _is_news(decision, earlier[-1]):
            log.append(decisions, agent, decision)
    return decision


def _decision(candidate: Candidate, stage: Stage, verdict: Verdict, experiment: str | None = None) -> Decision:
    subject = {"week": candidate.week, "release_id": candidate.release.release_id, "experiment": experiment}
    return Decision(stage=stage, **subject, **asdict(verdict))


def _judge_test(deployment: Deployment, agent: str, change: ReleaseChange) -> Decision:
    """By the plan that it was started with, whatever the settings have become."""
    assert change.test is not None
    test, plan = change.test, change.plan_or(deployment.settings.rollout)
    share = test.candidate_share / (test.candidate_share + test.control_share)
    traffic = deployment.traffic(agent, plan.metric, HISTORY, test.experiment)
    evidence = evidence_for(traffic, test.experiment, test.stage, share, plan, deployment.settings.cleaning)
    return _decision(change.candidate, Stage(test.stage), judge(evidence, plan), test.experiment)


def _watch_live(deployment: Deployment, agent: str, promotion: ReleaseChange) -> Decision | None:
    """A promoted release has no control arm, so for a while its complaints are held to the 7 days before it."""
    plan, release = promotion.plan_or(deployment.settings.rollout), promotion.candidate.release
    watched = timedelta(days=plan.deadline_days)
    traffic = deployment.traffic(agent, plan.metric, watched + BASELINE)
    is_its = pl.col("model_version").eq_missing(release.label)
    is_live = is_its & pl.col("arm").ne_missing("candidate")
    started = clock.began(traffic.replies.filter(is_live))
    if started is None or traffic.now - started >= watched:
        return None
    settled = traffic.settled(deployment.settings.cleaning)
    last_week = outcomes.between(traffic.replies, started - BASELINE, started).filter(~is_its)
    since = settled.filter(is_live).with_columns(arm=pl.lit("candidate"))
    after, before = (outcomes.per_unit(replies, plan.unit, plan.or_user) for replies in (since, last_week))
    measurable = outcomes.measurable(traffic.kinds, plan.metric)
    verdict = judge(Evidence(Stage.LIVE, 1, after, after, 0, measurable, baseline=before), plan)
    return _decision(promotion.candidate, Stage.LIVE, verdict) if verdict.verdict == VerdictKind.ROLLBACK else None


def _waits(deployment: Deployment, agent: str, waiting: Candidate) -> Decision:
    is_automatic = deployment.settings.rollout.automatic_start
    starts = "starts by itself" if is_automatic else "starts with `feedback-pipeline release approve`"
    untested = ", ".join(rule_sets.untested(deployment, agent, waiting.release))
    offline = [waiting.replay, untested and f"Not tested offline: {untested}."]
    found = " ".join(filter(None, offline)) or "It passed offline."
    reason = f"There is no live traffic for it yet. {found} Its canary {starts}."
    return _decision(waiting, Stage.OFFLINE, Verdict(VerdictKind.HOLD, [reason]))


def look(deployment: Deployment, agent: str) -> Decision | None:
    """Judge whatever is out there now. None when there is nothing to judge."""
    state = log.read(deployment.decisions, agent)
    decision = _watch_live(deployment, agent, state.promoted[-1]) if state.promoted else None
    if decision is None and state.testing:
        decision = _judge_test(deployment, agent, state.testing)
    if decision is None and state.waiting:
        decision = _waits(deployment, agent, state.waiting)
    return record(deployment.decisions, agent, decision) if decision else None
