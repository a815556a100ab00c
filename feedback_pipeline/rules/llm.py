"""Asking a language model: through an OpenAI-compatible endpoint, or with transformers in this process."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from feedback_pipeline.contract.chat import Message
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.settings import Llm

# From conversations and the most tokens to write, to the replies.
Complete = Callable[[list[list[Message]], int], list[str]]


def endpoint(settings: Llm, schema: dict[str, Any] | None = None) -> Complete:
    """The client library does the timeouts, and the retries with back-off."""
    import openai

    if settings.key_variable and not os.environ.get(settings.key_variable):
        raise UserError(f"The environment variable {settings.key_variable} should hold an API key, and is empty.")
    key = os.environ[settings.key_variable] if settings.key_variable else "none"
    client: Any = openai.OpenAI(
        base_url=settings.url, api_key=key, timeout=settings.timeout_seconds, max_retries=settings.retries
    )
    shape = {"response_format": {"type": "json_schema", "json_schema": {"name": "draft", "schema": schema}}}

    def complete(conversations: list[list[Message]], max_tokens: int) -> list[str]:
        options: dict[str, Any] = {"model": settings.model, "max_tokens": max_tokens, "temperature": 0}
        try:
            answers = [
                client.chat.completions.create(messages=turns, **options, **(shape if schema else {}))
                for turns in conversations
            ]
            return [(answer.choices[0].message.content or "").strip() for answer in answers]
        except (openai.OpenAIError, AttributeError, IndexError, TypeError, ValueError) as error:
            # A server's message may quote the request, or the key.
            status = f", status {error.status_code}" if isinstance(error, openai.APIStatusError) else ""
            raise UserError(
                f"{settings.model} at its endpoint gave no reply ({type(error).__name__}{status})."
            ) from None

    return complete


def local(
    name: str, revision: str | None = None, adapter: Path | None = None, seconds: float | None = None
) -> Complete:
    """The model is loaded at the first call. Each batch stops after `seconds`."""

    @cache
    def loaded() -> tuple[Any, Any]:
        from feedback_pipeline.training import base_model
        from feedback_pipeline.training.encoding import ChatEncoder

        encoder = ChatEncoder(base_model.load_tokenizer(name, revision), 1 << 20)
        return encoder, base_model.load_to_reply(name, revision, adapter)

    def complete(conversations: list[list[Message]], max_tokens: int) -> list[str]:
        from feedback_pipeline.training.forward import generate

        encoder, model = loaded()
        prompts = [encoder.prompt_ids(turns) for turns in conversations]
        return [encoder.decode(ids) for ids in generate(model, encoder.tokenizer, prompts, max_tokens, seconds=seconds)]

    return complete


def connect(settings: Llm, schema: dict[str, Any] | None = None) -> Complete:
    return endpoint(settings, schema) if settings.url else local(str(settings.model), seconds=settings.timeout_seconds)
