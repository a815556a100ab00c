"""Commands that get data out."""

import csv
import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from feedback_pipeline.cli.options import (
    AgentOption,
    DateOrderOption,
    DecimalOption,
    EncodingOption,
    HomeOption,
    MapOption,
    ScaleOption,
    TimezoneOption,
    existing_home,
    home_if_any,
    one_agent,
    reading_of,
    report_source,
)
from feedback_pipeline.errors import UserError
from feedback_pipeline.frames import value_counts

_SHOWN_ROWS = 200


def _json_value(value: Any) -> Any:
    from decimal import Decimal

    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _cell(value: Any) -> Any:
    """A spreadsheet runs a text that starts with one of these, unless an apostrophe comes first."""
    is_risky = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@＝＋－＠") or value[:1] in ("\t", "\r"))
    return f"'{value}" if is_risky else value


def sql(
    query: str,
    as_json: Annotated[bool, typer.Option("--json", help="Print an array of objects.")] = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print CSV that a spreadsheet won't take for formulas.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Query the views with DuckDB."""
    import orjson

    from feedback_pipeline.sql.views import catalog as views
    from feedback_pipeline.storage import outcomes

    folder = existing_home(home)
    try:
        with views.connect(folder.tables, folder.settings.timezone) as connection:
            result = connection.sql(query)
            if result is not None and as_json:
                rows = [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]
                print(orjson.dumps(rows, default=_json_value, option=orjson.OPT_NON_STR_KEYS).decode())
            elif result is not None and as_csv:
                csv.writer(sys.stdout).writerows([map(_cell, row) for row in (result.columns, *result.fetchall())])
            elif result is not None:
                result.show(max_rows=_SHOWN_ROWS, max_col_width=80)
    except views.QueryError as error:
        raise UserError(str(error)) from error
    weeks = () if folder.database else folder.calendar().begun  # an analyst may be barred from raw/
    if any(not outcomes.read(folder.tables, "masked_events", week) for week in weeks):
        print("Some ingested weeks aren't in the views yet. Run `feedback-pipeline run`.", file=sys.stderr)


def label(
    file: Path,
    output: Annotated[Path, typer.Option("--output", "-o", help="The Parquet file to write.")],
    maps: MapOption = None,
    encoding: EncodingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    rating_scale: ScaleOption = None,
    home: HomeOption = None,
) -> None:
    """Write the `edits` rows of one file. It needs no home, but follows the settings of one."""
    from feedback_pipeline.edits import classifier, stages
    from feedback_pipeline.events import findings
    from feedback_pipeline.events.load import load_source
    from feedback_pipeline.events.saved import sources_of
    from feedback_pipeline.settings import Settings
    from feedback_pipeline.storage.parquet import write_parquet

    if output.resolve() == file.resolve():
        raise UserError("--output is the file being read. Name another.")
    folder = home_if_any(home)
    settings = folder.settings if folder else Settings()
    given = reading_of(
        maps, encoding=encoding, timezone=timezone, date_order=date_order, decimal=decimal, rating_scale=rating_scale
    )
    [source] = sources_of([file], settings, given)
    raw, rejections = load_source(source), source.rejections
    report_source(source, findings.of_file(raw, settings.timezone))
    model = classifier.own_or_shipped(folder.models.classifier_file) if folder else classifier.load()
    edits = stages.label_alone(raw, settings, model, folder.events.pseudonym_key() if folder else None)
    write_parquet(edits, output)
    counts = {name: value_counts(edits, name) for name in ("signal", "drop_reason")}
    print(f"{output}: {edits.height} events labelled, {len(rejections)} rows rejected. {json.dumps(counts)}")


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    version: Annotated[str | None, typer.Argument(help="A dataset version. Else the current week's.")] = None,
    format_name: Annotated[Literal["trl", "openai", "llama-factory"], typer.Option("--format")] = "trl",
    agent: AgentOption = None,
    home: HomeOption = None,
) -> None:
    """Write a dataset version as JSON Lines for another trainer."""
    from feedback_pipeline.datasets import export as exports
    from feedback_pipeline.datasets.stages import current_versions
    from feedback_pipeline.datasets.versions import verified
    from feedback_pipeline.evaluation.held_out import note_export
    from feedback_pipeline.schemas import SAMPLES

    folder = existing_home(home)
    if version is None:
        newest = current_versions(folder.tables.scan(SAMPLES), folder.calendar().current)
        version = newest[one_agent(agent, newest, "a dataset")]
    if any(output.glob("*.jsonl")):
        raise UserError(f"{output} already holds JSON Lines files. Name an empty folder, so that versions don't mix.")
    samples = verified(folder.models, version, folder.masker())
    written, left_out = exports.export(samples, format_name, output)
    note_export(folder.tables, samples)
    print(f"{version} as {format_name}:")
    for name, count in sorted(written.items()):
        print(f"  {output / name}: {count} samples")
    for reason, count in sorted(left_out.items()):
        print(f"  left out {count}: {reason}")
