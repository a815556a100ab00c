"""`ingest`: adding files to the raw store, or previewing them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from feedback_pipeline.cli.options import (
    DateOrderOption,
    DecimalOption,
    EncodingOption,
    HomeOption,
    MapOption,
    ScaleOption,
    TimezoneOption,
    home_if_any,
    reading_of,
    report_source,
)
from feedback_pipeline.errors import UserError
from feedback_pipeline.frames import value_counts

if TYPE_CHECKING:
    from feedback_pipeline.events.findings import ImportFinding
    from feedback_pipeline.events.load import Source
    from feedback_pipeline.home.folder import Home
    from feedback_pipeline.settings import Reading, Settings

_SHOWN_COLUMNS = 100


def _print_columns(source: "Source", settings: "Settings") -> None:
    from feedback_pipeline.events import fields, usage
    from feedback_pipeline.masking.mask import Masker

    masker = Masker(settings.masking)
    for name in list(source.columns)[:_SHOWN_COLUMNS]:
        column = source.options.column(name) or usage.NAMES.get(fields.word(name), ("kept as a column of your own",))[0]
        print(f"  {masker.mask_one(name)!r:<28} → {column}")


def _preview(source: "Source", settings: "Settings") -> list["ImportFinding"]:
    import polars as pl

    from feedback_pipeline.contract import chat
    from feedback_pipeline.events import findings
    from feedback_pipeline.events.load import load_source
    from feedback_pipeline.masking.prepare import prepare, understand
    from feedback_pipeline.schemas import RAW

    try:
        raw = load_source(source)
    except UserError:
        if source.columns:
            print(f"{source.name} has these columns:")
            _print_columns(source, settings)
        raise
    kinds = value_counts(understand(raw, RAW.empty().lazy(), settings.cleaning.keep_html), "feedback_type")
    first, last = raw.select(pl.min("timestamp"), last=pl.max("timestamp")).row(0)
    print(f"{source.name}: {raw.height} events would be read, {len(source.rejections)} rejected. Nothing was stored.")
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    print(f"  from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC: {listed}")
    _print_columns(source, settings)
    for event in prepare(raw.head(3), RAW.empty().lazy(), settings, b"preview").iter_rows(named=True):
        print(f"  {event['timestamp']:%Y-%m-%d %H:%M:%S} {event['feedback_type']}")
        request = chat.request_of(chat.messages_of(event["context"]))
        for name, text in (("request", request), ("original", event["original"]), ("edited", event["edited"])):
            if text:
                print(f"    {name:<9} {text[:100]!r}")
    return findings.of_file(raw, settings.timezone)


def _store(home: "Home", source: "Source") -> list["ImportFinding"]:
    from feedback_pipeline.events import findings, store
    from feedback_pipeline.masking.mask import Masker

    done = store.ingest_source(home.events, source, Masker(home.settings.masking).mask_one)
    counts = f"{done.accepted} accepted, {done.duplicate} duplicate, {len(done.rejections)} rejected"
    if done.withheld:
        counts += f", {done.withheld} withheld (a forgotten person, or an expired week)"
    print(f"{source.name}: {counts}")
    return findings.of_import(home.events, done.import_id)


def _save(home: "Home", pattern: str, paths: list[Path], given: "Reading") -> None:
    from feedback_pipeline import settings_file
    from feedback_pipeline.events.saved import reading_for
    from feedback_pipeline.home.folder import SETTINGS

    settings_file.save_reading(home.place, home.root / SETTINGS, pattern, reading_for(paths[0], home.settings, given))
    print(f"Saved in {SETTINGS}: `ingest` and the inbox now read files called {pattern} this way.")


def ingest(
    files: Annotated[list[Path], typer.Argument(help="Parquet, JSON Lines, JSON, CSV or xlsx; gzipped, or folders.")],
    tool: Annotated[
        str | None, typer.Option("--from", help="An export of zendesk, open-webui, langfuse, label-studio or gradio.")
    ] = None,
    maps: MapOption = None,
    encoding: EncodingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    rating_scale: ScaleOption = None,
    save: Annotated[
        str | None, typer.Option(metavar="PATTERN", help='Keep these options for files named like "desk-*.csv".')
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how the files would be read.")] = False,
    home: HomeOption = None,
) -> None:
    """Add events. Safe to repeat."""
    from feedback_pipeline.events import readers, saved
    from feedback_pipeline.home.folder import ensure_home, locate
    from feedback_pipeline.settings import Settings

    paths = [path for given in files for path in (readers.event_files(given) if given.is_dir() else [given])]
    if not paths:
        raise UserError(f"There is no {', '.join(readers.FORMATS)} file in {files[0]}.")
    if save is not None and dry_run:
        raise UserError("--dry-run changes nothing, so it can't --save.")
    if save is not None and (odd := [path.name for path in paths if not saved.fits(path, save)]):
        raise UserError(
            f'--save takes a pattern that the name {odd[0]} fits, in quotes, such as "*{Path(odd[0]).suffix}".'
        )
    folder = home_if_any(home) if dry_run else ensure_home(locate(home))
    settings, problems = folder.settings if folder else Settings(), []
    given = reading_of(
        maps,
        tool=tool,
        encoding=encoding,
        timezone=timezone,
        date_order=date_order,
        decimal=decimal,
        rating_scale=rating_scale,
    )
    for source in saved.sources_of(paths, settings, given):
        try:
            found = _store(folder, source) if folder and not dry_run else _preview(source, settings)
        except UserError as error:
            problems.append(str(error))
            continue
        report_source(source, found)
    if folder and not dry_run:
        folder.publish_views()
    if problems:
        raise UserError("\n".join(problems))
    if folder and save:
        _save(folder, save, paths, given)
