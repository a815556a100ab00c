"""Searching for a better system prompt with GEPA. The checks give its score, and the patterns its written feedback."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any

from feedback_pipeline.edits.context import SourceKind
from feedback_pipeline.errors import UserError
from feedback_pipeline.evaluation.reading import Reading
from feedback_pipeline.evaluation.requests import PastRequest
from feedback_pipeline.evaluation.trying import Arm, Evaluator
from feedback_pipeline.llm.model import CachedModel, require_some
from feedback_pipeline.llm.prompts import about
from feedback_pipeline.patterns.vetting import Ticket, Vetting
from feedback_pipeline.progress import say
from feedback_pipeline.text.sentences import sentences

_INSTRUCTIONS = files(__package__).joinpath("suggesting_prompt.txt").read_text(encoding="utf-8")
_PROMPT = "system_prompt"  # the one component that GEPA changes
_MINIBATCH = 8
_SCORED_SHARE = 1 / 8  # of the calls, which scoring one prompt on all validation requests takes


def _score(reading: Reading) -> float:
    """An answer that trips a guard is worth nothing, or saying nothing would pass most checks."""
    return 0.0 if reading.guards else 1 / (1 + len(reading.patterns))


@dataclass
class Search:
    """GEPA's adapter, and its logger. The writer sees answers and patterns, and never a request."""

    evaluator: Evaluator
    live: Arm
    writer: CachedModel
    wanted: Mapping[str, str]
    """The best wording that there is of each pattern's cure, by its id."""
    vetting: Vetting
    max_chars: int
    calls: int = 0
    """Cached ones too, so that a search which is run again takes the same path."""
    rewrites: int = 0
    unusable: list[str] = field(default_factory=list)
    """Why each such rewrite was."""
    error: UserError | None = None

    def evaluate(self, batch: list[PastRequest], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa import EvaluationBatch

        arm = replace(self.live, served=self.live.served.with_prompt(candidate[_PROMPT]))
        answers = arm.ask(batch)
        if not self.calls:
            require_some(answers, arm.name)
        self.calls += len(batch)
        readings = [self.evaluator.read(arm, *pair) for pair in zip(batch, answers, strict=True)]
        return EvaluationBatch(outputs=readings, scores=list(map(_score, readings)), trajectories=readings)

    def make_reflective_dataset(self, candidate: dict[str, str], batch: Any, components: list[str]) -> dict[str, Any]:
        feedback = [
            {
                "answer": reading.answer,
                "still_needs": reading.patterns,
                "faults": reading.guards,
            }
            for reading in batch.trajectories
        ]
        return {_PROMPT: feedback}

    def _vetted(self, rewritten: str, before: str) -> str:
        """Without the new sentences that can't stand. Cutting one leaves its line break."""
        kept = (
            sentence
            if sentence.strip() in before or not self.vetting.objection(sentence)
            else "\n" * sentence.endswith("\n")
            for sentence in sentences(rewritten)
        )
        return "".join(kept).strip()

    def _rewritten(self, prompt: str, feedback: Sequence[Mapping[str, Any]]) -> str | None:
        from gepa.strategies.instruction_proposal import InstructionProposalSignature

        patterns = [
            {
                "id": check.pattern_id,
                "mistake": check.name,
                "wanted": self.wanted[check.pattern_id],
                "edits": check.examples,
            }
            for check in self.evaluator.criteria.checks
        ]
        evidence = {"most_characters": self.max_chars, "patterns": patterns, "answers": list(feedback)}
        self.calls, self.rewrites = self.calls + 1, self.rewrites + 1
        [answer] = self.writer.ask([about(_INSTRUCTIONS, evidence, system_prompt=prompt)])
        if answer.has_failed or (answer.is_refused and self.rewrites == len(self.unusable) + 1 > 1):  # none has worked
            require_some([answer], self.writer.model.name)
        rewrite = InstructionProposalSignature.output_extractor(answer.text)["new_instruction"]
        if answer.problem:
            why = answer.problem
        elif (text := self._vetted(rewrite, prompt)) in ("", prompt):
            why = "it had nothing new that could be used"
        elif len(text) > self.max_chars:
            why = f"it had more than {self.max_chars:,} characters"
        else:
            return text
        self.unusable.append(why)
        return None

    def propose_new_texts(
        self, candidate: dict[str, str], feedback: Mapping[str, Sequence[Mapping[str, Any]]], components: list[str]
    ) -> dict[str, str]:
        try:
            text = self._rewritten(candidate[_PROMPT], feedback[_PROMPT])
        except UserError as error:  # GEPA would log it and go on
            self.error, text = error, None
        return {_PROMPT: text} if text else {}

    def log(self, message: str) -> None:
        """GEPA's messages quote whole prompts, so they go nowhere."""


def vetting_for(prompt: str, wanted: Iterable[str], requests: Sequence[PastRequest], evaluator: Evaluator) -> Vetting:
    articles = (s.text for request in requests for s in request.given.sources if s.kind == SourceKind.PASSAGE)
    wording = [*wanted, *(check.name for check in evaluator.criteria.checks)]
    tickets = (Ticket(request.customer, request.given.particulars, request.draft, request.sent) for request in requests)
    return Vetting([prompt, *articles, *wording, *evaluator.criteria.agreed], tickets, evaluator.masker)


def best_prompt(search: Search, prompt: str, requests: Sequence[PastRequest], max_calls: int) -> str:
    """The best that the search finds, which may be `prompt` itself. It sees nothing but these `requests`."""
    import gepa

    shuffled = random.Random(0).sample(list(requests), len(requests))
    scored = min(int(_SCORED_SHARE * max_calls), len(requests) // 2)
    validation, others = shuffled[:scored], shuffled[scored:]
    # The logged drafts say, at no cost, where there is something to learn.
    checks = search.evaluator.criteria.checks
    failing = [request for request in others if any(check.is_needed(request, request.draft) for check in checks)]
    minibatch = min(_MINIBATCH, len(failing or others))

    def is_done(_: object) -> bool:
        """GEPA's own limit is checked after a step, and so is overrun."""
        say(f"{search.calls:,} of at most {max_calls:,} calls made.")
        return search.error is not None or search.calls + 2 * minibatch + 1 + scored > max_calls

    result = gepa.optimize(
        {_PROMPT: prompt},
        failing or others,
        validation,
        adapter=search,
        reflection_minibatch_size=minibatch,
        stop_callbacks=is_done,
        logger=search,
        track_best_outputs=False,
    )
    if search.error:
        raise search.error
    return str(result.candidates[result.best_idx][_PROMPT])
