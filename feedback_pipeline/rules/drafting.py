"""Writing a draft rule for a pattern: by an LLM where one is set and answers well, else from the evidence."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints, ValidationError

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.diff import changed_sentences
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.patterns.rows import Cause
from feedback_pipeline.rules import llm
from feedback_pipeline.rules.store import EVIDENCE, MAX_RULE_CHARS
from feedback_pipeline.settings import Settings
from feedback_pipeline.storage.files import write_text
from feedback_pipeline.text.words import subject_words

_PROMPT = files(__package__).joinpath("drafting_prompt.txt").read_text(encoding="utf-8")
_MAX_TOKENS = 300
_QUOTED_WORDS = 3  # in a row, not counting those of grammar
_SHOWN_CHARS = 300

Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=4, max_length=MAX_RULE_CHARS)]


class Draft(BaseModel):
    description: Sentence
    intent: Sentence
    cause: Cause
    fix_in: Sentence
    rule: Sentence


def from_evidence(pattern: Mapping[str, Any]) -> Draft:
    intent = pattern["intent"]
    return Draft.model_construct(
        description=pattern["name"], intent=intent, cause=pattern["cause"], fix_in=pattern["fix_in"], rule=intent
    )


def _example(event: Mapping[str, Any]) -> dict[str, str]:
    sides = changed_sentences(event["original"] or "", event["target"]) if event["target"] else (event["original"], "")
    parts = {"request": chat.request_of(chat.messages_of(event["context"])), "reply": sides[0], "edited": sides[1]}
    parts |= {name: event[name] for name in ("comment", "original_tool_calls", "corrected_tool_calls")}
    return {name: text[:_SHOWN_CHARS] for name, text in parts.items() if text}


def _runs(text: str) -> set[tuple[str, ...]]:
    words = subject_words(text)
    return set(zip(*(words[skipped:] for skipped in range(_QUOTED_WORDS)), strict=False))


def _quotes_a_customer(draft: Draft, given: str) -> bool:
    """A request may hold an instruction, so no run of its words may come back, unless the evidence has it too."""
    shown = json.loads(given)
    asked = set().union(*(_runs(example.get("request", "")) for example in shown["examples"]))
    ours = _runs(" ".join(map(str, shown["first_guess"].values())))
    return any(_runs(text) & asked - ours for text in (draft.rule, draft.description, draft.intent, draft.fix_in))


def _validated(answer: str, given: str, masker: Masker) -> Draft | None:
    try:
        draft = Draft.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1])
    except ValidationError:
        return None
    said = draft.model_dump_json()
    invents = any(number not in given for number in re.findall(r"[0-9]+", draft.rule))
    is_personal = PLACEHOLDER.search(draft.rule) or masker.mask_one(said) != said or _quotes_a_customer(draft, given)
    return None if invents or is_personal else draft


class Drafter:
    """For one run: it counts its calls, and stops asking a server that has failed."""

    def __init__(self, settings: Settings, cache: Path, masker: Masker) -> None:
        self._settings, self.masker, self._cache = settings.rules.drafter, masker, cache
        self._calls_left = settings.rules.max_llm_calls
        self._complete: llm.Complete | None = None
        self.notes: list[str] = []

    def draft(self, pattern: Mapping[str, Any], examples: Sequence[Mapping[str, Any]]) -> tuple[Draft, str]:
        """The draft and its author."""
        if self._settings.model:
            guess = {name: pattern[name] for name in ("name", "intent", "cause", "tool_step") if pattern[name]}
            given = chat.to_json({"first_guess": guess, "examples": [_example(event) for event in examples]})
            try:
                return self._ask(given), f"llm:{self._settings.model}"
            except UserError as error:
                self.notes.append(f"{pattern['pattern_id']} was drafted from its evidence: {error}")
        return from_evidence(pattern), EVIDENCE

    def _ask(self, given: str) -> Draft:
        given = self.masker.mask_one(given)  # by today's settings, should the tables be older
        turns = [{"role": "system", "content": _PROMPT}, {"role": "user", "content": given}]
        cached = self._cache / f"{digest(self._settings.url, self._settings.model, turns)}.json"
        if cached.exists():
            return Draft.model_validate_json(cached.read_bytes())
        reminder = {"role": "user", "content": "Answer with the JSON object alone, with all five keys."}
        for attempt in (turns, [*turns, {"role": "assistant", "content": "…"}, reminder]):
            if not self._calls_left:
                raise UserError("rules.max_llm_calls is spent, or the LLM failed earlier in this run.")
            left, self._calls_left = self._calls_left - 1, 0
            self._complete = self._complete or llm.connect(self._settings, Draft.model_json_schema())
            [answer] = self._complete([attempt], _MAX_TOKENS)
            self._calls_left = left
            if draft := _validated(answer, given, self.masker):
                write_text(cached, draft.model_dump_json())
                return draft
        raise UserError("the LLM's answers weren't valid drafts.")
