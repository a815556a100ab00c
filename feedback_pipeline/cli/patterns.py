"""`patterns`: what the team keeps changing."""

import getpass

import typer

from feedback_pipeline.cli.options import HomeOption, Person, Reason, existing_home
from feedback_pipeline.text.terminal import without_escapes

app = typer.Typer(invoke_without_command=True, rich_markup_mode=None)


@app.callback()
def patterns(context: typer.Context, home: HomeOption = None) -> None:
    """The things that the team keeps changing, the most edited first."""
    if context.invoked_subcommand:
        return
    from feedback_pipeline.sql import queries

    folder = existing_home(home)
    newest = queries.recent_patterns(folder.tables, folder.settings.timezone).unique("pattern_id", keep="last")
    for row in newest.sort("edits", "pattern_id", descending=True, nulls_last=True).iter_rows(named=True):
        status = "dismissed" if row["dismissed"] else row["status"]
        print(without_escapes(f"{row['pattern_id']:<5} {status:<10} {row['edits'] or 0:>5,} edits  {row['name']}"))
    if newest.is_empty():
        print("No pattern has been found. `feedback-pipeline run` looks for them.")


def _decide(pattern_id: str, status: str, reason: str | None, by: str | None, home: HomeOption) -> None:
    from feedback_pipeline.patterns.triage import TriageStatus
    from feedback_pipeline.rules import dismissing

    folder, person = existing_home(home), by or getpass.getuser()
    dismissing.decide(folder.tables, folder.decisions, pattern_id, TriageStatus(status), person, reason)
    folder.publish_views()
    print(f"{pattern_id} is {status}.")


@app.command()
def dismiss(pattern_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """It gets no draft or gap, leaves the report, and judges no candidate."""
    _decide(pattern_id, "dismissed", reason, by, home)


@app.command()
def reopen(pattern_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Undo `dismiss`. The next run drafts its rule again."""
    _decide(pattern_id, "open", reason, by, home)
