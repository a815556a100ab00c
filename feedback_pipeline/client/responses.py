"""What OpenAI's Responses API keeps on its server, as far as this client has seen it: earlier turns, and calls that
are still running in the background."""

import json
import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from feedback_pipeline.client.calls import AssistantCall
from feedback_pipeline.client.sender import encoded
from feedback_pipeline.client.transcript import part, with_system_prompt

MAX_BYTES = 32_000_000
_ENTRY_BYTES = 1000
_CONVERSATION = "conv_"


class _Seen(NamedTuple):
    message_id: str
    turns: bytes | None = None
    """As JSON, up to and with its reply. None if some are unknown."""
    waiting: AssistantCall | None = None


def link_in(source: Any) -> str | None:
    """The response or the conversation that a call's arguments, or its response, go on from."""
    conversation = part(named := part(source, "conversation"), "id") or named
    if isinstance(conversation, str) and conversation.startswith(_CONVERSATION):  # an assistant may have its own too
        return conversation
    return previous if isinstance(previous := part(source, "previous_response_id"), str) and previous else None


class Responses:
    """Past `MAX_BYTES`, the oldest are forgotten."""

    def __init__(self) -> None:
        self._seen: OrderedDict[str, tuple[_Seen, int]] = OrderedDict()
        self._bytes, self._lock = 0, threading.RLock()

    def _find(self, name: str) -> _Seen | None:
        return self._seen.get(name, (None, 0))[0]

    def _forget(self, name: str) -> None:
        with self._lock:
            self._bytes -= self._seen.pop(name, (None, 0))[1]

    def _keep(self, name: str, seen: _Seen) -> None:
        size = _ENTRY_BYTES + len(encoded(seen.waiting.event) if seen.waiting else seen.turns or b"")
        with self._lock:
            self._forget(name)
            self._seen[name], self._bytes = (seen, size), self._bytes + size
            while self._bytes > MAX_BYTES:
                self._forget(next(iter(self._seen)))

    def follow(self, call: AssistantCall, source: Any) -> None:
        """A call that goes on from earlier turns gets them in its context, or else has no context."""
        if call.link or not (link := link_in(source)):
            return
        call.link, seen = link, self._find(link)
        if link.startswith(_CONVERSATION):  # what it holds is unknown until this call has ended well
            self._forget(link)
        call.turns = [*json.loads(seen.turns), *(call.turns or ())] if seen and seen.turns else None
        call.event["context"] = call.turns and with_system_prompt(call.turns, call.instructions)

    def settle(self, call: AssistantCall, is_whole: bool) -> bool:
        """Take note of a call that has ended. False if there is nothing to log: no reply yet, or no new one."""
        transcript = call.transcript
        if transcript.new_conversation:
            self._keep(transcript.new_conversation, _Seen(call.message_id, encoded(call.turns)))
            return False
        if not isinstance(name := part(transcript.response, "id"), str):
            return True
        seen = self._find(name)
        if seen and seen.waiting:
            call.take_over(seen.waiting)
        elif call.turns == [] or call.event.get("context") == name:  # it was retrieved, not asked for
            call.turns = call.event["context"] = None
            if seen:
                call.message_id = seen.message_id
                return False
        else:
            self.follow(call, transcript.response)
        if transcript.is_waiting:
            self._keep(name, _Seen(call.message_id, waiting=call))
            return False
        is_known = is_whole and call.turns and not transcript.has_failed
        seen = _Seen(call.message_id, encoded([*(call.turns or ()), transcript.turn]) if is_known else None)
        self._keep(name, seen)
        if call.link and call.link.startswith(_CONVERSATION):
            self._keep(call.link, seen)
        return True
