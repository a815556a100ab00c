"""Having the live release and some candidates answer the same requests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from feedback_pipeline.contract.release import Release
from feedback_pipeline.errors import UserError
from feedback_pipeline.evaluation.comparison import Difference, Verdict, overall, verdict_of
from feedback_pipeline.evaluation.judge import judged
from feedback_pipeline.evaluation.reading import Criteria, Reading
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
    pairs: list[tuple[Reading, Reading]]
    """Of the live release's answer to each request, and of the candidate's."""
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
        return self.criteria.read(request, text, arm.served.instructions(request), cost=cost, **usage)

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

    def _readings(
        self, arm: Arm, requests: Sequence[PastRequest], answers: Sequence[Answer]
    ) -> tuple[list[Reading], list[str]]:
        """With the judge's faults, and its notes."""
        pairs = track(zip(requests, answers, strict=True), f"Reading the answers of {arm.name}", len(requests))
        readings = [self.read(arm, *pair) for pair in pairs]
        return (
            judged(readings, self.judge, self.criteria.agreed, arm.served.release.release_id)
            if self.judge
            else (readings, [])
        )

    def try_out(self, live: Arm, candidates: Sequence[Arm], requests: Sequence[PastRequest]) -> Iterator[Tried]:
        """A request counts if the live release has a whole answer to it, and the candidate's call didn't break."""
        requests = self._within_the_cap([live, *candidates], requests)
        require_some(answers := live.ask(requests), live.name)
        whole = {request: answer for request, answer in zip(requests, answers, strict=True) if not answer.problem}
        readings, live_notes = self._readings(live, list(whole), list(whole.values()))
        before = dict(zip(whole, readings, strict=True))
        for candidate in candidates:
            answers = candidate.ask(list(whole))
            if all(answer.has_failed or answer.is_refused for answer in answers):
                require_some(answers, candidate.name)
            after = {request: answer for request, answer in zip(whole, answers, strict=True) if not answer.has_failed}
            readings, notes = self._readings(candidate, list(after), list(after.values()))
            if lacking := len(requests) - len(after):
                notes.append(f"{lacking:,} more are left out: a call broke, or the live release had no whole answer.")
            pairs = [(before[reading.request], reading) for reading in readings]
            differences = self.criteria.compare(pairs)
            names, notes = (candidate.name, live.served.release.release_id), list(dict.fromkeys(live_notes + notes))
            yield Tried(candidate.served.release, *names, pairs, differences, *verdict_of(differences), notes)
