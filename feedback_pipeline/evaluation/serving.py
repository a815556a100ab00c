"""A past request as a release would be asked it, and an answer as the editor would get it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.client.injection import Selector, with_rules
from feedback_pipeline.client.vectors import MAX_TOKENS
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.release import Release, Rule
from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.encoders.running import embed
from feedback_pipeline.evaluation.requests import PastRequest, has_line
from feedback_pipeline.llm.model import Conversation


@dataclass(frozen=True)
class Served:
    """A release, with the client's own choice of rules and its own fixes."""

    release: Release
    encoder: str
    standing_prompt: str
    """What the logged system prompts have in common."""

    @cached_property
    def _selector(self) -> Selector:
        return Selector(self.release, lambda request: embed(self.encoder, [request], MAX_TOKENS)[0])

    def with_prompt(self, prompt: str) -> Self:
        return replace(self, release=self.release.model_copy(update={"system_prompt": prompt}))

    def rules(self, request: PastRequest) -> list[Rule]:
        return self._selector.select(request.given.request)

    def _system_prompt(self, request: PastRequest) -> str:
        """An assistant that logs no passages may have put them into its prompt, and a new prompt keeps those."""
        if not (released := self.release.system_prompt):
            return request.system_prompt
        lines, standing = request.system_prompt.splitlines(), self.standing_prompt.splitlines()
        is_built_on_it = not request.retrieved and 2 * sum(has_line(lines, line) for line in standing) > len(standing)
        own_lines = [line for line in lines if not has_line(standing, line)] if is_built_on_it else []
        return "\n".join([released, *own_lines])

    def instructions(self, request: PastRequest) -> str:
        return with_rules(self._system_prompt(request), [rule.text for rule in self.rules(request)])

    def conversation(self, request: PastRequest) -> Conversation:
        turns = [turn for turn in prompt_of({"prompt": request.context}) if turn["role"] != "system"]
        if instructions := self.instructions(request):
            turns.insert(0, {"role": "system", "content": instructions})
        return chat.with_passages(turns, chat.passages_of(request.retrieved))

    def fixed(self, request: PastRequest, answer: str) -> str:
        return Fixer(self.release.fixes, request.given.request).whole(answer).text if answer else answer
