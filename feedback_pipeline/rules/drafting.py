"""Asking the team's LLM about patterns and edits, with the evidence that a person would want."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints

from feedback_pipeline.edits.context import SourceKind, given_to_assistant, read_context
from feedback_pipeline.errors import UserError
from feedback_pipeline.llm.model import CachedModel, Conversation
from feedback_pipeline.llm.prompts import about
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.patterns.rows import Cause
from feedback_pipeline.patterns.vetting import Ticket, Vetting
from feedback_pipeline.rules.evidence import ShownEdit
from feedback_pipeline.rules.store import MAX_RULE_CHARS
from feedback_pipeline.settings import Settings
from feedback_pipeline.training.local_model import connect

_ON_A_PATTERN, _ON_HABITS = (
    files(__package__).joinpath(name).read_text(encoding="utf-8")
    for name in ("drafting_prompt.txt", "habits_prompt.txt")
)
_MAX_TOKENS = 2000
_ARTICLES = 12
_CHANGE_CHARS = 300
_OF_PATTERN = ("name", "kind", "intent", "source", "says", "should_say", "tool_step")
_COUNTS = ("edits", "editors", "customers", "occasions")
_OF_EVENT = ("comment", "tags", "suggested_prompt", "original_tool_calls", "corrected_tool_calls")

Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=4, max_length=MAX_RULE_CHARS)]


class Draft(BaseModel):
    description: Sentence
    intent: Sentence
    cause: Cause
    fix_in: Sentence
    rule: Sentence
    examples: list[int] = []

    @property
    def fields(self) -> dict[str, Any]:
        """As a rule's record has them."""
        return self.model_dump(exclude={"rule", "examples"}) | {"text": " ".join(self.rule.split())}


class Opinion(BaseModel):
    rules: list[Draft] = Field(max_length=5)
    same_as: str | None = None
    reason: Annotated[str, StringConstraints(max_length=MAX_RULE_CHARS)] | None = None


def from_evidence(pattern: Mapping[str, Any]) -> Draft:
    intent = pattern["intent"]
    return Draft.model_construct(
        description=pattern["name"], intent=intent, cause=pattern["cause"], fix_in=pattern["fix_in"], rule=intent
    )


@dataclass(frozen=True)
class Question:
    subject: str
    turns: Conversation
    events: Sequence[ShownEdit]
    """Its examples, from number 1."""
    team_texts: Sequence[str]
    """What it shows that is no customer's."""

    def cited(self, draft: Draft) -> list[ShownEdit]:
        return [event for number, event in enumerate(self.events, start=1) if number in draft.examples]


def _example(number: int, event: ShownEdit, editors: list[str | None]) -> dict[str, Any]:
    changes = (change for change in event["changes"] or () if change["number"] in event["shown_changes"])
    return {
        "number": number,
        "editor": editors.index(event["user_id"]) + 1,
        "request": read_context(event["context"], event["retrieved"]).request,
        "changes": [{side: change[side][:_CHANGE_CHARS] for side in ("removed", "added")} for change in changes],
    }


def _examples(events: Sequence[ShownEdit]) -> list[dict[str, Any]]:
    editors = list(dict.fromkeys(event["user_id"] for event in events))
    return [_example(number, event, editors) for number, event in enumerate(events, start=1)]


def _system_prompt(events: Sequence[ShownEdit]) -> str:
    return str(given_to_assistant(events[-1]["context"], None)["system_prompt"]) if events else ""


def on_pattern(pattern: Mapping[str, Any], events: Sequence[ShownEdit], other_drafts: Mapping[str, str]) -> Question:
    articles, examples = dict[str, str](), _examples(events)
    for example, event in zip(examples, events, strict=True):
        sources = read_context(event["context"], event["retrieved"]).sources
        articles |= {source.name: source.text for source in sources if source.kind == SourceKind.PASSAGE}
        example["earlier_turns"] = given_to_assistant(event["context"], None)["earlier_turns"]
        example["articles"] = [source.name for source in sources if source.kind == SourceKind.PASSAGE]
        example["tool_results"] = [source.text for source in sources if source.kind == SourceKind.TOOL][-2:]
        example |= {"draft": event["original"], "sent": event["edited"], **{name: event[name] for name in _OF_EVENT}}
    prompt, said = _system_prompt(events), {name: pattern[name] for name in _OF_PATTERN if pattern[name]}
    evidence = {
        "system_prompt": prompt,
        "articles": dict(list(articles.items())[:_ARTICLES]),
        "pattern": said | {name: pattern[name] for name in _COUNTS},
        "examples": examples,
        "other_drafts": other_drafts,
    }
    team_texts = [prompt, *articles, *articles.values(), *said.values(), *other_drafts.values()]
    return Question(pattern["pattern_id"], about(_ON_A_PATTERN, evidence), events, team_texts)


def on_habits(events: Sequence[ShownEdit], known_rules: Sequence[str], settings: Settings) -> Question:
    prompt = _system_prompt(events)
    evidence = {
        "system_prompt": prompt,
        "known_rules": list(known_rules),
        "fewest_examples": settings.patterns.min_records,
        "fewest_editors": settings.patterns.min_users,
        "examples": _examples(events),
    }
    return Question("the edits that no pattern has", about(_ON_HABITS, evidence), events, [prompt, *known_rules])


class Drafter:
    """For one run: it counts its calls, and stops asking a server that has failed."""

    def __init__(self, settings: Settings, cache: Path, masker: Masker) -> None:
        self._llm, self._cache, self._masker = settings.rules.drafter.over(settings.llm), cache, masker
        self._calls_left = settings.rules.max_llm_calls
        self._stopped = "rules.max_llm_calls is spent"
        self.author = self._llm.model and f"llm:{self._llm.model}"
        """None where the team has no drafter."""
        self.notes: list[str] = []

    def _objection(self, question: Question, opinion: Opinion) -> str | None:
        tickets = (
            Ticket(
                event["customer"],
                read_context(event["context"], None).particulars,
                event["original"] or "",
                event["edited"] or "",
            )
            for event in question.events
        )
        vetting = Vetting(question.team_texts, tickets, self._masker)
        if opinion.reason and vetting.objection(opinion.reason):  # it may well name what one customer was told
            opinion.reason = None
        texts = (text for draft in opinion.rules for text in draft.fields.values())
        return next(filter(None, map(vetting.objection, texts)), None)

    def _opinions(self, questions: Sequence[Question]) -> list[Opinion | str]:
        """A text says why there is none."""
        model = CachedModel(connect(self._llm, Opinion.model_json_schema()), self._cache, _MAX_TOKENS)
        # By today's settings, should the tables be older.
        asked = [
            [system, user | {"content": self._masker.mask_one(user["content"])}]
            for system, user in (q.turns for q in questions)
        ]
        unasked = list(model.unanswered(asked).values())
        left_out, self._calls_left = unasked[self._calls_left :], max(0, self._calls_left - len(unasked))
        answers = iter(model.ask([turns for turns in asked if turns not in left_out]))
        opinions: list[Opinion | str] = []
        for question, turns in zip(questions, asked, strict=True):
            if turns in left_out:
                opinions.append(self._stopped)
            elif opinion := (answer := next(answers)).read_as(Opinion):
                opinions.append(self._objection(question, opinion) or opinion)
            else:
                opinions.append(answer.problem or "it wasn't the JSON that was asked for")
        return opinions

    def ask(self, questions: Sequence[Question]) -> list[Opinion | None]:
        """None where the answer can't be used, and a note then says why."""
        try:
            opinions = self._opinions(questions) if questions else []
        except UserError as error:
            self._calls_left, self._stopped = 0, str(error).rstrip(".")
            opinions = [self._stopped] * len(questions)
        for question, opinion in zip(questions, opinions, strict=True):
            if isinstance(opinion, str):
                self.notes.append(f"the LLM's answer on {question.subject} can't be used: {opinion}")
        return [None if isinstance(opinion, str) else opinion for opinion in opinions]
