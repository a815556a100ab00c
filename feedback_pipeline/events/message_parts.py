"""One part of a message, as any SDK logs it: some text, a call of a tool, or what a tool returned."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedback_pipeline.contract.tools import Call, call_of
from feedback_pipeline.events.fields import BadRow, json_text


class UnknownShape(BadRow):
    """A message or a part that no SDK which we know writes."""


class ToolUse(NamedTuple):
    id: str | None
    call: Call


class ToolResult(NamedTuple):
    id: str | None
    name: str | None
    text: str


Part = str | ToolUse | ToolResult

_MARKERS = {
    **dict.fromkeys(("image", "image_url", "input_image", "image_file", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio", "output_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
    **dict.fromkeys(("file", "input_file", "document", "document_url", "container_upload", "text_plain"), "file"),
    **dict.fromkeys(("blob", "uri", "media", "binary", "inline_data", "file_data", "component"), "file"),
}
# What the model thought, and an SDK's bookkeeping: neither is part of what was said.
_UNSAID = re.compile(
    r"(?:redacted_)?(?:reasoning|thinking).*|thought.*|step_(?:start|finish)|source(?:_url|_document)?|data_.+"
    r"|item_reference|compaction.*|cache_point|citation|mcp_list_tools|.+_approval_(?:request|response)"
    r"|additional_tools|configuration_update|current_time_reminder|invalid_tool_call"
)
_RESULT = re.compile(
    r"(?:.+_)?tool_(?:result|return|response)|.+_call_(?:output|response)|function_(?:response|result)"
)
_USE = re.compile(r"(?:.+_)?(?:tool_use|call)|function")
# Gemini and Bedrock give a part no type: its one key says what it is.
_KEYED = ("function_call", "function_response", "tool_use", "tool_result", "reasoning_content", "cache_point")
_KEYED_CODE = {"executable_code": "code", "code_execution_result": "output"}
_HOLDING_PARTS = ("content", "parts", "kwargs", "data")  # the last two are LangChain's wrappers
_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "id")
_NAME = re.compile(r"[A-Za-z][A-Za-z_.-]{0,39}")


def snake_case(name: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", str(name)).lower()


def fields_of(given: dict[str, Any]) -> dict[str, Any]:
    """Under one spelling, and without the nulls that SDKs write for every field that they didn't use."""
    return {snake_case(key): value for key, value in given.items() if value is not None}


def unknown(what: str, given: Any) -> UnknownShape:
    """Names the shape by its type or keys, and only by those that can't be someone's words or number."""
    if not isinstance(given, dict):
        return UnknownShape(f"has {what} that is neither text nor an object")
    if _NAME.fullmatch(kind := str(given.get("type") or "")):
        return UnknownShape(f'has {what} of the unknown type "{kind}"')
    keys = [key for key in list(given)[:6] if _NAME.fullmatch(str(key))]
    return UnknownShape(f"has {what} of an unknown shape, with the keys {{{', '.join(keys)}}}")


def id_of(part: dict[str, Any]) -> str | None:
    found = next((part[key] for key in _ID_KEYS if part.get(key)), None)
    return None if found is None else str(found[-1] if isinstance(found, list) else found)


def _is_commentary(item: Any) -> bool:
    """OpenAI marks a message, LangChain a part, and Vercel a part's metadata."""
    if not isinstance(item, dict):
        return False
    metadata = item.get("providerMetadata") or item.get("providerOptions")
    return item.get("phase") == "commentary" or (isinstance(metadata, dict) and _is_commentary(metadata.get("openai")))


def without_commentary(value: Any) -> Any:
    """Messages, without what the model said on the way to its answer."""
    if isinstance(value, list):
        return [without_commentary(item) for item in value if not _is_commentary(item)]
    if isinstance(value, dict):
        return value | {key: without_commentary(value[key]) for key in _HOLDING_PARTS if key in value}
    return value


def result_text(value: Any) -> str:
    """A tool returns parts, or any JSON at all."""
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # Vercel's wrapper
        value = value["value"]
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and value and all(map(_is_text_or_media, value)):
        return "\n".join(part for item in value for part in parts_of(item) if isinstance(part, str))
    return json_text(value)


def _is_text_or_media(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if item.get("type") in ("text", "input_text", "output_text") or item.keys() == {"text"}:
        return isinstance(item.get("text"), str)
    return snake_case(item.get("type")) in _MARKERS and not item.keys().isdisjoint(("source", "data", "image_url"))


def _result(part: dict[str, Any]) -> ToolResult:
    value = next((part[key] for key in ("output", "result", "response", "content") if key in part), None)
    name = part.get("tool_name") or part.get("name")
    return ToolResult(id_of(part), name if isinstance(name, str) else None, result_text(value))


def _use(part: dict[str, Any], name: str) -> Iterator[Part]:
    """A call, and its result where one part holds both."""
    call = call_of(part)
    yield ToolUse(id_of(part), call._replace(name=call.name or name))
    if not part.keys().isdisjoint(("output", "result", "error_text")):
        yield _result({"content": part.get("error_text"), "name": call.name or name} | part)


def _marker(kind: str, part: dict[str, Any]) -> str:
    inner = next((fields_of(part[key]) for key in (kind, "file") if isinstance(part.get(key), dict)), part)
    media = str(inner.get("mime_type") or inner.get("media_type") or inner.get("modality")).partition("/")[0]
    return f"[{media if media in ('image', 'audio', 'video') else _MARKERS[kind]}]"


def _untyped(part: dict[str, Any]) -> dict[str, Any]:
    for key in _KEYED:
        if isinstance(part.get(key), dict):
            return fields_of(part[key]) | {"type": key}
    for key, inner in _KEYED_CODE.items():
        if isinstance(part.get(key), dict):
            return {"type": "text", "text": str(part[key].get(inner, ""))}
    if part.get("thought") is True or part.keys() == {"thought_signature"}:
        return {"type": "thought"}
    if "path" in part:  # Gradio's upload
        return part | {"type": "file"}
    return part | {"type": next((key for key in ("text", *_MARKERS) if key in part), "")}


def parts_of(given: Any) -> Iterator[Part]:
    """Nothing for reasoning, and a marker such as [image] for what isn't text. Raises `UnknownShape`."""
    if isinstance(given, str):
        yield given
        return
    if not isinstance(given, dict):
        raise unknown("a part", given)
    part = fields_of(given)
    if not (written := part.get("type") or part.get("part_kind") or part.get("block_type")):
        written = (part := _untyped(part))["type"]
    kind = snake_case(written)
    if _UNSAID.fullmatch(kind):
        return
    if kind in _MARKERS:
        yield _marker(kind, part)
    elif _RESULT.fullmatch(kind):
        yield _result(part)
    elif _USE.fullmatch(kind) or kind == "dynamic_tool":
        yield from _use(part, kind.removesuffix("_call"))
    elif kind == "tool_invocation" and isinstance(part.get(kind), dict):
        yield from _use(fields_of(part[kind]), "tool")
    elif str(written).startswith("tool-"):  # Vercel puts the tool's name in the type
        yield from _use(part, written.removeprefix("tool-"))
    elif kind == "search_result":
        yield result_text(part.get("content"))
    else:
        yield _text(given, part, kind)


def _text(given: dict[str, Any], part: dict[str, Any], kind: str) -> str:
    said = part.get("text", part.get("content", part.get("refusal", "")) if kind in ("text", "refusal") else None)
    said = said.get("value") if isinstance(said, dict) else said  # the Assistants API
    if not isinstance(said, str):
        raise unknown("a part", given)
    return said
