"""Splitting by time: the end of the week is held out, and everything earlier in the window trains."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

import polars as pl

from feedback_pipeline.datasets import acceptance, leakage, samples
from feedback_pipeline.datasets.sample_patterns import patterns_of
from feedback_pipeline.edits import cross_row
from feedback_pipeline.edits.changes import with_targets
from feedback_pipeline.edits.mining.desks import Mined, mine
from feedback_pipeline.events.joining import ORDER
from feedback_pipeline.masking.mask import Masker, masked_rows
from feedback_pipeline.schemas import SPLITS
from feedback_pipeline.settings import Datasets, Settings

_USABLE = pl.col("feedback_type").is_in(samples.FEEDBACK_TYPES) & (
    pl.col("drop_reason").is_null() | (pl.col("drop_reason") == "off_topic")
)
_MAX_ANCHORED = 20_000  # edits. Past this, more anchors would only push edits over the cap.
_SETTLED = (
    *("week", "timestamp", "content_hash", "event_id", "agent_id", "reply_id", "user_id", "trust", "feedback_type"),
    *("preferred", "signal", "entity_changes", "off_topic", "question_key", "reward", "weight", "changes"),
    "new_values",
)
_TEXT = (
    *("content_hash", "session_id", "user_role", "language", "context", "retrieved", "original", "edited"),
    *("comment", "tools", "original_tool_calls", "corrected_tool_calls", "alternative", "suggested_prompt"),
    *("target_prompt_type", "request_key"),
)


@dataclass(frozen=True)
class Split:
    samples: pl.DataFrame
    """Kept or set aside."""
    sources: pl.Series
    """The `content_hash` of each event that went in."""
    beyond_cap: int
    """Older events that the cap put out of the window."""


class _Parts(NamedTuple):
    events: dict[str, pl.DataFrame]
    """Each split's, settled and without their texts."""
    mined: list[Mined]
    """From the training events alone."""
    beyond_cap: int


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


def _parts(labelled: pl.LazyFrame, week: date, settings: Settings) -> _Parts:
    light, keys, limits = cross_row.inputs(labelled), acceptance.text_keys(labelled), settings.datasets
    settled = cross_row.apply_cross_row_rules(light, labelled, settings)
    validation_start, test_start = _boundaries(settled.filter(_USABLE | acceptance.IS_ACCEPTED), week, limits)

    def usable(rows: pl.DataFrame) -> pl.DataFrame:
        objections = acceptance.objections(rows, keys, settings.patterns.min_users)
        return (
            rows.filter(_USABLE).select(_SETTLED).join(objections, on="content_hash", how="left", maintain_order="left")
        )

    held_out = usable(settled).filter(_since(validation_start))
    replaced = settled.filter(pl.col("drop_reason").is_in(["superseded", "overruled"]))["content_hash"]
    settled = settled.filter(_since(validation_start))
    # The rules are applied to training again without the held-out events, so that none of them moves a label
    # or a weight. An outcome that one of them replaced is left out all the same.
    training = cross_row.apply_cross_row_rules(light.filter(~_since(validation_start)), labelled, settings)
    training = training.filter(~_among(replaced))
    feedback = usable(training)
    # An edit makes two samples. With some to spare for those that are set aside, this many fill the cap.
    to_come = pl.when(pl.col("signal").is_null()).then(1).otherwise(2).cum_sum(reverse=True)
    taught = feedback.filter(to_come <= limits.max_train_samples * 9 // 8 + 2)
    parts = {
        "train": taught,
        "validation": held_out.filter(~_since(test_start)),
        "test": held_out.filter(_since(test_start)),
    }
    # Held out, accepted replies show whether a model spoils what was right, or says a new fact on every topic.
    pools = (training, settled.filter(~_since(test_start)), settled.filter(_since(test_start)))
    for name, pool in zip(parts, pools, strict=True):
        count = int(limits.anchor_share * min(parts[name]["signal"].count(), _MAX_ANCHORED))
        if name != "train":  # a good model leaves few edits to judge the next one on. Some of these will be set aside.
            count = max(count, 2 * limits.min_held_out - parts[name].height)
        others = pl.concat(part.select("content_hash") for other, part in parts.items() if other != name)
        anchors = acceptance.anchors(pool, keys, week, others, count).select(_SETTLED)
        parts[name] = pl.concat([parts[name], anchors], how="diagonal").sort(ORDER)
    cleaned = cross_row.with_row_drop_reasons(light.filter(~_since(validation_start)))
    return _Parts(parts, [mined for _, mined in mine(cleaned, labelled, settings)], feedback.height - taught.height)


def split_agent(labelled: pl.LazyFrame, week: date, settings: Settings, masker: Masker) -> Split:
    """The samples of one agent's window of labelled events."""
    parts, mined, beyond_cap = _parts(labelled, week, settings)
    frames = []
    for name, part in parts.items():
        texts = labelled.select(_TEXT).filter(_among(part["content_hash"])).collect()
        rows = with_targets(part.join(texts, on="content_hash", maintain_order="left"))
        rows = rows.with_columns(weight=pl.when(pl.col("objection").is_null()).then("weight").otherwise(0.0))
        rows = rows.with_columns(patterns_of(rows, mined if name == "train" else [], settings.patterns))
        made = samples.build(rows).join(
            part.select("content_hash", "objection"), on="content_hash", maintain_order="left"
        )
        frames.append(made.with_columns(split=pl.lit(name), drop_reason=pl.coalesce("objection", "drop_reason")))
    # Joining passages into a prompt can put a number behind a word that names it as personal.
    made = masked_rows(pl.concat(frames), masker, samples.TEXT_COLUMNS)
    sources = pl.concat(part["content_hash"] for part in parts.values())
    return Split(_set_aside(made, settings.datasets).with_columns(week=pl.lit(week)), sources, beyond_cap)


def _set_aside(rows: pl.DataFrame, settings: Datasets) -> pl.DataFrame:
    for column, reason in (("session_id", "session_straddles"), ("reply_id", "reply_straddles")):
        straddles = pl.col("split").filter(cross_row.KEPT).n_unique().over(column) > 1
        rows = cross_row.drop(rows, pl.col(column).is_not_null() & straddles, reason)

    rows = rows.sort("timestamp", "content_hash", "kind")
    trains = cross_row.KEPT & (pl.col("split") == "train")
    rows = cross_row.drop(rows, trains & (trains.cum_sum(reverse=True) > settings.max_train_samples), "over_cap")

    held_out = rows.filter(cross_row.KEPT, pl.col("split") != "train")
    copies = held_out.filter(leakage.seen_in(rows.filter(trains), held_out))
    rows = cross_row.drop(rows, pl.col("reply_id").is_in(copies["reply_id"].implode()), "seen_in_training")
    return rows.with_columns(split=pl.when(cross_row.KEPT).then("split")).select(*SPLITS.columns)
