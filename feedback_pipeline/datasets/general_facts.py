"""Telling a fact that the team agrees on from a value that the assistant couldn't have known.

A value from nowhere is a general fact if enough users bring it in, and most who fix that point agree. Delivery dates
differ from customer to customer, so they never get there. A returns period does.
"""

import re

import polars as pl

from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.edits.settle import VOTER, vote_weight
from feedback_pipeline.edits.text import TOKEN
from feedback_pipeline.settings import Datasets

_CLAIM = ("content_hash", "week", "agent_id", "user_id", "reply_id", "trust", "fact_key", "question_key")
_CHANGE = ["content_hash", "number"]
_AGREEMENT = 2 / 3
_SAME_POINT = 0.55  # the cosine between two statements, without their figures, from which they settle one point
_MIN_TOKENS, _MAX_COMPARED = 4, 2000
_FIGURE = re.compile(r"[0-9]+")


def _claims(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each taught change that brings in values."""
    change = pl.col("changes").struct.field
    return (
        rows.filter(pl.col("new_values").list.len() > 0)
        .select(*_CLAIM, "changes")
        .explode("changes")
        .filter(change("signal").is_in(["hard_error", "coverage_gap"]), change("new_values").list.len() > 0)
        .select(*_CLAIM, change("number", "added", "new_values"), point=change("fact_key"), voter=VOTER)
        .with_columns(values=pl.col("new_values").list.join("|"))
    )


def _agreed(claims: pl.DataFrame, point: list[str], settings: Datasets) -> pl.DataFrame:
    """For each point, the `values` that its voters agree on. A voter's last word counts."""
    return (
        claims.drop_nulls(point)
        .unique([*point, "voter"], keep="last", maintain_order=True)
        .with_columns(votes=vote_weight().over(point))
        .group_by(*point, "values")
        .agg(pl.sum("votes"), pl.sum("trust"))
        .filter(
            pl.col("trust") >= settings.general_fact_users,
            (pl.col("votes") / pl.sum("votes").over(point)).round(9) >= round(_AGREEMENT, 9),
        )
    )


def _agreed_in_other_words(claims: pl.DataFrame, doubted: pl.DataFrame, settings: Datasets) -> pl.DataFrame:
    """The doubted changes that enough others back, each in their own words.

    Of the statements that are like one, those with a value of its own are for that value, and those with another
    instead are against it. One that only says less is neither.
    """
    is_statement = pl.col("added").str.slice(0, 200).map_elements(lambda text: len(TOKEN.findall(text)), pl.Int64)
    stated = claims.filter(is_statement >= _MIN_TOKENS).tail(_MAX_COMPARED).with_row_index()
    backing = stated.explode("new_values").unique(["agent_id", "new_values", "voter"], maintain_order=True)
    backed = backing.filter(pl.sum("trust").over("agent_id", "new_values") >= settings.general_fact_users)
    is_backed = pl.col("new_values").list.eval(pl.element().is_in(backed["new_values"].implode())).list.all()
    hopeful = stated.join(doubted, on=_CHANGE, how="semi").filter(is_backed)
    if hopeful.is_empty():
        return hopeful
    vectors = sentence_vectors([_FIGURE.sub("0", text) for text in stated["added"]])

    def is_agreed(index: int, agent: str, values: list[str]) -> bool:
        alike = stated.filter(vectors @ vectors[index] >= _SAME_POINT, agent_id=agent)
        differs = ~pl.col("new_values").list.eval(pl.element().is_in(values)).list.all()
        for value in values:
            has = pl.col("new_values").list.contains(value)
            if not _agreed(alike.filter(has | differs).with_columns(values=has), ["agent_id"], settings)[
                "values"
            ].any():
                return False
        return True

    wordings = ["agent_id", "added", "values"]
    distinct = hopeful.unique(wordings, maintain_order=True)
    verdicts = pl.Series([is_agreed(*row) for row in distinct.select("index", "agent_id", "new_values").iter_rows()])
    return hopeful.join(distinct.filter(verdicts), on=wordings, how="semi")


def with_retrieval_gaps(rows: pl.DataFrame, earlier: list[pl.DataFrame], settings: Datasets) -> pl.DataFrame:
    """With `retrieval_gap`, where an edit brings in a value that is no general fact."""
    claims, doubted = pl.concat(map(_claims, [*earlier, rows])), _claims(rows)
    for key in ("point", "fact_key", "question_key"):
        point = ["agent_id", key]
        doubted = doubted.join(_agreed(claims, point, settings), on=[*point, "values"], how="anti")
    if doubted.height:
        doubted = doubted.join(_agreed_in_other_words(claims, doubted, settings), on=_CHANGE, how="anti")
    return rows.with_columns(retrieval_gap=pl.col("content_hash").is_in(doubted["content_hash"].implode()))
