"""Asking a language model at an OpenAI-compatible endpoint, whichever dialect of the API it speaks."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from feedback_pipeline.contract.chat import Message
from feedback_pipeline.errors import UserError
from feedback_pipeline.settings import Llm

# From conversations and the most tokens to write, to the replies.
Complete = Callable[[list[list[Message]], int], list[str]]

_REFUSED = (400, 422, 500, 501)  # the statuses with which servers turn down an option
_REASONING = re.compile(r"^.*</(?:think|thinking|reasoning)>|^\s*<(?:think|thinking|reasoning)>.*", re.DOTALL)


@dataclass
class _Dialect:
    """What this server takes, as far as its refusals have shown."""

    schema: dict[str, Any] | None
    json_mode: str | None
    limit_name: str = "max_tokens"  # older servers ignore its successor without a word, so this goes first
    has_temperature: bool = True
    extra_tokens: int = 0

    def request(self, turns: list[Message], max_tokens: int) -> dict[str, Any]:
        options: dict[str, Any] = {"messages": turns, self.limit_name: max_tokens + self.extra_tokens}
        options |= {"temperature": 0} if self.has_temperature else {}
        if self.json_mode == "json_schema":
            shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": self.schema}}
            return options | {"response_format": shape}
        if self.schema:
            told = f"Answer with one JSON object that fits this schema, and nothing else: {json.dumps(self.schema)}"
            system = [turn["content"] for turn in turns[:1] if turn["role"] == "system"]
            options["messages"] = [{"role": "system", "content": "\n\n".join([*system, told])}, *turns[len(system) :]]
        return options | ({"response_format": {"type": self.json_mode}} if self.json_mode else {})

    def adapt(self, status: int, refusal: str) -> bool:
        """Give up an option, unless the refusal isn't about one. Each goes once, so asking again ends."""
        if status not in _REFUSED:
            return False
        if self.limit_name == "max_tokens" and re.search("max_completion_tokens|(?i:support).*max_tokens", refusal):
            self.limit_name = "max_completion_tokens"
        elif self.has_temperature and "temperature" in refusal:
            self.has_temperature = False
        elif self.json_mode and (status != 500 or re.search("(?i)response_format|json_|schema", refusal)):
            self.json_mode = "json_object" if self.json_mode == "json_schema" else None
        else:
            return False
        return True


def endpoint(settings: Llm, schema: dict[str, Any] | None = None) -> Complete:
    """An answer comes without its reasoning. One that is empty, refused or cut off comes as "".

    After the first that runs out of tokens, each call has `reasoning_tokens` more. The client library does the
    timeouts, and the retries with back-off.
    """
    import openai

    if settings.key_variable and not os.environ.get(settings.key_variable):
        raise UserError(f"The environment variable {settings.key_variable} should hold an API key, and is empty.")
    key = os.environ[settings.key_variable] if settings.key_variable else "none"
    client: Any = openai.OpenAI(
        base_url=settings.url, api_key=key, timeout=settings.timeout_seconds, max_retries=settings.retries
    )
    dialect = _Dialect(schema, "json_schema" if schema else None)

    def answer(turns: list[Message], max_tokens: int) -> str:
        try:
            completion = client.chat.completions.create(model=settings.model, **dialect.request(turns, max_tokens))
        except openai.APIStatusError as error:
            if not dialect.adapt(error.status_code, error.message):
                raise
            return answer(turns, max_tokens)
        if isinstance(completion, str):  # the library follows redirects, and returns what isn't JSON as text
            raise UserError(
                f"{settings.model} at its endpoint gave no reply, but a page: check the address, and any sign-in proxy."
            )
        [choice, *_] = completion.choices
        if choice.finish_reason == "length" and dialect.extra_tokens < settings.reasoning_tokens:
            dialect.extra_tokens = settings.reasoning_tokens
            return answer(turns, max_tokens)
        is_whole = choice.finish_reason not in ("length", "content_filter")
        return _REASONING.sub("", choice.message.content or "", count=1).strip() if is_whole else ""

    def complete(conversations: list[list[Message]], max_tokens: int) -> list[str]:
        try:
            return [answer(turns, max_tokens) for turns in conversations]
        except (openai.OpenAIError, AttributeError, IndexError, TypeError, ValueError) as error:
            # A server's message may quote the request, or the key.
            status = f", status {error.status_code}" if isinstance(error, openai.APIStatusError) else ""
            raise UserError(
                f"{settings.model} at its endpoint gave no reply ({type(error).__name__}{status})."
            ) from None

    return complete
