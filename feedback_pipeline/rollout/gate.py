"""Looking at a candidate or a running test, and recording the verdict. Acting on it is `promotion`'s job."""

from dataclasses import asdict, replace
from datetime import timedelta

import polars as pl

from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import log, outcomes
from feedback_pipeline.rollout.evidence import BASELINE, Traffic, evidence_for, recent_traffic
from feedback_pipeline.rollout.log import Candidate, Change, Decision
from feedback_pipeline.rollout.verdict import Evidence, Verdict, judge


def offer(home: Home, agent: str, candidate: Candidate, reasons: list[str], actor: str = log.GATE) -> None:
    """Make this the one candidate that waits. A release is offered once, so a rejected one can't come back."""
    with home.lock("releases"):
        state = log.read(home, agent)
        if any(change.candidate.release.release_id == candidate.release.release_id for change in state.changes):
            return
        replaced = (
            [Change(stage="ended", candidate=state.waiting, reasons=["A newer candidate took its place."])]
            if state.waiting
            else []
        )
        log.append(home, agent, *replaced, Change(stage="waiting", candidate=candidate, actor=actor, reasons=reasons))


def record(home: Home, agent: str, decision: Decision) -> Decision:
    """Log a decision, unless the last one on that subject said the same on the same evidence."""

    def content(entry: Decision) -> dict[str, object]:
        return entry.model_dump(exclude={"decided_at"})

    with home.lock("releases"):
        subject = (decision.release_id, decision.stage)
        earlier = [entry for entry in log.read(home, agent).decisions if (entry.release_id, entry.stage) == subject]
        if not earlier or content(earlier[-1]) != content(decision):
            log.append(home, agent, decision)
    return decision


def _decision(candidate: Candidate, stage: str, verdict: Verdict, experiment: str | None = None) -> Decision:
    subject = {"week": candidate.week, "release_id": candidate.release.release_id, "experiment": experiment}
    return Decision(stage=stage, **subject, **asdict(verdict))


def _judge_test(home: Home, agent: str, change: Change) -> Decision:
    assert change.test is not None
    test = change.test
    # The test is judged as it was started, whatever the settings have become.
    settings = home.settings.model_copy(
        update={"rollout": home.settings.rollout.model_copy(update={"unit": test.unit})}
    )
    share = test.candidate_share / (test.candidate_share + test.control_share)
    evidence = evidence_for(
        recent_traffic(home, agent, BASELINE, test.experiment), test.experiment, test.stage, share, settings
    )
    return _decision(change.candidate, test.stage, judge(evidence, settings.rollout), test.experiment)


def _watch_live(home: Home, traffic: Traffic, promotion: Change) -> Decision | None:
    """A promoted release has no control arm, so for a while its complaints are held to the 7 days before it."""
    rollout, release = home.settings.rollout, promotion.candidate.release
    is_its = pl.col("model_version").eq_missing(release.model_version or release.release_id)
    is_live = is_its & pl.col("arm").ne_missing("candidate")
    started = traffic.replies.filter(is_live).select(pl.min("shown_at")).item()
    if started is None or traffic.now - started >= timedelta(days=rollout.deadline_days):
        return None
    own = outcomes.per_unit(
        traffic.settled(home.settings).filter(is_live).with_columns(arm=pl.lit("candidate")), rollout.unit
    )
    before = outcomes.between(traffic.replies, started - BASELINE, started).filter(~is_its)
    evidence = Evidence("live", 1, own, own, 0, outcomes.measurable(traffic.kinds))
    verdict = judge(replace(evidence, baseline=outcomes.per_unit(before, rollout.unit)), rollout)
    return _decision(promotion.candidate, "live", verdict) if verdict.verdict == "rollback" else None


def look(home: Home, agent: str) -> Decision | None:
    """Judge whatever is out there now. None when there is nothing to judge."""
    state = log.read(home, agent)
    decision = None
    if state.promoted:
        reach = timedelta(days=home.settings.rollout.deadline_days) + BASELINE
        decision = _watch_live(home, recent_traffic(home, agent, reach), state.promoted[-1])
    if decision is None and state.testing:
        decision = _judge_test(home, agent, state.testing)
    if decision is None and state.waiting:
        starts = (
            "starts by itself"
            if home.settings.rollout.automatic_start
            else "starts with `feedback-pipeline release approve`"
        )
        reason = f"There is no live traffic for it yet. It passed offline, and its canary {starts}."
        decision = _decision(state.waiting, "offline", Verdict("hold", [reason]))
    return record(home, agent, decision) if decision else None
