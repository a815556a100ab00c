"""Replaying an approved rule: its wording is tried like any candidate, and its fixes on the recent replies."""

import dataclasses
from collections.abc import Iterator
from datetime import date

import polars as pl

from feedback_pipeline.contract.release import Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.evaluation.comparison import Verdict
from feedback_pipeline.evaluation.requests import PastRequest
from feedback_pipeline.evaluation.serving import Served
from feedback_pipeline.rollout import rule_sets
from feedback_pipeline.rollout.trying import Desk
from feedback_pipeline.rules import evidence
from feedback_pipeline.rules.fixes.backtest import Saving, backtest
from feedback_pipeline.rules.store import Replay, ReplayOutcome, RuleRecord, RuleStatus

_READ = 10  # requests for each that is wanted, since few may be in a rule's scope


def _live(desk: Desk) -> Release:
    """With no assistant and no live adapter, the model that would be trained stands in."""
    settings = desk.deployment.settings
    if desk.live.base_model or settings.assistant_llm.model or not settings.training.recipe:
        return desk.live
    return desk.live.model_copy(update=settings.training.model_dump(include={"base_model", "base_revision"}))


def _with_rule(desk: Desk, live: Release, rule: RuleRecord) -> Release:
    others = (other for other in live.rules if other.rule_id not in (rule.rule_id, *rule.replaces))
    named = live.model_copy(update={"release_id": rule.rule_id})
    return rule_sets.with_rules(desk.deployment, named, [*others, rule.released()])


def _requests(desk: Desk, rule: RuleRecord, served: Served) -> list[PastRequest]:
    """Those that would get it, without the ones that its wording and its scope were made from."""
    count, is_held_out = desk.deployment.settings.rules.replay_requests, pl.col("event_id").is_in(rule.held_out)
    was_known = evidence.is_member(desk.feedback, rule.pattern_id) & (pl.col("week") <= (rule.week or date.max))
    is_other = ~(is_held_out | was_known | pl.col("event_id").is_in(rule.evidence))
    found = desk.requests(_READ * count, is_other) + desk.requests(count, is_held_out)
    return [request for request in found if rule.released() in served.rules(request)][-count:]


def _of_wording(desk: Desk, rule: RuleRecord) -> Replay:
    live = desk.arm(_live(desk))
    candidate = dataclasses.replace(live, served=desk.served(_with_rule(desk, live.served.release, rule)))
    if not (requests := _requests(desk, rule, candidate.served)):
        finding = "No past request that it wasn't made from would get it."
        return Replay(model=live.name, outcome=ReplayOutcome.NOT_TESTED, findings=[finding])
    [tried] = desk.try_on(live, [candidate], requests)
    outcome = ReplayOutcome.FAILED if tried.verdict == Verdict.WORSE else ReplayOutcome.PASSED
    return Replay(model=live.name, outcome=outcome, findings=[tried.finding])


def _with_backtest(replay: Replay | None, saving: Saving) -> Replay:
    """The replay of a rule's wording, if it has any for the prompt, with what its fixes do to the recent replies."""
    if saving.better or saving.worse:
        outcome = ReplayOutcome.PASSED if saving.saved > 0 else ReplayOutcome.FAILED
        said = f"Its fixes {'bring' if saving.saved > 0 else 'do not bring'} the recent replies nearer to the team's."
    else:
        outcome = ReplayOutcome.NOT_TESTED
        said = "Its fixes change none of the recent replies."
    if replay and replay.outcome != ReplayOutcome.PASSED and outcome != ReplayOutcome.FAILED:
        outcome = replay.outcome
    elif replay and outcome == ReplayOutcome.NOT_TESTED:  # the wording passed, and the fixes had nothing to change
        outcome = ReplayOutcome.PASSED
    model, findings = (replay.model, replay.findings) if replay else ("the recent replies", [])
    return Replay(model=model, outcome=outcome, findings=findings, of_fixes=said)


def _replay(desk: Desk, rule: RuleRecord) -> Replay:
    if not rule.fixes:
        return _of_wording(desk, rule)
    # Against the target, since a signature or a rewrite for the case would hide what a fix does. That saving is no
    # share of the editing, so only the rule's backtest is given as a figure.
    replies = evidence.recent_replies(desk.feedback, rule.agent_id)
    saving = backtest(rule.fixes, [dataclasses.replace(reply, sent=reply.target) for reply in replies])
    if not rule.in_prompt:
        return _with_backtest(None, saving)
    try:
        desk.model_of(_live(desk))
    except UserError as error:  # fixes need no model, so they don't wait for one
        untested = Replay(model="no model", outcome=ReplayOutcome.NOT_TESTED, findings=[f"Its wording: {error}"])
        return _with_backtest(untested, saving)
    return _with_backtest(_of_wording(desk, rule), saving)


def replayed(desk: Desk, rules: list[RuleRecord]) -> Iterator[RuleRecord]:
    """One that fails goes back to being a draft, for a person to reword or reject. One that can't be tried says why."""
    obstacle = None
    for rule in rules:
        try:
            if obstacle and rule.in_prompt and not rule.fixes:  # a server that is down isn't waited for again
                raise obstacle
            replay = _replay(desk, rule)
            done = rule.model_copy(update={"replay": replay, "obstacle": None})
            yield (
                done.moved(RuleStatus.DRAFT, "replay", "It made replies worse.")
                if replay.outcome == ReplayOutcome.FAILED
                else done
            )
        except UserError as error:
            obstacle = error
            yield rule.model_copy(update={"obstacle": str(error)})
