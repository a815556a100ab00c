"""`exclude`: setting events aside, reversibly."""

import getpass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from feedback_pipeline.cli.options import HomeOption, Person, existing_home
from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    from feedback_pipeline.home.folder import Home

Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A day of the period, in the home's zone.")]


def _import_id(home: "Home", given: str) -> str:
    from feedback_pipeline.events import store
    from feedback_pipeline.sql.records import Import

    found = [i.import_id for i in home.decisions.read(Import) if given == i.import_id or i.name == Path(given).name]
    if len(found) != 1 and given != store.COLLECTOR:
        raise UserError(
            f"{len(found) or 'No'} imports are called {given}. `feedback-pipeline exclude` lists their ids."
        )
    return found[0] if found else given


def _list(home: "Home") -> None:
    from feedback_pipeline.events import exclusions
    from feedback_pipeline.sql.records import Import

    imports = sorted(home.decisions.read(Import), key=lambda i: i.made_at)
    print(
        "Imports", *(f"  {i.import_id}  {i.made_at[:16]}  {i.events:>9,} events  {i.name}" for i in imports), sep="\n"
    )
    made = [
        f"  {e.number}  {e.kind} {e.subject}, by {e.actor}. {e.reason or ''}" for e in exclusions.in_force(home.events)
    ]
    print("Excluded", *(made or ["  nothing"]), sep="\n")


def exclude(
    import_name: Annotated[str | None, typer.Option("--import", help="An import's id, or its file's name.")] = None,
    user: Annotated[str | None, typer.Option(help="A user's id, or their pseudonym in the views.")] = None,
    since: Day = None,
    until: Day = None,
    undo: Annotated[int | None, typer.Option(help="The number of an exclusion to take back.")] = None,
    reason: Annotated[str | None, typer.Option(help="Recorded with your name.")] = None,
    by: Person = None,
    home: HomeOption = None,
) -> None:
    """Set aside an import, a user or a period, reversibly. Without options, list the imports and exclusions."""
    import polars as pl

    from feedback_pipeline.events import exclusions
    from feedback_pipeline.schemas import EVENTS
    from feedback_pipeline.weeks import start_of

    folder, person = existing_home(home), by or getpass.getuser()
    if (asked := sum(x is not None for x in (import_name, user, since or until, undo))) != 1:
        if asked:
            raise UserError("Give one of --import, --user, --undo, or --since with --until.")
        return _list(folder)
    if undo is not None:
        exclusions.undo(folder.events, undo, person)
    elif import_name is not None:
        undo = exclusions.add(folder.events, "import", _import_id(folder, import_name), person, reason)
    elif user is not None:
        undo = exclusions.add(
            folder.events,
            "user",
            exclusions.pseudonym_of(folder.events, folder.tables.scan(EVENTS), user),
            person,
            reason,
        )
    elif since and until and since <= until:
        days = (
            start_of(day.date(), folder.settings.timezone).isoformat() for day in (since, until + timedelta(days=1))
        )
        undo = exclusions.add(folder.events, "period", "/".join(days), person, reason)
    else:
        raise UserError("A period needs --since and --until, its first and last days.")
    every = folder.events.scan_stored()
    total = every.select(pl.len()).collect().item()
    excluded = every.filter(exclusions.condition(folder.events)).select(pl.len()).collect().item()
    is_in_force = any(exclusion.number == undo for exclusion in exclusions.in_force(folder.events))
    back = f" `exclude --undo {undo}` takes this back." if is_in_force else ""
    print(f"{excluded:,} of {total:,} events are now excluded.{back} Next: feedback-pipeline run")
    return None
