"""Following a release file, and applying its rules and fixes."""

import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

from feedback_pipeline.client.assignment import Assignment, assign
from feedback_pipeline.client.fixing import Fixed, Fixer
from feedback_pipeline.client.injection import Injection, Selector, rewrite_turns, with_rules
from feedback_pipeline.client.loading import EncoderLoader
from feedback_pipeline.client.sources import FileSource, UrlSource
from feedback_pipeline.client.streams import Fired, fixed_async_stream, fixed_stream
from feedback_pipeline.client.warning import log, warn_once
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.release import Release, ReleaseFile, Rule

START_SECONDS = 10

Request = str | list[chat.Message]
Id = str | int | None


class Releases:
    """Follows a release file, at a path or a URL, so that a promotion or rollback needs no restart.

    While the file is missing or unreadable, the last good one serves. Nothing here raises into the assistant.
    Making one waits up to `wait_seconds` for the release's encoder, if a rule has a scope. No request ever does.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        token: str | None = None,
        refresh_seconds: float = 15,
        wait_seconds: float = START_SECONDS,
    ) -> None:
        self._name = os.fspath(path)
        is_url = self._name.startswith(("http://", "https://"))
        self._source = UrlSource(self._name, token, refresh_seconds) if is_url else FileSource(Path(path))
        self._file = ReleaseFile(agent_id="")
        self._selectors: dict[int, tuple[Release, Selector]] = {}
        self._encoders = EncoderLoader(self._source.encoder_folder)
        self._assigned: ContextVar[tuple[Id, Id] | None] = ContextVar("feedback_pipeline_assigned", default=None)
        self.ready(wait_seconds)

    def current(self) -> ReleaseFile:
        try:
            if file := self._source.newer():
                self._file, self._selectors = file, {}
                for encoder in file.encoders:
                    self._encoders.get(encoder)
        except (OSError, ValueError, RuntimeError) as error:
            log.warning("Can't read the release file %s: %s", self._name, error)
        return self._file

    def ready(self, wait_seconds: float = 0) -> bool:
        """Whether every rule in the file can be matched. A new encoder loads in the background."""
        encoders, until = self.current().encoders, time.monotonic() + wait_seconds
        return all(self._encoders.get(encoder, until - time.monotonic()) for encoder in encoders)

    def assign(self, user_id: Id, session_id: Id = None) -> Assignment:
        """Which release serves this user. Pass it to `inject`, `rewrite` and `fix`, and log its `exposure`."""
        self._assigned.set((user_id, session_id))
        return assign(self.current(), user_id, session_id)

    def _release(self, assignment: Assignment | None) -> Release | None:
        """Without an assignment, that of whoever this thread or task last assigned."""
        if assignment:
            return assignment.release
        file, ids = self.current(), self._assigned.get()
        if ids is None and file.test:
            warn_once("A test is running, and a request got the live release for want of an assignment. Pass one.")
        return assign(file, *ids).release if ids else file.live

    def _rules(self, request: Request, release: Release | None) -> tuple[list[Rule], bool]:
        """Those that match, and whether all of the release's could be tried."""
        if release is None or not release.rules:
            return [], True
        try:
            asked = request if isinstance(request, str) else chat.request_of(request)
            if (known := self._selectors.get(id(release))) is None:
                encode = self._encoders.get(release.encoder) if release.encoder and release.has_scopes else str
                if encode is None:
                    unscoped = tuple(rule for rule in release.rules if not rule.scopes)
                    return Selector(release.model_copy(update={"rules": unscoped}), str).select(asked), False
                known = self._selectors[id(release)] = release, Selector(release, encode)
            return known[1].select(asked), True
        except Exception as error:
            log.warning("Serving without the rules of %s: %r", release.release_id, error)
            return [], False

    def inject(self, request: Request, base_prompt: str, assignment: Assignment | None = None) -> Injection:
        """The release's system prompt, or else `base_prompt`, with the rules that match the request.

        A `base_prompt` that was built around the release's own is kept.
        """
        release = self._release(assignment)
        released = release.system_prompt if release else None
        prompt = released if released and released not in (base_prompt or "") else base_prompt
        rules, is_complete = self._rules(request, release)
        text = with_rules(prompt, [rule.text for rule in rules])
        return Injection(text, tuple(rule.rule_id for rule in rules), prompt, is_complete)

    def rewrite(
        self,
        request: str,
        reply: str,
        complete: Callable[[list[chat.Message]], str],
        assignment: Assignment | None = None,
    ) -> Injection:
        """The reply, revised by `complete` to follow the matching rules: for a prompt that can't be changed."""
        rules, is_complete = self._rules(request, self._release(assignment))
        unrevised = Injection(reply, is_complete=is_complete)
        if rules:
            try:
                if revised := complete(rewrite_turns(request, reply, [rule.text for rule in rules])).strip():
                    return replace(unrevised, text=revised, rule_ids=tuple(rule.rule_id for rule in rules))
            except Exception as error:
                log.warning("Serving a reply without its rewrite: %s", type(error).__name__)
        return unrevised

    def _fixer(self, request: Request, assignment: Assignment | None) -> Fixer:
        release = self._release(assignment)
        try:
            asked = request if isinstance(request, str) else chat.request_of(request)
        except (KeyError, TypeError):  # few fixes look at the request, so the rest can go on without it
            asked = ""
        return Fixer(release.fixes if release else (), asked)

    def fix(self, request: Request, reply: str, assignment: Assignment | None = None) -> Fixed:
        """The reply after the fixes of this user's release, and which fired.

        A reply that isn't text, such as the None beside a tool call, comes back as it is.
        """
        if not isinstance(reply, str):
            return reply
        try:
            return self._fixer(request, assignment).whole(reply)
        except Exception as error:
            log.warning("Serving a reply without its fixes: %s", type(error).__name__)
            return Fixed(reply)

    @overload
    def fix_stream(
        self, request: Request, pieces: Iterable[str | None], assignment: Assignment | None = ..., fired: Fired = ...
    ) -> Iterator[str]: ...
    @overload
    def fix_stream(
        self,
        request: Request,
        pieces: AsyncIterable[str | None],
        assignment: Assignment | None = ...,
        fired: Fired = ...,
    ) -> AsyncIterator[str]: ...
    def fix_stream(
        self, request: Request, pieces: Any, assignment: Assignment | None = None, fired: Fired = lambda _: None
    ) -> Any:
        """`fix` for a plain or async stream of text, a sentence behind it. `fired` is told the rules' ids so far."""
        stream = fixed_async_stream if isinstance(pieces, AsyncIterable) else fixed_stream
        return stream(pieces, self._fixer(request, assignment), fired)
