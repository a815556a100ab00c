"""Replaying a rule before its release: the same requests, answered with it and without it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy
from rapidfuzz.distance import Levenshtein

from feedback_pipeline.client.injection import with_rules
from feedback_pipeline.client.vectors import MAX_TOKENS, Index
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import Event
from feedback_pipeline.contract.release import Release
from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.encoders.running import embed
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rules import evidence, llm
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.fixes.backtest import Saving, backtest
from feedback_pipeline.rules.llm import Complete
from feedback_pipeline.rules.store import Replay, ReplayOutcome, RuleRecord, RuleStatus
from feedback_pipeline.settings import Settings
from feedback_pipeline.training.regression import regression_cases

_NOTICEABLE = 0.05  # in normalised edit distance
_INSIDE = "Inside its scope"
_ALPHA = 0.1  # a failure only sends the rule back to its reviewer


@dataclass(frozen=True)
class ReplayCase:
    turns: list[chat.Message]
    wanted: str


@dataclass(frozen=True)
class _Comparison:
    said: str
    compared: int
    """The requests that would get the rule, and were answered both ways."""
    harms: bool


def _case(event: Event) -> ReplayCase:
    turns = chat.with_passages(prompt_of({"prompt": event["context"]}), chat.passages_of(event["retrieved"]))
    return ReplayCase(turns, event["target"] or event["original"] or "")


def with_rule(turns: list[chat.Message], texts: Sequence[str]) -> list[chat.Message]:
    system = [chat.text_of(turn) for turn in turns[:1] if turn["role"] == "system"]
    return (
        [{"role": "system", "content": with_rules("".join(system), texts)}, *turns[len(system) :]] if texts else turns
    )


class Replayer:
    """Replies without a rule are the same for every rule, so they are asked for once."""

    def __init__(
        self, feedback: Feedback, settings: Settings, regression_file: Path | None, model: str, complete: Complete
    ) -> None:
        self._feedback, self._settings, self._regression_file = feedback, settings, regression_file
        self._model, self._complete = model, complete
        self._replies: dict[str, str] = {}

    def _answers(self, cases: list[ReplayCase], texts: list[str]) -> list[str]:
        asked = [with_rule(case.turns, texts) for case in cases]
        new = {digest(turns): turns for turns in asked if digest(turns) not in self._replies}
        replies = self._complete(list(new.values()), self._settings.evaluation.max_new_tokens) if new else []
        self._replies.update(zip(new, replies, strict=True))
        return [self._replies[digest(turns)] for turns in asked]

    def _applies(self, rule: RuleRecord, cases: list[ReplayCase]) -> list[bool]:
        if not rule.scopes or not cases:
            return [True] * len(cases)
        index = Index([rule.released()])
        requests = [chat.request_of(case.turns) for case in cases]
        return list(map(bool, map(index.matches, embed(rule.encoder, requests, MAX_TOKENS), requests)))

    def _cases(self, rule: RuleRecord) -> dict[str, list[ReplayCase]]:
        feedback, count = self._feedback, self._settings.rules.replay_requests
        held_out = [
            _case(event) for event in evidence.events(feedback, rule.held_out) if event["context"] and event["edited"]
        ]
        held_out = held_out if any(self._applies(rule, held_out)) else []
        recent = [e for week in feedback.weeks[-2:] for e in evidence.traffic(feedback, rule.agent_id, week, 5 * count)]
        others = [_case(event) for event in recent if event["event_id"] not in rule.evidence]
        applies = self._applies(rule, others)
        inside, outside = ([c for c, a in zip(others, applies, strict=True) if a == side] for side in (True, False))
        fixed = [ReplayCase(prompt_of(case), case["chosen"]) for case in regression_cases(self._regression_file)]
        return {
            _INSIDE: list({digest(case.turns): case for case in held_out or inside}.values())[-count:],
            "Outside its scope": outside[-count // 2 :],
            "On the regression set": fixed,
        }

    def _compare(self, rule: RuleRecord, cases: list[ReplayCase]) -> _Comparison:
        """A request counts only if it gets a whole answer without the rule. No answer with the rule is the worst."""
        answered = [pair for pair in zip(cases, self._answers(cases, []), strict=True) if pair[1].strip()]
        lacking = len(cases) - len(answered)
        unanswered = f" {lacking} more got an empty or cut-off answer." if lacking else ""
        if not answered:
            return _Comparison(f"no requests to replay.{unanswered}", 0, False)
        cases, plain = [case for case, _ in answered], [answer for _, answer in answered]
        ruled, gets_it = self._answers(cases, [rule.text]), np.array(self._applies(rule, cases))
        before, after = (
            np.array([Levenshtein.normalized_distance(a, case.wanted) for a, case in zip(side, cases, strict=True)])
            for side in (plain, ruled)
        )
        is_lost = np.array([not answer.strip() for answer in ruled])
        better, worse = before - after > _NOTICEABLE, (after - before > _NOTICEABLE) | is_lost
        gains, losses = int((better & gets_it).sum()), int((worse & gets_it).sum())
        is_shown = losses > 0 and scipy.stats.binomtest(losses, gains + losses, alternative="greater").pvalue < _ALPHA
        harms = bool(is_shown or 2 * losses > max(2, gets_it.sum()))  # one reply alone may be chance
        moved = f"{better.sum()} of {len(cases)} replies are closer to the wanted one and {worse.sum()} further"
        said = f"{moved} (distance {before.mean():.2f} → {after.mean():.2f}); {gets_it.sum()} would get the rule."
        said += unanswered
        if harms:
            said += " That is worse."
        return _Comparison(said, int((gets_it & ~is_lost).sum()), harms)

    def replay(self, rule: RuleRecord) -> Replay:
        """It fails if most of the requests that would get it fare worse, or a sign test shows that they do."""
        cases = self._cases(rule)
        if cases[_INSIDE] and not any(map(str.strip, self._answers(cases[_INSIDE], []))):
            raise UserError(
                f"Every answer of {self._model} was empty or cut off. "
                "Raise evaluation.max_new_tokens, or rules.assistant.reasoning_tokens."
            )
        found = {name: self._compare(rule, group) for name, group in cases.items()}
        if any(finding.harms for finding in found.values()):
            outcome = ReplayOutcome.FAILED
        else:
            outcome = ReplayOutcome.PASSED if found[_INSIDE].compared else ReplayOutcome.NOT_TESTED
        return Replay(
            model=self._model, outcome=outcome, findings=[f"{n}: {finding.said}" for n, finding in found.items()]
        )


def with_backtest(replay: Replay | None, saving: Saving) -> Replay:
    """The replay of a rule's wording, if it has any for the prompt, with what its fixes do to the recent replies."""
    if saving.better or saving.worse:
        outcome = ReplayOutcome.PASSED if saving.saved > 0 else ReplayOutcome.FAILED
        said = f"the set {saving}"
    else:
        outcome = ReplayOutcome.NOT_TESTED
        said = "they change none of the recent replies"
    if replay and replay.outcome != ReplayOutcome.PASSED and outcome != ReplayOutcome.FAILED:
        outcome = replay.outcome
    elif replay and outcome == ReplayOutcome.NOT_TESTED:  # the wording passed, and the fixes had nothing to change
        outcome = ReplayOutcome.PASSED
    model, findings = (replay.model, replay.findings) if replay else ("the recent replies", [])
    return Replay(model=model, outcome=outcome, findings=findings, of_fixes=f"Its fixes: {said}.")


def replayer_for(
    feedback: Feedback, live: Release | None, models: ModelStore, settings: Settings, regression_file: Path | None
) -> Replayer:
    hosted, training = settings.rules.assistant, settings.training
    on = partial(Replayer, feedback, settings, regression_file)
    if hosted.url and live and live.model:
        hosted = hosted.model_copy(update={"model": live.model})
    if hosted.model:
        return on(hosted.model, llm.connect(hosted))
    if live and live.base_model:
        return on(live.release_id, llm.local(live.base_model, live.base_revision, models.adapter_folder(live)))
    if not training.recipe:
        raise UserError("With training off, rules are replayed on your assistant. Set rules.assistant.url and .model.")
    return on(training.base_model, llm.local(models.model_name(training.base_model), training.base_revision))


def _replay(rule: RuleRecord, feedback: Feedback, replayer: Callable[[], Replayer]) -> Replay:
    if not rule.fixes:
        return replayer().replay(rule)
    # Against the target, since a signature or a rewrite for the case would hide what a fix saves.
    replies = evidence.recent_replies(feedback, rule.agent_id)
    saving = backtest(rule.fixes, [dataclasses.replace(reply, sent=reply.target) for reply in replies])
    if not rule.in_prompt:
        return with_backtest(None, saving)
    try:
        model = replayer()
    except UserError as error:  # fixes need no model, so they don't wait for one
        return with_backtest(
            Replay(model="no model", outcome=ReplayOutcome.NOT_TESTED, findings=[f"Its wording: {error}"]), saving
        )
    return with_backtest(model.replay(rule), saving)


def replayed(rules: list[RuleRecord], feedback: Feedback, replayer: Callable[[], Replayer]) -> Iterator[RuleRecord]:
    """One that fails goes back to being a draft, for a person to reword or reject. One that can't be tried says why."""
    obstacle, replayer = None, cache(replayer)
    for rule in rules:
        try:
            if obstacle and rule.in_prompt and not rule.fixes:  # a server that is down isn't waited for again
                raise obstacle
            replay = _replay(rule, feedback, replayer)
            done = rule.model_copy(update={"replay": replay, "obstacle": None})
            yield (
                done.moved(RuleStatus.DRAFT, "replay", "It made replies worse.")
                if replay.outcome == ReplayOutcome.FAILED
                else done
            )
        except UserError as error:
            obstacle = error
            yield rule.model_copy(update={"obstacle": str(error)})
