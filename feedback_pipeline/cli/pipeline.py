"""Commands that set the pipeline up and run it."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from feedback_pipeline.cli.options import HomeOption, week_lines
from feedback_pipeline.cli.rules import replay_lines
from feedback_pipeline.errors import UserError


def init(
    timezone: Annotated[str, typer.Option(help="Where weeks start on Monday at 00:00.")] = "UTC",
    base_model: Annotated[str | None, typer.Option(help="A chat model on the Hub, or a folder.")] = None,
    no_training: Annotated[bool, typer.Option("--no-training", help="For a hosted model: train nothing here.")] = False,
    home: HomeOption = None,
) -> None:
    """Make a home with a chosen time zone and base model. Optional: `ingest` makes one with the defaults."""
    from feedback_pipeline import settings_file
    from feedback_pipeline.home import folder

    place, _ = folder.reach(root := folder.locate(home))
    if (place.root / folder.SETTINGS).exists():
        raise UserError(f"{place.address} already has settings. Edit {place.root / folder.SETTINGS} instead.")
    if base_model and Path(base_model).expanduser().is_dir():
        base_model = str(Path(base_model).expanduser().resolve())
    training: dict[str, object] = {"base_model": base_model} if base_model else {}
    chosen = {"timezone": timezone, "training": training | ({"recipe": []} if no_training else {})}
    folder.ensure_home(root, settings_file.validate(chosen, "the options")).publish_views()
    print(f"Made {place.address}. Its settings are in {folder.SETTINGS}. Next: feedback-pipeline ingest FILE")


def run(
    week: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Any day of the one week to run.")] = None,
    until: Annotated[
        Literal["edits", "patterns", "datasets", "training", "gate"], typer.Option(help="The last stage to run.")
    ] = "gate",
    home: HomeOption = None,
) -> None:
    """Materialise what is out of date. Training takes the current week: the last finished one with real traffic."""
    from feedback_pipeline.events import buffer
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.jobs import upkeep, weekly
    from feedback_pipeline.jobs.in_process import Runner
    from feedback_pipeline.jobs.instance import command_instance
    from feedback_pipeline.rollout import log
    from feedback_pipeline.rules import store
    from feedback_pipeline.weeks import monday_of

    folder, only = ensure_home(locate(home)), week and monday_of(week.date())
    folder.events.pseudonym_key()  # so that it refuses before any stage runs, or any raw event expires
    buffer.drain(folder.events)
    calendar, said = folder.calendar(), False
    skipped = calendar.left_out(folder.events.weeks())
    if only and only not in calendar.begun:
        print(f"{only}  skipped: {skipped.get(only, 'no events')}")
        return
    with folder.tables.lock, command_instance(folder) as instance:
        runner = Runner(folder, instance, partial(weekly.command_scope, only, until))
        for done, assets in runner.build():
            print("\n".join(week_lines(folder, done, assets)), flush=(said := True))
        if until == "gate":
            started = datetime.now(UTC)
            if waiting := store.awaiting_replay(folder.decisions):
                runner.release_rules()
                print(
                    "\n".join(
                        line for rule in waiting for line in replay_lines(store.get(folder.decisions, rule.rule_id))
                    )
                )
            if runner.check_release() or waiting:
                for change in (
                    c
                    for state in log.states(folder.decisions).values()
                    for c in state.changes
                    if c.changed_at > started
                ):
                    print(
                        f"{change.candidate.release.release_id}: {change.stage}. {change.reasons[0]}",
                        flush=(said := True),
                    )
                said |= bool(waiting)
                list(runner.build())  # so that `promotion` and the report say what has just happened
        for old in upkeep.expire_events(folder, instance):
            print(f"{old}  raw events deleted, as storage.raw_retention_weeks asks")
    folder.publish_views()
    for other, reason in skipped.items():
        print(f"{other}  skipped: {reason}")
    if calendar.begun and calendar.current not in calendar.finished and not only and until in ("training", "gate"):
        print(f"Training waits until the week of {calendar.current} ends. `run --week {calendar.current}` trains now.")
    if not said:
        print(
            "Everything is up to date."
            if calendar.begun
            else "There are no events yet. Next: feedback-pipeline ingest FILE"
        )
