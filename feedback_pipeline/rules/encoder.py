"""Exporting the sentence encoder as int8 ONNX, so that an assistant can match rules without torch."""

import logging
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from huggingface_hub import cached_assets_path

from feedback_pipeline.client.sources import ENCODER_FILES as FILES
from feedback_pipeline.contract.release import Encoder
from feedback_pipeline.hashing import digest, file_digest
from feedback_pipeline.home.files import replacing
from feedback_pipeline.home.models import sentence_transformer
from feedback_pipeline.progress import say


def _export(name: str, folder: Path) -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic

    say(f"Exporting {name} for the client. This is done once.")

    class Pooled(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = sentence_transformer(name)

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.model({"input_ids": input_ids, "attention_mask": attention_mask})["sentence_embedding"]

    pooled, names = Pooled().eval(), ["input_ids", "attention_mask"]
    pooled.model.tokenizer.backend_tokenizer.save(str(folder / FILES[0]))
    example = tuple(torch.tensor([row], device=pooled.model.device) for row in ([0, 5, 6, 1], [1, 1, 1, 0]))
    logging.disable(logging.WARNING)  # the quantiser gives advice through the root logger
    try:
        with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            full, axes = f"{scratch}/full.onnx", {name: {1: "tokens"} for name in names}
            torch.onnx.export(pooled, example, full, dynamo=False, input_names=names, dynamic_axes=axes)
            with replacing(folder / FILES[1]) as target:
                quantize_dynamic(full, target, per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)


def publish(name: str, releases: Path) -> Encoder:
    """Put the encoder beside the release files. The export is kept with the machine's other models."""
    weights = sorted(Path(name).glob("*.safetensors"))
    cached = cached_assets_path("feedback-pipeline", "encoders", digest(name, [file_digest(file) for file in weights]))
    with FileLock(cached / "export.lock"):
        if not (cached / FILES[1]).exists():
            _export(name, cached)
    sha256 = file_digest(cached / FILES[1])
    encoder = Encoder(name=name, location=f"encoders/{sha256[:16]}", sha256=sha256)
    for file in FILES:
        if not (target := releases / encoder.location / file).exists():
            with replacing(target) as scratch:
                shutil.copyfile(cached / file, scratch)
    return encoder
