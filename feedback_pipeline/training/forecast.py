"""How many samples fit the device at once, and the time and memory that a run will take, from the model's shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from feedback_pipeline.training import base_model, hardware, packing
from feedback_pipeline.training.defaults import FullSettings
from feedback_pipeline.training.encoding import Encoded
from feedback_pipeline.training.shape import Shape, shape_of

_GB = 2**30
_EFFICIENCY = 0.55  # of a matrix product's speed. This and the next two were measured on a CPU.
_ACTIVATIONS = 36  # the numbers that a learning layer keeps for a token, in widths of the model
_OTHER_BYTES = 1.5 * _GB  # the libraries, and the output layer's tiles
_BYTES_IN_4_BITS = 0.55
_LORA_BYTES = 16  # a weight, its gradient and the optimiser's two numbers, in float32
_LOGIT_BYTES = 12  # three float32 copies
_READ_BATCHES = 200


class Passes(NamedTuple):
    """How often a method runs the model over a sample."""

    learning: int = 1
    reading: float = 0


@dataclass(frozen=True)
class Forecast:
    at_once: int
    """A step's samples take turns, this many at a time. Their gradients add up to the same."""
    seconds: float
    bytes: float

    def __str__(self) -> str:
        minutes, room = max(round(self.seconds / 60), 1), hardware.memory_bytes()
        time = f"{minutes / 60:.1f} hours" if minutes >= 90 else f"{minutes} minute{'s' if minutes > 1 else ''}"
        text = f"about {time} and {self.bytes / _GB:.1f} GB of memory"
        advice = "If it runs out, set training.load_in_4bit, or lower training.max_length"
        return text if self.bytes <= room else f"{text}, where {room / _GB:.1f} GB can be spared. {advice}"


def _size(batch: Sequence[Encoded], shape: Shape) -> tuple[int, int]:
    """The tokens that are run, and the pairs of tokens of which one attends to the other."""
    sequences = [ids.prompt + side for ids in batch for side in (ids.chosen, ids.rejected) if side]
    if not shape.shares_starts:
        longest = max(map(len, sequences))
        return len(sequences) * longest, len(sequences) * longest**2 // 2
    row = packing.Row()
    for ids in sequences:
        row.add(ids)
    return len(row.tokens), sum(row.positions)


def _replied(batch: Sequence[Encoded]) -> int:
    return sum(len(ids.chosen) + len(ids.rejected) for ids in batch)


def _bytes(batch: Sequence[Encoded], shape: Shape, settings: FullSettings) -> float:
    size, learning = getattr(torch, settings.precision).itemsize, shape.layers - base_model.frozen_layers(settings)
    layer_size = _BYTES_IN_4_BITS if settings.load_in_4bit or shape.is_quantised else size
    weights = shape.layer_parameters * layer_size + (shape.parameters - shape.layer_parameters) * size
    lora = _LORA_BYTES * shape.layer_parameters * learning / shape.layers * 2 * settings.lora_rank / shape.width
    states, logits = _size(batch, shape)[0] * shape.width * size, _replied(batch) * shape.vocabulary * _LOGIT_BYTES
    if not hardware.recomputes_activations():
        return float(_OTHER_BYTES + weights + lora + (learning + 1) * _ACTIVATIONS * states + logits)
    # A layer keeps only what enters it, and one at a time has its activations and their gradients. Only the teacher
    # has whole logits, and before the step.
    return float(_OTHER_BYTES + weights + lora + max((learning + 2 * _ACTIVATIONS) * states, logits))


def _operations(batch: Sequence[Encoded], shape: Shape, settings: FullSettings, passes: Passes) -> float:
    tokens, pairs = _size(batch, shape)
    layers = 2 * tokens * shape.layer_parameters + 4 * pairs * shape.width * shape.layers
    output = 2 * _replied(batch) * shape.vocabulary * shape.width
    again = (1 - base_model.frozen_layers(settings) / shape.layers) * (2 if hardware.recomputes_activations() else 1)
    return passes.learning * ((1 + again) * layers + 3 * output) + passes.reading * (layers + output)


def forecast(samples: Sequence[Encoded], settings: FullSettings, passes: Passes, least: int = 1) -> Forecast:
    """`samples` are in their order, and have only the sides that are run. No fewer than `least` are run at once."""
    shape, size = shape_of(settings.base_model, settings.base_revision), max(settings.batch_size, least)
    for at_once in (count for count in range(size, least - 1, -1) if size % count == 0):
        batches = [samples[start : start + at_once] for start in range(0, len(samples), at_once)]
        batches.sort(key=lambda batch: sum(len(ids.prompt) + len(ids.chosen) + len(ids.rejected) for ids in batch))
        needed = max(_bytes(batch, shape, settings) for batch in batches[-_READ_BATCHES:])
        if needed <= hardware.memory_bytes():
            break
    read = batches[:: max(len(batches) // _READ_BATCHES, 1)]
    operations = sum(_operations(batch, shape, settings, passes) for batch in read) * len(batches) / len(read)
    speed = _EFFICIENCY * hardware.operations_a_second(settings.precision) * hardware.processes()
    return Forecast(at_once, operations / speed, needed)
