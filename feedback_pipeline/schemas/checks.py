"""What a check returns, and the checks that need only a table's declaration. A detail never quotes a row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

import polars as pl

from feedback_pipeline.schemas import Table


class CheckName(StrEnum):
    SCHEMA = "schema"
    ROWS_CONSERVED = "rows_conserved"
    NO_LEAKAGE = "no_leakage"
    NO_PERSONAL_DETAILS = "no_personal_details"


MEANINGS = {
    CheckName.SCHEMA: "Each table has exactly its declared columns and types, and no nulls where it mustn't.",
    CheckName.ROWS_CONSERVED: "Every row that went in is kept, or set aside with a reason.",
    CheckName.NO_LEAKAGE: "No held-out sample is earlier than training, or shares a session, reply or pair with it.",
    CheckName.NO_PERSONAL_DETAILS: "The text has no detail or name that its form, or a word beside it, gives away.",
}
_OR_A_BUG = "If that fails too, report it as a bug."
ADVICE = {
    CheckName.SCHEMA: f"Materialise the asset again. {_OR_A_BUG}",
    CheckName.ROWS_CONSERVED: f"Materialise the week's `masked_events` and what follows. {_OR_A_BUG}",
    CheckName.NO_LEAKAGE: f"Materialise `splits` again. {_OR_A_BUG}",
    CheckName.NO_PERSONAL_DETAILS: "Check that no masking.patterns entry matches a placeholder, or use `exclude`.",
}


@dataclass(frozen=True)
class Check:
    name: CheckName
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.name} ({self.detail}). {ADVICE[self.name]}"


def _schema_problems(frame: pl.DataFrame | pl.LazyFrame, table: Table) -> Iterator[str]:
    found = frame.collect_schema()
    for name, dtype in table.schema.items():
        if found.get(name) != dtype:
            yield f"{table.name}.{name} is {found.get(name, 'missing')}, not {dtype}"
    yield from (f"{table.name}.{name} isn't declared" for name in found if name not in table.columns)
    nulls = frame.lazy().select(pl.col(name).null_count() for name in table.required if name in found).collect()
    yield from (f"{table.name}.{count.name} has nulls" for count in nulls if count.item())


def check_schema(frames: Mapping[Table, pl.DataFrame | pl.LazyFrame]) -> Check:
    problems = [problem for table, frame in frames.items() for problem in _schema_problems(frame, table)]
    as_declared = ", ".join(f"{len(table.columns)} columns of {table.name}" for table in frames) + " as declared"
    return Check(CheckName.SCHEMA, not problems, "; ".join(problems) or as_declared)


def check_events_conserved(before: pl.LazyFrame, after: pl.LazyFrame) -> Iterator[Check]:
    """Each event that went in came out once, kept or set aside."""
    went_in, came_out = (rows.select(pl.col("content_hash").sort()).collect() for rows in (before, after))
    detail = f"{went_in.height:,} rows in; {came_out.height:,} kept or set aside with a reason"
    yield Check(CheckName.ROWS_CONSERVED, went_in.equals(came_out), detail)
