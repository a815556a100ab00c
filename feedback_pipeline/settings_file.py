"""Reading and writing the commented settings file."""

import tomllib
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from feedback_pipeline.errors import UserError
from feedback_pipeline.settings import Reading, Section, Settings
from feedback_pipeline.storage.files import write_text

_RETIRED = (
    *(("patterns", "looseness"), ("patterns", "stray_weeks"), ("rules", "max_worse")),
    *(("report", "gap_users"), ("datasets", "general_fact_users")),
)


def validate(values: dict[str, Any], source: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise UserError(f"Bad setting in {source}: {problems.replace('Value error, ', '')}.") from None


def _with_retention_in_place(values: dict[str, Any]) -> dict[str, Any]:
    """Release 0.2.0 wrote the line for `raw_retention_weeks` under `[storage.remote_options]`."""
    storage = values.get("storage")
    options = storage.get("remote_options") if isinstance(storage, dict) else None
    if isinstance(storage, dict) and isinstance(options, dict) and "raw_retention_weeks" in options:
        storage.setdefault("raw_retention_weeks", options.pop("raw_retention_weeks"))
    return values


def _without_retired(values: dict[str, Any]) -> dict[str, Any]:
    """A home's file lists every setting of the release that made it."""
    for section, name in _RETIRED:
        if isinstance(values.get(section), dict):
            values[section].pop(name, None)
    return values


def read(path: Path) -> Settings:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return validate(_without_retired(_with_retention_in_place(values)), str(path))
    except (OSError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"Can't read {path} as TOML in UTF-8: {error}") from None


def save_reading(path: Path, pattern: str, reading: Reading) -> None:
    """The rest of the file stays as the team wrote it."""
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    imports = document.setdefault("imports", tomlkit.table(is_super_table=True))
    imports[pattern] = reading.model_dump(exclude_defaults=True)
    write_text(path, tomlkit.dumps(document), path.stat().st_mode & 0o777)


def render(settings: Settings) -> str:
    document = tomlkit.document()
    _fill(document, settings)
    return tomlkit.dumps(document)


def _fill(table: Any, section: Section) -> None:
    """Values come before tables: in TOML, a line after a table's header belongs to that table."""
    fields = type(section).model_fields
    for name in sorted(fields, key=lambda name: isinstance(getattr(section, name), Section | dict)):
        value, description = getattr(section, name), fields[name].description
        inner = tomlkit.table(is_super_table=False) if isinstance(value, Section | dict) else table
        if description:
            inner.add(tomlkit.comment(description))
        if isinstance(value, Section):
            _fill(inner, value)
        elif isinstance(value, dict):
            inner.update(section.model_dump(include={name}, exclude_defaults=True).get(name, {}))
        elif value is None:
            table.add(tomlkit.comment(f"{name} ="))
        else:
            table.add(name, value)
        if inner is not table:
            table.add(name, inner)
