"""Putting evidence before a language model. What strangers wrote goes as JSON data, apart from the instructions."""

from collections.abc import Mapping
from typing import Any

from feedback_pipeline.contract import chat
from feedback_pipeline.llm.model import Conversation

MAX_TEXT_CHARS = 8000
"""Of any one text. It is more than nearly any reply or article has, and keeps a pasted log from filling a prompt."""


def _trimmed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _trimmed(inner) for name, inner in value.items() if inner not in (None, "", [], {})}
    if isinstance(value, list):
        return list(map(_trimmed, value))
    return value[:MAX_TEXT_CHARS] if isinstance(value, str) else value


def about(instructions: str, evidence: Mapping[str, Any], **whole: str) -> Conversation:
    """Empty parts of the `evidence` are left out, and long texts are cut. Those in `whole` stay as they are."""
    data = chat.to_json(whole | _trimmed(evidence))
    return [{"role": "system", "content": instructions}, {"role": "user", "content": data}]
