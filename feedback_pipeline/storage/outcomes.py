"""Storing a stage's result: its tables, its documents, and its summary as JSON beside them."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from pydantic import BaseModel
from upath import UPath

from feedback_pipeline.errors import UserError
from feedback_pipeline.schemas.checks import Check, CheckName
from feedback_pipeline.schemas.table import Table
from feedback_pipeline.stage import Result, S, Summary
from feedback_pipeline.storage.files import portable, rooted
from feedback_pipeline.storage.tables import Tables


class Outcome(BaseModel):
    summary: dict[str, Any] = {}
    lines: list[str] = []
    checks: list[tuple[CheckName, bool, str]] = []
    """While one has failed, nothing may read the stored tables."""
    skipped: str | None = None
    files: list[str] = []
    data_version: str | None = None
    """Dagster's name for what is stored. It builds again whatever isn't stored under the name that it knows."""

    @property
    def failures(self) -> list[Check]:
        return [Check(name, passed, detail) for name, passed, detail in self.checks if not passed]


def file_of(tables: Tables, asset: str, week: date) -> UPath:
    return tables.root / "tables" / "outcomes" / asset / f"{week}.json"


def read(tables: Tables, asset: str, week: date) -> Outcome | None:
    data = tables.place.read(file_of(tables, asset, week))
    return None if data is None else Outcome.model_validate_json(rooted(data.decode(), tables.place.address))


def write(tables: Tables, asset: str, week: date, outcome: Outcome) -> None:
    tables.place.write_text(file_of(tables, asset, week), portable(outcome.model_dump_json(), tables.place.address))


def summary(tables: Tables, asset: str, week: date, kind: type[S]) -> S | None:
    outcome = read(tables, asset, week)
    return kind.model_validate(outcome.summary) if outcome and not (outcome.skipped or outcome.failures) else None


def save(tables: Tables, asset: str, week: date, result: Result) -> None:
    """The outcome is written last, so a result that was cut short isn't held."""
    for table, frame in result.frames.items():
        tables.write(table, frame, week)
    for path, text in result.documents.items():
        tables.place.write_text(tables.root / path, text)
    outcome = Outcome(
        summary=result.summary.model_dump(mode="json", serialize_as_any=True),
        lines=result.summary.text(),
        skipped=result.skipped,
        files=[*(tables.place.name_of(tables.file(table, week)) for table in result.frames), *result.documents],
        data_version=result.data_version,
    )
    write(tables, asset, week, outcome)


def load(tables: Tables, asset: str, week: date, declared: Iterable[Table], kind: type[Summary]) -> Result:
    """With the columns that each file has, so that they can be checked."""
    if not (outcome := read(tables, asset, week)) or not outcome.files:
        raise UserError(f"{asset} isn't built for the week of {week}.")
    frames = {table: tables.place.scan_as_written(tables.file(table, week)) for table in declared}
    return Result(kind.model_validate(outcome.summary), frames)


def block(tables: Tables, asset: str, week: date, failed: Iterable[Check]) -> None:
    """The earlier tables stand, but no stage reads them until the week is built again."""
    outcome = read(tables, asset, week) or Outcome()
    outcome.checks, outcome.data_version = [(check.name, check.passed, check.detail) for check in failed], None
    write(tables, asset, week, outcome)


def holds(tables: Tables, asset: str, week: date, data_version: str) -> bool:
    """Whether that version is stored, and whole."""
    outcome = read(tables, asset, week) or Outcome()
    return outcome.data_version == data_version and all(tables.is_whole(tables.root / file) for file in outcome.files)


def require_checks_passed(tables: Tables, assets: Iterable[str], weeks: list[date]) -> None:
    for asset in assets:
        for week in weeks:
            for check in (read(tables, asset, week) or Outcome()).failures:
                raise UserError(f"It is blocked: {asset} for the week of {week} failed the check {check}")
