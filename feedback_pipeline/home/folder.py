"""Finding, creating and opening a home, and putting its four stores together."""

import json
import os
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from feedback_pipeline import settings_file
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import pseudonym_key, store
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.home import shared
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.schemas import EVENTS
from feedback_pipeline.settings import Settings
from feedback_pipeline.sql import migrations
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.postgres import SCHEMA_NOTE, database_of, new_schema_name
from feedback_pipeline.sql.views import catalog
from feedback_pipeline.storage.files import lock_of, write_text
from feedback_pipeline.storage.sharing import GLANCE_SECONDS, address_of, fetched, refreshed
from feedback_pipeline.storage.tables import Tables
from feedback_pipeline.weeks import Calendar, window_of

if TYPE_CHECKING:
    from feedback_pipeline.masking.mask import Masker

FORMAT_VERSION = 2
MARKER = "home.json"
SETTINGS = "settings.toml"
UNFINISHED_COPY = "copying.txt"
_MADE_AFTER_THE_KEY = ("state.sqlite", SCHEMA_NOTE)
"""A folder with one of these has had a key, and a new one wouldn't be the same."""


@dataclass(frozen=True)
class Home:
    root: Path
    settings: Settings

    @cached_property
    def tables(self) -> Tables:
        for folder in ("tables", "reports"):
            refreshed(self.root / folder, GLANCE_SECONDS)
        return Tables(self.root)

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.root, self.tables)

    @cached_property
    def events(self) -> EventLog:
        return EventLog(
            refreshed(self.root / "raw", GLANCE_SECONDS), self.settings.timezone, self.decisions, self.tables
        )

    @cached_property
    def models(self) -> ModelStore:
        return ModelStore(self.root, self.settings.storage, self.tables, self.decisions)

    @property
    def address(self) -> str:
        """What `--home` takes. The `root` of a shared home is only this host's cache."""
        return address_of(self.root)

    @property
    def classifier_file(self) -> Path:
        """The team's refitted classifier. The shipped one serves while there is none."""
        return self.root / "classifier.json.gz"

    @property
    def regression_file(self) -> Path | None:
        return self.resolve(self.settings.evaluation.regression_file)

    def resolve(self, path: str | None) -> Path | None:
        """A path from the settings."""
        return fetched(self.root / Path(path).expanduser()) if path else None

    def calendar(self) -> Calendar:
        return store.calendar(self.events)

    def window(self, week: date) -> list[date]:
        return window_of(self.events.weeks(), week, self.settings.datasets.window_weeks)

    def masker(self) -> "Masker":
        """For texts that were made from its tables."""
        from feedback_pipeline.masking.mask import masker_of

        return masker_of(self.settings.masking, self.tables.scan(EVENTS))

    def publish_views(self) -> None:
        catalog.note_current_week(self.tables, self.calendar().current)
        catalog.publish(self.tables, self.settings.timezone)


def locate(option: Path | str | None) -> Path:
    named = str(option or os.environ.get("FEEDBACK_HOME") or "feedback-home")
    return shared.attach(named) if shared.is_address(named) else Path(named).expanduser().resolve()


def exists(root: Path, within_seconds: float = GLANCE_SECONDS) -> bool:
    return (refreshed(root, within_seconds) / MARKER).is_file()


def _marker(home: Home) -> dict[str, object]:
    versions = {"format_version": FORMAT_VERSION, "revision": migrations.HEAD}
    return versions | {"timezone": home.settings.timezone, "root": home.address}


def bring_up_to_date(home: Home, found: dict[str, object]) -> None:
    """The marker is written last, so whatever is cut short is done again."""
    from feedback_pipeline.home import upgrade

    if found.get("format_version") != FORMAT_VERSION:
        upgrade.from_format_1(home.decisions, home.events, home.tables)
    elif found.get("revision") != migrations.HEAD:
        upgrade.create_tables(home.decisions)
    if found.get("format_version") == 1:
        upgrade.keep_metric(home.root / SETTINGS)
    if found and "revision" not in found:  # as releases 0.2.0 and 0.3.0 wrote the marker
        upgrade.name_replay_outcomes(home.decisions)
        upgrade.move_extended_tests(home.decisions)
    upgrade.relocate(home.root)
    if found:
        home.publish_views()
    refreshed(home.root / "raw")
    pseudonym_key.record_checksum(home.root)
    write_text(home.root / MARKER, json.dumps(_marker(home)))


def open_home(root: Path) -> Home:
    if not (exists(root) or exists(root, within_seconds=0)):
        raise UserError(f"There is no home at {address_of(root)}. Run `feedback-pipeline ingest FILE`, or pass --home.")
    marker = json.loads((root / MARKER).read_text())
    if marker["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{address_of(root)} has format version {marker['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade feedback-pipeline."
        )
    if database := database_of(root):
        database.require_schema()
    home = Home(root.resolve(), settings_file.read(root / SETTINGS))
    if home.settings.timezone != marker["timezone"] and home.events.weeks():
        raise UserError(
            f"The events in {home.address} are filed by weeks in {marker['timezone']}. Set `timezone` back, or "
            "make a new home with `init --timezone` and ingest them there."
        )
    if marker != _marker(home) and os.access(root, os.W_OK):  # an analyst may only be able to read it
        with lock_of(root, "home"):
            bring_up_to_date(home, json.loads((root / MARKER).read_text()))
        return Home(home.root, settings_file.read(root / SETTINGS))
    return home


def ensure_home(root: Path, settings: Settings | None = None) -> Home:
    """Open the home at `root`, creating it if need be. A settings file that is already there is kept."""
    if not exists(root):
        with lock_of(root, "home"):
            if not exists(root, within_seconds=0):
                if (root / UNFINISHED_COPY).exists():
                    raise UserError(f"A copy to {address_of(root)} was cut short. Run `feedback-pipeline copy` again.")
                refreshed(root / "raw").mkdir(mode=0o700, exist_ok=True)
                if not any((root / name).exists() for name in (pseudonym_key.FILE, *_MADE_AFTER_THE_KEY)):
                    pseudonym_key.create(root)
                initial = {
                    SETTINGS: settings_file.render(settings or Settings()),
                    ".gitignore": "*\n",  # a home inside a checkout must not be committed
                } | ({SCHEMA_NOTE: new_schema_name()} if database_of(root) else {})
                for name in (name for name in initial if not (root / name).exists()):
                    write_text(root / name, initial[name])
                bring_up_to_date(Home(root.resolve(), settings_file.read(root / SETTINGS)), {})
    return open_home(root)
