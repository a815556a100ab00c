"""Putting a week's report together from the views and from what waits for a person."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.report.figures import AgentViews, Figures, figures_of
from feedback_pipeline.report.tasks import Task, tasks_of
from feedback_pipeline.settings import Settings
from feedback_pipeline.sql import queries
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.views.own_columns import OwnColumn
from feedback_pipeline.storage.tables import Stored, Tables
from feedback_pipeline.weeks import WEEK, Calendar, window_of


@dataclass(frozen=True)
class WeeklyReport:
    week: date
    agents: list[Figures]
    """For each that replied in the week, the busiest first."""
    split_by: str
    tasks: list[Task] | None
    """None for a week that is past."""


def split_column(tables: Tables, name: str) -> OwnColumn:
    if (column := (known := queries.split_columns(tables)).get(name.strip().lower())) is None:
        raise UserError(f"The report can't be split by {name!r}. The replies have {', '.join(known)}.")
    return column


def report_of(stored: Stored, week: date, timezone: str, split_by: OwnColumn, tasks: list[Task] | None) -> WeeklyReport:
    views = queries.report_tables(stored, timezone, split_by)
    figures = []
    for agent in views["weeks"].filter(week=week).sort("replies", "agent_id", descending=True)["agent_id"]:
        own = {name: rows.filter(pl.col("week") <= week, agent_id=agent) for name, rows in views.items()}
        figures.append(figures_of(agent, week, AgentViews(**own)))
    return WeeklyReport(week, figures, split_by.name, tasks)


def report_now(
    tables: Tables, decisions: Decisions, settings: Settings, calendar: Calendar, week: date, split_by: str | None
) -> WeeklyReport:
    """From the tables as they stand, between runs."""
    window = window_of(calendar.begun, week, settings.datasets.window_weeks)
    stored = tables.stored(queries.REPORT_TABLES, window)
    stored.update(tables.stored(["edits", "amendments"], [*window, week + WEEK]))  # Sunday's are answered on Monday
    tasks = tasks_of(tables, decisions, settings, week) if week >= calendar.current else None
    return report_of(stored, week, settings.timezone, split_column(tables, split_by or settings.report.split_by), tasks)
