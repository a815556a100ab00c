"""The weekly stages behind a manager's numbers: topics, what releases saved, and the report."""

from collections.abc import Iterator, Mapping
from datetime import date

import polars as pl

from feedback_pipeline.frames import value_counts
from feedback_pipeline.report import savings
from feedback_pipeline.report.figures import headline
from feedback_pipeline.report.tasks import Task
from feedback_pipeline.report.topics import find_topics
from feedback_pipeline.report.weekly import report_of
from feedback_pipeline.rollout.log import ReleaseChange
from feedback_pipeline.schemas.report import RELEASE_SAVINGS, REPLY_TOPICS, TOPICS
from feedback_pipeline.settings import Report, Rollout, Settings
from feedback_pipeline.sql.views.own_columns import OwnColumn
from feedback_pipeline.stage import ByAgent, Result, Summary
from feedback_pipeline.storage.tables import Stored


class TopicsFound(Summary):
    topics: int
    from_column: str | None

    def lines(self) -> Iterator[str]:
        origin = f"the column {self.from_column}" if self.from_column else "clustering the requests"
        yield f"{self.topics:,} from {origin}"


class Headline(Summary):
    headline: str
    replies: int
    known: int
    team_edited: int
    team_edit_rate: float | None
    factual_fixes: int

    def lines(self) -> Iterator[str]:
        yield self.headline


def report_path(week: date) -> str:
    return f"reports/{week}.html"


def _with_keys(rows: pl.DataFrame, week: date, agent: str) -> pl.DataFrame:
    return rows.with_columns(week=pl.lit(week), agent_id=pl.lit(agent))


def topics_week(events: pl.LazyFrame, earlier: pl.LazyFrame, week: date, settings: Report, encoder: str) -> Result:
    events = events.filter(pl.col("fault").ne_missing("excluded"))
    latest = earlier.drop_nulls("centre").filter(pl.col("week") == pl.max("week").over("agent_id")).collect()
    topics, replies, agents = [TOPICS.empty()], [REPLY_TOPICS.empty()], {}
    for agent in value_counts(events, "agent_id"):
        found = find_topics(events.filter(agent_id=agent), latest.filter(agent_id=agent), settings, encoder)
        topics.append(_with_keys(found.topics, week, agent))
        replies.append(_with_keys(found.replies, week, agent).select(*REPLY_TOPICS.columns))
        agents[agent] = TopicsFound(topics=found.replies["topic_id"].n_unique(), from_column=found.column)
        if settings.topic_column and not found.column:
            agents[agent].warning = f"no reply has a value in report.topic_column, {settings.topic_column!r}"
    frames = {REPLY_TOPICS: pl.concat(replies), TOPICS: pl.concat(topics)}
    return Result(ByAgent(agents=agents), frames)


def savings_week(
    replies: pl.DataFrame,
    earlier: pl.LazyFrame,
    changes: Mapping[str, list[ReleaseChange]],
    week: date,
    settings: Rollout,
) -> Result:
    """From the window's replies, the savings of the weeks before, and each agent's release log."""
    last, frames = earlier.filter(pl.col("week") == pl.max("week")).collect(), [RELEASE_SAVINGS.empty()]
    for agent, release_log in changes.items():
        found = savings.release_savings(
            replies.filter(agent_id=agent), last.filter(agent_id=agent), release_log, settings
        )
        frames.append(_with_keys(found, week, agent))
    rows = pl.concat(frames)
    return Result(frames={RELEASE_SAVINGS: rows})


def report_week(
    stored: Stored, week: date, columns: Mapping[str, OwnColumn], tasks: list[Task] | None, settings: Settings
) -> Result:
    """`columns` are those that it can be split by."""
    from feedback_pipeline.report import page  # which loads matplotlib

    split_by = columns.get(settings.report.split_by.lower())
    warning = None if split_by else f"no reply has a value in report.split_by, {settings.report.split_by!r}"
    report = report_of(stored, week, settings.timezone, split_by or columns["language"], tasks)
    headlines = {
        figures.agent: Headline.model_validate(figures.now | {"headline": headline(figures), "warning": warning})
        for figures in report.agents
    }
    summary: Summary = ByAgent(agents=headlines)
    document = page.render(report, settings.pages.language or "en", settings.pages.url)
    return Result(summary, documents={report_path(week): document})
