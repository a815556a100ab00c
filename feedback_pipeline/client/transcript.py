"""What a model was asked and what it said, read from OpenAI's and Anthropic's objects or from the same as dicts.

Neither SDK is imported. A reply is read alike whether it comes whole or as a stream of events.
"""

from typing import Any

from feedback_pipeline.contract import chat

# The counts that make up each column, under either API's names. Anthropic's `input_tokens` leaves out the cached ones.
_COUNTED = {
    "input_tokens": (("prompt_tokens",), ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")),
    "output_tokens": (("completion_tokens",), ("output_tokens",)),
    "cost": (("cost",),),
}
_TOOL_BLOCKS = ("tool_use", "function_call", "custom_tool_call")


def part(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def _tool_call(call_id: str | None, name: str | None, arguments: Any) -> dict[str, Any]:
    text = arguments if isinstance(arguments, str) else chat.to_json(arguments) if arguments else ""
    return {"id": call_id, "type": "function", "function": {"name": name or "", "arguments": text}}


def _call_in(block: Any) -> dict[str, Any]:
    arguments = part(block, "arguments") or part(block, "input")
    return _tool_call(part(block, "call_id") or part(block, "id"), part(block, "name"), arguments)


def _tool_turn(call_id: str | None, output: Any) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": output}


def _turns(item: Any) -> list[Any]:
    """One item of a request, as chat turns. Anthropic's API has tool calls and their results inside a turn's content.

    The Responses API has items without a role. Those that aren't a call or its result are left out.
    """
    if (kind := part(item, "type")) and not part(item, "role"):
        if kind in _TOOL_BLOCKS:
            return [{"role": "assistant", "tool_calls": [_call_in(item)]}]
        return [_tool_turn(part(item, "call_id"), part(item, "output"))] if kind.endswith("_call_output") else []
    blocks = content if isinstance(content := part(item, "content"), list) else []
    calls, results = ([b for b in blocks if part(b, "type") == kind] for kind in ("tool_use", "tool_result"))
    text = "".join(part(block, "text") or "" for block in blocks)
    if calls:
        return [{"role": "assistant", "content": text or None, "tool_calls": list(map(_call_in, calls))}]
    if results:
        outputs = [_tool_turn(part(block, "tool_use_id"), part(block, "content")) for block in results]
        return [*outputs, {"role": "user", "content": text}] if text else outputs
    return [item]


def turns_of(request: str | list[Any] | None) -> list[Any]:
    items = [{"role": "user", "content": request}] if isinstance(request, str) else request or []
    return [turn for item in items for turn in _turns(item)]


def with_system_prompt(request: str | list[Any] | None, prompt: Any) -> str | list[Any] | None:
    """The request as the collector takes it, led by `prompt` unless it has a system prompt of its own."""
    turns = turns_of(request)
    if prompt and isinstance(prompt, str | list) and not any(part(turn, "role") == "system" for turn in turns):
        return [{"role": "system", "content": chat.text_of({"content": prompt})}, *turns]
    return turns if isinstance(request, list) else request


def named_tools(tools: list[Any]) -> list[Any]:
    """A provider's own tool, such as web search, has a type and no name."""
    is_named = (not isinstance(tool, dict) or {"name", "tool_name", "function"} & set(tool) for tool in tools)
    return [
        tool if named else tool | {"name": part(tool.get("custom"), "name") or tool.get("type")}
        for tool, named in zip(tools, is_named, strict=True)
    ]


def _says_failed(piece: Any) -> bool:
    """As a response, an event, or the body of an error. A structured reply may have an `error` text of its own."""
    return (
        part(piece, "type") in ("error", "response.failed")
        or (part(piece, "object") == "response" and part(piece, "status") == "failed")
        or isinstance(part(part(piece, "error"), "message"), str)
    )


class Transcript:
    """One reply, gathered from a whole result or from each piece of a stream. A refusal is the reply's text."""

    def __init__(self) -> None:
        self.pieces = 0
        self.has_failed = False
        self.response: dict[str, Any] = {}
        """What the Responses API last said of it."""
        self.new_conversation: str | None = None
        self._texts: list[str] = []
        self._commentary: dict[object, list[str]] = {}
        self._calls: dict[object, Any] = {}
        self._model: dict[str, str] = {}
        self._counts: dict[str, float] = {}
        self._has_events = False

    @property
    def text(self) -> str:
        """Commentary on the way to an answer is the reply only where nothing else came."""
        if (text := "".join(self._texts)) or self._calls:
            return text
        return "\n".join(map("".join, self._commentary.values()))

    @property
    def is_waiting(self) -> bool:
        """It is a background response with no reply yet, or one that was cancelled."""
        if self.has_failed or (self._has_events and (self.text or not self.response.get("background"))):
            return False
        return self.response.get("status") in ("queued", "in_progress", "cancelled")

    @property
    def turn(self) -> dict[str, Any]:
        calls = {"tool_calls": list(self._calls.values())} if self._calls else {}
        return {"role": "assistant", "content": self.text} | calls

    @property
    def columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = dict(self._model)
        for column, spellings in _COUNTED.items():
            if names := next((names for names in spellings if names[0] in self._counts), None):
                columns[column] = sum(self._counts.get(name, 0) for name in names)
        said = {"original": self.text, "original_tool_calls": list(self._calls.values()) or None}
        return columns if self.has_failed else said | columns

    def add(self, piece: Any) -> None:
        self.pieces += 1
        self.has_failed |= _says_failed(piece)
        if isinstance(piece, str | None):
            self._texts.append(piece or "")
        elif isinstance(kind := part(piece, "type"), str) and self._add_event(kind, piece):
            self._has_events = True
        elif not self._has_events:  # a stream's other events repeat its text, or aren't shown to anyone
            self._add_whole(piece)

    def _add_whole(self, result: Any) -> None:
        self._add_usage(result)
        if (choices := part(result, "choices")) is not None:
            for first in (choice for choice in choices[:1] if not part(choice, "index")):
                self.has_failed |= part(first, "finish_reason") == "error"
                if (message := part(first, "message")) is not None:
                    self._add_message(message)
                else:
                    self._add_delta(part(first, "delta") or {"content": part(first, "text")})
        elif part(result, "object") == "response":
            self._add_response(result)
            for index, item in enumerate(part(result, "output") or ()):
                if part(item, "phase") == "commentary":
                    self._commentary[index] = [part(block, "text") or "" for block in part(item, "content")]
                elif part(item, "type") == "message":
                    self._add_message(item)
                elif part(item, "type") in _TOOL_BLOCKS:
                    self._calls[len(self._calls)] = _call_in(item)
        elif part(result, "object") == "conversation":
            self.new_conversation = part(result, "id")
        elif part(result, "role"):
            self._add_message(result)
            self._add_refusal(result)
        else:
            self._texts.append(
                chat.to_json(result.model_dump(mode="json") if hasattr(result, "model_dump") else result)
            )

    def _add_response(self, response: Any) -> None:
        names = ("id", "status", "background", "previous_response_id", "conversation")
        self.response = {name: part(response, name) for name in names}

    def _add_message(self, message: Any) -> None:
        content = part(message, "content")
        if isinstance(content, list) and all(part(block, "type") for block in content):
            for block in content:
                self._texts.append(part(block, "text") or part(block, "refusal") or "")
                if part(block, "type") in _TOOL_BLOCKS:
                    self._calls[len(self._calls)] = _call_in(block)
        else:
            self._texts.append(chat.text_of({"content": content}) or part(message, "refusal") or "")
        for call in part(message, "tool_calls") or ():
            inner = part(call, "function") or part(call, "custom")
            arguments = part(inner, "arguments") or part(inner, "input")
            logged = _tool_call(part(call, "id"), part(inner, "name"), arguments) if inner else call
            self._calls[len(self._calls)] = logged

    def _add_refusal(self, ending: Any) -> None:
        """Anthropic's may have no text but its explanation."""
        if part(ending, "stop_reason") == "refusal" and not self.text:
            self._texts.append(part(part(ending, "stop_details"), "explanation") or "")

    def _add_delta(self, delta: Any) -> None:
        self._texts.append(chat.text_of({"content": part(delta, "content")}) or part(delta, "refusal") or "")
        for piece in part(delta, "tool_calls") or ():
            call = self._calls.setdefault(part(piece, "index"), _tool_call(part(piece, "id"), "", ""))
            for name in ("name", "arguments"):
                call["function"][name] += part(part(piece, "function"), name) or ""

    def _add_event(self, kind: str, event: Any) -> bool:
        """False for a kind that neither SDK begins a stream with or says anything in."""
        if kind == "chunk" and part(event, "chunk") is not None:  # OpenAI's chat.completions.stream()
            self._add_whole(part(event, "chunk"))
        elif kind in ("response.output_text.delta", "response.refusal.delta"):
            self._commentary.get(part(event, "output_index"), self._texts).append(part(event, "delta"))
        elif kind == "response.output_item.added" and part(part(event, "item"), "phase") == "commentary":
            self._commentary[part(event, "output_index")] = []
        elif kind == "response.output_item.done" and part(item := part(event, "item"), "type") in _TOOL_BLOCKS:
            self._calls[part(event, "output_index")] = _call_in(item)
        elif kind.startswith("response."):
            if response := part(event, "response"):
                self._add_usage(response)
                self._add_response(response)
        elif kind in ("message_start", "message_delta"):  # Anthropic's, from here on
            self._add_usage(part(event, "message") or event)
            self._add_refusal(part(event, "delta"))
        elif kind == "content_block_start" and part(block := part(event, "content_block"), "type") in _TOOL_BLOCKS:
            self._calls[part(event, "index")] = _tool_call(part(block, "id"), part(block, "name"), "")
        elif kind == "content_block_delta":
            self._texts.append(part(delta := part(event, "delta"), "text") or "")
            if call := self._calls.get(part(event, "index")):
                call["function"]["arguments"] += part(delta, "partial_json") or ""
        else:
            return False
        return True

    def _add_usage(self, result: Any) -> None:
        if (model := part(result, "model")) and isinstance(model, str):
            self._model = {"model": model}
        if usage := part(result, "usage"):
            given = {
                name: part(usage, name) for spellings in _COUNTED.values() for names in spellings for name in names
            }
            self._counts |= {name: value for name, value in given.items() if isinstance(value, int | float)}
