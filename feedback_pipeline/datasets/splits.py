"""Splitting by time: the end of the week is held out, and everything earlier in the window trains."""

from datetime import date, datetime
from typing import NamedTuple

import polars as pl

from feedback_pipeline.datasets import acceptance, leakage, samples
from feedback_pipeline.edits import settle
from feedback_pipeline.edits.mask import Masker, masked_rows
from feedback_pipeline.edits.prepare import ORDER
from feedback_pipeline.home.schemas import SPLITS
from feedback_pipeline.home.settings import Datasets, Settings

_USABLE = pl.col("feedback_type").is_in(samples.FEEDBACK_TYPES) & (
    pl.col("drop_reason").is_null() | (pl.col("drop_reason") == "off_topic")
)
_MAX_ANCHORED = 20_000  # edits. Past this, more anchors would only push edits over the cap.
_TEXT = (
    *("content_hash", "session_id", "user_role", "language", "context", "retrieved", "original", "edited"),
    *("comment", "tools", "original_tool_calls", "corrected_tool_calls", "alternative", "suggested_prompt"),
    *("target_prompt_type", "request_key", "fact_key", "new_values", "spans"),
)


class Split(NamedTuple):
    samples: pl.DataFrame
    """Kept or set aside."""
    sources: pl.Series
    """The `content_hash` of each event that went in."""
    beyond_cap: int
    """Older events that the cap put out of the window."""


def _boundaries(rows: pl.DataFrame, week: date, settings: Datasets) -> tuple[datetime | None, datetime | None]:
    """When validation and test start.

    The slices are shares of the week's replies, not of its hours: a desk that is shut at weekends would
    otherwise have nothing to test on.
    """
    times = rows.filter(week=week).group_by("reply_id").agg(pl.max("timestamp"))["timestamp"].sort()
    in_test = int(len(times) * settings.test_share + 0.5)
    held_out = in_test + int(len(times) * settings.validation_share + 0.5)

    def start_of_last(count: int) -> datetime | None:
        # Replies stamped alike go together, to the earlier side, so training is never emptied by a tie.
        last_before = times[max(len(times) - count - 1, 0)] if len(times) else None
        return next(iter(times.filter(times > last_before)), None) if count else None

    return start_of_last(held_out), start_of_last(in_test)


def _since(start: datetime | None) -> pl.Expr:
    return pl.lit(False) if start is None else pl.col("timestamp") >= start


def _among(hashes: pl.Series) -> pl.Expr:
    return pl.col("content_hash").is_in(hashes.implode())


def split_agent(labelled: pl.LazyFrame, week: date, settings: Settings) -> Split:
    """The samples of one agent's window of labelled events."""
    light = settle.inputs(labelled)
    settled = settle.settle(light, settings)
    usable = settled.filter(_USABLE)
    validation_start, test_start = _boundaries(usable, week, settings.datasets)

    # Training is settled again without the held-out events, so that none of them moves a label or a
    # weight. An outcome that one of them replaced is left out all the same.
    replaced = settled.filter(drop_reason="superseded")["content_hash"]
    training = settle.settle(light.filter(~_since(validation_start)), settings)
    training, keys = training.filter(~_among(replaced)), acceptance.text_keys(labelled)
    lone = pl.concat(
        [
            acceptance.lone_claims(training, keys, settings.datasets),
            usable.filter(_since(validation_start), _among(acceptance.lone_claims(settled, keys, settings.datasets)))[
                "content_hash"
            ],
        ]
    )
    feedback = training.filter(_USABLE)
    # An edit makes two samples. With some to spare for those that are set aside, this many fill the cap.
    to_come = (1 + pl.col("signal").is_not_null()).cum_sum(reverse=True)
    taught = feedback.filter(to_come <= settings.datasets.max_train_samples * 5 // 4 + 2)
    count = int(settings.datasets.anchor_share * min(taught["signal"].count(), _MAX_ANCHORED))
    anchors = acceptance.anchors(training, keys, week, usable.filter(_since(validation_start)), count)
    parts = {
        "train": pl.concat([taught, anchors]).sort(ORDER),
        "validation": usable.filter(_since(validation_start), ~_since(test_start)),
        "test": usable.filter(_since(test_start)),
    }
    wanted = pl.concat(part["content_hash"] for part in parts.values())
    texts = labelled.select(_TEXT).filter(_among(wanted)).collect()
    frames = []
    earlier: list[pl.DataFrame] = []
    for name, part in parts.items():
        rows = part.join(texts, on="content_hash", maintain_order="left")
        rows = rows.with_columns(weight=pl.when(_among(lone)).then(0.0).otherwise("weight"))
        frames.append(samples.build(rows, earlier, settings.datasets).with_columns(split=pl.lit(name)))
        earlier.append(rows)
    # Joining passages into a prompt can put a number behind a word that names it as personal.
    made = masked_rows(pl.concat(frames), Masker(settings.masking), samples.TEXT_COLUMNS)
    made = made.with_columns(drop_reason=pl.when(_among(lone)).then(pl.lit("lone_claim")).otherwise("drop_reason"))
    return Split(
        _set_aside(made, settings.datasets).with_columns(week=pl.lit(week)),
        wanted,
        feedback.height - taught.height,
    )


def _set_aside(rows: pl.DataFrame, settings: Datasets) -> pl.DataFrame:
    for column, reason in (("session_id", "session_straddles"), ("reply_id", "reply_straddles")):
        straddles = pl.col("split").filter(settle.KEPT).n_unique().over(column) > 1
        rows = settle.drop(rows, pl.col(column).is_not_null() & straddles, reason)

    rows = rows.sort("timestamp", "content_hash", "kind")
    trains = settle.KEPT & (pl.col("split") == "train")
    rows = settle.drop(rows, trains & (trains.cum_sum(reverse=True) > settings.max_train_samples), "over_cap")

    held_out = rows.filter(settle.KEPT, pl.col("split") != "train")
    copies = held_out.filter(leakage.seen_in(rows.filter(trains), held_out))
    rows = settle.drop(rows, pl.col("reply_id").is_in(copies["reply_id"].implode()), "seen_in_training")
    return rows.with_columns(split=pl.when(settle.KEPT).then("split")).select(*SPLITS.columns)
