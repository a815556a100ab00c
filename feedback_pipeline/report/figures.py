"""What one agent's weekly report says: its totals, its costliest topics, and what changed since the week before."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from itertools import islice
from typing import Any

import polars as pl
import scipy

from feedback_pipeline.gaps.wording import counted
from feedback_pipeline.presentation.units import amount, duration, percent
from feedback_pipeline.weeks import WEEK

Row = dict[str, Any]

_SHOWN_PATTERNS = 6
_SHOWN_CHANGES = 3
_SHOWN_PARTS, _MIN_PART = 12, 5
_ALPHA = 0.05
_OUTCOMES = {
    "accepted": "Sent with no team change",
    "edited": "Sent with a team change",
    "rewritten": "Rewritten",
    "discarded": "Discarded",
    "regenerated": "Drafted again",
    "failed": "Empty, or the call broke",
}
_NOTABLE = 0.15  # of time and cost, whose noise isn't tested


@dataclass(frozen=True)
class AgentViews:
    """One agent's rows of the views, up to the report's week."""

    weeks: pl.DataFrame
    days: pl.DataFrame
    topics: pl.DataFrame
    patterns: pl.DataFrame
    savings: pl.DataFrame
    gaps: pl.DataFrame
    arms: pl.DataFrame
    parts: pl.DataFrame


class Tone(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    SAME = "same"


@dataclass(frozen=True)
class WeeklyChange:
    """What changed since the week before."""

    tone: Tone
    text: str


@dataclass(frozen=True)
class Figures:
    agent: str
    now: Row
    before: Row | None
    """The last earlier week with any replies."""
    days: pl.DataFrame
    weeks: pl.DataFrame
    findings: list[WeeklyChange]
    topics: list[Row]
    is_timed: bool
    """Whether topics are ranked by editing time. Otherwise they are by the number of team changes."""
    patterns: list[Row]
    savings: list[Row]
    gaps: list[Row]
    """Those that are open, by rank."""
    closed_gaps: list[Row]
    """Those that closed this week."""
    arms: list[Row]
    """The totals of each arm of each test that served the week's replies."""
    parts: list[Row]
    """The totals by language, or by another column. Empty where all would be in one."""

    @property
    def outcomes(self) -> list[tuple[str, int]]:
        """How many drafts had each outcome, in a manager's words."""
        now = self.now
        counts = now | {"edited": now["known"] - sum(now[name] for name in _OUTCOMES if name != "edited")}
        named = [(words, counts[name]) for name, words in _OUTCOMES.items()]
        return [pair for pair in (*named, ("Not known yet", now["replies"] - now["known"])) if pair[1]]

    @property
    def look_ups(self) -> list[Row]:
        """The topics with the most replies that had a change of the case's."""
        named = (topic for topic in self.topics if topic["topic"] and topic["case_edited"])
        return sorted(named, key=lambda topic: -topic["case_edited"])[:_SHOWN_PATTERNS]


def _has_rates(*rows: Row) -> bool:
    return all(row["team_edit_rate"] is not None for row in rows)


def _differs(before: Row, now: Row, count: str, alpha: float) -> bool:
    return bool(
        scipy.stats.fisher_exact([[row[count], row["known"] - row[count]] for row in (before, now)]).pvalue < alpha
    )


def _of_share(subject: str, before: Row, now: Row, count: str, alpha: float = _ALPHA) -> WeeklyChange:
    old, new = (row[count] / row["known"] for row in (before, now))
    if not _differs(before, now, count, alpha):
        return WeeklyChange(Tone.SAME, f"{subject}: {percent(new)}, against {percent(old)}. That is within chance.")
    return WeeklyChange(
        Tone.BETTER if new < old else Tone.WORSE,
        f"{subject}: {'down' if new < old else 'up'} from {percent(old)} to {percent(new)}.",
    )


def _of_means(before: Row, now: Row) -> Iterator[WeeklyChange]:
    for subject, total, count, worded in (
        ("Editing time for a timed reply", "edit_seconds", "timed_replies", duration),
        ("Model cost for a reply", "cost", "costed_replies", amount),
    ):
        if before[count] and now[count]:
            old, new = (row[total] / row[count] for row in (before, now))
            if abs(new - old) > _NOTABLE * old:
                tone, way = (Tone.BETTER, "down") if new < old else (Tone.WORSE, "up")
                yield WeeklyChange(tone, f"{subject}: {way} from {worded(old)} to {worded(new)}.")


def _of_topics(topics: list[Row]) -> Iterator[WeeklyChange]:
    """The topics whose rate changed, with Bonferroni's correction for their number."""
    compared = [topic for topic in topics if topic["before"] and topic["topic"] and _has_rates(topic["before"], topic)]
    for topic in compared:
        subject = f"Drafts about “{topic['topic']}” that were changed or not used"
        if (
            found := _of_share(subject, topic["before"], topic, "team_edited", _ALPHA / len(compared))
        ).tone != Tone.SAME:
            yield found


def _of_gaps(changed: pl.DataFrame) -> Iterator[WeeklyChange]:
    for status, tone, verb in (("open", Tone.WORSE, "opened"), ("closed", Tone.BETTER, "closed")):
        if count := changed.filter(status=status).height:
            yield WeeklyChange(tone, f"{counted(count, 'knowledge gap')} {verb}.")


def _findings(before: Row, now: Row, topics: list[Row], patterns: pl.DataFrame) -> Iterator[WeeklyChange]:
    if _has_rates(before, now):
        yield _of_share("Drafts changed or not used", before, now, "team_edited")
        yield _of_share("Replies with a fact fixed", before, now, "factual_fixes")
    yield from _of_means(before, now)
    yield from islice(_of_topics(topics), _SHOWN_CHANGES)
    trends = {"new": "A new mistake", "growing": "Growing", "back_again": "Back again"}
    for pattern in patterns.filter(pl.col("status").is_in(list(trends))).head(_SHOWN_CHANGES).iter_rows(named=True):
        yield WeeklyChange(
            Tone.WORSE, f"{trends[pattern['status']]}, in {pattern['size']:,} replies: {pattern['name']}"
        )


def _ranked_topics(topics: pl.DataFrame, week: date, earlier: date | None, cost: str) -> list[Row]:
    before = {row["topic_id"]: row for row in topics.filter(pl.col("week").eq_missing(earlier)).to_dicts()}
    shares = topics.filter(week=week).with_columns(share=(pl.col(cost) / pl.sum(cost)).fill_nan(0).fill_null(0))
    ranked = shares.sort("share", "replies", "topic_id", descending=True, nulls_last=True)
    return [row | {"before": before.get(row["topic_id"])} for row in ranked.to_dicts()]


def _parts(parts: pl.DataFrame, week: date, earlier: date | None) -> list[Row]:
    """The largest. A value that few conversations have may be one customer's, and is left out."""
    before = {row["part"]: row for row in parts.filter(pl.col("week").eq_missing(earlier)).to_dicts()}
    now = parts.filter(week=week)
    shown = now.filter(pl.col("sessions") >= _MIN_PART).drop_nulls("part").sort("replies", "part", descending=True)
    rows = [row | {"before": before.get(row["part"])} for row in shown.head(_SHOWN_PARTS).to_dicts()]
    return rows if now.height > 1 else []


def figures_of(agent: str, week: date, tables: AgentViews) -> Figures:
    weeks = tables.weeks.sort("week")
    *earlier, now = weeks.tail(2).to_dicts()
    before = earlier[0] if earlier else None
    is_timed = bool(now["edit_seconds"]) and 2 * now["timed_replies"] >= now["team_edited"]
    topics = _ranked_topics(
        tables.topics, week, before["week"] if before else None, "edit_seconds" if is_timed else "team_changes"
    )
    patterns = tables.patterns.filter(pl.col("size") > 0, week=week).sort("size", "pattern_id", descending=True)
    gaps = tables.gaps.filter(week=week).sort("rank")
    return Figures(
        agent,
        now,
        before,
        tables.days.filter(pl.col("day") >= week - WEEK).sort("day"),
        weeks,
        [*_findings(before, now, topics, patterns), *_of_gaps(gaps.filter(status_week=week))] if before else [],
        topics if any(topic["topic"] for topic in topics) else [],
        is_timed,
        patterns.head(_SHOWN_PATTERNS).to_dicts(),
        tables.savings.filter(week=week).to_dicts(),
        gaps.filter(status="open").to_dicts(),
        gaps.filter(status="closed", status_week=week).to_dicts(),
        tables.arms.filter(week=week).sort("experiment", "arm", descending=[False, True]).to_dicts(),
        _parts(tables.parts, week, before["week"] if before else None),
    )


def headline(figures: Figures) -> str:
    now = figures.now
    share = "" if now["team_edit_rate"] is None else f" ({percent(now['team_edit_rate'])})"
    parts = [f"{now['team_edited']:,} of {now['known']:,} drafts had a team change or weren't used{share}"]
    if now["known"] < now["replies"]:
        parts.append(f"{now['replies'] - now['known']:,} more have no known outcome")
    parts.append(f"{now['factual_fixes']:,} had a fact fixed")
    if now["timed_replies"]:
        parts.append(f"editing took {duration(now['edit_seconds'])}")
    if now["draft_share"] is not None:
        parts.append(f"{percent(now['draft_share'])} of replies began from a draft")
    return "; ".join(parts) + "."
