"""Loading pretrained models by name or folder, with one clear message when that fails."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedback_pipeline.errors import UserError

Vectors = NDArray[np.float32]

_REMEMBERED = 50_000


@contextmanager
def loading(model: str, setting: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub's client, its transport and each loader have their own kinds
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        if model.startswith(("/", ".", "~")) and not Path(model).is_dir():
            cause = "there is no such folder"
        advice = f", or set {setting} to a local folder" if setting else ", or copy it into the HF_HOME cache"
        raise UserError(
            f"Can't load the model {model}: {cause.rstrip('.')}. Check the name and your access to "
            f"huggingface.co{advice}."
        ) from error


@cache
def sentence_transformer(model: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    with loading(model, "patterns.encoder"):
        return SentenceTransformer(model)


def unload() -> None:
    """Give the encoder's memory back, before a stage that needs it more."""
    sentence_transformer.cache_clear()
    gc.collect()


_remembered: dict[tuple[str, int | None, str], Vectors] = {}


def embed(model: str, texts: list[str], max_tokens: int | None = None) -> Vectors:
    """Unit vectors from a sentence-transformers model. A text that was lately encoded isn't encoded again."""
    if len(_remembered) > _REMEMBERED:
        _remembered.clear()
    if new := sorted({text for text in texts if (model, max_tokens, text) not in _remembered}):
        encoder = sentence_transformer(model)
        own_limit, encoder.max_seq_length = encoder.max_seq_length, max_tokens or encoder.max_seq_length
        try:
            vectors = encoder.encode(new, normalize_embeddings=True, show_progress_bar=False)
        finally:
            encoder.max_seq_length = own_limit
        _remembered.update({(model, max_tokens, text): vector for text, vector in zip(new, vectors, strict=True)})
    return np.array([_remembered[model, max_tokens, text] for text in texts], dtype=np.float32)
