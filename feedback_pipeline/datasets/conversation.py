"""A sample as chat messages, the way that trainers and exports take it."""

import json
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import call_of


class SampleKind(StrEnum):
    SFT = "sft"
    CRITIQUE = "critique"
    OFF_TOPIC = "off_topic"
    ANCHOR = "anchor"
    PREFERENCE = "preference"
    UNPAIRED = "unpaired"
    PROMPT_REWRITE = "prompt_rewrite"


IMITATED = (SampleKind.SFT, SampleKind.CRITIQUE, SampleKind.OFF_TOPIC, SampleKind.ANCHOR)
"""The kinds whose `chosen` is a target for SFT."""
JUDGED = (SampleKind.SFT, SampleKind.OFF_TOPIC, SampleKind.PREFERENCE, SampleKind.UNPAIRED, SampleKind.ANCHOR)
"""The kinds that a model is judged on. Of one event's samples, the first here is taken."""
IS_JUDGED = pl.col("kind").is_in(JUDGED) & pl.coalesce("chosen", "chosen_tool_calls").is_not_null()
MIN_JUDGED = 8
"""With fewer replies, an interval can show next to nothing."""


def prompt_of(sample: Mapping[str, Any]) -> list[chat.Message]:
    """The prompt's turns, with text for content and objects for tool arguments."""
    turns = []
    for message in chat.messages_of(sample["prompt"]):
        turn = {"role": message["role"], "content": chat.text_of(message)}
        turn |= {key: message[key] for key in ("name", "tool_call_id") if key in message}
        if isinstance(calls := message.get("tool_calls"), list) and calls:
            turn["tool_calls"] = [
                ({"id": call["id"]} if "id" in call else {}) | call_of(call).as_openai()
                for call in calls
                if isinstance(call, dict)
            ]
        turns.append(turn)
    return turns


def reply_of(sample: Mapping[str, Any], side: str) -> chat.Message | None:
    """The `chosen` or `rejected` reply, if the sample has that side."""
    text, calls = sample[side], sample[f"{side}_tool_calls"]
    if text is None and calls is None:
        return None
    return {"role": "assistant", "content": text or ""} | ({"tool_calls": json.loads(calls)} if calls else {})
