"""What several commands share: options, finding the home and the agent, and reporting rejected rows."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from feedback_pipeline.errors import UserError
from feedback_pipeline.text.terminal import without_escapes

if TYPE_CHECKING:
    from feedback_pipeline.events.findings import ImportFinding
    from feedback_pipeline.events.load import Source
    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.settings import Reading


@contextmanager
def _reporting_damage(option: Path | None) -> Iterator[None]:
    """As `diagnosis.reporting_damage`, but a command that works doesn't wait for its imports."""
    try:
        yield
    except (typer.Exit, typer.Abort, KeyboardInterrupt):
        raise
    except BaseException as error:
        from feedback_pipeline.home.diagnosis import raise_if_damaged
        from feedback_pipeline.home.folder import locate

        raise_if_damaged(locate(option), error)
        raise


def _watch_home(context: typer.Context, option: Path | None) -> Path | None:
    context.with_resource(_reporting_damage(option))
    return option


HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home",
        help="The team's folder, or s3://BUCKET/PATH. Else FEEDBACK_HOME, else ./feedback-home.",
        show_default=False,
        callback=_watch_home,
    ),
]
AgentOption = Annotated[str | None, typer.Option("--agent", help="Needed when the home has several.")]
WeekOption = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Any day of the week. Else the newest that is built.")
]
Reason = Annotated[str | None, typer.Option(help="Recorded with your name.")]
Person = Annotated[str | None, typer.Option("--by", help="Who is acting. Else your login name.")]

MapOption = Annotated[list[str] | None, typer.Option("--map", help="YOURS=COLUMN: read your column as the contract's.")]
EncodingOption = Annotated[str | None, typer.Option(help="A text file's encoding. Else UTF-8.")]
TimezoneOption = Annotated[str | None, typer.Option(help="The zone of times that name none. Else the home's.")]
DateOrderOption = Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="How to read a date such as 03/04/2026.")]
DecimalOption = Annotated[Literal["point", "comma"] | None, typer.Option(help="How to read a number such as 15.000.")]
ScaleOption = Annotated[str | None, typer.Option(help="The worst and the best rating, such as 0-4 or 1-10.")]
_SHOWN = 5


def report_rejections(name: str, rejections: list[tuple[int, str]]) -> None:
    for row, reason in rejections[:_SHOWN]:
        print(without_escapes(f"{name}, row {row}: {reason}"), file=sys.stderr)
    if len(rejections) > _SHOWN:
        print(without_escapes(f"{name}: and {len(rejections) - _SHOWN:,} more rejected rows"), file=sys.stderr)


def reading_of(maps: list[str] | None, **options: Any) -> "Reading":
    """The options that say how a file is read. They are checked when it is, so that an error names their flag."""
    from feedback_pipeline.settings import Reading

    return Reading.model_construct(None, map=maps or [], **options)


def report_source(source: "Source", findings: Iterable["ImportFinding"] = ()) -> None:
    """What was wrong with a file that has been read."""
    report_rejections(source.name, source.rejections)
    notes = [*(+source.notes).items(), *((finding.text, finding.events) for finding in findings)]
    print("".join(f"  {note} ({count:,})\n" for note, count in notes), end="")


def existing_home(option: Path | None) -> "Home":
    from feedback_pipeline.home.folder import locate, open_home

    return open_home(locate(option))


def home_if_any(option: Path | None) -> "Home | None":
    """For commands that need no home, but follow the settings of one that is named or already there."""
    from feedback_pipeline.home.folder import exists, locate

    if exists(locate(option)):
        return existing_home(option)
    if option:
        print(without_escapes(f"There is no home at {option}, so the default settings apply."), file=sys.stderr)
    return None


def built_week(home: "Home", asset: str, option: datetime | None) -> date:
    """The chosen week, or else the newest for which `asset` is built. It warns if events have come since."""
    from feedback_pipeline.storage import outcomes
    from feedback_pipeline.weeks import monday_of

    calendar = home.calendar()
    built = [week for week in calendar.begun if outcomes.read(home.tables, asset, week)]
    week = monday_of(option.date()) if option else max((w for w in built if w <= calendar.newest), default=None)
    if week and week not in home.events.weeks():
        raise UserError(f"The week of {week} has no events.")
    if week is None or week not in built:
        raise UserError(
            f"{f'The week of {week} is not' if week else 'No week is'} built yet. Run `feedback-pipeline run`."
        )
    done = {
        w: outcomes.file_of(home.tables, "raw_events", w)
        for w in calendar.begun
        if w == week or (w > week and not option)
    }
    if any(
        not at.exists() or f.stat().st_mtime > at.stat().st_mtime
        for w, at in done.items()
        for f in home.events.files(w)
    ):
        print("Newer events aren't in this yet. Run `feedback-pipeline run`.", file=sys.stderr)
    return week


def asset_lines(asset: str, said: Iterable[str]) -> list[str]:
    return [f"  {'' if index else asset:<19} {line}" for index, line in enumerate(said)]


def outcome_lines(home: "Home", asset: str, week: date) -> list[str]:
    """What the asset said when it was last built."""
    from feedback_pipeline.storage import outcomes

    if not (outcome := outcomes.read(home.tables, asset, week)):
        return []
    if outcome.failures:
        return asset_lines(asset, (f"blocked by {check}" for check in outcome.failures))
    said = [*outcome.lines, *(f"{home.address}/{file}" for file in outcome.files if file.endswith(".html"))]
    return asset_lines(asset, [*said, f"skipped: {outcome.skipped}"] if outcome.skipped else said)


def one_agent(option: str | None, agents: Collection[str], having: str) -> str:
    if not agents:
        raise UserError(f"No agent has {having} yet. `feedback-pipeline status` says what is missing.")
    if option is None and len(agents) == 1:
        return next(iter(agents))
    if option is None or option not in agents:
        raise UserError(f"Pass --agent with one that has {having}: {', '.join(sorted(agents))}.")
    return option
