"""The weekly stages from raw events to the `edits` table, and the same steps for one file without a home."""

import json
from collections.abc import Iterable
from datetime import date

import polars as pl

from feedback_pipeline.edits import classifier, reviews, settle
from feedback_pipeline.edits.label import label_events
from feedback_pipeline.edits.mask import no_personal_details
from feedback_pipeline.edits.prepare import GENERATED_ID, LIST_COLUMNS, NAME_COLUMNS, ORDER, TEXT_COLUMNS, prepare
from feedback_pipeline.events import exclusions
from feedback_pipeline.events.store import scan_raw, scan_stored
from feedback_pipeline.hashing import digest
from feedback_pipeline.home import checks, tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.receipts import Report
from feedback_pipeline.home.schemas import AMENDMENTS, EDITS, EVENTS, LABELS, RAW, REVIEWS
from feedback_pipeline.home.settings import Settings


def mask_week(home: Home, week: date) -> Report:
    raw, is_excluded = scan_stored(home, [week]).collect(), exclusions.condition(home)
    earlier = scan_raw(home, [other for other in home.weeks() if other < week])
    events = prepare(
        raw if is_excluded is None else raw.filter(~is_excluded), earlier, home.settings, home.pseudonym_key()
    )
    if is_excluded is not None:  # apart, so that no other event inherits anything from them
        aside = prepare(raw.filter(is_excluded), RAW.empty().lazy(), home.settings, home.pseudonym_key())
        events = pl.concat([events, aside.with_columns(fault=pl.lit("excluded"))]).sort(ORDER)
    # A team's pattern may match the digits of a pseudonym.
    given = events.with_columns(pl.col(NAME_COLUMNS).str.replace(GENERATED_ID, ""))
    extra = {name for text in events["extra"].drop_nulls().unique() for name in json.loads(text)}
    report = Report(
        {"rows": events.height, "by_type": tables.counts(events, "feedback_type"), "extra_columns": sorted(extra)},
        [
            checks.schema(events, EVENTS),
            checks.rows_conserved(raw["content_hash"], events["content_hash"]),
            no_personal_details(given, (*TEXT_COLUMNS, *LIST_COLUMNS, *NAME_COLUMNS), home.settings.masking),
        ],
    )
    if report.failures:
        return Report(checks=report.checks)  # the column names may be what leaked
    tables.write(home, EVENTS, week, events)
    return report


def classifier_of(home: Home) -> classifier.Classifier:
    return classifier.load(home.classifier_file if home.classifier_file.exists() else classifier.SHIPPED)


def label_week(home: Home, week: date) -> Report:
    events = tables.read(home, EVENTS, week)
    labels = label_events(events, classifier_of(home), home.settings)
    report = Report(
        {"rows": labels.height, "by_signal": tables.counts(labels, "signal")},
        [checks.schema(labels, LABELS), checks.rows_conserved(events["content_hash"], labels["content_hash"])],
    )
    if not report.failures:
        tables.write(home, LABELS, week, labels)
    return report


def scan_labelled(home: Home, weeks: Iterable[date]) -> pl.LazyFrame:
    """Events beside their labels, as reviewers corrected them. A week's two tables have the same rows, in order."""
    weeks = list(weeks)
    labels = tables.scan(home, LABELS, weeks).drop("content_hash")
    labelled = pl.concat([tables.scan(home, EVENTS, weeks), labels], how="horizontal")
    return reviews.corrected(labelled, reviews.read(home), home.settings.reward)


def _with_outcomes(labelled: pl.DataFrame, settled: pl.DataFrame) -> pl.DataFrame:
    outcomes = settled.select("content_hash", *settle.OUTPUTS)
    return labelled.join(outcomes, on="content_hash", how="left", maintain_order="left").select(*EDITS.columns)


def settle_week(home: Home, week: date) -> Report:
    settled = settle.settle(scan_labelled(home, home.window(week)).select(settle.INPUTS).collect(), home.settings)
    edits = _with_outcomes(scan_labelled(home, [week]).collect(), settled)
    amendments = settled.filter("entangled", pl.col("week") < week).with_columns(week=pl.lit(week))
    report = Report(
        {
            "rows": edits.height,
            "kept": edits["drop_reason"].null_count(),
            "by_drop_reason": tables.counts(edits, "drop_reason"),
            "by_signal": tables.counts(edits, "signal"),
        },
        [
            checks.schema(edits, EDITS),
            checks.rows_conserved(
                tables.scan(home, EVENTS, [week]).select("content_hash").collect().to_series(),
                edits["content_hash"],
            ),
        ],
    )
    if not report.failures:
        tables.write(home, AMENDMENTS, week, amendments)
        tables.write(home, EDITS, week, edits)
    return report


def label_alone(
    raw: pl.DataFrame, settings: Settings, model: classifier.Classifier, key: bytes | None = None
) -> pl.DataFrame:
    """The `edits` rows of these events alone.

    Without a home's key, pseudonyms are keyed by the events themselves: stable, and of no use to anyone
    who lacks the file.
    """
    key = key or digest(raw["content_hash"].sort().to_list(), raw["user_id"].sort().to_list(), length=64).encode()
    events = prepare(raw, RAW.empty().lazy(), settings, key)
    labelled = events.hstack(label_events(events, model, settings).drop("content_hash"))
    inputs = reviews.corrected(labelled.lazy(), REVIEWS.empty(), settings.reward).select(settle.INPUTS).collect()
    edits = _with_outcomes(labelled, settle.settle(inputs, settings))
    return edits.with_columns(pattern_id=pl.lit(None, pl.String))
