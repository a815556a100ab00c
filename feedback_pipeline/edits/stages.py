"""The weekly stages from masked events to the `edits` table, and the same steps for one file without a home."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from feedback_pipeline.edits import classifier, cross_row, judge
from feedback_pipeline.edits.changes import with_targets
from feedback_pipeline.edits.corrections import corrected
from feedback_pipeline.edits.label import label_events, with_near_keys
from feedback_pipeline.errors import UserError
from feedback_pipeline.frames import CHUNK_ROWS, Spill, collect_column, overlaid, value_counts
from feedback_pipeline.hashing import digest
from feedback_pipeline.llm.endpoint import Endpoint
from feedback_pipeline.masking.prepare import prepare
from feedback_pipeline.schemas import AMENDMENTS, EDITS, LABELS, RAW, REVIEWS
from feedback_pipeline.settings import Settings
from feedback_pipeline.stage import Counts, Result, Summary, listed


class Labelled(Summary):
    by_signal: Counts = {}
    unsure: int | None = None
    judged: int = 0
    judge_calls: int = 0

    def lines(self) -> Iterator[str]:
        if self.unsure is not None:
            yield f"the judge labelled {self.judged:,} of {self.unsure:,} unsure changes, in {self.judge_calls:,} calls"


class Settled(Summary):
    rows: int
    kept: int
    by_drop_reason: Counts
    by_signal: Counts
    by_owner: Counts = {}

    def lines(self) -> Iterator[str]:
        yield f"{self.rows:,} events; {listed(self.by_signal) or 'no edits'}"
        if self.by_owner:
            yield f"changes: {listed(self.by_owner)}"
        if self.by_drop_reason:
            yield f"dropped: {listed(self.by_drop_reason)}"


def label_week(
    events: pl.LazyFrame, model: classifier.Classifier, answers: dict[str, str], settings: Settings, spill: Spill
) -> Result:
    """`answers` has what the team's judge said before, and gains what it says now."""
    starts = range(0, events.select(pl.len()).collect().item(), CHUNK_ROWS)
    made = spill(label_events(events.slice(start, CHUNK_ROWS), model, settings) for start in starts)
    labels, summary = with_near_keys(events, made), Labelled()
    if settings.judge_llm:
        endpoint = Endpoint(settings.judge_llm, judge.Opinion.model_json_schema())
        labelled = pl.concat([events, made.drop("content_hash")], how="horizontal")
        found = judge.opinions(labelled, endpoint, answers, settings.judge)
        labels = overlaid(labels, judge.judged(labelled, found.kinds, endpoint.name, settings))
        summary = Labelled(unsure=found.unsure, judged=len(found.kinds), judge_calls=found.asked, warning=found.warning)
    summary.by_signal = value_counts(labels, "signal")
    return Result(summary, {LABELS: labels}, is_provisional=bool(summary.warning))


def beside_labels(events: pl.LazyFrame, labels: pl.LazyFrame) -> pl.LazyFrame:
    """Both tables have the same rows in the same order, so the long texts needn't go through a join."""
    if not collect_column(events, "content_hash").equals(collect_column(labels, "content_hash")):
        raise UserError("`edit_labels` is older than `masked_events`. Materialise it, or run `feedback-pipeline run`.")
    return pl.concat([events, labels.drop("content_hash")], how="horizontal")


def _revised(labelled: pl.LazyFrame, settled: pl.DataFrame) -> pl.DataFrame:
    """The labels and target of the settled rows that are marked `revised`."""
    rows = settled.filter("revised").select("content_hash", *cross_row.RELABELLED)
    texts = labelled.select("content_hash", "original").join(rows.lazy(), on="content_hash", how="semi").collect()
    return with_targets(rows.join(texts, on="content_hash", maintain_order="left")).drop("original")


def _with_outcomes(labelled: pl.LazyFrame, settled: pl.DataFrame) -> pl.LazyFrame:
    outcomes = settled.lazy().select("content_hash", *cross_row.OUTPUTS)
    joined = overlaid(labelled, _revised(labelled, settled))
    is_unedited = cross_row.STANDS & (pl.col("edit_types").list.len() == 0)
    return (
        joined.join(outcomes, on="content_hash", how="left", maintain_order="left")
        .with_columns(
            pl.col("weight", "reward_phrasing").fill_null(0.0),
            feedback_type=pl.when(is_unedited).then(pl.lit("accepted")).otherwise("feedback_type"),
        )
        .select(*EDITS.columns)
    )


def _amendments(labelled: pl.LazyFrame, settled: pl.DataFrame, week: date) -> pl.DataFrame:
    """What this week says of earlier weeks' rows. It speaks of every edit, and so takes back what no longer holds."""
    is_edit = pl.col("changes").is_not_null()
    earlier = settled.filter(pl.col("week") < week, pl.col("entangled") | is_edit).with_columns(revised=is_edit)
    outcomes = earlier.select("content_hash", *cross_row.OUTPUTS, week=pl.lit(week))
    revised = outcomes.join(_revised(labelled, earlier), on="content_hash", how="left", maintain_order="left")
    return revised.select(*AMENDMENTS.columns)


def settle_week(window: pl.LazyFrame, events: pl.LazyFrame, week: date, settings: Settings) -> Result:
    """Both frames have events beside their corrected labels: those of the window, and the week's own."""
    settled = cross_row.apply_cross_row_rules(cross_row.inputs(window), window, settings)
    this_week = settled.filter(week=week)
    edits = _with_outcomes(events, this_week)
    rows, dropped = events.select(pl.len()).collect().item(), value_counts(this_week, "drop_reason")
    summary = Settled(
        rows=rows,
        kept=rows - sum(dropped.values()),
        by_drop_reason=dropped,
        by_signal=value_counts(this_week, "signal"),
        by_owner=value_counts(this_week.select(pl.col("changes").explode().struct.field("owner")), "owner"),
    )
    frames = {AMENDMENTS: _amendments(window, settled, week).lazy(), EDITS: edits}
    return Result(summary, frames)


def label_alone(
    raw: pl.DataFrame, settings: Settings, model: classifier.Classifier, key: bytes | None = None
) -> pl.DataFrame:
    """The `edits` rows of these events alone.

    Without a home's key, pseudonyms are keyed by the events themselves: stable, and of no use to anyone
    who lacks the file.
    """
    key = key or digest(raw["content_hash"].sort().to_list(), raw["user_id"].sort().to_list(), length=64).encode()
    events = prepare(raw, RAW.empty().lazy(), settings, key).lazy()
    labels = with_near_keys(events, label_events(events, model, settings).lazy())
    labelled = pl.concat([events, labels.drop("content_hash")], how="horizontal").collect().lazy()
    inputs = cross_row.inputs(labelled := corrected(labelled, REVIEWS.empty(), settings.reward))
    edits = _with_outcomes(labelled, cross_row.apply_cross_row_rules(inputs, labelled, settings)).collect()
    return edits.with_columns(pattern_id=pl.lit(None, pl.String))
