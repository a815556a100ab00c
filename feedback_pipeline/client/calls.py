"""One captured call: what is known of it so far, and which call a thread or task is inside."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from feedback_pipeline.client.assignment import Assignment
from feedback_pipeline.client.transcript import Transcript
from feedback_pipeline.client.validators import Validator
from feedback_pipeline.client.warning import harmless, warn_once


@dataclass
class AssistantCall:
    message_id: str
    send: Callable[["AssistantCall", bool], None]
    """Logs it. The flag says whether its reply was read to the end."""
    validators: Sequence[Validator] = ()
    event: dict[str, Any] = field(default_factory=dict)
    assignment: Assignment = field(default_factory=Assignment)
    transcript: Transcript = field(default_factory=Transcript)
    fired: tuple[str, ...] | None = None
    """The rules whose fixes changed its reply. None until it asks for them."""
    knows_release: bool = False
    """It has asked which release is to serve it."""
    lacks_rules: bool = False
    """Its release's encoder wasn't ready, so its reply is no sample of that release."""
    turns: list[Any] | None = field(default_factory=list)
    """What it was asked, without `instructions`, which a later call doesn't inherit. None if some are unknown."""
    instructions: Any = None
    link: str | None = None
    """The response or the conversation that it goes on from."""
    has_ended: bool = False

    def take_over(self, first: "AssistantCall") -> None:
        """This call has fetched the response that `first` left running in the background."""
        self.event = self.event | {"context": None} | first.event
        self.message_id = self.event.get("message_id", first.message_id)
        self.validators = self.validators or first.validators
        self.assignment, self.knows_release, self.lacks_rules = first.assignment, first.knows_release, first.lacks_rules
        self.turns, self.link = first.turns, first.link

    def record_fixes(self, rule_ids: tuple[str, ...]) -> None:
        self.fired = tuple(dict.fromkeys((*(self.fired or ()), *rule_ids)))

    def hear(self, piece: Any) -> None:
        with harmless():  # a reply that can't be read still counts as shown
            self.transcript.add(piece)

    def end(self, is_whole: bool) -> None:
        """A reader who stops early has still seen the pieces so far."""
        if (is_whole or self.transcript.pieces or self.transcript.has_failed) and not self.has_ended:
            self.has_ended = True
            with harmless():
                self.send(self, is_whole)


running: ContextVar[AssistantCall | None] = ContextVar("feedback_pipeline_call", default=None)


class Inside:
    """Around the assistant's own code. An error there fails the call, and goes on untouched."""

    def __init__(self, call: AssistantCall) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._token = running.set(self._call)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        running.reset(self._token)
        if isinstance(error, Exception) and not isinstance(error, CancelledError):
            self._call.transcript.has_failed = True
            self._call.end(is_whole=False)


@dataclass
class _Latest:
    message_id: str
    is_stale: bool = False


_latest: ContextVar[_Latest | None] = ContextVar("feedback_pipeline_latest", default=None)


def remember(message_id: str) -> None:
    """A thread or task works on a copy of its parent's context, but shares this record, and so can mark it stale."""
    if (latest := _latest.get()) and latest.message_id != message_id:
        latest.is_stale = True
    _latest.set(_Latest(message_id))


def last_id() -> str | None:
    if (latest := _latest.get()) and not latest.is_stale:
        return latest.message_id
    warn_once("client.last_id is None: the latest call wasn't made in this thread or task. Use client.id_of(result).")
    return None
