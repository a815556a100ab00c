"""Replaying a rule before its release: the same requests, answered with it and without it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.stats import binomtest

from feedback_pipeline.client.injection import with_rules
from feedback_pipeline.client.vectors import MAX_TOKENS, Index
from feedback_pipeline.contract import chat
from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.models import embed
from feedback_pipeline.rules import evidence
from feedback_pipeline.rules.llm import Complete
from feedback_pipeline.rules.store import Record, Replay
from feedback_pipeline.training.regression import regression_cases

_NOTICEABLE = 0.05  # in normalised edit distance
_P = 0.1  # a failure only sends the rule back to its reviewer


class Case(NamedTuple):
    turns: list[chat.Message]
    wanted: str


def _case(event: evidence.Event) -> Case:
    turns = chat.with_passages(prompt_of({"prompt": event["context"]}), chat.passages_of(event["retrieved"]))
    return Case(turns, event["edited"] or event["original"] or "")


def with_rule(turns: list[chat.Message], texts: Sequence[str]) -> list[chat.Message]:
    system = [chat.text_of(turn) for turn in turns[:1] if turn["role"] == "system"]
    return (
        [{"role": "system", "content": with_rules("".join(system), texts)}, *turns[len(system) :]] if texts else turns
    )


class Replayer:
    """Replies without a rule are the same for every rule, so they are asked for once."""

    def __init__(self, home: Home, model: str, complete: Complete) -> None:
        self._home, self._model, self._complete = home, model, complete
        self._replies: dict[str, str] = {}

    def _distances(self, cases: list[Case], texts: list[str]) -> np.ndarray:
        asked = [with_rule(case.turns, texts) for case in cases]
        new = {digest(turns): turns for turns in asked if digest(turns) not in self._replies}
        replies = self._complete(list(new.values()), self._home.settings.evaluation.max_new_tokens) if new else []
        self._replies.update(zip(new, replies, strict=True))
        pairs = zip(asked, cases, strict=True)
        return np.array([Levenshtein.normalized_distance(self._replies[digest(t)], case.wanted) for t, case in pairs])

    def _applies(self, rule: Record, cases: list[Case]) -> list[bool]:
        if not rule.scopes or not cases:
            return [True] * len(cases)
        index = Index([rule.released()])
        requests = [chat.request_of(case.turns) for case in cases]
        return list(map(bool, map(index.matches, embed(rule.encoder, requests, MAX_TOKENS), requests)))

    def _cases(self, rule: Record) -> dict[str, list[Case]]:
        home, count = self._home, self._home.settings.rules.replay_requests
        own = [_case(event) for event in evidence.events(home, rule.held_out) if event["context"] and event["edited"]]
        recent = [e for week in home.weeks()[-2:] for e in evidence.traffic(home, rule.agent_id, week, 5 * count)]
        others = [_case(event) for event in recent if event["event_id"] not in rule.evidence]
        applies = self._applies(rule, others)
        inside, outside = ([c for c, a in zip(others, applies, strict=True) if a == side] for side in (True, False))
        fixed = [Case(prompt_of(case), case["chosen"]) for case in regression_cases(home.regression_file)]
        return {
            "Inside its scope": list({digest(case.turns): case for case in own or inside}.values())[-count:],
            "Outside its scope": outside[-count // 2 :],
            "On the regression set": fixed,
        }

    def replay(self, rule: Record) -> Replay:
        """It fails if most of the requests that would get it fare worse, or a sign test shows that they do."""
        findings, passed = [], True
        for name, cases in self._cases(rule).items():
            if not cases:
                findings.append(f"{name}: no requests to replay.")
                continue
            before, after = self._distances(cases, []), self._distances(cases, [rule.text])
            gets_it = np.array(self._applies(rule, cases))
            better, worse = before - after > _NOTICEABLE, after - before > _NOTICEABLE
            gains, losses = int((better & gets_it).sum()), int((worse & gets_it).sum())
            is_shown = losses > 0 and binomtest(losses, gains + losses, alternative="greater").pvalue < _P
            harms = bool(is_shown or 2 * losses > max(2, gets_it.sum()))  # one reply alone may be chance
            passed &= not harms
            moved = f"{better.sum()} of {len(cases)} replies are closer to the wanted one and {worse.sum()} further"
            distance, shown = f"distance {before.mean():.2f} → {after.mean():.2f}", " That is worse."
            findings.append(f"{name}: {moved} ({distance}); {gets_it.sum()} would get the rule.{shown * harms}")
        return Replay(model=self._model, passed=passed, findings=findings)
