"""Running pretrained encoders on onnxruntime, with one clear message when one can't be loaded."""

import gc
import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedback_pipeline.encoders import exports
from feedback_pipeline.errors import UserError

Vectors = NDArray[np.float32]

_REMEMBERED = 50_000
_MAX_TOKENS = 128
_MAX_TAGGED = 512
_WORTH_THREADS = 32  # texts
_CHARS_PER_TOKEN = 20  # at most, so that a huge text isn't tokenized whole


@contextmanager
def loading(model: str, setting: str | None) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the Hub's client, its transport and each loader have their own kinds
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        if model.startswith(("/", ".", "~")) and not Path(model).is_dir():
            cause = "there is no such folder"
        advice = f", or set {setting} to a local folder" if setting else ", or copy it into the HF_HOME cache"
        raise UserError(
            f"Can't load the model {model}: {cause.rstrip('.')}. Check the name and your access to "
            f"huggingface.co{advice}."
        ) from error


class Encoder:
    """It reads each text alone: int8 scales a batch as a whole, so a text's result would depend on its batch.

    Threads may read at once.
    """

    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        self._tokenizer = Tokenizer.from_file(str(folder / exports.TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizing = threading.Lock()  # the limit on tokens is the tokenizer's state
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(folder / exports.WEIGHTS, options, ["CPUExecutionProvider"])

    def read(self, *texts: str, max_tokens: int = _MAX_TOKENS) -> Vectors:
        """The model's output for a text, or for a pair."""
        first, *second = (text[: _CHARS_PER_TOKEN * max_tokens].encode(errors="replace").decode() for text in texts)
        with self._tokenizing:
            self._tokenizer.enable_truncation(max_tokens)
            ids = np.array([self._tokenizer.encode(first, second[0] if second else None).ids])
        return np.asarray(self._session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0][0])

    def words(self, text: str) -> list[tuple[int, int, int]]:
        """Of each word of the text that was last read: the number of its first token, its start and its end."""
        tokens = self._tokenizer.encode(text.encode(errors="replace").decode())
        words: dict[int, tuple[int, int, int]] = {}
        for number, (word, (start, end)) in enumerate(zip(tokens.word_ids, tokens.offsets, strict=True)):
            if word is not None:
                words[word] = (*words.get(word, (number, start))[:2], end)
        return list(words.values())


@cache
def _sentence_encoder(model: str) -> Encoder:
    with loading(model, "patterns.encoder"):
        return Encoder(exports.sentence_encoder(model))


@cache
def cross_encoder(model: str) -> Encoder:
    with loading(model, None):
        return Encoder(exports.pair_classifier(model))


@cache
def _tagger(model: str) -> tuple[Encoder, list[str]]:
    with loading(model, "masking.names_model"):
        folder = exports.tagger(model)
        return Encoder(folder), json.loads((folder / exports.LABELS).read_bytes())


@lru_cache(maxsize=_REMEMBERED)
def tagged_words(model: str, text: str) -> list[tuple[int, int, str]]:
    """The start, end and label of each word of a short text, by a token classifier."""
    encoder, labels = _tagger(model)
    best = encoder.read(text, max_tokens=_MAX_TAGGED).argmax(axis=1)
    return [(start, end, labels[best[token]]) for token, start, end in encoder.words(text)]


def unload() -> None:
    """Give the encoders' memory back, before a stage that needs it more."""
    _sentence_encoder.cache_clear()
    cross_encoder.cache_clear()
    _tagger.cache_clear()
    gc.collect()


@lru_cache(maxsize=_REMEMBERED)
def _vector(model: str, max_tokens: int, text: str) -> Vectors:
    vector = _sentence_encoder(model).read(text, max_tokens=max_tokens)
    return np.asarray(vector / np.linalg.norm(vector))


def embed(model: str, texts: list[str], max_tokens: int | None = None) -> Vectors:
    """Unit vectors from a sentence-transformers model. A text that was lately encoded isn't encoded again."""
    vector_of, distinct = partial(_vector, model, max_tokens or _MAX_TOKENS), list(dict.fromkeys(texts))
    if len(distinct) < _WORTH_THREADS:
        return np.array(list(map(vector_of, texts)), dtype=np.float32)
    from joblib import cpu_count

    _sentence_encoder(model)  # or each thread would load its own
    with ThreadPoolExecutor(cpu_count()) as pool:
        vectors = dict(zip(distinct, pool.map(vector_of, distinct), strict=True))
    return np.array([vectors[text] for text in texts], dtype=np.float32)
