"""The cleaning rules that compare rows: later outcomes, duplicates, floods and contradictions.

They read nothing but the rows that they are given. That is how a dataset keeps its training labels
from looking at validation and test: it applies them to the training rows on their own.
"""

from datetime import timedelta
from functools import partial

import polars as pl

from feedback_pipeline.contract.event import CLICKS, PASSIVE, REVIEW_ROLE
from feedback_pipeline.edits.changes import SUMMED
from feedback_pipeline.edits.kinds import Owner, SourceVerdict
from feedback_pipeline.edits.mining.desks import with_consensus_labels
from feedback_pipeline.edits.reward import with_rewards
from feedback_pipeline.edits.seen import as_seen_in_the_audit
from feedback_pipeline.events.joining import ORDER
from feedback_pipeline.frames import update_rows
from feedback_pipeline.schemas import AMENDED
from feedback_pipeline.settings import Cleaning, Settings
from feedback_pipeline.sql.views.outcomes import STATED
from feedback_pipeline.weeks import end_of

# Of one user's events of a family about one reply, the last counts.
_FAMILIES = {
    **dict.fromkeys(("accepted", "abandoned", "text_correction"), "outcome"),
    **{name: name for name in ("rating", "preference", "tool_correction", "prompt_rewrite", "exemplar", *CLICKS)},
}
_PHRASE_USERS = (2, 10)  # the penalty starts above the first number of users, and is full at the second

# The columns of labelled events that `apply_cross_row_rules` needs. None holds a long text.
_INPUTS = (
    *("week", "timestamp", "content_hash", "event_id", "agent_id", "reply_id", "user_id", "trust", "source"),
    *("feedback_type", "rating", "rating_scale", "preferred", "dwell_ms", "signal", "edit_types", "severity"),
    *("edit_value", "entity_changes", "off_topic", "screen_reason", "exact_key", "near_key", "question_key"),
    *("answer_key", "sentence_keys", "removed_phrases", "diff_ratio", "tags", "replied_at", "review_keep"),
    *("review_reward", "is_reviewed", "changes", "team_changes", "confidence", "reason", "new_values", "target_ratio"),
    *("user_role", "seen", "before_audit"),
)
OUTPUTS = (*AMENDED, "reward_correction", "reward_phrasing")
RELABELLED = (*SUMMED, "screen_reason")
"""The labels that other rows can change. Where they did, the row is `revised`."""

VOTER = pl.coalesce("user_id", "reply_id")
"""Without user ids, each reply has a vote of its own."""

_IS_THE_CASES = pl.col("changes").list.eval(pl.element().struct.field("owner") == Owner.CASE.value).list.any()
STANDS = (pl.col("feedback_type") == "text_correction") & ~_IS_THE_CASES.fill_null(True) & pl.col("signal").is_null()
"""An edit without a change of the team's or the case's. The reply was right, so it counts as accepted."""

FINAL = (
    *("superseded", "overruled", "excluded", "missing_original", "bad_edit_ops", "ambiguous_rating", "no_draft"),
    "not_a_reply",
)
"""The reasons that the audit can't lift."""

KEPT = pl.col("drop_reason").is_null()
IS_REVIEW = pl.col("user_role").eq_missing(REVIEW_ROLE)
"""What a reviewer has said on a reply's page."""


def inputs(labelled: pl.LazyFrame) -> pl.DataFrame:
    """The rows that these rules can affect. Most are plain `shown` events, which only weigh 0."""
    ids = labelled.select("event_id").filter(pl.col("event_id").is_duplicated()).collect().to_series()
    # The first of each week stays, to show that the week has begun.
    firsts = labelled.group_by("week").agg(pl.first("content_hash")).collect()["content_hash"]
    matters = (pl.col("feedback_type") != "shown") | pl.col("screen_reason").is_not_null()
    matters |= pl.col("review_reward").is_not_null() | pl.col("event_id").is_in(ids.implode())
    rows = labelled.filter(matters | pl.col("content_hash").is_in(firsts.implode()))
    return rows.select(*_INPUTS, outcome=pl.sql_expr(STATED)).collect()


def with_row_drop_reasons(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows of `inputs` in order, with a `drop_reason` for those that fail on their own or were replaced."""
    return _without_superseded(rows.sort(ORDER).with_columns(drop_reason=pl.col("screen_reason")))


def _among_editors(rows: pl.DataFrame, texts: pl.LazyFrame, settings: Settings) -> pl.DataFrame:
    rows = with_consensus_labels(rows, texts, settings).with_columns(seen_reason=pl.lit(None, pl.String))
    columns = ["seen", "seen_reason", "revised", "agent_id", "target_ratio", *RELABELLED]
    is_seen = pl.col("seen").is_not_null() & pl.col("changes").is_not_null()
    rows = _with_acceptances(update_rows(rows, is_seen, columns, partial(as_seen_in_the_audit, settings.reward)))
    rows = _without_floods(_without_duplicates(rows), settings.cleaning)
    rows = drop(_without_outvoted(rows), pl.col("off_topic"), "off_topic")
    rows = _without_unsettled(rows, settings)
    audited = (
        pl.when(pl.col("drop_reason").is_in([*FINAL, "reviewer"]))
        .then("drop_reason")
        .when("review_keep")
        .then(None)
        .when(is_seen & pl.col("before_audit").is_null())  # a corrected row has its `review_keep`, if it needs one
        .then("seen_reason")
        .otherwise("drop_reason")
    )
    return _with_phrasing(_with_confirmations(rows.with_columns(drop_reason=audited)))


def _without_overruled(rows: pl.DataFrame) -> pl.DataFrame:
    """A reviewer's text takes the place of the editor's. If they correct or tag the draft, no praise of it counts."""
    kind = pl.col("feedback_type")

    def reviewed(condition: pl.Expr) -> pl.Expr:
        return (IS_REVIEW & KEPT & condition).any().over("agent_id", "reply_id")

    is_replaced = pl.col("family").eq_missing("outcome") & reviewed(kind.is_in(["text_correction", "accepted"]))
    is_bad = reviewed((kind == "text_correction") | ((kind == "issue_tag") & pl.col("tags").is_not_null()))
    is_praise = (kind == "accepted") | pl.col("answer_key").eq_missing("good")
    is_praise |= (kind == "exemplar") & (pl.col("diff_ratio").fill_null(1) == 1)
    is_used = KEPT | pl.col("drop_reason").is_in(["off_topic", "unsettled"])
    is_overruled = is_used & ((~IS_REVIEW & is_replaced) | (is_bad & is_praise & ~(IS_REVIEW & (kind == "exemplar"))))
    return rows.with_columns(drop_reason=pl.when(is_overruled).then(pl.lit("overruled")).otherwise("drop_reason"))


def apply_cross_row_rules(rows: pl.DataFrame, texts: pl.LazyFrame, settings: Settings) -> pl.DataFrame:
    """Add `OUTPUTS` to the rows of `inputs`, and `entangled`: whether another row had a say in this one's.

    Of `texts`, the labelled events, only those of the rows are read. Reviewers' rows come in last, so that each changes
    its own reply and no other.
    """
    rows = with_row_drop_reasons(rows)
    reviews = _with_acceptances(rows.filter(IS_REVIEW)).with_columns(
        confirmed=False, revised=False, reward_phrasing=0.0
    )
    rows = pl.concat([_among_editors(rows.filter(~IS_REVIEW), texts, settings), reviews], how="diagonal").sort(ORDER)
    rows = with_rewards(_without_overruled(rows), settings.reward)
    repeated = pl.any_horizontal(
        pl.col(key).is_not_null() & (pl.len().over("user_id", key) > 1) for key in ("exact_key", "near_key")
    )
    disputed = pl.col("answer_key").n_unique().over("question_key") > 1
    changed = pl.col("drop_reason").ne_missing(pl.col("screen_reason"))
    return rows.with_columns(entangled=changed | repeated | disputed | pl.col("confirmed") | pl.col("revised"))


def drop(rows: pl.DataFrame, where: pl.Expr, reason: str) -> pl.DataFrame:
    return rows.with_columns(drop_reason=pl.when(KEPT & where).then(pl.lit(reason)).otherwise("drop_reason"))


def _without_superseded(rows: pl.DataFrame) -> pl.DataFrame:
    excluded = pl.col("screen_reason").eq_missing("excluded")
    replaced = ~pl.struct("event_id", excluded).is_last_distinct() & ~excluded
    # A draft that was never submitted, or can't be read, replaces nothing.
    void = (
        pl.col("screen_reason").is_in(["unsubmitted", "missing_original", "bad_edit_ops", "excluded"]).fill_null(False)
    )
    family = pl.when(~replaced & ~void).then(pl.col("feedback_type").replace_strict(_FAMILIES, default=None))
    rows = rows.with_columns(family=family)
    is_last = pl.struct("agent_id", "reply_id", "user_id", "source", "family").is_last_distinct()
    superseded = replaced | (pl.col("family").is_not_null() & ~is_last)
    return rows.with_columns(drop_reason=pl.when(superseded).then(pl.lit("superseded")).otherwise("drop_reason"))


def _with_acceptances(rows: pl.DataFrame) -> pl.DataFrame:
    unkeyed = ("exact_key", "near_key", "question_key", "answer_key", "removed_phrases", "sentence_keys")
    return rows.with_columns(
        *(pl.when(~STANDS).then(name) for name in unkeyed),
        feedback_type=pl.when(STANDS).then(pl.lit("accepted")).otherwise("feedback_type"),
    )


def _without_duplicates(rows: pl.DataFrame) -> pl.DataFrame:
    """One user repeating themselves. The same fix from another user is agreement, and is kept."""
    # A stale article makes every editor repeat one fix, and that is no fault of theirs.
    is_agreed = (
        pl.col("changes")
        .list.eval(pl.element().struct.field("source_verdict") == SourceVerdict.OUTDATED.value)
        .list.any()
    )
    for key, reason in (("exact_key", "duplicate"), ("near_key", "near_duplicate")):
        is_first = pl.struct("agent_id", "user_id", key, KEPT).is_first_distinct()
        rows = drop(rows, pl.col(key).is_not_null() & ~is_first & ~is_agreed.fill_null(False), reason)
    return rows


def _without_floods(rows: pl.DataFrame, settings: Cleaning) -> pl.DataFrame:
    counted = KEPT & pl.col("user_id").is_not_null() & ~pl.col("feedback_type").is_in(PASSIVE)
    counted &= pl.col("source") == "human"
    caps = (
        rows.filter(counted)
        .group_by("week", "agent_id", "user_id")
        .len()
        .group_by("week", "agent_id")
        .agg(cap=(pl.col("len").quantile(0.5, "lower") * settings.flood_factor).clip(settings.flood_floor))
    )
    rows = rows.join(caps, on=["week", "agent_id"], how="left", maintain_order="left")
    over_cap = counted.cum_sum().over("week", "agent_id", "user_id") > pl.col("cap")
    return drop(rows, counted & over_cap, "flood")


def _vote_weight() -> pl.Expr:
    """A user's trust, halved for each week of age, so that a fact which changes can win."""
    return pl.col("trust") * 0.5 ** ((pl.col("week").max() - pl.col("week")).dt.total_days() / 7)


def _without_outvoted(rows: pl.DataFrame) -> pl.DataFrame:
    question = ["agent_id", "question_key"]
    votes = pl.col("votes")
    leads = votes == votes.max().over(question)
    anonymous_repeat = pl.col("user_id").is_null() & pl.col("drop_reason").is_in(["duplicate", "near_duplicate"])
    tally = (
        rows.filter(KEPT | anonymous_repeat, pl.col("question_key").is_not_null())
        .with_columns(voter=VOTER)
        .unique([*question, "voter"], keep="last", maintain_order=True)
        .with_columns(votes=_vote_weight().over(question))
        .group_by(*question, "answer_key")
        .agg(votes.sum().round(9))
        .select(*question, "answer_key", wins=leads & (leads.sum().over(question) == 1), ties=leads)
    )
    rows = rows.join(tally, on=[*question, "answer_key"], how="left", maintain_order="left")
    lost = pl.col("question_key").is_not_null() & ~pl.col("wins").fill_null(False)
    return drop(drop(rows, lost & pl.col("ties"), "tied_vote"), lost, "outvoted")


def settling_time(edit_delays: pl.Series, settings: Cleaning) -> timedelta:
    """How long a reply waits for an edit before it counts as unedited."""
    if settings.settle_hours is not None:
        return timedelta(hours=settings.settle_hours)
    mean = edit_delays.filter(edit_delays > timedelta()).mean()
    return mean * settings.settle_factor if isinstance(mean, timedelta) else timedelta()


def _without_unsettled(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """A reply that was accepted just before the last week ended may yet be edited. The next week settles it."""
    is_edit = (pl.col("feedback_type") == "text_correction") & pl.col("screen_reason").ne_missing("excluded")
    delay = (pl.col("timestamp") - pl.col("replied_at")).filter(is_edit)
    timings = rows.select("agent_id", "timestamp", "replied_at", "feedback_type", "screen_reason")
    waits = {
        agent: settling_time(agent_rows.select(delay).to_series(), settings.cleaning)
        for (agent,), agent_rows in timings.group_by("agent_id")
    }
    if not waits:
        return rows
    settles_at = pl.col("replied_at") + pl.col("agent_id").replace_strict(waits)
    end = end_of(rows.select(pl.max("week")).item(), settings.timezone)
    is_unedited = (pl.col("feedback_type") == "accepted") & pl.col("changes").is_null()
    return drop(rows, is_unedited & (settles_at > end), "unsettled")


def _with_confirmations(rows: pl.DataFrame) -> pl.DataFrame:
    """An edit is confirmed when a later reply says a sentence as the user wrote it, and is accepted."""
    said = rows.filter(KEPT).select(*ORDER, "agent_id", "reply_id", "feedback_type", "sentence_keys")
    said = said.explode("sentence_keys").drop_nulls("sentence_keys")
    is_accepted = pl.col("feedback_type") == "accepted"
    accepted = said.filter(is_accepted).group_by("agent_id", "sentence_keys").agg(accepted_at=pl.max("timestamp"))
    confirmed = (
        said.filter(~is_accepted)
        .join(accepted, on=["agent_id", "sentence_keys"])
        .filter(pl.col("accepted_at") > pl.col("timestamp"))
    )
    return rows.with_columns(confirmed=pl.col("content_hash").is_in(confirmed["content_hash"].implode()))


def _with_phrasing(rows: pl.DataFrame) -> pl.DataFrame:
    """The penalty grows with the number of users who removed the same phrase that week."""
    start, full = _PHRASE_USERS
    users = pl.col("user_id").n_unique().over("week", "agent_id", "removed_phrases")
    penalties = (
        rows.filter(KEPT)
        .select("content_hash", "week", "agent_id", VOTER, "removed_phrases")
        .explode("removed_phrases")
        .drop_nulls("removed_phrases")
        .with_columns(reward_phrasing=(start - users.cast(pl.Float64).clip(start, full)) / (full - start))
        .group_by("content_hash")
        .agg(pl.min("reward_phrasing"))
    )
    rows = rows.join(penalties, on="content_hash", how="left", maintain_order="left")
    return rows.with_columns(pl.col("reward_phrasing").fill_null(0.0))
