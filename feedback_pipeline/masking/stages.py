"""The stage that masks a week's raw events."""

from collections.abc import Iterator

import polars as pl

from feedback_pipeline.events.joining import ORDER
from feedback_pipeline.frames import CHUNK_ROWS, Spill, value_counts
from feedback_pipeline.masking.conversations import LIST_COLUMNS, TEXT_COLUMNS
from feedback_pipeline.masking.mask import masker_of, no_personal_details
from feedback_pipeline.masking.prepare import GENERATED_ID, NAME_COLUMNS, prepare
from feedback_pipeline.schemas import EVENTS, RAW
from feedback_pipeline.schemas.checks import Check, check_events_conserved
from feedback_pipeline.settings import Masking, Settings
from feedback_pipeline.stage import Counts, Result, Summary


class Masked(Summary):
    by_type: Counts = {}


def mask_week(
    kept: pl.LazyFrame, excluded: pl.LazyFrame, earlier: pl.LazyFrame, key: bytes, settings: Settings, spill: Spill
) -> Result:
    """The `earlier` events are searched for what this week's don't repeat."""
    every = pl.concat([kept, excluded])

    def chunks() -> Iterator[pl.DataFrame]:
        for chunk in every.select(ORDER).sort(ORDER).collect().iter_slices(CHUNK_ROWS):
            is_inside = pl.col("content_hash").is_in(chunk["content_hash"].implode())
            events = prepare(
                kept.filter(is_inside).collect(), pl.concat([earlier, kept.filter(~is_inside)]), settings, key
            )
            if (aside := excluded.filter(is_inside).collect()).height:  # apart, so that nothing is inherited from them
                aside = prepare(aside, RAW.empty().lazy(), settings, key).with_columns(fault=pl.lit("excluded"))
                events = pl.concat([events, aside]).sort(ORDER)
            yield events

    events = spill(chunks())
    return Result(Masked(by_type=value_counts(events, "feedback_type")), {EVENTS: events})


def check_masked(events: pl.LazyFrame, raw: pl.LazyFrame, settings: Masking) -> Iterator[Check]:
    yield from check_events_conserved(raw, events)
    # A team's pattern may match the digits of a pseudonym.
    given = events.with_columns(pl.col(NAME_COLUMNS).str.replace(GENERATED_ID, ""))
    yield no_personal_details(given, (*TEXT_COLUMNS, *LIST_COLUMNS, *NAME_COLUMNS), masker_of(settings, events))
