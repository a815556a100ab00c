"""A language model that answers in this process, with transformers. It is loaded when it is first asked."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from feedback_pipeline.contract import chat
from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.hashing import file_digest
from feedback_pipeline.llm.endpoint import Endpoint
from feedback_pipeline.llm.model import Answer, Conversation, Model
from feedback_pipeline.settings import Evaluation, Llm, Training

_BATCH = 32  # conversations between two stores to the cache


class LocalModel:
    def __init__(self, settings: Training, adapter: Path | None = None, seconds: float = math.inf) -> None:
        """`settings` name the base model, and say how it is loaded. Each batch stops after `seconds`."""
        self.name, self._settings, self._adapter, self._seconds = settings.base_model, settings, adapter, seconds
        self._adapter_files = [file_digest(file) for file in sorted(adapter.glob("adapter_*"))] if adapter else []

    def identity(self, max_tokens: int) -> object:
        loaded = {"base_model", "base_revision", "precision", "load_in_4bit", "chat_template_kwargs"}
        return self._settings.model_dump(include=loaded), self._adapter_files, max_tokens

    def answer(self, conversations: Sequence[Conversation], max_tokens: int) -> Iterator[tuple[int, Answer]]:
        """The model is let go afterwards, so that several can take turns."""
        from feedback_pipeline.training import base_model
        from feedback_pipeline.training.generation import generate

        encoder = base_model.load_encoder(self._settings)
        model = base_model.load_to_reply(self._settings, self._adapter)
        for start in range(0, len(conversations), _BATCH):
            batch = conversations[start : start + _BATCH]
            prompts = [encoder.prompt_ids(prompt_of({"prompt": chat.to_json(turns)})) for turns in batch]
            replies = generate(model, encoder, prompts, max_tokens, seconds=self._seconds)
            for place, (prompt, reply) in enumerate(zip(prompts, replies, strict=True), start):
                yield place, Answer(text=encoder.decode(reply), input_tokens=len(prompt), output_tokens=len(reply))


def local_requests(settings: Evaluation) -> int:
    """How many requests a model that runs here is tried on."""
    from feedback_pipeline.training import hardware

    return settings.max_samples or (1000 if hardware.on_gpu() else 64)


def connect(settings: Llm, schema: dict[str, Any] | None = None) -> Model:
    if settings.url:
        return Endpoint(settings, schema)
    return LocalModel(Training(base_model=str(settings.model)), seconds=settings.timeout_seconds)
