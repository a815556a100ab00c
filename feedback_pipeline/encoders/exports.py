"""Exporting pretrained encoders as int8 ONNX, once for each machine. Only this needs torch."""

import json
import logging
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from huggingface_hub import constants
from platformdirs import user_cache_path

from feedback_pipeline.client.sources import ENCODER_FILES
from feedback_pipeline.encoders.pinned import REVISIONS
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.progress import say
from feedback_pipeline.storage.files import replacing

TOKENIZER, WEIGHTS = ENCODER_FILES
LABELS = "labels.json"


def _can_be_written(path: Path) -> bool:
    return os.access(next(folder for folder in path.parents if folder.exists()), os.W_OK)


def made_once(key: str, name: str, make: Callable[[Path], None]) -> Path:
    """A file that is kept in HF_HOME or, if that is read-only and lacks it, in the user's cache.

    Of processes that want it at once, one makes it.
    """
    caches = (Path(constants.HF_ASSETS_CACHE).expanduser(), user_cache_path())
    places = [cache / "feedback-pipeline" / "encoders" / key / name for cache in caches]
    if made := next(filter(Path.exists, places), None):
        return made
    path = next(filter(_can_be_written, places), None)
    if path is None:
        raise UserError(
            f"Can't keep a model's export: neither {caches[0]} nor {caches[1]} can be written. "
            "Set HF_ASSETS_CACHE to a folder that can."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name("export.lock")):
        if not path.exists():
            with replacing(path) as scratch:
                make(scratch)
    return path


def _export(model: Any, run: Callable[[Any, Any], Any], tokenizer: Any, target: Path) -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic

    class Wrapped(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return run(input_ids, attention_mask)

    tokenizer.backend_tokenizer.save(str(target.with_name(TOKENIZER)))
    names = ["input_ids", "attention_mask"]
    example = tuple(torch.tensor([row], device=model.device) for row in ([0, 5, 6, 1], [1, 1, 1, 0]))
    # The quantiser gives advice through the root logger. Without a handler there, that would install one for good.
    logging.root.addHandler(quiet := logging.NullHandler())
    logging.disable(logging.WARNING)
    try:
        with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            full, axes = f"{scratch}/full.onnx", {name: {1: "tokens"} for name in names}
            torch.onnx.export(Wrapped().eval(), example, full, dynamo=False, input_names=names, dynamic_axes=axes)
            quantize_dynamic(full, target, per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
        logging.root.removeHandler(quiet)


def _begin(name: str) -> None:
    from transformers.utils import logging

    say(f"Exporting {name}. This is done once.")
    logging.disable_progress_bar()


def _key(name: str) -> str:
    """A folder's weights may change under its name."""
    if name in REVISIONS:
        return digest(name, REVISIONS[name])
    return digest(name, [file_digest(file) for file in sorted(Path(name).glob("*.safetensors"))])


def sentence_encoder(name: str) -> Path:
    """The folder of a sentence-transformers model, pooling included."""

    def make(target: Path) -> None:
        from sentence_transformers import SentenceTransformer

        _begin(name)
        model = SentenceTransformer(name, revision=REVISIONS.get(name))

        def run(ids: Any, mask: Any) -> Any:
            return model({"input_ids": ids, "attention_mask": mask})["sentence_embedding"]

        _export(model, run, model.tokenizer, target)

    return made_once(_key(name), WEIGHTS, make).parent


def tagger(name: str) -> Path:
    """The folder of a token classifier, which gives logits, with its `LABELS`."""

    def make(target: Path) -> None:
        from transformers import AutoModelForTokenClassification, AutoTokenizer

        _begin(name)
        model = AutoModelForTokenClassification.from_pretrained(name, revision=REVISIONS.get(name))
        tokenizer = AutoTokenizer.from_pretrained(name, revision=REVISIONS.get(name))
        target.with_name(LABELS).write_text(json.dumps([label for _, label in sorted(model.config.id2label.items())]))
        _export(model, lambda ids, mask: model(ids, mask).logits, tokenizer, target)

    return made_once(_key(name), WEIGHTS, make).parent


def pair_classifier(name: str) -> Path:
    """The folder of a cross-encoder, which gives logits."""

    def make(target: Path) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        _begin(name)
        model = AutoModelForSequenceClassification.from_pretrained(name, revision=REVISIONS.get(name))
        tokenizer = AutoTokenizer.from_pretrained(name, revision=REVISIONS.get(name))
        _export(model, lambda ids, mask: model(ids, mask).logits, tokenizer, target)

    return made_once(_key(name), WEIGHTS, make).parent
