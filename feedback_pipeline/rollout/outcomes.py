"""From raw events to what became of each reply, and to each unit's counts. Nothing is cleaned first.

Cleaning drops lazy cuts and floods because they teach nothing. Here they are still replies that someone
had to change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from feedback_pipeline.contract.event import CLICKS, REVIEW_ROLE
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.events.ids import plain_id
from feedback_pipeline.events.store import week_column
from feedback_pipeline.masking.prepare import understand
from feedback_pipeline.schemas import EDITS, RAW
from feedback_pipeline.sql import queries
from feedback_pipeline.sql.views.outcomes import UNUSED

TeamChanges = Callable[[pl.DataFrame], pl.DataFrame]
"""`team_changes.team_changes`, of its events."""

_EDITS = ("text_correction", "tool_correction")
TIMED = "edit_seconds"
"""Stands among the kinds of event for those that have an editing time."""

CLICK_RATES = dict(
    zip(("copy_rate", "insert_rate", "link_rate", "regeneration_rate", "handover_rate"), CLICKS, strict=True)
)
WELCOME = ("copy_rate", "insert_rate", "link_rate")
"""The rates whose fall is the harm."""


@dataclass(frozen=True)
class MetricDefinition:
    """A ratio of two of a unit's counts."""

    numerator: str
    denominator: str
    needs: tuple[str, ...]
    """It is measured only if one of these kinds of event is logged. With none, it always is."""


METRICS = {
    "team_edit_rate": MetricDefinition("team_edited", "known", _EDITS),
    "edit_rate": MetricDefinition("edited", "known", _EDITS),
    "case_edit_rate": MetricDefinition("case_edited", "known", _EDITS),
    "edit_share": MetricDefinition("edit_share", "known", _EDITS),
    "edit_seconds": MetricDefinition("edit_seconds", "known", (TIMED,)),
    "unused_rate": MetricDefinition("unused", "known", ()),
    "unknown_rate": MetricDefinition("unknown", "replies", ()),
    "negative_feedback_rate": MetricDefinition("negative", "replies", ("rating", "issue_tag", "complaint")),
    "abandonment": MetricDefinition("abandoned", "known", ("abandoned",)),
    "complaints": MetricDefinition("complaint", "replies", ("complaint",)),
    "follow_up_rate": MetricDefinition("follow_up", "replies", ("follow_up",)),
    "session_completion": MetricDefinition("completed_sessions", "sessions", ("abandoned",)),
    "session_length": MetricDefinition("session_replies", "sessions", ()),
    "session_undrafted": MetricDefinition("undrafted", "sessions", ()),
    "session_work": MetricDefinition("session_work", "sessions", ()),
    **{name: MetricDefinition(click, "replies", (click,)) for name, click in CLICK_RATES.items()},
}
# These read every edit, so each is measured only with its main metric.
_COSTLY = {"team_edit_rate": "team_edit_rate", "case_edit_rate": "team_edit_rate", "edit_share": "edit_share"}
NOT_SHARES = ("edit_seconds", "session_length", "session_undrafted", "session_work")
_STATING = (
    *("agent_id", "reply_id", "message_id", "session_id", "arm", "timestamp", "replied_at", "content_hash", "fault"),
    *("feedback_type", "source", "user_role", "submitted", "sent_messages", "original_tool_calls", "request"),
)
_MAX_EARLIER_EDITS = 10_000  # to label from outside a test. A team that has more gains little from them.


def is_readable(texts: dict[str, str | None] | None) -> bool:
    return texts is not None and texts["original"] is not None and texts["edited"] is not None


def _events(raw: pl.LazyFrame, reads_edits: bool, keep_html: bool) -> pl.DataFrame:
    """Understood. Contexts are heavy, so most become a hash: enough to see a second draft for one request."""
    kind = pl.col("feedback_type")
    is_read = kind.eq_missing("sent")
    if reads_edits:
        is_read |= kind.eq_missing("accepted") | pl.col("edited").is_not_null() | pl.col("edit_ops").is_not_null()
    read = raw.filter(is_read).select("message_id", session_id=pl.when(kind == "sent").then("session_id")).collect()
    for name in ("message_id", "session_id"):
        is_read |= plain_id(name).is_in(read.select(plain_id(name)).to_series().implode())
    request = pl.when(pl.col("context").is_not_null()).then(pl.col("context").hash())
    stub = pl.format('[{{"role": "user", "content": "{}"}}]', request)
    light = raw.with_columns(
        pl.when(is_read).then(pl.col("retrieved", "extra")),
        *(pl.lit(None, pl.String).alias(name) for name in ("tools", "alternative")),
        context=pl.when(is_read).then("context").otherwise(stub),
        request=request,
        stated_experiment="experiment",
    ).collect()
    return understand(light, RAW.empty().lazy(), keep_html).unique("event_id", keep="last", maintain_order=True)


def _outcomes(events: pl.DataFrame, team_changes: TeamChanges | None) -> pl.DataFrame:
    """Without `team_changes` every edit counts, even one that was never submitted."""
    if team_changes:
        events = events.join(team_changes(events), on="content_hash", how="left")
    else:
        unread = (pl.lit(None, EDITS.schema[name]).alias(name) for name in ("changes", "kept_share", "submitted"))
        events = events.with_columns(unread)
    beginnings = pl.col("original", "edited").str.head(1)
    return queries.outcomes_of(events.select(*_STATING, "changes", "kept_share", beginnings, week_column("UTC")))


def _newest_outside_tests(events: pl.DataFrame) -> pl.DataFrame:
    is_outside = pl.col("arm").is_null()
    edited = pl.col("replied_at").filter(is_outside, pl.col("feedback_type") == "text_correction")
    oldest = edited.top_k(_MAX_EARLIER_EDITS + 1)
    return events.filter(~is_outside | (oldest.len() <= _MAX_EARLIER_EDITS) | (pl.col("replied_at") > oldest.min()))


def replies_of(
    raw: pl.LazyFrame,
    metric: str = "edit_rate",
    team_changes: TeamChanges | None = None,
    agent: str | None = None,
    keep_html: bool = False,
) -> pl.DataFrame:
    """A row for each draft. Edits are read only as far as the metric needs."""
    team_changes = team_changes if metric == "team_edit_rate" else None
    events, kind = _events(raw, bool(team_changes), keep_html), pl.col("feedback_type")
    events = events.filter(agent_id=agent) if agent else events
    events = _newest_outside_tests(events) if team_changes else events
    outcomes, session = _outcomes(events, team_changes), ["agent_id", "session_id"]
    undrafted = events.filter(fault="no_draft").group_by(session).agg(undrafted=pl.n_unique("reply_id"))
    # A judge, a validator or a reviewer isn't a user, and an arm that only a later event names didn't serve the reply.
    is_served = kind.is_in(["shown", "failed"])
    events = events.filter((pl.col("source") == "human") | is_served, pl.col("user_role").ne_missing(REVIEW_ROLE))
    is_exposure = is_served | (pl.col("timestamp") == pl.col("replied_at"))
    is_edit = (kind == "text_correction") & (
        pl.col("edited").is_null() | pl.col("edited").ne_missing(pl.col("original"))
    )
    is_outcome = kind.is_in(["accepted", "abandoned", "text_correction"])
    rating = pl.col("rating")
    is_poor = pl.when(rating_scale="stars").then(rating < 3).otherwise(rating < 0)
    replies = (
        events.with_columns(
            is_edit=is_edit | (kind == "tool_correction"),
            is_outcome=is_outcome | (kind == "tool_correction"),
            is_poor=is_poor,
        )
        .group_by("agent_id", "reply_id", maintain_order=True)
        .agg(
            pl.col("user_id", "session_id", "arm", "model_version").drop_nulls().first(),
            experiment=pl.col("stated_experiment").filter(is_exposure).drop_nulls().first(),
            shown_at=pl.min("timestamp"),
            last_event_at=pl.max("timestamp"),
            edit_delay=pl.col("timestamp").filter("is_edit").min() - pl.min("timestamp"),
            kinds=kind.unique(),
            edited=pl.col("is_edit").filter("is_outcome").last().fill_null(False),
            complaint=(kind == "complaint").any(),
            **{name: (kind == name).any() for name in ("follow_up", *CLICKS)},
            negative=pl.col("is_poor").drop_nulls().last().fill_null(False)
            | ((kind == "complaint") | ((kind == "issue_tag") & pl.col("tags").is_not_null())).any(),
            edit_seconds=pl.col("edit_seconds").drop_nulls().last(),
            texts=pl.struct("original", "edited").filter("is_edit", "is_outcome").last(),
        )
        .join(outcomes, on=["agent_id", "reply_id"], maintain_order="left")
        .join(undrafted, on=session, how="left", maintain_order="left")
        .with_columns(pl.col("undrafted").fill_null(0) * pl.struct(session).is_first_distinct())
    )
    texts: list[Any] = replies["texts"].to_list() if metric == "edit_share" else [None] * replies.height
    shares = [diff(pair["original"], pair["edited"]).edit_share if is_readable(pair) else 1.0 for pair in texts]
    # An editor left open over lunch isn't editing time, and an edit that wasn't timed took as long as most.
    seconds = pl.col("edit_seconds").clip(upper_bound=pl.col("edit_seconds").quantile(0.99, "lower"))
    return replies.with_columns(
        is_timed=pl.col("edit_seconds").is_not_null(),
        edit_seconds=pl.coalesce(seconds, pl.col("edited") * seconds.filter("edited").mean(), 0),
        edit_share=pl.Series(shares, dtype=pl.Float64) * pl.col("edited"),
    )


def kinds_in(replies: pl.DataFrame) -> set[str]:
    """An outcome shows as much as its event. At a desk that signs every reply, no event says that one stood."""
    seen = set(replies["outcome"])
    implied = {TIMED: replies["is_timed"].any(), "accepted": "accepted" in seen, "abandoned": "discarded" in seen}
    return set(replies["kinds"].explode().drop_nulls().unique()) | {kind for kind, found in implied.items() if found}


def is_logged(metric: str, kinds: set[str]) -> bool:
    needs = METRICS[metric].needs
    return not needs or not kinds.isdisjoint(needs)


def measurable(kinds: set[str], main: str) -> set[str]:
    """The metrics that these kinds of event allow. Without a record of unedited replies there is no rate."""
    if not kinds & {"shown", "accepted"}:
        return set()
    return {name for name in METRICS if is_logged(name, kinds) and _COSTLY.get(name, main) == main}


def between(replies: pl.DataFrame, start: datetime, end: datetime) -> pl.DataFrame:
    return replies.filter(pl.col("shown_at") >= start, pl.col("shown_at") < end)


def per_unit(replies: pl.DataFrame, unit: str, or_user: bool = False) -> pl.DataFrame:
    """A row for each user or session in each arm, with its `user`. A reply without that id is a unit of its own.

    With `or_user`, a user's replies that have no session are one unit, as they were assigned.
    """
    ids = [pl.col(f"{unit}_id")]
    if or_user:
        ids.append(pl.lit("user:") + pl.col("user_id"))
    in_session, outcome = pl.col("session_id").is_not_null(), pl.col("outcome")
    ends_session = in_session & pl.struct("unit", "arm", "session_id").is_last_distinct()
    return (
        replies.sort("shown_at", "reply_id")
        .with_columns(unit=pl.coalesce(*ids, pl.lit("reply:") + pl.col("reply_id")))
        .with_columns(ends_session=ends_session, abandoned=outcome.eq_missing("discarded"))
        .group_by("unit", "arm", maintain_order=True)
        .agg(
            pl.col("edited", "case_edited", "edit_share", "edit_seconds").filter(outcome.is_not_null()).sum(),
            pl.sum("negative", "abandoned", "complaint", "follow_up", *CLICKS),
            user=pl.coalesce("user_id", "unit").first(),
            replies=pl.len(),
            known=outcome.count(),
            unknown=(outcome.is_null() & ~pl.col("is_step")).sum(),  # no one sends a call to a tool
            team_edited=(outcome != "accepted").sum(),
            unused=outcome.is_in(UNUSED).sum(),
            sessions=pl.sum("ends_session"),
            completed_sessions=(pl.col("ends_session") & ~pl.col("abandoned")).sum(),
            session_replies=in_session.sum(),
            undrafted=pl.sum("undrafted"),
            session_work=(in_session & (outcome != "accepted")).sum() + pl.sum("undrafted"),
        )
    )
