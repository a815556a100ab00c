"""`gaps`: the sources that someone has to fix."""

import getpass
import shlex
from collections.abc import Iterator
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from feedback_pipeline.cli.options import HomeOption, Person, Reason, WeekOption, built_week, existing_home, one_agent
from feedback_pipeline.frames import value_counts

app = typer.Typer(invoke_without_command=True, rich_markup_mode=None)


def _lines(gap: dict[str, Any], zone: ZoneInfo, home: list[str]) -> Iterator[str]:
    from feedback_pipeline.gaps.wording import counted, title
    from feedback_pipeline.presentation.units import duration

    is_new = gap["status"] == "open" and gap["status_week"] == gap["week"]
    mark = "new" if is_new else gap["status"]
    yield f"{gap['rank']}. {title(gap)}  [{mark}]  {gap['gap_id']}"
    for label, name in (
        ("says", "says"),
        ("should say", "should_say"),
        ("about", "question"),
        ("reply said", "reply_said"),
    ):
        if gap[name] and (name in ("says", "should_say") or not gap["says"]):
            yield f"   {label + ':':<12}{gap[name]}"
    first, last = (f"{gap[name].astimezone(zone):%Y-%m-%d}" for name in ("first_seen", "last_seen"))
    time = f", {duration(gap['edit_seconds'])}" if gap["edit_seconds"] else ""
    edits = f"{counted(gap['edits'], 'edit')} ({gap['edits_this_week']:,} this week){time}"
    yield f"   {counted(gap['users'], 'editor')}, {edits}, from {first} to {last}. {gap['reason']}"
    if gap["decided_by"]:
        yield f"   Decided by {gap['decided_by']} on {gap['decided_at'].astimezone(zone):%Y-%m-%d}."
    yield (
        f"   One of them: {shlex.join(['feedback-pipeline', 'trace', gap['event_ids'][-1], *home])}"
        if gap["event_ids"]
        else ""
    )


@app.callback()
def gaps(
    context: typer.Context,
    week: WeekOption = None,
    agent: Annotated[str | None, typer.Option(help="One assistant alone.")] = None,
    show_all: Annotated[bool, typer.Option("--all", help="Those that were dismissed, or closed earlier, too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print an array of objects.")] = False,
    home: HomeOption = None,
) -> None:
    """The source lines that editors keep contradicting, and the facts that no source has. The costliest come first."""
    if context.invoked_subcommand:
        return
    import orjson
    import polars as pl

    from feedback_pipeline.schemas import EVENTS
    from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
    from feedback_pipeline.sql import queries

    folder = existing_home(home)
    monday = built_week(folder, KNOWLEDGE_GAPS.name, week)
    rows = queries.knowledge_gaps(folder.tables, monday)
    if agent:
        agents = value_counts(folder.tables.scan(EVENTS), "agent_id")
        rows = rows.filter(agent_id=one_agent(agent, agents, "events"))
    if not show_all:
        status = pl.col("status")
        rows = rows.filter(
            status.is_in(["open", "handled"]) | ((status == "closed") & (pl.col("status_week") == monday))
        )
    if as_json:
        print(orjson.dumps(rows.to_dicts()).decode())
        return
    if rows.is_empty():
        print(f"No knowledge gap is open in the week of {monday}.")
        print("A stale source is found only if you log it: passages in `retrieved`, the system prompt in `context`.")
    for (name,), agent_gaps in rows.group_by("agent_id", maintain_order=True):
        print(f"{name}, week of {monday}: {agent_gaps.filter(status='open').height} open\n")
        for gap in agent_gaps.iter_rows(named=True):
            # A source's text must not be able to steer the terminal.
            lines = _lines(gap, ZoneInfo(folder.settings.timezone), ["--home", str(home)] if home else [])
            print("\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines), end="\n\n")


def _decide(gap_id: str, status: str, reason: str | None, by: str | None, home: HomeOption) -> None:
    from feedback_pipeline.gaps import deciding
    from feedback_pipeline.patterns.triage import TriageStatus

    folder = existing_home(home)
    deciding.decide(folder.tables, folder.decisions, gap_id, TriageStatus(status), by or getpass.getuser(), reason)
    folder.publish_views()
    print(f"{gap_id} is {status}.")


@app.command()
def handled(gap_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Say that its source is mended. It closes once the replies bear that out."""
    _decide(gap_id, "handled", reason, by, home)


@app.command()
def dismiss(gap_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Take it off the list, the report and the alerts."""
    _decide(gap_id, "dismissed", reason, by, home)


@app.command()
def reopen(gap_id: str, reason: Reason = None, by: Person = None, home: HomeOption = None) -> None:
    """Undo `handled` or `dismiss`."""
    _decide(gap_id, "open", reason, by, home)


@app.command()
def reword(gap_id: str, text: str, by: Person = None, home: HomeOption = None) -> None:
    """Say what the source should say. An empty text brings the editors' words back."""
    from feedback_pipeline.gaps import deciding

    folder = existing_home(home)
    deciding.reword(folder.tables, folder.decisions, gap_id, text, by or getpass.getuser())
    folder.publish_views()
    print(f"{gap_id} is reworded.")
