"""What every language model here can do, and the cache in front of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from feedback_pipeline.contract.chat import Message
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.progress import track
from feedback_pipeline.storage.files import write_text
from feedback_pipeline.storage.place import Place

_FEW = 0.05

Conversation = list[Message]
Shape = TypeVar("Shape", bound=BaseModel)


class Answer(BaseModel, frozen=True):
    text: str = ""
    problem: str | None = None
    """Why it has no text. It quotes nothing."""
    has_failed: bool = False
    """The call broke, which says nothing about the prompt or the model."""
    is_refused: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None

    def read_as(self, shape: type[Shape]) -> Shape | None:
        """Its JSON object, whatever stands around that."""
        try:
            return shape.model_validate_json(self.text[self.text.find("{") : self.text.rfind("}") + 1])
        except ValidationError:
            return None


class Model(Protocol):
    name: str

    def identity(self, max_tokens: int) -> object:
        """All that decides an answer, besides the conversation."""

    def answer(self, conversations: Sequence[Conversation], max_tokens: int) -> Iterator[tuple[int, Answer]]:
        """Each answer as it comes, with its conversation's place."""


def cache_folder(place: Place) -> Path:
    return place.local / "cache" / "llm"


@dataclass
class CachedModel:
    """Each answer is stored as it comes, so work that is cut short goes on where it stopped."""

    model: Model
    folder: Path
    max_tokens: int
    _unstored: dict[Path, Answer] = field(default_factory=dict)

    def _file(self, conversation: Conversation) -> Path:
        return self.folder / f"{digest(self.model.identity(self.max_tokens), conversation)}.json"

    def unanswered(self, conversations: Sequence[Conversation]) -> dict[Path, Conversation]:
        """Those that would cost a call, each once."""
        files = {self._file(conversation): conversation for conversation in conversations}
        return {
            file: conversation
            for file, conversation in files.items()
            if file not in self._unstored and not file.exists()
        }

    def _fetch(self, pending: dict[Path, Conversation]) -> None:
        files, coming = list(pending), self.model.answer(list(pending.values()), self.max_tokens)
        for place, answer in track(coming, f"Asking {self.model.name}", len(pending)):
            if answer.problem:
                self._unstored[files[place]] = answer
            else:
                write_text(files[place], answer.model_dump_json())

    def ask(self, conversations: Sequence[Conversation]) -> list[Answer]:
        """Raises if the server is down. An answer with a problem isn't stored, so the next run asks again."""
        try:
            if pending := self.unanswered(conversations):
                self._fetch(pending)
        except UserError as error:
            # The few prompts that always break are all that a second run has left to ask, and so come in a row.
            if len(left := self.unanswered(conversations)) > _FEW * len(conversations):
                raise
            self._unstored |= dict.fromkeys(left, Answer(problem=str(error), has_failed=True))
        files = map(self._file, conversations)
        return [self._unstored.get(file) or Answer.model_validate_json(file.read_bytes()) for file in files]


def require_some(answers: Sequence[Answer], model: str) -> None:
    """One prompt may be refused for what it says. When all are, the fault is in the settings."""
    if answers and all(answer.problem for answer in answers):
        raise UserError(f"{model} gave no answer: {answers[0].problem}.")
