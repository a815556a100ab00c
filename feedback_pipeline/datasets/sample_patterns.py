"""The patterns of a version's training rows, which its samples carry, so that training needs nothing else.

The `patterns` table has seen the held-out events too, and so may shape no target or reward.
"""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl
from pydantic import BaseModel

from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.mining.desks import Mined
from feedback_pipeline.edits.mining.evidence import AND
from feedback_pipeline.edits.mining.terms import SOURCE
from feedback_pipeline.patterns.rows import of_finding
from feedback_pipeline.patterns.signs import Signs
from feedback_pipeline.settings import Patterns


class SamplePatterns(BaseModel, frozen=True):
    """A sample's `patterns` column."""

    cases: tuple[Signs, ...] = ()
    """The patterns that its edit is a case of."""
    sources: tuple[str, ...] = ()
    """The names of its passages and tools that are any pattern's occasion."""


def read_patterns(column: str | None) -> SamplePatterns:
    return SamplePatterns.model_validate_json(column or "{}")


def signs_in(samples: pl.DataFrame) -> list[Signs]:
    """Of every pattern that any of them is a case of."""
    found = (read_patterns(column).cases for column in samples["patterns"].unique().sort())
    return list(dict.fromkeys(signs for cases in found for signs in cases))


def patterns_of(rows: pl.DataFrame, desks: Iterable[Mined], settings: Patterns) -> pl.Series:
    """The column for each of the events."""
    cases, cues = defaultdict[str, list[Signs]](list), set[str]()
    for row in (of_finding(finding, mined, settings) for mined in desks for finding in mined.findings):
        if signs := Signs.of(row.columns | {"examples": row.examples.values()}):
            cues.update(term for effect in signs.effects for cue in effect.cues for term in cue.split(AND))
            for content_hash in row.members:
                cases[content_hash].append(signs)
    has_sources = any(cue.startswith(SOURCE) for cue in cues)

    def column(content_hash: str, context: str | None, retrieved: str | None) -> str | None:
        names = read_context(context, retrieved).source_names if has_sources else ()
        sources = tuple(sorted({name for name in names if SOURCE + name in cues}))
        found = SamplePatterns(cases=tuple(cases.get(content_hash, ())), sources=sources)
        return found.model_dump_json(exclude_defaults=True) if found.cases or sources else None

    columns = [column(*row) for row in rows.select("content_hash", "context", "retrieved").iter_rows()]
    return pl.Series("patterns", columns, pl.String)
