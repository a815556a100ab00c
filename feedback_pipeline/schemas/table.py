"""What a declared table is made of."""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from feedback_pipeline.schemas.erasing import Erasure, NoText

Column = tuple[pl.DataType, str]

TEXT = pl.String()
TEXTS = pl.List(TEXT)
NUMBER = pl.Float64()
COUNT = pl.Int64()
FLAG = pl.Boolean()
TIME = pl.Datetime("us", "UTC")
SPANS = pl.List(
    pl.Struct(
        {
            "op": TEXT,
            "original_start": COUNT,
            "original_end": COUNT,
            "edited_start": COUNT,
            "edited_end": COUNT,
            "removed": TEXT,
            "added": TEXT,
        }
    )
)

HASH = {"content_hash": (TEXT, "A hash of the event as received. It identifies the row.")}
WEEK: dict[str, Column] = {"week": (pl.Date(), "The Monday that starts the week.")}


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: dict[str, Column]
    required: tuple[str, ...] = ()
    erased: Erasure = field(kw_only=True)
    """How `forget` takes a person out of it."""

    def __post_init__(self) -> None:
        if lacking := [name for name in self.erased.columns if name not in self.columns]:
            raise ValueError(f"The table {self.name} is erased by {', '.join(lacking)}, which it doesn't have.")
        DECLARED[self.name] = self

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: dtype for name, (dtype, _) in self.columns.items()})

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.schema)

    def pick(self, *names: str) -> dict[str, Column]:
        return {name: self.columns[name] for name in names}


DECLARED: dict[str, Table] = {}
"""Every table that has been declared, by its name."""

CURRENT_WEEK = Table("current_week", WEEK, erased=NoText())
