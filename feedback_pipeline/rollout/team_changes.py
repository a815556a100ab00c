"""Which edited replies have a team change, read straight from raw events and alike in both arms.

Edits are cut by the weekly run's own code. What the weekly run goes on to learn from the whole desk is left out:
it would make a greeting that most editors add the team's, and then every reply would count in both arms.
"""

from functools import partial

import polars as pl

from feedback_pipeline.batches import map_batches
from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.cutting.split import changes_of
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.edits.mining.evidence import Desk, Seen
from feedback_pipeline.edits.mining.habits import footers
from feedback_pipeline.edits.roles import Roles
from feedback_pipeline.masking.mask import Masker, masked_rows
from feedback_pipeline.settings import Settings

CUT = pl.Schema({"content_hash": pl.String(), "has_figure": pl.Boolean(), "change_keys": pl.List(pl.String)})
"""For one edit: whether it corrects a figure or a link, and the keys of its other team changes. No text."""

_TEXTS = ("context", "original", "edited")
_BATCH_ROWS = 500
_MIN_REPLIES = 5  # in an arm, before anything can be said to be on nearly all of them


def _cut_batch(roles: Roles, settings: Settings, edits: pl.DataFrame) -> pl.DataFrame:
    rows = []
    masked = masked_rows(edits, Masker(settings.masking), _TEXTS, ())
    for content_hash, context, original, edited in masked.select("content_hash", *_TEXTS).iter_rows():
        changes = changes_of(original, edited, diff(original, edited).spans, read_context(context, None), roles)
        team = [change for change in changes if change["owner"] == "team"]
        keys = {change["change_key"] for change in team if change["shape"] not in ("value", "link")}
        rows.append((content_hash, any(change["shape"] in ("value", "link") for change in team), sorted(keys)))
    return pl.DataFrame(rows, CUT, orient="row")


def readable_edits(replies: pl.DataFrame) -> pl.DataFrame:
    return replies.filter("edited").select(pl.col("texts").struct.unnest()).drop_nulls(["original", "edited"])


def cut(settings: Settings, edits: pl.DataFrame) -> pl.DataFrame:
    """`CUT` for each of `readable_edits`. One that many users made is cut once.

    The shipped classifier tells a greeting from content, so that a refit doesn't move a running test.
    """
    if edits.is_empty():
        return pl.DataFrame(schema=CUT)
    edits = edits.with_columns(like=pl.first("content_hash").over(_TEXTS))
    distinct = edits.filter(pl.col("like") == pl.col("content_hash")).drop("like")
    cut_batch = partial(_cut_batch, classifier.load().roles, settings)
    made = map_batches(cut_batch, distinct, _BATCH_ROWS, settings.engine, "Reading edits")
    return edits.select("content_hash", "like").join(made, left_on="like", right_on="content_hash").select(CUT.names())


def _counted(replies: pl.DataFrame) -> list[str]:
    """The edits with a change that is neither an editor's quirk nor a footer.

    Quirks are looked for within an arm, where a change that only one arm needs is the team's. A footer must be on
    nearly every reply in every arm, so that it can't be a step that only one arm leaves out.
    """
    sent = replies.filter(~pl.col("abandoned") | pl.col("edited")).select(
        "content_hash", "user_id", "arm", "change_keys"
    )
    compared = sent.filter(pl.col("arm").is_not_null() | pl.col("arm").is_null().all()).partition_by("arm")
    of_arms = [
        footers([keys or () for keys in arm["change_keys"]], _MIN_REPLIES)
        for arm in (own.to_dict(as_series=False) for own in compared)
    ]
    everywhere, counted = set.intersection(*of_arms) if of_arms else set(), []
    for arm in sent.drop_nulls("change_keys").partition_by("arm"):
        own = sent.filter(pl.col("arm").eq_missing(arm["arm"][0])).select("user_id", "change_keys")
        seen = [Seen(user, "", gained=dict.fromkeys(keys or (), frozenset[int]())) for user, keys in own.rows()]
        quirks = {(user, quirk.term) for quirk in Desk(seen, 1).quirks() for user in quirk.cues}
        for content_hash, user, _, keys in arm.rows():
            counted += [content_hash] * any(key not in everywhere and (user, key) not in quirks for key in keys)
    return counted


def with_team_edits(replies: pl.DataFrame, cuts: pl.DataFrame) -> pl.DataFrame:
    """Sets `team_edited`. A tool correction counts, and so does an edit whose texts weren't logged."""
    own = replies.with_columns(pl.col("texts").struct.field("content_hash"))
    own = own.join(cuts, on="content_hash", how="left", maintain_order="left")
    counted = pl.Series(_counted(own.with_columns(pl.when("edited").then("change_keys"))), dtype=pl.String)
    has_team_change = pl.col("has_figure").fill_null(True) | pl.col("content_hash").is_in(counted.implode())
    return own.with_columns(team_edited=pl.col("edited") & has_team_change).drop(CUT.names())
