"""Stand-ins for a stream that record what is read from it, and are otherwise the stream itself."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from typing import Any, Self

from feedback_pipeline.client.calls import AssistantCall, Inside
from feedback_pipeline.client.transcript import part

# The SDKs' helpers that read a stream to its end. They would read it past the recording.
_DRAINING = ("until_done", "get_final_")


def _text_in(event: Any) -> str | None:
    """As Anthropic's `text_stream` gives it."""
    return part(part(event, "delta"), "text") if part(event, "type") == "content_block_delta" else None


def _recorded(call: AssistantCall, stream: Iterator[Any]) -> Generator[Any, None, None]:
    is_whole = False
    try:
        while True:
            with Inside(call):
                piece = next(stream, call)
            if is_whole := piece is call:
                return
            call.hear(piece)
            yield piece
    finally:  # also when a reader simply drops the stream
        call.end(is_whole)
        getattr(stream, "close", lambda: None)()


async def _close_async(stream: Any) -> None:
    if close := getattr(stream, "aclose", None) or getattr(stream, "close", None):
        await close()


async def _recorded_async(call: AssistantCall, stream: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
    is_whole = False
    try:
        while True:
            with Inside(call):
                piece = await anext(stream, call)
            if is_whole := piece is call:
                return
            call.hear(piece)
            yield piece
    finally:
        call.end(is_whole)
        await _close_async(stream)


class StandIn:
    def __init__(self, call: AssistantCall, wrapped: Any) -> None:
        self._call, self._wrapped = call, wrapped

    @property
    def message_id(self) -> str:
        return self._call.message_id

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_wrapped"), name)


class Stream(StandIn):
    def __init__(self, call: AssistantCall, stream: Iterator[Any]) -> None:
        super().__init__(call, stream)
        self._pieces = _recorded(call, stream)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._pieces)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pieces.close()
        getattr(self._wrapped, "close", lambda: None)()  # a generator that was never started has no `finally`

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name == "text_stream":
            return (text for event in self if (text := _text_in(event)) is not None)

        def drained() -> Any:
            for _ in self:
                pass
            return found()

        return drained if name.startswith(_DRAINING) else found


class AsyncStream(StandIn):
    def __init__(self, call: AssistantCall, stream: AsyncIterator[Any]) -> None:
        super().__init__(call, stream)
        self._pieces = _recorded_async(call, stream)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._pieces)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._pieces.aclose()
        await _close_async(self._wrapped)

    close = aclose

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name == "text_stream":
            return (text async for event in self if (text := _text_in(event)) is not None)

        async def drained() -> Any:
            async for _ in self:
                pass
            return await found()

        return drained if name.startswith(_DRAINING) else found


class StreamManager(StandIn):
    """What an SDK's `.stream()` returns. The request is made when its `with` block begins."""

    def __enter__(self) -> Stream:
        with Inside(self._call):
            return Stream(self._call, self._wrapped.__enter__())

    def __exit__(self, *error: object) -> Any:
        self._call.end(is_whole=False)
        return self._wrapped.__exit__(*error)

    async def __aenter__(self) -> AsyncStream:
        with Inside(self._call):
            return AsyncStream(self._call, await self._wrapped.__aenter__())

    async def __aexit__(self, *error: object) -> Any:
        self._call.end(is_whole=False)
        return await self._wrapped.__aexit__(*error)


def stand_in(call: AssistantCall, result: Any) -> StandIn | None:
    """None for a result that is already whole."""
    if isinstance(result, Iterator):
        return Stream(call, result)
    if isinstance(result, AsyncIterator):
        return AsyncStream(call, result)
    return StreamManager(call, result) if type(result).__name__.endswith("StreamManager") else None
