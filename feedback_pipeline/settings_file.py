"""Reading and writing the commented settings file."""

import tomllib
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError
from upath import UPath

from feedback_pipeline.errors import UserError
from feedback_pipeline.settings import Reading, Section, Settings
from feedback_pipeline.storage.place import Place


def validate(values: dict[str, Any], source: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = "; ".join(
            (f"{'.'.join(map(str, problem['loc']))}: " if problem["loc"] else "")
            + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise UserError(f"Bad setting in {source}: {problems.replace('Value error, ', '')}.") from None


def decoded(data: bytes | None, source: str) -> str:
    if data is None:
        raise UserError(f"{source} is missing. Restore it, or make an empty file there for the default settings.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UserError(f"Can't read {source} as TOML in UTF-8: {error}") from None


def text_of(path: Path | UPath) -> str:
    try:
        return decoded(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror or error}.") from None


def parse(text: str, source: str) -> Settings:
    try:
        return validate(tomllib.loads(text), source)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"Can't read {source} as TOML in UTF-8: {error}") from None


def read(path: Path | UPath) -> Settings:
    return parse(text_of(path), str(path))


def save(place: Place, path: UPath, text: str) -> None:
    """It keeps the file's mode, since a remote's options may be secret."""
    place.write_text(path, text, path.stat().st_mode & 0o777 if path.exists() else None)


def save_reading(place: Place, path: UPath, pattern: str, reading: Reading) -> None:
    """The rest of the file stays as the team wrote it."""
    document = tomlkit.parse(text_of(path))
    imports = document.setdefault("imports", tomlkit.table(is_super_table=True))
    imports[pattern] = reading.model_dump(exclude_defaults=True)
    save(place, path, tomlkit.dumps(document))


def render(settings: Settings) -> str:
    document = tomlkit.document()
    _fill(document, settings)
    return tomlkit.dumps(document)


def _fill(table: Any, section: Section) -> None:
    """Values come before tables: in TOML, a line after a table's header belongs to that table."""
    fields = type(section).model_fields
    for name in sorted(section.listed(), key=lambda name: isinstance(getattr(section, name), Section | dict)):
        value, description = getattr(section, name), fields[name].description
        inner = tomlkit.table(is_super_table=False) if isinstance(value, Section | dict) else table
        if description:
            inner.add(tomlkit.comment(description))
        if isinstance(value, Section):
            _fill(inner, value)
        elif isinstance(value, dict):
            inner.update(section.model_dump(mode="json", include={name}, exclude_defaults=True).get(name, {}))
        elif value is None:
            table.add(tomlkit.comment(f"{name} ="))
        else:
            table.add(name, value)
        if inner is not table:
            table.add(name, inner)
