"""`audit`: where the weekly audits stand, and lifting their block."""

import getpass
from datetime import datetime
from typing import Annotated

import typer

from feedback_pipeline.cli.options import HomeOption, Person, existing_home
from feedback_pipeline.errors import UserError

app = typer.Typer(help="See the weekly audits, and lift their block.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def status(home: HomeOption = None) -> None:
    """Each week's audit. The rows are judged in the review pages."""
    from feedback_pipeline.home.assembly import audit_of

    folder = existing_home(home)
    audit = audit_of(folder)
    blocked = [standing.week for standing in audit.blocks(folder.calendar(), folder.settings.datasets.window_weeks)]
    for week in folder.calendar().begun:
        print(f"{audit.standing(week)} It blocks training." if week in blocked else audit.standing(week))
    for week in blocked:
        print(f"To lift the block: {audit.lifting_command(week)}")


@app.command()
def resolve(
    reason: Annotated[str, typer.Option(help="Recorded with your name.")],
    week: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Needed when several weeks block.")
    ] = None,
    by: Person = None,
    home: HomeOption = None,
) -> None:
    """Let training go on despite a week's audit. A later correction blocks it again."""
    from feedback_pipeline.home.assembly import audit_of
    from feedback_pipeline.weeks import monday_of

    folder = existing_home(home)
    audit, reach = audit_of(folder), folder.settings.datasets.window_weeks
    standings = audit.blocking([monday_of(week.date())]) if week else audit.blocks(folder.calendar(), reach)
    blocked = [standing.week for standing in standings]
    if len(blocked) != 1:
        raise UserError(
            f"Pass --week with one of {', '.join(map(str, blocked))}." if blocked else "No such audit blocks training."
        )
    audit.resolve(blocked[0], by or getpass.getuser(), reason)
    print(audit.standing(blocked[0]))
