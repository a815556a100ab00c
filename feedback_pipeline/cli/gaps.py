"""`gaps`: the sources that someone has to fix."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from feedback_pipeline.cli.options import HomeOption, WeekOption, built_week, existing_home, one_agent
from feedback_pipeline.frames import value_counts


def _lines(gap: dict[str, Any], zone: ZoneInfo, home: list[str]) -> Iterator[str]:
    from feedback_pipeline.gaps.wording import counted, title
    from feedback_pipeline.report.units import duration

    is_new = gap["status"] == "open" and gap["status_week"] == gap["week"]
    mark = "new" if is_new else gap["status"]
    yield f"{gap['rank']}. {title(gap)}  [{mark}]"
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
    yield (
        f"   One of them: {shlex.join(['feedback-pipeline', 'trace', gap['event_ids'][-1], *home])}"
        if gap["event_ids"]
        else ""
    )


def gaps(
    week: WeekOption = None,
    agent: Annotated[str | None, typer.Option(help="One assistant alone.")] = None,
    show_all: Annotated[bool, typer.Option("--all", help="Those that closed in earlier weeks too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print an array of objects.")] = False,
    home: HomeOption = None,
) -> None:
    """The source lines that editors keep contradicting, and the facts that no source has. The costliest come first."""
    import orjson
    import polars as pl

    from feedback_pipeline.schemas import EVENTS
    from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS

    folder = existing_home(home)
    monday = built_week(folder, KNOWLEDGE_GAPS.name, week)
    rows = folder.tables.scan(KNOWLEDGE_GAPS, [monday]).collect()
    if agent:
        agents = value_counts(folder.tables.scan(EVENTS), "agent_id")
        rows = rows.filter(agent_id=one_agent(agent, agents, "events"))
    if not show_all:
        rows = rows.filter((pl.col("status") == "open") | (pl.col("status_week") == monday))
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
