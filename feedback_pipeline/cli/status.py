"""`status`: where the home stands."""

from datetime import date

from feedback_pipeline.cli.options import HomeOption, existing_home, week_lines
from feedback_pipeline.errors import StoreError

# What a team goes without while it doesn't log each kind of event.
_WITHOUT = {
    ("shown", "accepted"): "there is no edit rate, so no release can be promoted",
    ("text_correction",): "there are no edits to learn from",
    ("abandoned",): "abandonment and session completion are not measured",
    ("complaint",): "complaints are not measured",
    ("follow_up",): "the follow-up rate is not measured",
}


def status(home: HomeOption = None) -> None:
    """Weeks, versions, what is live, what is blocked and why, and which kinds of event are missing."""
    from feedback_pipeline import definitions
    from feedback_pipeline.cli.release import release_lines
    from feedback_pipeline.events import retention
    from feedback_pipeline.gaps.stages import GapsFound
    from feedback_pipeline.home.assembly import alerts_of, audit_of, deployment_of
    from feedback_pipeline.jobs.instance import command_instance
    from feedback_pipeline.jobs.upkeep import unbuilt_weeks
    from feedback_pipeline.masking.stages import Masked
    from feedback_pipeline.rollout import erased, log
    from feedback_pipeline.rollout.waiting import waits_for
    from feedback_pipeline.rules import store
    from feedback_pipeline.storage import outcomes
    from feedback_pipeline.weeks import WEEK

    folder = existing_home(home)
    calendar, assets = folder.calendar(), definitions.graph_of(folder).names
    weeks = calendar.begun
    with command_instance(folder) as instance:
        unbuilt = min(unbuilt_weeks(folder, instance), default=date.max)
    print(f"Home: {folder.address} (weeks in {folder.settings.timezone})")
    try:
        folder.events.pseudonym_key()
    except StoreError as refusal:
        print(refusal)
    if not folder.events.weeks():
        print("There are no events yet. Next: feedback-pipeline ingest FILE")
    for week, before in zip(weeks, [None, *weeks], strict=False):
        if before and week - before > WEEK:
            print(f"From {before + WEEK} until {week}: skipped, no events")
        print("\n".join(week_lines(folder, week, assets)))
        if week >= unbuilt:
            print("  Its data isn't up to date. Run `feedback-pipeline run`.")
    for week, why in calendar.left_out(folder.events.weeks()).items():
        print(f"The week of {week} is skipped: {why}. Is a clock wrong?")
    if overdue := retention.overdue(folder.events, folder.settings.storage.raw_retention_weeks):
        print(f"The raw events of {overdue[0]} are overdue. `feedback-pipeline run` builds the week and deletes them.")
    for blocked in audit_of(folder).blocks(calendar, folder.settings.datasets.window_weeks):
        print(audit_of(folder).advice(blocked))
    if drafts := sum(rule.status == "draft" for rule in store.read(folder.decisions)):
        print(f"{drafts} draft rules wait for review. See `feedback-pipeline rules list`.")
    listed = [
        own
        for w in weeks
        if w <= calendar.newest and (own := outcomes.summary(folder.tables, "knowledge_gaps", w, GapsFound))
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
