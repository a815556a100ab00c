"""Commands that set the pipeline up and run it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from feedback_pipeline.cli.options import HomeOption, outcome_lines
from feedback_pipeline.cli.rules import replay_lines
from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.jobs.in_process import Runner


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


def _built(home: "Home", runner: "Runner") -> Iterator[str]:
    week = None
    for request in runner.build():
        if request.week != week:
            yield f"Week of {(week := request.week)}"
        for key in request.assets:
            if key in runner.last_built:
                yield from outcome_lines(home, key.path[-1], request.week)


def _released(home: "Home", runner: "Runner") -> Iterator[str]:
    """Replays the newly approved rules, and has the gate look."""
    from feedback_pipeline.rollout import log
    from feedback_pipeline.rules import store

    started, waiting = datetime.now(UTC), store.awaiting_replay(home.decisions)
    if waiting and runner.execute("release_rules"):
        for rule in waiting:
            yield from replay_lines(store.get(home.decisions, rule.rule_id))
    if runner.check_release() or waiting:
        for state in log.states(home.decisions).values():
            for change in (change for change in state.changes if change.changed_at > started):
                yield f"{change.candidate.release.release_id}: {change.stage}. {change.reasons[0]}"
        list(runner.build())  # so that `promotion` and the report say what has just happened


def run(
    week: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Any day of the one week to run.")] = None,
    until: Annotated[
        Literal["edits", "patterns", "datasets", "training", "gate"], typer.Option(help="The last stage to run.")
    ] = "gate",
    home: HomeOption = None,
) -> None:
    """Materialise what is out of date. Training takes the current week: the last finished one with real traffic."""
    from feedback_pipeline.assets.specs import Group
    from feedback_pipeline.events import buffer
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.home.snapshots import restore_snapshots
    from feedback_pipeline.jobs.in_process import Runner
    from feedback_pipeline.jobs.instance import command_instance
    from feedback_pipeline.jobs.upkeep import expire_events
    from feedback_pipeline.weeks import monday_of

    folder, only = ensure_home(locate(home)), week and monday_of(week.date())
    last = Group(until)
    folder.events.pseudonym_key()  # so that it refuses before any stage runs, or any raw event expires
    buffer.drain(folder.events)
    restore_snapshots(folder)
    calendar, has_worked = folder.calendar(), False
    skipped = calendar.left_out(folder.events.weeks())
    if only and only not in calendar.begun:
        print(f"{only}  skipped: {skipped.get(only, 'no events')}")
        return
    with command_instance(folder) as instance:
        runner = Runner(folder, instance, last, only)
        for line in chain(_built(folder, runner), _released(folder, runner) if last is Group.GATE else ()):
            print(line, flush=True)
            has_worked = True
        for old in expire_events(runner.info, runner.specs, instance):
            print(f"{old}  raw events deleted, as storage.raw_retention_weeks asks")
    runner.raise_if_failed()
    folder.publish_views()
    for other, reason in skipped.items():
        print(f"{other}  skipped: {reason}")
    if not calendar.begun:
        print("There are no events yet. Next: feedback-pipeline ingest FILE")
        return
    wants_training = last in (Group.TRAINING, Group.GATE) and folder.settings.training.recipe and not only
    if wants_training and calendar.current not in calendar.finished:
        print(f"Training waits until the week of {calendar.current} ends. `run --week {calendar.current}` trains now.")
    if not has_worked:
        print("Everything is up to date.")
