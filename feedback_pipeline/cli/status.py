"""`status`: where the home stands."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from feedback_pipeline.cli.options import HomeOption, asset_lines, existing_home, outcome_lines
from feedback_pipeline.errors import StoreError

if TYPE_CHECKING:
    from feedback_pipeline.home.folder import Home

# What a team goes without while it doesn't log each kind of event.
_WITHOUT = {
    ("shown", "accepted"): "there is no edit rate, so no release can be promoted",
    ("text_correction",): "there are no edits to learn from",
    ("abandoned",): "abandonment and session completion are not measured",
    ("complaint",): "complaints are not measured",
    ("follow_up",): "the follow-up rate is not measured",
}


def _week_lines(home: "Home") -> Iterator[str]:
    from feedback_pipeline.assets.automation import WeekState
    from feedback_pipeline.assets.graph import specs_of, weekly_assets
    from feedback_pipeline.assets.home_info import load_home_info
    from feedback_pipeline.jobs.instance import command_instance
    from feedback_pipeline.jobs.upkeep import data_states
    from feedback_pipeline.weeks import WEEK

    specs = specs_of(weekly_assets(info := load_home_info(home.address)))
    with command_instance(home) as instance:
        states = {state.week: state for state in data_states(info, specs, instance)}
    weeks, is_behind = home.calendar().begun, False
    for week, before in zip(weeks, [None, *weeks], strict=False):
        if before and week - before > WEEK:
            yield f"From {before + WEEK} until {week}: skipped, no events"
        yield f"Week of {week}"
        state = states.get(week, WeekState(week))
        for spec in specs:
            if failure := state.failed.get(spec.key):
                yield from asset_lines(spec.key.path[-1], [f"failed: {failure.cause}"])
            else:
                yield from outcome_lines(home, spec.key.path[-1], week)
        is_behind |= bool(state.unsynced)  # and so is each later week, which builds on it
        if state.blocked:
            yield f"  Held up until what failed is put right: {', '.join(key.path[-1] for key in state.blocked)}."
        if state.unsynced or (is_behind and not (state.failed or state.blocked)):
            yield "  Its data isn't up to date. Run `feedback-pipeline run`."


def status(home: HomeOption = None) -> None:
    """Weeks, versions, what is live, what is blocked and why, and which kinds of event are missing."""
    from feedback_pipeline.cli.release import release_lines
    from feedback_pipeline.events import retention
    from feedback_pipeline.gaps.stages import GapsFound
    from feedback_pipeline.home.assembly import alerts_of, audit_of, deployment_of
    from feedback_pipeline.masking.stages import Masked
    from feedback_pipeline.rollout import erased, log
    from feedback_pipeline.rollout.waiting import waits_for
    from feedback_pipeline.rules import store
    from feedback_pipeline.storage import outcomes

    folder = existing_home(home)
    calendar = folder.calendar()
    weeks = calendar.begun
    print(f"Home: {folder.address} (weeks in {folder.settings.timezone})")
    try:
        folder.events.pseudonym_key()
    except StoreError as refusal:
        print(refusal)
    if not folder.events.weeks():
        print("There are no events yet. Next: feedback-pipeline ingest FILE")
    for line in _week_lines(folder):
        print(line)
    for week, why in calendar.left_out(folder.events.weeks()).items():
        print(f"The week of {week} is skipped: {why}. Is a clock wrong?")
    if overdue := retention.overdue(folder.events, folder.settings.storage.raw_retention_weeks):
        print(f"The raw events of {overdue[0]} are overdue. `feedback-pipeline run` builds the week and deletes them.")
    for blocked in audit_of(folder).blocks(calendar, folder.settings.datasets.window_weeks):
        print(audit_of(folder).advice(blocked))
    if drafts := sum(rule.status == "draft" for rule in store.read(folder.decisions)):
        print(f"{drafts} draft rules wait for review. See `feedback-pipeline rules list`.")
    listed = [
        found
        for w in weeks
        if w <= calendar.newest and (found := outcomes.summary(folder.tables, "knowledge_gaps", w, GapsFound))
    ]
    if listed and (gaps := sum(listed[-1].open_by_kind.values())):
        print(f"Open knowledge gaps: {gaps}. See `feedback-pipeline gaps`.")
    for rule in store.read(folder.decisions):
        if reason := waits_for(deployment_of(folder), rule):
            print(f"{rule.rule_id} is approved, and waits for: {reason}")
    for agent in log.states(folder.decisions):
        print(*release_lines(folder, agent), *erased.warnings(deployment_of(folder), agent).values(), sep="\n")
    if weeks and not log.states(folder.decisions):
        print("Nothing is live: no adapter has passed its offline evaluation, and no rule has been released.")

    seen = {
        kind
        for week in weeks
        for kind in (outcomes.summary(folder.tables, "masked_events", week, Masked) or Masked()).by_type
    }
    for kinds, consequence in _WITHOUT.items():
        if seen and not seen & set(kinds):
            print(f"No {' or '.join(kinds)} events: {consequence}.")
    for alert in alerts_of(folder).unresolved()[-3:]:
        print(f"Alert of {alert.raised_at[:16]}: {alert.message}")
