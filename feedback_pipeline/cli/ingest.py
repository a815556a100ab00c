"""`ingest` and `exclude`: what goes into the raw store, and what of it counts."""

import getpass
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from feedback_pipeline.cli.options import HomeOption, Person, existing_home, home_if_any
from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    from feedback_pipeline.events.load import Source
    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.home.settings import Settings

_SHOWN = 5

MapOption = Annotated[list[str] | None, typer.Option("--map", help="YOURS=COLUMN: read your column as the contract's.")]
EncodingOption = Annotated[str | None, typer.Option(help="A text file's encoding. Else UTF-8.")]
TimezoneOption = Annotated[str | None, typer.Option(help="The zone of times that name none. Else the home's.")]
DateOrderOption = Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="How to read a date such as 03/04/2026.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A day of the period, in the home's zone.")]


def report_rejections(name: str, rejections: list[tuple[int, str]]) -> None:
    for row, reason in rejections[:_SHOWN]:
        print(f"{name}, row {row}: {reason}", file=sys.stderr)
    if len(rejections) > _SHOWN:
        print(f"{name}: and {len(rejections) - _SHOWN:,} more rejected rows", file=sys.stderr)


def _preview(source: "Source", settings: "Settings") -> None:
    import polars as pl

    from feedback_pipeline.contract import chat
    from feedback_pipeline.edits.mask import Masker
    from feedback_pipeline.edits.prepare import prepare, understand
    from feedback_pipeline.events.load import load_source
    from feedback_pipeline.home import tables
    from feedback_pipeline.home.schemas import RAW

    raw, masker = load_source(source), Masker(settings.masking)
    kinds = tables.counts(understand(raw, RAW.empty().lazy()), "feedback_type")
    first, last = raw.select(pl.min("timestamp"), last=pl.max("timestamp")).row(0)
    print(f"{source.name}: {raw.height} events would be read, {len(source.rejections)} rejected. Nothing was stored.")
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    print(f"  from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC: {listed}")
    for name in list(source.columns)[:100]:
        print(f"  {masker.mask_one(name)!r:<28} → {source.options.column(name) or 'kept as a column of your own'}")
    for event in prepare(raw.head(3), RAW.empty().lazy(), settings, b"preview").iter_rows(named=True):
        print(f"  {event['timestamp']:%Y-%m-%d %H:%M:%S} {event['feedback_type']}")
        texts = {"request": chat.request_of(chat.messages_of(event["context"]))} | {
            n: event[n] for n in ("original", "edited")
        }
        print("".join(f"    {name:<9} {text[:100]!r}\n" for name, text in texts.items() if text), end="")


def _store(home: "Home", source: "Source") -> None:
    from feedback_pipeline.edits.mask import Masker
    from feedback_pipeline.events import store

    done = store.ingest_source(home, source, Masker(home.settings.masking).mask_one)
    withheld = f", {done.withheld} withheld (a forgotten user, or an expired week)" * bool(done.withheld)
    counts = f"{done.accepted} accepted, {done.duplicate} duplicate, {len(done.rejections)} rejected"
    print(f"{source.name}: {counts}{withheld}")


def ingest(
    files: Annotated[list[Path], typer.Argument(help="Parquet, JSON Lines, JSON, CSV or xlsx; gzipped, or folders.")],
    tool: Annotated[
        str | None, typer.Option("--from", help="An export of open-webui, langfuse or label-studio.")
    ] = None,
    maps: MapOption = None,
    encoding: EncodingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how the files would be read.")] = False,
    home: HomeOption = None,
) -> None:
    """Add events. Safe to repeat."""
    from feedback_pipeline.events import importers, load, readers
    from feedback_pipeline.events.options import options_of
    from feedback_pipeline.home import views
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.home.settings import Settings

    paths = [path for given in files for path in (readers.event_files(given) if given.is_dir() else [given])]
    if not paths:
        raise UserError(f"There is no {', '.join(readers.FORMATS)} file in {files[0]}.")
    folder = home_if_any(home) if dry_run else ensure_home(locate(home))
    settings, problems = folder.settings if folder else Settings(), []
    options = options_of(timezone or settings.timezone, encoding, date_order, maps or [])
    for source in (
        [importers.export_source(tool, paths, options)] if tool else [load.file_source(p, options) for p in paths]
    ):
        try:
            _store(folder, source) if folder and not dry_run else _preview(source, settings)
        except UserError as error:
            problems.append(str(error))
            continue
        report_rejections(source.name, source.rejections)
        print("".join(f"  {note} ({count:,})\n" for note, count in (+source.notes).items()), end="")
    if folder and not dry_run:
        views.publish(folder)
    if problems:
        raise UserError("\n".join(problems))


def _import_id(home: "Home", given: str) -> str:
    from feedback_pipeline.events import exclusions, store

    found = [row[0] for row in exclusions.imports(home) if row[0] == given or row[1] == Path(given).name]
    if len(found) != 1 and given != store.COLLECTOR:
        raise UserError(
            f"{len(found) or 'No'} imports are called {given}. `feedback-pipeline exclude` lists their ids."
        )
    return found[0] if found else given


def _list(home: "Home") -> None:
    from feedback_pipeline.events import exclusions

    print(
        "Imports",
        *(f"  {key}  {at[:16]}  {count:>9,} events  {name}" for key, name, count, at in exclusions.imports(home)),
        sep="\n",
    )
    made = [f"  {e.number}  {e.kind} {e.subject}, by {e.actor}. {e.reason or ''}" for e in exclusions.in_force(home)]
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

    from feedback_pipeline.events import exclusions, store
    from feedback_pipeline.home.weeks import start_of

    folder, person = existing_home(home), by or getpass.getuser()
    if (asked := sum(x is not None for x in (import_name, user, since or until, undo))) != 1:
        if asked:
            raise UserError("Give one of --import, --user, --undo, or --since with --until.")
        return _list(folder)
    if undo is not None:
        exclusions.undo(folder, undo, person)
    elif import_name is not None:
        undo = exclusions.add(folder, "import", _import_id(folder, import_name), person, reason)
    elif user is not None:
        undo = exclusions.add(folder, "user", exclusions.pseudonym_of(folder, user), person, reason)
    elif since and until and since <= until:
        days = (
            start_of(day.date(), folder.settings.timezone).isoformat() for day in (since, until + timedelta(days=1))
        )
        undo = exclusions.add(folder, "period", "/".join(days), person, reason)
    else:
        raise UserError("A period needs --since and --until, its first and last days.")
    counts = [
        scan(folder, folder.weeks()).select(pl.len()).collect().item() for scan in (store.scan_stored, store.scan_raw)
    ]
    back = f" `exclude --undo {undo}` takes this back." * any(e.number == undo for e in exclusions.in_force(folder))
    print(f"{counts[0] - counts[1]:,} of {counts[0]:,} events are now excluded.{back} Next: feedback-pipeline run")
    return None
