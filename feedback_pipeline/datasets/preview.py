"""What one row would teach, by the same code that makes the samples, for a reviewer to read before they save."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import polars as pl

from feedback_pipeline.datasets import samples
from feedback_pipeline.datasets.conversation import SampleKind
from feedback_pipeline.edits.cross_row import STANDS
from feedback_pipeline.schemas import EDITS


class Use(StrEnum):
    TAUGHT = "taught"
    RIGHT = "right"
    """The draft needed no change, so it may be drawn as an anchor."""
    BAD = "bad"
    """The draft counts as a bad reply, with nothing to put in its place."""
    NOTHING = "nothing"
    UNKNOWN = "unknown"
    """Until a run has built the row."""


@dataclass(frozen=True)
class Preview:
    use: Use
    text: str | None = None
    why_not: str | None = None
    """The `drop_reason` of the row, or of its sample."""

    @classmethod
    def nothing(cls, why_not: str) -> "Preview":
        return cls(Use.NOTHING, why_not=why_not)


def preview(row: dict[str, Any]) -> Preview:
    """Of a row of `edits`, whichever split it falls in."""
    if row.get("drop_reason") not in (None, "off_topic", "unsettled"):
        return Preview.nothing(row["drop_reason"])
    kind = pl.when(STANDS).then(pl.lit("accepted")).otherwise("feedback_type")
    rows = pl.from_dicts([row], schema=EDITS.schema).with_columns(feedback_type=kind, weight=1.0, patterns=None)
    if rows["feedback_type"][0] not in (*samples.FEEDBACK_TYPES, "accepted"):
        return Preview.nothing("no_sample")
    first = samples.build(rows).row(0, named=True)
    if first["drop_reason"]:
        return Preview.nothing(first["drop_reason"])
    if (text := first["chosen"] or first["chosen_tool_calls"]) is None:
        return Preview(Use.BAD)
    return Preview(Use.RIGHT if first["kind"] == SampleKind.ANCHOR else Use.TAUGHT, text)
