"""What a check returns, and the two checks that every table has. A detail never quotes a row."""

from typing import NamedTuple

import polars as pl

from feedback_pipeline.schemas import Table

MEANINGS = {
    "schema": "The table has exactly its declared columns and types, and no nulls where it mustn't.",
    "rows_conserved": "Every row that went in is kept, or set aside with a reason.",
    "no_leakage": "No held-out sample is earlier than training, or shares a session, reply or pair with it.",
    "no_personal_details": "The text has no detail or name that its form, or a word beside it, gives away.",
}
ADVICE = {
    "schema": "Materialise the asset again. If that fails too, report it as a bug.",
    "rows_conserved": "Materialise the week's `masked_events` and what follows. If that fails too, report it as a bug.",
    "no_leakage": "Materialise `splits` again. If that fails too, report it as a bug.",
    "no_personal_details": "Check that no masking.patterns entry matches a placeholder, or `exclude` the import.",
}


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.name} ({self.detail}). {ADVICE[self.name]}"


def schema(frame: pl.DataFrame | pl.LazyFrame, table: Table) -> Check:
    found = frame.collect_schema()
    problems = [
        f"{name} is {found.get(name, 'missing')}, not {dtype}"
        for name, dtype in table.schema.items()
        if found.get(name) != dtype
    ]
    problems += [f"{name} isn't declared" for name in found if name not in table.columns]
    nulls = frame.lazy().select(pl.col(name).null_count() for name in table.required if name in found).collect()
    problems += [f"{count.name} has nulls" for count in nulls if count.item()]
    return Check("schema", not problems, "; ".join(problems) or f"{len(found)} columns as declared")


def rows_conserved(ids_in: pl.Series, ids_out: pl.Series) -> Check:
    """Each row that went in came out once, kept or set aside."""
    return Check(
        "rows_conserved",
        ids_in.sort().equals(ids_out.sort()),
        f"{ids_in.len():,} rows in; {ids_out.len():,} kept or set aside with a reason",
    )


def events_conserved(before: pl.LazyFrame, after: pl.LazyFrame) -> Check:
    return rows_conserved(*(rows.select("content_hash").collect().to_series() for rows in (before, after)))
