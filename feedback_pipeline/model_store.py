"""Where dataset versions, training runs, adapters and release files lie."""

import re
from dataclasses import dataclass
from pathlib import Path

from upath import UPath

from feedback_pipeline.contract.release import Adapter, Release
from feedback_pipeline.hashing import digest
from feedback_pipeline.settings import Settings, Storage
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.postgres import Database
from feedback_pipeline.storage.files import Lock
from feedback_pipeline.storage.place import Place
from feedback_pipeline.storage.tables import Tables

CLASSIFIER = "classifier.json.gz"


def slug(agent_id: str) -> str:
    """An agent's name in paths and registries, safe and distinct even where letter case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", agent_id):
        return agent_id
    return f"{re.sub(r'[^a-z0-9]+', '-', agent_id.lower())[:30].strip('-') or 'agent'}-{digest(agent_id)[:8]}"


@dataclass(frozen=True)
class ModelStore:
    place: Place
    database: Database | None
    """For MLflow's runs, in a shared home."""
    settings: Storage
    lineage: Tables
    """For the tables that say what each version and run was made of."""
    decisions: Decisions
    """For the versions that an erasure replaced."""

    @property
    def lock(self) -> Lock:
        """Held to change the dataset versions, and to create MLflow's tables."""
        return self.place.lock("models")

    @property
    def training_lock(self) -> Lock:
        """Held while anything trains. It holds up no other work, and is taken before any other lock."""
        return self.place.lock("training")

    @property
    def classifier_file(self) -> Path:
        """The team's refitted classifier, on this host's disk. The shipped one serves while there is none."""
        return self.place.on_disk(self.place.root / CLASSIFIER)

    def regression_file(self, settings: Settings) -> Path | None:
        return self.place.resolve(settings.evaluation.regression_file)

    @property
    def repository(self) -> UPath:
        return self.place.root / "datasets"

    @property
    def remote_url(self) -> str | None:
        remote = self.settings.remote
        return remote and (remote if "://" in remote else str(self.place.local / Path(remote).expanduser()))

    def location(self, run_id: str) -> UPath:
        """Where a run's model is stored, for every host."""
        return self.place.root / "models" / run_id

    def folder(self, run_id: str) -> Path:
        """That model on this host's disk. Call `store` after writing to it."""
        return self.place.on_disk(self.location(run_id))

    def store(self, run_id: str) -> None:
        self.place.store_folder(self.location(run_id))

    def adapter_folder(self, release: Release) -> Path | None:
        """On this host's disk."""
        return self.on_disk(release.adapter) if release.adapter else None

    def on_disk(self, adapter: Adapter) -> Path:
        name = Path(adapter.location).name
        return self.folder(name) if adapter.location == str(self.location(name)) else Path(adapter.location)

    def release_file(self, agent: str) -> UPath:
        return self.place.root / "releases" / f"{slug(agent)}.json"

    def model_name(self, name: str) -> str:
        """A folder's full path, whether it is given from the home or from here. Any other name as it is."""
        folders = (self.place.local / Path(name).expanduser(), Path(name).resolve())
        return next((str(folder) for folder in folders if folder.is_dir()), name)
