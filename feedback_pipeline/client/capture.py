"""Capturing an assistant's calls, and attaching feedback to them. Nothing here raises into the assistant."""

import functools
import hashlib
import inspect
import os
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar, cast, overload
from urllib.parse import quote
from uuid import uuid4

from feedback_pipeline.client import calls
from feedback_pipeline.client.assignment import Assignment
from feedback_pipeline.client.calls import AssistantCall, Inside, running
from feedback_pipeline.client.fixing import Fixed
from feedback_pipeline.client.recording import StandIn, stand_in
from feedback_pipeline.client.releases import START_SECONDS, Releases, Request
from feedback_pipeline.client.responses import Responses, link_in
from feedback_pipeline.client.sender import Sender
from feedback_pipeline.client.sources import own_folder
from feedback_pipeline.client.transcript import named_tools, turns_of, with_system_prompt
from feedback_pipeline.client.validators import Validator
from feedback_pipeline.client.warning import harmless, warn_once
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.event import DEFAULT_AGENT

F = TypeVar("F", bound=Callable[..., Any])

_REQUEST_NAMES = ("messages", "request", "prompt", "question", "query", "input")
_PROMPT_NAMES = ("system", "instructions")
_NO_REQUEST = ("response_id", "include")  # of a call that retrieves a response
_OURS = ("user_id", "session_id", "message_id", "user_role", "retrieved")
_COPIED = (*_OURS, "tools", "model")


class Reply(Fixed):
    """A captured function's text, with the id to attach feedback to."""

    message_id: str


def _asked(given: dict[str, Any]) -> tuple[str | list[Any] | None, Any]:
    """The request and the system prompt among a call's arguments."""
    given = given | ({"messages": list(turns)} if isinstance(turns := given.get("messages"), tuple) else {})
    link = link_in(given)
    texts = {name: value for name, value in given.items() if isinstance(value, str | list) and value != link}
    asked = [texts[name] for name in _REQUEST_NAMES if name in texts]
    asked += [value for name, value in texts.items() if name not in (*_COPIED, *_PROMPT_NAMES, *_NO_REQUEST)]
    prompt = next((texts[name] for name in _PROMPT_NAMES if name in texts), None)
    return (asked[0], prompt) if asked else (prompt, None)


def _columns(given: dict[str, Any]) -> dict[str, Any]:
    """What a call's arguments say. Lists are copied, since the caller goes on to append the reply to them."""
    columns = {name: given.get(name) for name in _COPIED} | {"context": with_system_prompt(*_asked(given))}
    columns["model"] = columns["model"] if isinstance(columns["model"], str) else None  # it may be the model itself
    columns["tools"] = named_tools(columns["tools"]) if isinstance(columns["tools"], list) else columns["tools"] or None
    return {
        name: list(value) if isinstance(value, list) else value for name, value in columns.items() if value is not None
    }


def _warn_of_unserved_parts(call: AssistantCall) -> None:
    """An assistant that leaves out part of its release makes a test compare the control with itself."""
    if (release := call.assignment.release) is None:
        return
    if release.fixes and call.fired is None and call.transcript.text:
        warn_once("This release has fixes, and a reply went out without them. Return client.fix(…).")
    if call.knows_release:
        return
    if release.model and release.model != call.event.get("model"):
        warn_once("This release names a model, and a call never asked for it. Call client.model(…).")
    if release.system_prompt and "base_prompt" not in call.event:
        warn_once("This release has a system prompt, and a call never asked for it. Use client.inject(…).")


class Client:
    """One assistant's link to the collector. `releases` is a path or URL, if not the collector's own.

    Making one waits up to `wait_seconds` for the release's encoder, if a rule has a scope. No call ever does.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8400",
        agent_id: str = DEFAULT_AGENT,
        *,
        token: str | None = None,
        releases: str | os.PathLike[str] | None = None,
        spool: str | os.PathLike[str] | None = None,
        wait_seconds: float = START_SECONDS,
    ) -> None:
        url, token = url.rstrip("/"), token or os.environ.get("FEEDBACK_WRITE_TOKEN")
        default_spool = own_folder() / "spool" / hashlib.sha256(url.encode()).hexdigest()[:12]
        self._agent_id, self._sender = agent_id, Sender(f"{url}/feedback", token, Path(spool or default_spool))
        source = releases or f"{url}/releases/{quote(agent_id, safe='')}.json"
        self.releases = Releases(source, token, wait_seconds=wait_seconds)
        self._ids: dict[int, str] = {}
        self._responses = Responses()

    def feedback(self, message_id: str | None, **columns: Any) -> None:
        """Send an event about a captured reply, such as `edited="…"`, `rating="down"` or `tags=[…]`."""
        stamp = {"event_id": uuid4().hex, "timestamp": datetime.now(UTC), "agent_id": self._agent_id}
        self._sender.put(stamp | {"message_id": message_id} | columns)

    def flush(self) -> bool:
        """Send everything now. False if events wait on disk, or if any was dropped since the last flush."""
        return self._sender.flush()

    @property
    def dropped(self) -> int:
        """How many events this process has lost: to a full spool or a disk's error, or for not being JSON."""
        return self._sender.dropped

    def close(self) -> None:
        """Flush, and stop sending. A process that simply ends flushes by itself."""
        self._sender.close()

    def id_of(self, result: object) -> str | None:
        """The id of what a captured call returned: text, a stream or an SDK's object, from any thread or task.

        A dict or a list can't carry one. For those, choose the id yourself and pass it as `message_id`.
        """
        return result.message_id if isinstance(result, Reply | StandIn) else self._ids.get(id(result))

    @property
    def last_id(self) -> str | None:
        """The id of the latest captured call in this thread or task. None once one that it started has made a call."""
        return calls.last_id()

    def _assignment(self) -> Assignment:
        if call := running.get():
            return call.assignment
        if (file := self.releases.current()).test:
            warn_once("A test is running, and a request got the live release since it was outside a captured call.")
        return Assignment(file.live)

    @property
    def assignment(self) -> Assignment:
        """Inside a captured call: the release that is to serve it."""
        if call := running.get():
            call.knows_release = True
        return self._assignment()

    def model(self, default: str) -> str:
        """The hosted model that this user's release names, or else `default`."""
        release = self.assignment.release
        return (release and release.model) or default

    def inject(self, request: Request, base_prompt: str) -> str:
        """The release's system prompt, or else `base_prompt`, with the matching rules, whose ids are recorded."""
        injection = self.releases.inject(request, base_prompt, self._assignment())
        if call := running.get():
            call.event |= {"rule_ids": injection.rule_ids, "base_prompt": injection.prompt}
            call.lacks_rules |= not injection.is_complete
        return injection.text

    def rewrite(self, request: str, reply: str, complete: Callable[[list[chat.Message]], str]) -> str:
        """The reply, revised by `complete` to follow the matching rules, whose ids are recorded."""
        injection = self.releases.rewrite(request, reply, complete, self._assignment())
        if call := running.get():
            call.event["rule_ids"] = injection.rule_ids
            call.lacks_rules |= not injection.is_complete
        return injection.text

    def fix(self, request: Request, reply: str) -> Fixed:
        """The reply after this user's fixes. Return it from the captured call, which records the ids that fired."""
        fixed = self.releases.fix(request, reply, self._assignment())
        if call := running.get():
            call.record_fixes(getattr(fixed, "rule_ids", ()))
        elif isinstance(reply, Reply):
            warn_once("client.fix got a reply that is already logged as shown. Call it inside the captured function.")
        return fixed

    @overload
    def fix_stream(self, request: Request, pieces: Iterable[str | None]) -> Iterator[str]: ...
    @overload
    def fix_stream(self, request: Request, pieces: AsyncIterable[str | None]) -> AsyncIterator[str]: ...
    def fix_stream(self, request: Request, pieces: Any) -> Any:
        """`fix` for a plain or async stream of text, a sentence behind it."""
        call = running.get()
        fired = call.record_fixes if call else lambda _: None
        return self.releases.fix_stream(request, pieces, self._assignment(), fired)

    def _begin(self, given: Callable[[], dict[str, Any]], validators: Sequence[Validator]) -> AssistantCall:
        call = AssistantCall(uuid4().hex, self._send, validators)
        with harmless():
            call.event = _columns(arguments := given())
            call.message_id = call.event.get("message_id", call.message_id)
            call.assignment = self.releases.assign(call.event.get("user_id"), call.event.get("session_id"))
            request, call.instructions = _asked(arguments)
            call.turns = turns_of(request)
            self._responses.follow(call, arguments)
        calls.remember(call.message_id)
        return call

    def _send(self, call: AssistantCall, is_whole: bool) -> None:
        with harmless():
            if not self._responses.settle(call, is_whole):
                return
        event = call.event | call.transcript.columns
        event.pop("message_id", None)
        event |= {} if call.lacks_rules else call.assignment.exposure
        if call.fired:
            event["rule_ids"] = tuple(dict.fromkeys((*event.get("rule_ids", ()), *call.fired)))
        # Training sees the prompt without its rules, so that an adapter learns to do without them.
        if (prompt := event.pop("base_prompt", None)) and call.turns is not None:
            event["context"] = with_system_prompt(event.get("context"), prompt)
        if call.transcript.has_failed:
            self.feedback(call.message_id, feedback_type="failed", **event)
            return
        _warn_of_unserved_parts(call)
        self.feedback(call.message_id, feedback_type="shown", **event)
        for check in call.validators if is_whole else ():
            with harmless():
                if (finding := check(event["original"])) is False or (finding and finding is not True):
                    tags, comment = [getattr(check, "__name__", "validator")], finding or None
                    self.feedback(call.message_id, source="auto_validator", tags=tags, comment=comment)

    async def _awaited(self, call: AssistantCall, pending: Awaitable[Any]) -> Any:
        with Inside(call):
            result = await pending
        return self._finished(call, result)

    def _finished(self, call: AssistantCall, result: Any) -> Any:
        calls.remember(call.message_id)  # it may have made a captured call of its own
        if inspect.iscoroutine(result):  # the SDKs' async `create` is a plain function that returns one
            return self._awaited(call, result)
        if (stream := stand_in(call, result)) is not None:
            return stream
        call.hear(result)
        call.end(is_whole=True)
        calls.remember(call.message_id)  # a response that it retrieved has the id of the call that asked for it
        if type(result) in (str, Fixed, Reply):
            result = Reply(result)
            result.message_id, result.rule_ids = call.message_id, call.fired or ()
        else:
            with suppress(TypeError):  # not every object can be weakly referred to
                weakref.finalize(result, self._ids.pop, id(result), None)
                self._ids[id(result)] = call.message_id
        return result

    @overload
    def capture(self, function: F) -> F: ...
    @overload
    def capture(self, *, validators: Sequence[Validator] = ()) -> Callable[[F], F]: ...
    def capture(self, function: F | None = None, *, validators: Sequence[Validator] = ()) -> F | Callable[[F], F]:
        """Log each call of a plain, async or streaming function as a `shown` event, with its arm and rules.

        A call that raises, or whose response says that it failed, is logged as `failed`.
        The request is its first text or list of messages. Arguments called `user_id`, `session_id`, `message_id`,
        `user_role`, `retrieved`, `tools` and `model` are logged under those names, and so is a completion's usage.
        The first five can be passed even to a function that doesn't take them, such as an SDK's own.
        """
        if function is None:
            return lambda later: self._captured(later, validators)
        return self._captured(function, validators)

    def _captured(self, function: F, validators: Sequence[Validator]) -> F:
        signature = inspect.signature(function)
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
        only_ours = [] if takes_any else [name for name in _OURS if name not in signature.parameters]

        def begin(args: Any, kwargs: dict[str, Any]) -> AssistantCall:
            ours = {name: kwargs.pop(name) for name in only_ours if name in kwargs}
            return self._begin(lambda: signature.bind(*args, **kwargs).arguments | kwargs | ours, validators)

        def plain(*args: Any, **kwargs: Any) -> Any:
            with Inside(call := begin(args, kwargs)):
                result = function(*args, **kwargs)
            return self._finished(call, result)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with Inside(call := begin(args, kwargs)):
                result = await function(*args, **kwargs)
            return self._finished(call, result)

        return cast(F, functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain))
