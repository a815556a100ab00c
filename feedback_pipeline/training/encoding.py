"""From a sample to token ids, through the model's own chat template."""

import json
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from feedback_pipeline.contract.chat import Message
from feedback_pipeline.datasets.conversation import prompt_of, reply_of
from feedback_pipeline.training.template import THINK_END, ChatTemplate, Refused, Tools

Sample = Mapping[str, Any]

_BAD_FIT = {"zh": 1.5, "mixed": 1.0, "en": 0.5, "other": 0.6}  # tokens a character; good ones need half


class TooLong(ValueError):
    """A sample doesn't fit even without its older turns."""


@dataclass(frozen=True)
class Encoded:
    prompt: list[int]
    chosen: list[int]
    rejected: list[int]
    """Either side is empty when the sample lacks it. Each ends with the token that ends a turn."""


class ChatEncoder:
    def __init__(self, tokenizer: Any, max_length: int, template_options: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        self._numbers = list(range(max(tokenizer.get_vocab().values()) + 1))  # shared, an id takes 8 bytes and not 36
        self.template = ChatTemplate(tokenizer, template_options or {})
        special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)")
        self.empty_thought = self._ids(self.template.empty_thought)
        """After a prompt, this makes a thinking model answer at once."""
        self.end_of_turn = self.reply_ids(".")[-1]

    def encode(self, sample: Sample) -> Encoded:
        """Raises `TooLong`, or `Refused` where the template won't take the turns however they are put."""
        turns, tools = self._inert(prompt_of(sample)), json.loads(sample["tools"] or "null")
        replies = (reply_of(sample, side) for side in ("chosen", "rejected"))
        chosen, rejected = (self._ids(self.reply_text(reply, tools)) if reply else [] for reply in replies)
        system = [turn for turn in turns[:1] if turn["role"] == "system"]
        starts = [index for index, turn in enumerate(turns) if turn["role"] == "user" and index > len(system)]
        # No turn is shorter than a token, so the search can start near the end of a very long conversation.
        for start in (index for index in (len(system), *starts) if len(turns) - index <= self.max_length):
            prompt = self._ids(self.template.prompt(system + turns[start:], self._inert(tools)))
            if len(prompt) + max(len(chosen), len(rejected), 1) <= self.max_length:
                return Encoded(prompt, chosen, rejected)
        raise TooLong

    def fitting(self, samples: Iterable[Sample]) -> tuple[list[tuple[Sample, Encoded]], Counter[str]]:
        """The samples that can be encoded, and how many can't for each reason."""
        encoded, reasons = [], Counter[str]()
        for sample in samples:
            try:
                encoded.append((sample, self.encode(sample)))
            except (TooLong, Refused) as error:
                reasons[self.reason(error)] += 1
        return encoded, reasons

    def reason(self, error: TooLong | Refused) -> str:
        if isinstance(error, TooLong):
            return f"longer than {self.max_length:,} tokens, which is training.max_length or else the model's context"
        return f"refused by the model's chat template, which says “{error}”"

    def reply_text(self, reply: Message, tools: Tools) -> str:
        return self.template.reply(self._inert(reply), self._inert(tools))

    def reply_ids(self, text: str) -> list[int]:
        return self._ids(self.reply_text({"role": "assistant", "content": text}, None))

    def positions(self, sample: Sample, side: str, start: int, end: int) -> range:
        """Of the tokens that have a side's text between two offsets. It is empty if the template alters the text."""
        text, content = (
            self.reply_text(reply_of(sample, side) or {}, json.loads(sample["tools"] or "null")),
            sample[side],
        )
        if (found := text.find(content.strip())) < 0:
            return range(0)
        shift = found - (len(content) - len(content.lstrip()))
        offsets = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
        starts, ends = zip(*offsets, strict=True)
        return range(bisect(ends, start + shift), bisect(starts, end + shift - 1))

    def prompt_ids(self, turns: list[Message]) -> list[int]:
        """The prompt for a reply without reasoning."""
        return self._ids(self.template.prompt(self._inert(turns), None)) + self.empty_thought

    def decode(self, ids: list[int]) -> str:
        """The reply as its reader sees it."""
        return str(self.tokenizer.decode(ids, skip_special_tokens=True)).rpartition(THINK_END)[2].strip()

    def _ids(self, text: str) -> list[int]:
        return [self._numbers[id_] for id_ in self.tokenizer.encode(text, add_special_tokens=False, verbose=False)]

    def _inert(self, value: Any) -> Any:
        """A user who types the template's own markers gets text, not a new turn."""
        if isinstance(value, str):
            return self._special.sub(
                lambda match: f"{match[0][0]}\u200b{match[0][1:]}", value.encode(errors="replace").decode()
            )
        if isinstance(value, dict):
            return {self._inert(key): self._inert(inner) for key, inner in value.items()}
        return [self._inert(inner) for inner in value] if isinstance(value, list) else value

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
