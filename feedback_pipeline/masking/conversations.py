"""Masking a week's events together: read each one, settle whose each detail is, and then replace."""

import json
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import polars as pl

from feedback_pipeline.batches import map_batches
from feedback_pipeline.contract.event import REVIEW_ROLE
from feedback_pipeline.frames import update_rows
from feedback_pipeline.masking.known import Known
from feedback_pipeline.masking.mask import Masker, mask_row
from feedback_pipeline.masking.mentions import Mention, Standing, mentions_in
from feedback_pipeline.masking.ownership import Ownership, Reading, ownership
from feedback_pipeline.masking.people import CUSTOMER
from feedback_pipeline.masking.voices import passages_of
from feedback_pipeline.settings import Masking, Settings

# Masked together, in the order that numbers the placeholders.
TEXT_COLUMNS = (
    *("context", "retrieved", "tools", "original", "original_tool_calls", "edited", "corrected_tool_calls"),
    *("alternative", "comment", "suggested_prompt", "extra"),
)
LIST_COLUMNS = ("tags", "rule_ids")
VOUCHED = "readable_values"
"""The column in which a review lists what its texts have that was readable in the home when it was written."""

_READ = [*TEXT_COLUMNS, *LIST_COLUMNS, "reply_extra", "session_id", "user_id"]
_FINDING_ROWS = 5000  # which take several seconds, and much longer with many names
_MASKING_ROWS = 20_000
_MENTIONS = pl.List(pl.List(pl.String))
_CONVERSATION = pl.coalesce("session_id", "reply_id")


def _read(settings: Masking, events: pl.DataFrame) -> pl.DataFrame:
    masker = Masker(settings)
    found = [
        [list(map(str, mention)) for mention in mentions_in(row, masker, settings)]
        for row in events.iter_rows(named=True)
    ]
    return pl.Series("mentions", found, _MENTIONS).to_frame()


def _readings(events: pl.DataFrame, settings: Settings) -> list[Reading]:
    found = map_batches(
        partial(_read, settings.masking), events.select(_READ), _FINDING_ROWS, settings.engine, "Finding"
    )
    who = events.select(
        agent="agent_id", conversation=_CONVERSATION, customer=CUSTOMER, editor=pl.coalesce("user_id", CUSTOMER)
    )
    prompts = events.select("context", "retrieved", "tools").iter_rows(named=True)
    readings = []
    for people, listed, prompt in zip(who.iter_rows(named=True), found.to_series().to_list(), prompts, strict=True):
        mentions = [Mention(kind, value, Standing(standing)) for kind, value, standing in listed]
        readings.append(Reading(**people, mentions=mentions, passages=passages_of(prompt)))
    return readings


def _replaced(settings: Masking, owned: Ownership, events: pl.DataFrame) -> pl.DataFrame:
    masker, known = Masker(settings, owned.readable), cache(lambda talk: Known(owned.personal.get(talk, {})))

    def replace(row: dict[str, Any]) -> None:
        mask = partial(masker.mask, known=known(row["conversation"]), passages=passages_of(row))
        mask_row(row, mask, (*TEXT_COLUMNS, *LIST_COLUMNS))

    columns = [*TEXT_COLUMNS, *LIST_COLUMNS, "conversation"]
    return update_rows(events, pl.col("conversation").is_in(list(owned.personal)), columns, replace)


def masked_together(
    events: pl.DataFrame, others: pl.DataFrame, settings: Settings, vouched: Sequence[str] = ()
) -> pl.DataFrame:
    """With their texts masked, and with `readable`. `others` are raw events that may say who these are with."""
    others = others.with_columns(reply_extra="extra", reply_id="session_id", customer_key=pl.lit(None, pl.String))
    readings = _readings(events, settings)
    reviews = events.filter(pl.col("extra").is_not_null(), user_role=REVIEW_ROLE)["extra"]
    vouched = [*vouched, *(value for extra in reviews for value in json.loads(extra).get(VOUCHED, ()))]
    owned = ownership([*readings, *_readings(others, settings)], vouched)
    readable = [sorted({mention.value for mention in reading.mentions} & owned.readable) for reading in readings]
    events = events.with_columns(pl.Series("readable", readable, pl.List(pl.String)), conversation=_CONVERSATION)
    return map_batches(partial(_replaced, settings.masking, owned), events, _MASKING_ROWS, settings.engine, "Masking")
