"""What a manager reads. The logic is in `feedback_pipeline.gaps` and `.report`."""

import dagster as dg

from feedback_pipeline.gaps.stages import announce_gaps, gaps_week
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.report import savings, stages
from feedback_pipeline.rollout import log
from feedback_pipeline.schemas import EDITS, EVENTS, PATTERN_MEMBERS, PATTERNS, RELEASES
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.schemas.report import RELEASE_SAVINGS, REPLY_TOPICS, TOPICS
from feedback_pipeline.sql import queries
from feedback_pipeline.stage import Result
from feedback_pipeline.storage.tables import Stored

from .weekly import Step, WeeklyGraph


def add_report_assets(graph: WeeklyGraph) -> None:
    @graph.asset(
        group_name="report",
        kinds={"onnx", "polars"},
        ins={"edits": graph.window, "patterns": graph.window, "knowledge_gaps": graph.lately},
        settings=("patterns",),
        tables=[KNOWLEDGE_GAPS],
        derived_from=("changes", "context", "retrieved"),
        checks=("schema",),
    )
    def knowledge_gaps(step: Step, edits: Stored, patterns: Stored, earlier: Stored) -> Result:
        """One row is one thing to fix in a source: a line that editors contradict, or a fact that only they have."""
        frames = (
            patterns.scan(PATTERNS),
            patterns.scan(PATTERN_MEMBERS),
            edits.scan(EDITS),
            earlier.scan(KNOWLEDGE_GAPS),
        )
        result = gaps_week(*frames, step.week, step.settings)
        if result.passed and step.week >= step.home.calendar().current:  # an older one may have closed since
            announce_gaps(alerts_of(step.home), result.frames[KNOWLEDGE_GAPS].lazy().collect())
        return result

    @graph.asset(
        group_name="report",
        kinds={"onnx", "scikitlearn"},
        ins={"masked_events": None, "topics": graph.lately},
        settings=("report", "patterns"),
        tables=[REPLY_TOPICS, TOPICS],
        derived_from=("context", "original", "extra"),
        checks=("schema",),
    )
    def topics(step: Step, masked_events: Stored, earlier: Stored) -> Result:
        """One row is one topic in one week: a value of the team's own column, or a cluster of requests."""
        settings = step.settings.report, step.settings.patterns.encoder
        return stages.topics_week(masked_events.scan(EVENTS), earlier.scan(TOPICS), step.week, *settings)

    @graph.asset(
        group_name="report",
        kinds={"duckdb"},
        ins={"edits": graph.window, "release_savings": graph.lately},
        deps={"release_log": None},
        settings=("rollout",),
        tables=[RELEASE_SAVINGS],
        derived_from=("arm", "signal", "edit_seconds"),
        checks=("schema",),
    )
    def release_savings(step: Step, edits: Stored, earlier: Stored) -> Result:
        """One row is the editing that one release has saved by the end of the week."""
        changes = {agent: state.changes for agent, state in log.states(step.home.decisions).items()}
        replies = queries.released_replies(edits if changes else Stored(), step.settings.timezone, savings.COLUMNS)
        return stages.savings_week(replies, earlier.scan(RELEASE_SAVINGS), changes, step.week, step.settings.rollout)

    @graph.asset(
        group_name="report",
        kinds={"html"},
        ins={"edits": graph.window, "topics": graph.window}
        | dict.fromkeys(("knowledge_gaps", "release_savings", "patterns")),
        deps={"release_log": None},
    )
    def weekly_report(step: Step, **inputs: Stored) -> Result:
        """One HTML file for the desk's manager: how much was edited, about what, and what changed since last week."""
        stored = Stored(
            pair for own in (*inputs.values(), step.home.tables.stored([RELEASES.name])) for pair in own.items()
        )
        step.metadata["report_file"] = dg.MetadataValue.path(f"{step.home.address}/{stages.report_path(step.week)}")
        return stages.report_week(queries.report_tables(stored, step.settings.timezone), step.week)
