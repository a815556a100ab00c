"""Asking a language model at an OpenAI-compatible endpoint. The client library does the timeouts and the retries."""

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import openai_turns
from feedback_pipeline.errors import UserError
from feedback_pipeline.llm.model import Answer, Conversation
from feedback_pipeline.settings import Llm

_REFUSED = (400, 413, 422)  # the statuses with which a server turns down one prompt
_FAILURES_IN_A_ROW = 3
_REASONING = re.compile(r"^.*</(?:think|thinking|reasoning)>|^\s*<(?:think|thinking|reasoning)>.*", re.DOTALL)
_CUT_OFF = Answer(problem="its answer was cut off, even with llm.reasoning_tokens more")


class Endpoint:
    def __init__(self, settings: Llm, schema: dict[str, Any] | None = None) -> None:
        """With a `schema`, it is asked for JSON of that shape."""
        import openai

        if settings.key_variable and not os.environ.get(settings.key_variable):
            raise UserError(f"The environment variable {settings.key_variable} should hold an API key, and is empty.")
        key = os.environ[settings.key_variable] if settings.key_variable else "none"
        self._client: Any = openai.OpenAI(
            base_url=settings.url, api_key=key, timeout=settings.timeout_seconds, max_retries=settings.retries
        )
        self.name, self._settings, self._schema = str(settings.model), settings, schema
        self._reasons = False
        """Whether an answer has needed the `reasoning_tokens`. From then on, each call starts with them."""

    def identity(self, max_tokens: int) -> object:
        """Only whole answers count, so the limit makes no difference."""
        return self._settings.model_dump(include={"url", "model", "temperature", "response_format"}), self._schema

    def _options(self, turns: Conversation, max_tokens: int) -> dict[str, Any]:
        settings = self._settings
        options: dict[str, Any] = {
            "model": self.name,
            "messages": list(openai_turns(turns)),
            settings.max_tokens_option: max_tokens,
        }
        if settings.temperature is not None:
            options["temperature"] = settings.temperature
        if self._schema:
            told = f"Answer with one JSON object that fits this schema, and nothing else: {json.dumps(self._schema)}"
            options["messages"] = chat.with_passages(options["messages"], [told])
            if settings.response_format:
                options["response_format"] = {"type": settings.response_format}
            if settings.response_format == "json_schema":
                options["response_format"]["json_schema"] = {"name": "answer", "schema": self._schema}
        return options

    def _call(self, turns: Conversation, max_tokens: int) -> Answer:
        started = time.monotonic()
        completion = self._client.chat.completions.create(**self._options(turns, max_tokens))
        if isinstance(completion, str):  # the library follows redirects, and returns what isn't JSON as text
            return Answer(problem="it sent a page. Check the address, and any sign-in proxy", has_failed=True)
        [choice, *_] = completion.choices
        if choice.finish_reason == "length":
            return _CUT_OFF
        if choice.finish_reason == "content_filter":
            return Answer(problem="its content filter held the answer back")
        text = _REASONING.sub("", chat.text_of({"content": choice.message.content}), count=1).strip()
        return Answer(
            text=chat.storable(text),
            problem=None if text else "its answer was empty",
            input_tokens=completion.usage and completion.usage.prompt_tokens,
            output_tokens=completion.usage and completion.usage.completion_tokens,
            seconds=round(time.monotonic() - started, 3),
        )

    def _attempt(self, turns: Conversation, max_tokens: int) -> Answer:
        """A server's message may quote the request, or the key, so only its status is passed on."""
        import openai

        try:
            return self._call(turns, max_tokens)
        except openai.APIStatusError as error:
            if error.status_code not in _REFUSED:
                return Answer(problem=f"{type(error).__name__}, status {error.status_code}", has_failed=True)
            return Answer(
                problem=f"it refused the prompt, with status {error.status_code}. If it refuses all, check the "
                "model's name, llm.max_tokens_option, llm.temperature and llm.response_format",
                is_refused=True,
            )
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:  # the last three: no completion
            return Answer(problem=type(error).__name__, has_failed=True)

    def _answer(self, turns: Conversation, max_tokens: int) -> Answer:
        """The larger limit may be past what the model can write, which mustn't turn every call into a refusal."""
        larger = max_tokens + self._settings.reasoning_tokens
        if self._reasons and not (answer := self._attempt(turns, larger)).is_refused:
            return answer
        if (answer := self._attempt(turns, max_tokens)) is not _CUT_OFF or larger == max_tokens:
            return answer
        answer = self._attempt(turns, larger)
        self._reasons |= not answer.problem
        return _CUT_OFF if answer.is_refused else answer

    def answer(self, conversations: Sequence[Conversation], max_tokens: int) -> Iterator[tuple[int, Answer]]:
        """It goes on past a refusal or a failure, and raises after several failures in a row."""
        pool, failures = ThreadPoolExecutor(self._settings.concurrency), 0
        try:
            places = {pool.submit(self._answer, turns, max_tokens): at for at, turns in enumerate(conversations)}
            for call in as_completed(places):
                answer = call.result()
                failures = failures + 1 if answer.has_failed else 0
                if failures == _FAILURES_IN_A_ROW:
                    raise UserError(f"{self.name} at its endpoint gave no reply: {answer.problem}.")
                yield places[call], answer
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
