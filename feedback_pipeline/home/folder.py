"""Finding, creating and opening a home, and putting its four stores together."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upath import UPath

from feedback_pipeline import settings_file
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import pseudonym_key, store
from feedback_pipeline.events.log import EventLog, weeks_in
from feedback_pipeline.home import old_settings, shared
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.schemas import EVENTS
from feedback_pipeline.settings import Settings
from feedback_pipeline.sql import migrations
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.postgres import Database
from feedback_pipeline.sql.views import catalog
from feedback_pipeline.storage.damage import Damaged
from feedback_pipeline.storage.files import Lock, write_text
from feedback_pipeline.storage.place import Folder, Place
from feedback_pipeline.storage.tables import Tables
from feedback_pipeline.weeks import Calendar, window_of

if TYPE_CHECKING:
    from feedback_pipeline.masking.mask import Masker

FORMAT_VERSION = 3
MARKER = "home.json"
SETTINGS = "settings.toml"
UNFINISHED_COPY = "copying.txt"
_MADE_AFTER_THE_KEY = ("state.sqlite", shared.SCHEMA_NOTE)
"""A folder with one of these has had a key, and a new one wouldn't be the same."""


@dataclass(frozen=True)
class Home:
    place: Place
    database: Database | None
    """A shared home's."""
    settings: Settings

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.place)

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.place, self.database, self.tables)

    @cached_property
    def events(self) -> EventLog:
        return EventLog(self.place, self.database, self.settings.timezone, self.decisions, self.tables)

    @cached_property
    def models(self) -> ModelStore:
        return ModelStore(self.place, self.database, self.settings.storage, self.tables, self.decisions)

    @property
    def root(self) -> UPath:
        return self.place.root

    @property
    def local(self) -> Path:
        """For what is this host's alone, such as `cache/` and `dagster/`. In a folder home it is `root`."""
        return self.place.local

    @property
    def dagster_folder(self) -> Path:
        """Of the home's own Dagster instance."""
        return self.local / "dagster"

    @property
    def address(self) -> str:
        """What `--home` takes."""
        return self.place.address

    def lock(self, name: str) -> Lock:
        """A further one, beside those of the stores. Take it before theirs."""
        return self.place.lock(name)

    def is_locked(self, name: str) -> bool:
        return self.place.is_locked(name)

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


def locate(option: Path | str | None) -> UPath:
    """The root that an option, the environment or the default names. It creates nothing, and calls no server."""
    named = str(option or os.environ.get("FEEDBACK_HOME") or "feedback-home")
    return shared.root_at(named) if shared.is_address(named) else UPath(Path(named).expanduser().resolve())


def reach(root: Path | UPath) -> tuple[Place, Database | None]:
    """Where a home is, or would be. It creates nothing."""
    return (Folder(Path(root).resolve()), None) if isinstance(root, Path) else shared.connect(root)


def _stored_marker(place: Place) -> dict[str, Any] | None:
    if (data := place.read(place.root / MARKER)) is None:
        return None
    try:
        marker = json.loads(data)
        is_newer = marker["format_version"] > FORMAT_VERSION
    except (ValueError, LookupError, TypeError):
        raise Damaged(place.root / MARKER) from None
    if is_newer:
        raise UserError(
            f"{place.address} has format version {marker['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade feedback-pipeline."
        )
    if "timezone" not in marker:
        raise Damaged(place.root / MARKER)
    return dict(marker)


def _settings(place: Place, marker: dict[str, Any] | None) -> Settings:
    text = settings_file.decoded(place.read(file := place.root / SETTINGS), str(file))
    if marker and marker["format_version"] < 3:  # it isn't migrated yet, and this user may only be able to read it
        text = old_settings.upgraded(text)
    return settings_file.parse(text, str(file))


def exists(root: Path | UPath) -> bool:
    return (reach(root)[0].root / MARKER).is_file()


def settings_at(root: Path | UPath) -> Settings:
    """The defaults where there are none yet. It creates and migrates nothing."""
    place, _ = reach(root)
    return _settings(place, _stored_marker(place)) if (place.root / SETTINGS).exists() else Settings()


def weeks_at(root: Path | UPath) -> list[date]:
    """The weeks that have events, oldest first, from the names of their files. It creates and migrates nothing."""
    return weeks_in(reach(root)[0])


def _marker(home: Home) -> dict[str, object]:
    versions = {"format_version": FORMAT_VERSION, "revision": migrations.HEAD}
    return versions | {"timezone": home.settings.timezone, "root": home.address}


def bring_up_to_date(home: Home, found: dict[str, Any]) -> None:
    """The marker is written last, so whatever is cut short is done again."""
    from feedback_pipeline.home import upgrade

    if found.get("revision") != migrations.HEAD:
        upgrade.create_tables(home.decisions)
    if found and found["format_version"] < 2:
        upgrade.from_format_1(home.events, home.tables)
    if found and found["format_version"] < 3:
        upgrade.from_format_2(home.root / SETTINGS, home.decisions, home.models, home.masker)
    upgrade.relocate(home.models)
    if found:
        with suppress(Damaged):  # `run` must be able to open the home, to build that table again
            home.publish_views()
    pseudonym_key.record_checksum(home.place)
    home.place.write_text(home.root / MARKER, json.dumps(_marker(home)))


def _open(place: Place, database: Database | None, marker: dict[str, Any] | None) -> Home:
    if not marker:
        raise UserError(f"There is no home at {place.address}. Run `feedback-pipeline ingest FILE`, or pass --home.")
    if database:
        shared.use_noted_schema(place, database)
        database.require_schema()
    place.drop_stale_copies()
    home = Home(place, database, _settings(place, marker))
    if home.settings.timezone != marker["timezone"] and home.events.weeks():
        raise UserError(
            f"The events in {home.address} are filed by weeks in {marker['timezone']}. Set `timezone` back, or "
            "make a new home with `init --timezone` and ingest them there."
        )
    is_writable = database or os.access(place.local, os.W_OK)  # an analyst may only be able to read it
    if marker != _marker(home) and is_writable:
        with home.lock("home"):
            bring_up_to_date(home, _stored_marker(place) or {})
    return home


def open_home(root: Path | UPath) -> Home:
    place, database = reach(root)
    return _open(place, database, _stored_marker(place))


def prepare_working_folder(place: Place) -> None:
    (place.local / "raw").mkdir(mode=0o700, exist_ok=True)
    if not (place.local / ".gitignore").exists():
        write_text(place.local / ".gitignore", "*\n")  # a home inside a checkout must not be committed


def _create(place: Place, database: Database | None, settings: Settings) -> None:
    if (place.root / UNFINISHED_COPY).exists():
        raise UserError(f"A copy to {place.address} was cut short. Run `feedback-pipeline copy` again.")
    prepare_working_folder(place)
    if not any((place.root / name).exists() for name in (pseudonym_key.FILE, *_MADE_AFTER_THE_KEY)):
        pseudonym_key.create(place)
    if not (place.root / SETTINGS).exists():
        place.write_text(place.root / SETTINGS, settings_file.render(settings))
    if database:
        shared.note_schema(place, database)
    bring_up_to_date(Home(place, database, _settings(place, None)), {})


def ensure_home(root: Path | UPath, settings: Settings | None = None) -> Home:
    """Open the home at `root`, creating it if need be. A settings file that is already there is kept."""
    place, database = reach(root)
    if marker := _stored_marker(place):
        return _open(place, database, marker)
    with place.lock("home"):
        if not exists(root):
            _create(place, database, settings or Settings())
    return open_home(root)
