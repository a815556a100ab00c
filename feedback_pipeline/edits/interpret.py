"""From the classifier's probabilities to a signal, edit types, and a reason that a person can read."""

from typing import NamedTuple

from feedback_pipeline.edits.classifier import Matrix
from feedback_pipeline.edits.entities import Entity
from feedback_pipeline.edits.features import Context, Reading
from feedback_pipeline.edits.kinds import CLASSES, PHRASES, SIGNALS, TYPES
from feedback_pipeline.edits.screen import is_rewrite

_ALSO_APPLIES = 0.35  # a second class this likely is listed too
_RESIZED = 0.1  # the share by which the changed sentences must grow or shrink
# Calling an edit noise throws it away, so that takes twice the evidence.
_READINESS = {"noise": 0.5}


class Meaning(NamedTuple):
    signal: str
    edit_types: list[str]
    confidence: float
    reason: str


def _wording_type(reading: Reading) -> str:
    growth, ratio = reading.features["growth"], reading.features["length_ratio"]
    if growth < 0 and (ratio < -_RESIZED or not reading.diff.added):
        return "conciseness"
    return "elaboration" if growth >= 3 and ratio > _RESIZED else "style"


def _short(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text}”" if len(text) <= 40 else f"“{text[:40].rpartition(' ')[0] or text[:40]}…”"


def describe(reading: Reading) -> str:
    """The largest change, in a few words."""
    spans = reading.diff.spans
    span = max(spans, key=lambda span: len(span.removed.strip()) + len(span.added.strip()))
    removed, added = span.removed.strip(), span.added.strip()
    text = f"{_short(removed)} → {_short(added)}"
    if not removed or not added:
        text = f"added {_short(added)}" if added else f"removed {_short(removed)}"
    return text + (f", and {len(spans) - 1} more" if len(spans) > 1 else "")


def _contradicts_sources(reading: Reading, context: Context) -> bool:
    """The user replaced a figure that the passages or tool results give with one that nothing gives."""
    if not context.sources:
        return False

    def figures(found: list[Entity]) -> list[Entity]:
        return [entity for entity in found if entity.kind in ("date", "amount", "number")]

    sources = Context("", context.sources, "")
    lost, gained = figures(reading.lost), figures(reading.gained)
    return bool(lost and gained) and all(map(sources.supports, lost)) and not any(map(context.supports, gained))


def interpret(reading: Reading, context: Context, probabilities: Matrix, is_answering_cut: bool) -> Meaning:
    chance = dict(zip(CLASSES, probabilities.tolist(), strict=True))
    if any(entity.kind == "amount" for entity in reading.gained) and not reading.diff.removed:
        # A sentence that brings a price is no matter of taste, however much it is placed like a sign-off.
        chance |= {"coverage": chance["coverage"] + chance["personal"], "personal": 0.0}
    by_signal = {signal: sum(chance[c] for c in CLASSES if SIGNALS[c] == signal) for signal in SIGNALS.values()}
    if is_answering_cut and not reading.gained and not is_rewrite(reading):
        return Meaning("soft_preference", ["conciseness"], 1.0, "Cuts most of the reply, and it still answers.")
    if _contradicts_sources(reading, context):
        reason = f"Replaces a figure that the assistant's sources give: {describe(reading)}."
        return Meaning("noise", ["introduced_error"], round(chance["factual"], 3), reason)

    if is_answering_cut and reading.features["swapped_numbers"]:
        reason = "Cuts most of the reply, and corrects a figure in what is left."
        return Meaning("hard_error", ["factual_correction", "conciseness"], 1.0, reason)

    signal = max(by_signal, key=lambda name: by_signal[name] * _READINESS.get(name, 1))
    kind = max((name for name in CLASSES if SIGNALS[name] == signal), key=chance.__getitem__)
    kinds = [kind]
    if signal != "noise":
        kinds += [c for c in CLASSES if c != kind and chance[c] >= _ALSO_APPLIES and SIGNALS[c] == "soft_preference"]
    types = [TYPES.get(name) or _wording_type(reading) for name in kinds if name != "noise"]
    types += ["conciseness"] * (is_answering_cut and signal != "noise")
    changed = sorted({entity.kind for entity in reading.lost + reading.gained})
    about = f" ({', '.join(changed)})" if changed and kind == "factual" else ""
    reason = f"{PHRASES[kind]}{about}: {describe(reading)}."
    return Meaning(signal, list(dict.fromkeys(types)), round(by_signal[signal], 3), reason)
