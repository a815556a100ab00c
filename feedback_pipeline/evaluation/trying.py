"""Having the live release and some candidates answer the same requests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from feedback_pipeline.contract.release import Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.evaluation.comparison import Difference, Verdict, overall, verdict_of
from feedback_pipeline.evaluation.judge import judged
from feedback_pipeline.evaluation.reading import Criteria, Pair, Reading
from feedback_pipeline.evaluation.requests import PastRequest
from feedback_pipeline.evaluation.serving import Served
from feedback_pipeline.llm.model import Answer, CachedModel, require_some
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.progress import say, track
from feedback_pipeline.settings import Evaluation


@dataclass(frozen=True)
class Arm:
    served: Served
    model: CachedModel

    @property
    def name(self) -> str:
        return self.model.model.name

    def ask(self, requests: Sequence[PastRequest]) -> list[Answer]:
        return self.model.ask(list(map(self.served.conversation, requests)))


@dataclass(frozen=True)
class Tried:
    """One candidate against the live release."""

    release: Release
    model: str
    against: str
    """The live release's id."""
    pairs: list[Pair]
    differences: list[Difference]
    verdict: Verdict
    reasons: list[str]
    notes: list[str]

    @property
    def finding(self) -> str:
        """The prediction in a few sentences, which quote no one."""
        needing = overall(self.differences).get("needs_edit")
        said = [
            f"On {len(self.pairs):,} past requests it is {self.verdict.replace('same', 'the same')}.",
            *self.reasons,
        ]
        if needing and not any(str(needing) in reason for reason in self.reasons):
            said.append(f"Answers that need a change: {needing}.")
        return " ".join(said + self.notes)


@dataclass(frozen=True)
class Evaluator:
    criteria: Criteria
    masker: Masker
    settings: Evaluation
    judge: CachedModel | None = None

    def _cost(self, model: str, answer: Answer) -> float | None:
        prices = self.settings.prices.get(model)
        if prices is None or answer.input_tokens is None or answer.output_tokens is None:
            return None
        return (answer.input_tokens * prices[0] + answer.output_tokens * prices[1]) / 1e6

    def read(self, arm: Arm, request: PastRequest, answer: Answer) -> Reading:
        """The answer as the editor would get it, and masked like the texts that it is compared with."""
        text = self.masker.mask_one(arm.served.fixed(request, answer.text))
        usage = answer.model_dump(include={"input_tokens", "output_tokens", "seconds"})
        cost = self._cost(arm.name, answer)
        return self.criteria.read(request, text, arm.served, cost=cost, **usage)

    def _within_the_cap(self, arms: Sequence[Arm], requests: Sequence[PastRequest]) -> Sequence[PastRequest]:
        """The newest that `max_calls` allows. It says how many calls those will take."""
        calls_each = len(arms) * (2 if self.judge else 1)
        if (room := self.settings.max_calls // calls_each) < min(2, len(requests)):
            raise UserError(f"evaluation.max_calls is too low: each request takes {calls_each} calls.")
        if room < len(requests):
            say(f"evaluation.max_calls leaves room for {room:,} of the {len(requests):,} requests.")
            requests = requests[-room:]
        pending = {file for arm in arms for file in arm.model.unanswered(list(map(arm.served.conversation, requests)))}
        judging = f", and up to {len(arms) * len(requests):,} to the judge" if self.judge else ""
        say(f"Answering {len(requests):,} past requests takes {len(pending):,} calls{judging}.")
        return requests

    def _readings(self, arm: Arm, requests: Sequence[PastRequest]) -> dict[PastRequest, Reading]:
        """Without those whose call broke."""
        answers = arm.ask(requests)
        if all(answer.has_failed or answer.is_refused for answer in answers):
            require_some(answers, arm.name)
        pairs = track(zip(requests, answers, strict=True), f"Reading the answers of {arm.name}", len(requests))
        return {request: self.read(arm, request, answer) for request, answer in pairs if not answer.has_failed}

    def try_out(self, live: Arm, candidates: Sequence[Arm], requests: Sequence[PastRequest]) -> Iterator[Tried]:
        """A request that neither answers, as when a filter holds it back, says nothing about either."""
        requests = self._within_the_cap([live, *candidates], requests)
        require_some(live.ask(requests), live.name)
        before = self._readings(live, requests)
        for candidate in candidates:
            after = self._readings(candidate, list(before))
            pairs = [(before[request], new) for request, new in after.items() if new.answer or before[request].answer]
            lacking = len(requests) - len(pairs)
            pairs, notes = judged(pairs, self.judge, self.criteria.agreed) if self.judge else (pairs, [])
            if lacking:
                notes.append(f"{lacking:,} more are left out: a call broke, or neither had a whole answer.")
            differences, names = self.criteria.compare(pairs), (candidate.name, live.served.release.release_id)
            yield Tried(candidate.served.release, *names, pairs, differences, *verdict_of(differences), notes)
