"""Loading pretrained models by name or folder, with one clear message when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedback_pipeline.errors import UserError

Vectors = NDArray[np.float32]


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
def _sentence_transformer(model: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    with loading(model, "patterns.encoder"):
        return SentenceTransformer(model)


def embed(model: str, texts: list[str]) -> Vectors:
    """Unit vectors from a sentence-transformers model. Each distinct text is encoded once."""
    distinct = sorted(set(texts))
    vectors = _sentence_transformer(model).encode(distinct, normalize_embeddings=True, show_progress_bar=False)
    position = {text: index for index, text in enumerate(distinct)}
    return np.asarray(vectors, dtype=np.float32)[[position[text] for text in texts]]
