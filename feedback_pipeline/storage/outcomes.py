"""Storing a stage's result: its tables, its documents, and its summary as JSON beside them."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from pydantic import BaseModel
from upath import UPath

from feedback_pipeline.errors import UserError
from feedback_pipeline.schemas.checks import Check
from feedback_pipeline.stage import Result, S
from feedback_pipeline.storage.files import portable, rooted
from feedback_pipeline.storage.tables import Tables


class Outcome(BaseModel):
    summary: dict[str, Any] = {}
    lines: list[str] = []
    checks: list[Check] = []
    skipped: str | None = None
    files: list[str] = []
    data_version: str | None = None
    """Dagster's name for what is stored. It builds again whatever isn't stored under the name that it knows."""

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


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


def save(tables: Tables, asset: str, week: date, result: Result, data_version: str | None) -> None:
    """A result that failed a check leaves only its outcome, so the earlier tables stand."""
    outcome = Outcome(checks=list(result.checks), skipped=result.skipped)
    if result.passed:
        for table, frame in result.frames.items():
            tables.write(table, frame, week)
        for path, text in result.documents.items():
            tables.place.write_text(tables.root / path, text)
        outcome.files = [f"tables/{table.name}/{week}.parquet" for table in result.frames] + [*result.documents]
        outcome.summary = result.summary.model_dump(mode="json", serialize_as_any=True)
        outcome.lines, outcome.data_version = result.summary.text(), data_version
    write(tables, asset, week, outcome)


def holds(tables: Tables, asset: str, week: date, data_version: str) -> bool:
    outcome = read(tables, asset, week) or Outcome()
    return outcome.data_version == data_version and all((tables.root / file).exists() for file in outcome.files)


def require_checks_passed(tables: Tables, assets: Iterable[str], weeks: list[date]) -> None:
    for asset in assets:
        for week in weeks:
            for check in (read(tables, asset, week) or Outcome()).failures:
                raise UserError(f"It is blocked: {asset} for the week of {week} failed the check {check}")
