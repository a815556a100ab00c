"""Applying fixes to each reply of an event file, as the client would have."""

from collections.abc import Mapping, Sequence

import polars as pl
from rapidfuzz.distance import Levenshtein

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.fix import Fix
from feedback_pipeline.rules.fixes.backtest import Saving


def events_of_agent(events: pl.DataFrame, raw: pl.DataFrame, agent: str) -> pl.DataFrame:
    """The agent's events. A reply for which no row of `raw` names an agent is taken to be this one's."""
    unnamed = raw.filter(pl.col("agent_id").is_null())["content_hash"]
    names_no_agent = pl.col("content_hash").is_in(unnamed.implode()).all().over("agent_id", "reply_id")
    return events.filter((pl.col("agent_id") == agent) | names_no_agent).with_columns(agent_id=pl.lit(agent))


def fixed_events(events: pl.DataFrame, fixes: Mapping[str, Sequence[tuple[str, Fix]]]) -> pl.DataFrame:
    """`events` with `fixed` and `rule_ids`. `fixes` has each agent's, with their rules' ids."""
    texts, fired = [], []
    for agent, context, original in events.select("agent_id", "context", "original").iter_rows():
        fixed = original and Fixer(fixes.get(agent, ()), chat.request_of(chat.messages_of(context))).whole(original)
        texts.append(fixed.text if fixed else original)
        fired.append(list(fixed.rule_ids) if fixed else [])
    return events.with_columns(
        fixed=pl.Series(texts, dtype=pl.String), rule_ids=pl.Series(fired, dtype=pl.List(pl.String))
    )


def output_rows(raw: pl.DataFrame, events: pl.DataFrame, fixed: pl.DataFrame) -> pl.DataFrame:
    """A row for each of `events`, in the order of `raw`. One that isn't among the `fixed` keeps its text."""
    return (
        raw.select("content_hash")
        .join(events, on="content_hash", maintain_order="left")
        .join(fixed.select("content_hash", "fixed", applied="rule_ids"), "content_hash", "left", maintain_order="left")
        .select("event_id", fixed=pl.coalesce("fixed", "original"), rule_ids=pl.col("applied").fill_null([]))
    )


def outcomes(events: pl.DataFrame) -> pl.DataFrame:
    """One row for each reply that went out, with its distance to the `sent` text `before` and `after` the fixes."""
    kind = pl.col("feedback_type")
    is_outcome = kind.is_in(["accepted", "text_correction"]) & pl.col("submitted").fill_null(True)
    went_out = events.drop_nulls("original").filter(is_outcome | (kind == "shown").all().over("agent_id", "reply_id"))
    last = went_out.unique(["agent_id", "reply_id"], keep="last", maintain_order=True)
    last = last.with_columns(sent=pl.coalesce("edited", "original"))
    return last.with_columns(
        pl.Series(name, list(map(Levenshtein.distance, last[text], last["sent"])), dtype=pl.Int64)
        for name, text in (("before", "original"), ("after", "fixed"))
    )


def saving_of(outcomes: pl.DataFrame) -> Saving:
    return Saving.of(outcomes.select("before", "after").rows())
