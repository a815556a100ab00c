"""Recurring mistakes and their rules. The logic is in `feedback_pipeline.patterns` and `.rules`."""

from functools import partial

import dagster as dg
import polars as pl

from feedback_pipeline.home.assembly import deployment_of, feedback_of
from feedback_pipeline.patterns.ids import PatternIds
from feedback_pipeline.patterns.stages import Window, patterns_week
from feedback_pipeline.patterns.trend import trends_png
from feedback_pipeline.rollout.log import live_release
from feedback_pipeline.rollout.stages import queue_rules
from feedback_pipeline.rules import store
from feedback_pipeline.rules.drafting import Drafter
from feedback_pipeline.rules.evidence import Feedback
from feedback_pipeline.rules.replay import replayed, replayer_for
from feedback_pipeline.rules.stages import draft_week
from feedback_pipeline.schemas import AMENDMENTS, EDITS, PATTERN_MEMBERS, PATTERNS
from feedback_pipeline.sql.records import PatternId
from feedback_pipeline.stage import ByAgent, Result
from feedback_pipeline.storage.tables import Stored

from .edits import labelled
from .metadata import metadata_of, picture
from .resources import HomeResource
from .weekly import Step, WeeklyGraph


@dg.asset(
    group_name="rules", kinds={"onnx"}, deps=[dg.AssetDep("rule_drafts", partition_mapping=dg.LastPartitionMapping())]
)
def rule_set(home: HomeResource) -> dg.MaterializeResult[None]:
    """Replays each newly approved rule with and without it, and queues those that pass for the A/B gate."""
    with home.opened() as folder:
        waiting, feedback, agents = store.awaiting_replay(folder.decisions), feedback_of(folder), {}
        for agent in sorted({rule.agent_id for rule in waiting}):
            live = live_release(folder.decisions, agent)
            replayer = partial(replayer_for, feedback, live, folder.models, folder.settings, folder.regression_file)
            own = [rule for rule in waiting if rule.agent_id == agent]
            for before, after in zip(own, replayed(own, feedback, replayer), strict=True):
                store.save_unless_changed(folder.decisions, [before], [after])
            agents[agent] = queue_rules(deployment_of(folder), agent)
        folder.publish_views()
    return dg.MaterializeResult(metadata=metadata_of(ByAgent(agents=agents)) | {"rules": [r.rule_id for r in waiting]})


def add_pattern_assets(graph: WeeklyGraph) -> None:
    @graph.asset(
        group_name="patterns",
        kinds={"numpy", "polars"},
        ins=dict.fromkeys(("masked_events", "edit_labels", "edits"), graph.window) | {"patterns": graph.earlier},
        deps={"reviews": graph.window},
        settings=("patterns", "reward"),
        tables=[PATTERN_MEMBERS, PATTERNS],
        derived_from=("changes", "comment"),
        checks=("schema",),
    )
    def patterns(step: Step, masked_events: Stored, edit_labels: Stored, edits: Stored, earlier: Stored) -> Result:
        """One row is one thing that the team keeps changing, in one week."""
        home, ids = step.home, PatternIds(step.home.decisions.read(PatternId))
        frames = edits.scan(EDITS), edits.scan(AMENDMENTS), earlier.scan(PATTERNS), earlier.scan(PATTERN_MEMBERS)
        window = Window(step.week, labelled(step, masked_events, edit_labels), *frames)
        result = patterns_week(window, home.tables.scan(PATTERN_MEMBERS, [step.week]), ids, step.settings)
        home.decisions.save(*ids.changed)
        shown = pl.concat([window.patterns, result.frames[PATTERNS].lazy()]).collect()
        if shown.height and step.week >= home.calendar().current:
            step.metadata["trends"] = picture("Patterns by week", trends_png(shown))
        return result

    @graph.asset(
        group_name="patterns",
        kinds={"sqlite"},
        ins={"edits": graph.window, "patterns": graph.window},
        deps={"rule_reviews": None},
        settings=("rules", "patterns", "masking"),
    )
    def rule_drafts(step: Step, edits: Stored, patterns: Stored) -> Result:
        """One row is one instruction that would prevent a pattern. It goes nowhere until a person approves it."""
        home, known = step.home, store.read(step.home.decisions)
        feedback = Feedback(
            edits.scan(EDITS), patterns.scan(PATTERN_MEMBERS), patterns.scan(PATTERNS), home.window(step.week)
        )
        drafter = Drafter(step.settings, home.local / "cache" / "llm", home.masker())
        is_latest = step.week >= home.calendar().current
        rules, result = draft_week(known, feedback, drafter, is_latest, step.settings)
        store.save_unless_changed(home.decisions, known, rules)
        return result

    graph.definitions.append(rule_set)
