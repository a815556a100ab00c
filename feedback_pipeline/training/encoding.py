"""From a sample to token ids, through the model's own chat template."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.chat import Message
from feedback_pipeline.contract.tools import Call, call_of
from feedback_pipeline.datasets.conversation import prompt_of, reply_of

Sample = Mapping[str, Any]
Tools = list[dict[str, Any]] | None

_BAD_FIT = {"zh": 1.5, "mixed": 1.0, "en": 0.5, "other": 0.6}  # tokens a character; good ones need half


@dataclass(frozen=True)
class Encoded:
    prompt: list[int]
    chosen: list[int]
    rejected: list[int]
    """Either side is empty when the sample lacks it. Each ends with the token that ends a turn."""


class ChatEncoder:
    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        self._knows_tools = "tool_calls" in tokenizer.get_chat_template()
        special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)")
        self._knows_system = False
        with suppress(TemplateError):
            probe = [{"role": "system", "content": "probe"}, {"role": "user", "content": "?"}]
            self._knows_system = "probe" in tokenizer.apply_chat_template(probe, tokenize=False)

    def encode(self, sample: Sample) -> Encoded | None:
        """None if it can't fit even without its older turns, or the template refuses its turns."""
        turns, tools = prompt_of(sample), json.loads(sample["tools"] or "null")
        replies = [reply_of(sample, side) for side in ("chosen", "rejected")]
        system = [turn for turn in turns[:1] if turn["role"] == "system"]
        starts = [index for index, turn in enumerate(turns) if turn["role"] == "user" and index > len(system)]
        # No turn is shorter than a token, so the search can start near the end of a very long conversation.
        starts = [index for index in (len(system), *starts) if len(turns) - index <= self.max_length]
        with suppress(TemplateError):
            for start in starts:
                kept = system + turns[start:]
                text = self._render(kept, tools, add_generation_prompt=True)
                if len(prompt := self._ids(text)) >= self.max_length:
                    continue
                chosen, rejected = (self._reply_ids(kept, tools, text, reply) if reply else [] for reply in replies)
                if len(prompt) + max(len(chosen), len(rejected)) <= self.max_length:
                    return Encoded(prompt, chosen, rejected)
        return None

    def prompt_ids(self, turns: list[Message]) -> list[int]:
        return self._ids(self._render(turns, None, add_generation_prompt=True))

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=True)).strip()

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _reply_ids(self, turns: list[Message], tools: Tools, prompt: str, reply: Message) -> list[int]:
        whole = self._render([*turns, reply], tools)
        if whole.startswith(prompt):
            return self._ids(whole[len(prompt) :].rstrip())
        # Some templates render a finished turn differently from the start of a new one.
        return [*self._ids(self._as_text(self._inert(reply))["content"]), self.tokenizer.eos_token_id]

    def _inert(self, value: Any) -> Any:
        """A user who types the template's own markers gets text, not a new turn."""
        if isinstance(value, str):
            return self._special.sub(
                lambda match: f"{match[0][0]}\u200b{match[0][1:]}", value.encode(errors="replace").decode()
            )
        if isinstance(value, dict):
            return {self._inert(key): self._inert(inner) for key, inner in value.items()}
        return [self._inert(inner) for inner in value] if isinstance(value, list) else value

    @staticmethod
    def _as_text(turn: Message) -> Message:
        calls = [f"<tool_call>{chat.to_json(call['function'])}</tool_call>" for call in turn.get("tool_calls", [])]
        role = turn["role"] if turn["role"] in ("system", "assistant") else "user"
        return {"role": role, "content": "\n".join(filter(None, [turn["content"], *calls]))}

    def _render(self, turns: list[Message], tools: Tools, add_generation_prompt: bool = False) -> str:
        turns, tools = self._inert(turns), self._inert(tools)
        if not self._knows_tools:
            turns = [self._as_text(turn) for turn in turns]
            if tools:
                system = [turns.pop(0)["content"]] if turns[0]["role"] == "system" else []
                listing = f"Tools: {chat.to_json([tool['function'] for tool in tools])}"
                turns.insert(0, {"role": "system", "content": "\n".join([*system, listing])})
            tools = None
        if not self._knows_system and len(turns) > 1 and turns[0]["role"] == "system":
            turns = [turns[1] | {"content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}, *turns[2:]]
        options = {"tools": tools, "add_generation_prompt": add_generation_prompt}
        return str(self.tokenizer.apply_chat_template(turns, tokenize=False, **options))

    def fit_warning(self, language: str, texts: list[str]) -> str | None:
        """Says so when the tokenizer spells this language out in fragments."""
        text = " ".join(texts)[:20_000]
        cost = len(self._ids(text)) / max(len(text), 1)
        if cost <= _BAD_FIT[language]:
            return None
        return (
            f"the tokenizer fits {language} text badly ({cost:.1f} tokens a character), so the model will "
            "learn it slowly; set training.base_model to one that knows the language"
        )


def calls_in(reply: str) -> list[Call]:
    """The tool calls in a generated reply: JSON objects with a name, however the template wraps them."""
    calls, position, decoder = [], 0, json.JSONDecoder()
    while (start := reply.find("{", position)) >= 0:
        position = start + 1
        with suppress(ValueError, RecursionError):
            value, end = decoder.raw_decode(reply, start)
            if (call := call_of(value)).name:
                calls.append(call)
                position = end
    return calls
