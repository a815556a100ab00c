"""From raw events to the `edits` table. The logic is in `feedback_pipeline.masking` and `.edits`."""

import polars as pl

from feedback_pipeline.audit import reviews
from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.corrections import corrected
from feedback_pipeline.edits.stages import beside_labels, label_week, settle_week
from feedback_pipeline.events import exclusions
from feedback_pipeline.events.store import scan_raw
from feedback_pipeline.events.versions import week_versions
from feedback_pipeline.masking.stages import mask_week
from feedback_pipeline.schemas import AMENDMENTS, EDITS, EVENTS, LABELS
from feedback_pipeline.sql.records import JudgeAnswer
from feedback_pipeline.stage import Result, Summary
from feedback_pipeline.storage.tables import Stored

from .weekly import Step, WeeklyGraph


class Received(Summary):
    events: int
    versions: tuple[str, str]


def labelled(step: Step, masked_events: Stored, edit_labels: Stored) -> pl.LazyFrame:
    """The events beside their labels, as reviewers corrected them."""
    rows = beside_labels(masked_events.scan(EVENTS), edit_labels.scan(LABELS))
    return corrected(rows, reviews.read(step.home.decisions), step.settings.reward)


def add_edit_assets(graph: WeeklyGraph) -> None:
    @graph.asset(group_name="edits", kinds={"parquet"}, deps={"event_log": None, "exclusions": None})
    def raw_events(step: Step) -> Result:
        """One row is one event as it was ingested. It isn't masked, so only its counts are shown."""
        count = scan_raw(step.home.events, [step.week]).select(pl.len()).collect().item()
        return Result(Received(events=count, versions=week_versions(step.home.events, step.week)[step.week]))

    @graph.asset(
        group_name="edits",
        kinds={"polars"},
        deps={"raw_events": None},
        settings=("masking", "cleaning"),
        tables=[EVENTS],
        derived_from=("timestamp", "message_id"),
        checks=("schema", "rows_conserved", "no_personal_details"),
    )
    def masked_events(step: Step) -> Result:
        """One row is one event, joined to its reply, with personal details and the user's id replaced."""
        log = step.home.events
        stored, is_excluded = log.scan_stored([step.week]), exclusions.condition(log)
        earlier = log.scan_stored(week for week in log.weeks() if week < step.week).filter(~is_excluded)
        own, excluded = stored.filter(~is_excluded), stored.filter(is_excluded)
        return mask_week(own, excluded, earlier, log.pseudonym_key(), step.settings, step.spill)

    @graph.asset(
        group_name="edits",
        kinds={"lightgbm"},
        ins={"masked_events": None},
        deps={"classifier": None},
        settings=("cleaning", "reward", "judge"),
        tables=[LABELS],
        derived_from=("context", "original", "edited", "comment"),
        checks=("schema", "rows_conserved"),
    )
    def edit_labels(step: Step, masked_events: Stored) -> Result:
        """One row is one event's diff and classification, from that event alone."""
        had = {answer.question: answer.kind for answer in step.home.decisions.read(JudgeAnswer)}
        model, answers = classifier.own_or_shipped(step.home.classifier_file), dict(had)
        try:
            return label_week(masked_events.scan(EVENTS), model, answers, step.settings, step.spill)
        finally:
            step.home.decisions.save(*(JudgeAnswer(*pair) for pair in answers.items() - had.items()))

    @graph.asset(
        group_name="edits",
        kinds={"polars", "duckdb"},
        ins={"masked_events": graph.window, "edit_labels": graph.window},
        deps={"reviews": graph.window},
        settings=("cleaning", "reward", "patterns"),
        tables=[AMENDMENTS, EDITS],
        derived_from=("feedback_type", "signal", "severity"),
        checks=("schema", "rows_conserved"),
    )
    def edits(step: Step, masked_events: Stored, edit_labels: Stored) -> Result:
        """One row is one event with its labels and reward, kept or set aside with a `drop_reason`."""
        own = labelled(step, masked_events.of(step.week), edit_labels.of(step.week))
        return settle_week(labelled(step, masked_events, edit_labels), own, step.week, step.settings)
