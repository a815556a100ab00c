"""Whose each change is, between weekly runs: the weekly run's own steps, on recent events and alike in both arms."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from feedback_pipeline import __version__
from feedback_pipeline.edits import classifier, cross_row
from feedback_pipeline.edits.corrections import corrected
from feedback_pipeline.edits.label import label_events
from feedback_pipeline.edits.mining.desks import MAX_REPLIES, with_consensus_labels
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.frames import CHUNK_ROWS
from feedback_pipeline.hashing import digest
from feedback_pipeline.masking.prepare import masked
from feedback_pipeline.schemas import EDITS, EVENTS, LABELS, REVIEWS
from feedback_pipeline.settings import Settings
from feedback_pipeline.storage.files import replacing

Label = Callable[[pl.DataFrame], pl.DataFrame]
"""`labelled`, from its events on."""

_SCHEMA = pl.Schema(EVENTS.schema | LABELS.schema)
_IS_EDIT = pl.col("feedback_type") == "text_correction"


def labelled(settings: Settings, key: bytes, events: pl.DataFrame) -> pl.DataFrame:
    """Rows of `understand`, masked and beside their labels.

    The shipped classifier labels them, so that a refit doesn't move a running test.
    """
    frames = [pl.DataFrame(schema=_SCHEMA)]
    for chunk in events.iter_slices(CHUNK_ROWS):
        masked_events = masked(chunk, settings, key)
        labels = label_events(masked_events.lazy(), classifier.load(), settings).with_columns(
            near_key=pl.lit(None, pl.String)
        )
        frames.append(pl.concat([masked_events, labels.drop("content_hash")], how="horizontal").select(_SCHEMA.names()))
    return pl.concat(frames)


def remembered_labels(file: Path, log: EventLog, settings: Settings, events: pl.DataFrame) -> pl.DataFrame:
    """`labelled`, reading only what is new since the last look. Losing the file, or a race to write it, costs time.

    The file has masked text, so it keeps only what the log's latest weeks still have.
    """
    version = digest(__version__, list(EDITS.columns), settings.sections("masking", "cleaning", "reward"))
    texts = pl.struct("content_hash", "reply_id", "context", "retrieved", "original", "edited", pl.lit(version))
    events = events.with_columns(read_as=texts.hash())
    known = pl.read_parquet(file.read_bytes()) if file.exists() else None
    if known is None or known.drop("read_as").schema != _SCHEMA:
        known = pl.DataFrame(schema=_SCHEMA | {"read_as": pl.UInt64()})
    wanted = known.join(events, on="read_as", how="semi")
    new = events.join(wanted, on="read_as", how="anti")
    wanted = pl.concat([wanted, labelled(settings, log.pseudonym_key(), new).with_columns(new["read_as"])])
    logged = log.scan_stored(log.weeks()[-8:]).select("content_hash").collect()
    others = known.join(events, on="content_hash", how="anti").join(logged, on="content_hash", how="semi")
    if new.height or others.height + wanted.height != known.height:
        with replacing(file) as scratch:
            pl.concat([others, wanted]).write_parquet(scratch)
    return wanted.drop("read_as")


def team_changes(events: pl.DataFrame, label: Label, settings: Settings) -> pl.DataFrame:
    """The `content_hash`, `changes` and `kept_share` of each edit among rows of `understand`."""
    is_mined = pl.int_range(pl.len()).reverse().over("agent_id") < MAX_REPLIES
    outcomes = events.filter(_IS_EDIT | (pl.col("feedback_type") == "accepted")).filter(_IS_EDIT | is_mined)
    rows = corrected(label(outcomes).lazy(), REVIEWS.empty(), settings.reward)
    agreed = with_consensus_labels(cross_row.with_row_drop_reasons(cross_row.inputs(rows)), rows, settings)
    return agreed.select("content_hash", "changes").join(
        rows.select("content_hash", "kept_share").collect(), on="content_hash"
    )
