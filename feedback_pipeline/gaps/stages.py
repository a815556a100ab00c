"""The weekly stage that lists the knowledge gaps, and raises an alert for each new one."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from feedback_pipeline.alerts.incidents import Alerts
from feedback_pipeline.edits.mining.findings import GAP_KINDS
from feedback_pipeline.frames import value_counts
from feedback_pipeline.gaps.find import find_gaps
from feedback_pipeline.gaps.wording import announcement, counted
from feedback_pipeline.masking.people import CUSTOMER
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.settings import Settings
from feedback_pipeline.stage import Counts, Result, Summary, listed

ALERT = "knowledge_gap"
_MAX_ALERTS = 5  # a first import may find dozens
_READ = (
    *("content_hash", "event_id", "reply_id", "user_id", "timestamp", "edit_seconds"),
    *("context", "retrieved", "original", "changes", CUSTOMER),
)


class GapsFound(Summary):
    open_by_kind: Counts
    this_week: Counts

    def lines(self) -> Iterator[str]:
        opened, closed = (self.this_week.get(status, 0) for status in ("open", "closed"))
        standing = f"{listed(self.open_by_kind)} in `gaps`; {opened} new" if self.open_by_kind else "none open"
        yield f"{standing}; {closed} closed" if closed else standing


def announce_gaps(alerts: Alerts, gaps: pl.DataFrame) -> None:
    """A gap alerts once each time that it opens. A first import may find dozens, so the smaller ones share an alert."""
    keyed = gaps.filter(status="open").with_columns(key=pl.format("{}@{}", "gap_id", "status_week"))
    for (agent,), agent_gaps in keyed.group_by("agent_id", maintain_order=True):
        told = {key for subject in alerts.subjects(ALERT, agent) for key in subject.split()}
        new = agent_gaps.filter(~pl.col("key").is_in(list(told)))
        for gap in new.head(_MAX_ALERTS).iter_rows(named=True):
            alerts.announce(ALERT, gap["key"], announcement(gap), agent)
        if rest := new["key"].to_list()[_MAX_ALERTS:]:
            message = f"{counted(len(rest), 'more knowledge gap')} opened. See `feedback-pipeline gaps`."
            alerts.announce(ALERT, " ".join(rest), message, agent)


def gaps_week(
    patterns: pl.LazyFrame,
    members: pl.LazyFrame,
    edits: pl.LazyFrame,
    earlier: pl.LazyFrame,
    week: date,
    settings: Settings,
) -> Result:
    """From the window's patterns, their members and edits, and the gaps of the weeks before."""
    edits = edits.filter(pl.col("fault").ne_missing("excluded"))
    standing = patterns.filter(pl.col("kind").is_in(GAP_KINDS), pl.col("edits") > 0, week=week).drop_nulls("should_say")
    gap_members = members.join(standing, on="pattern_id", how="semi").drop("week").collect()
    made = edits.filter(pl.col("content_hash").is_in(gap_members["content_hash"].implode())).select(_READ).collect()
    made = made.join(gap_members, on="content_hash", maintain_order="left")
    last = earlier.filter(pl.col("week") == pl.max("week")).collect()
    ranked = standing.sort("agent_id", "edits", descending=[False, True], maintain_order=True).collect()
    found = (
        find_gaps(agent_patterns, made, edits.filter(agent_id=agent, week=week), last.filter(agent_id=agent), settings)
        for (agent,), agent_patterns in ranked.group_by("agent_id", maintain_order=True)
    )
    gaps = pl.concat([KNOWLEDGE_GAPS.empty(), *found])
    summary = GapsFound(
        open_by_kind=value_counts(gaps.filter(status="open"), "kind"),
        this_week=value_counts(gaps.filter(status_week=week), "status"),
    )
    return Result(summary, {KNOWLEDGE_GAPS: gaps})
