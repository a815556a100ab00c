"""A home's stores as Dagster resources. Nothing is opened, or created, until a run needs it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar, cast

import dagster as dg

from feedback_pipeline.alerts.incidents import Alerts
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.home.assembly import alerts_of, deployment_of
from feedback_pipeline.home.folder import Home, ensure_home, locate
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.storage.tables import Tables

T = TypeVar("T")


@dataclass(frozen=True)
class ResourceKey(Generic[T]):
    """Each home of a deployment has keys of its own, so an asset can't name a resource by a parameter."""

    key: str

    def get(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> T:
        return cast(T, getattr(context.resources, self.key))


def is_instance_of(home: Home, instance: dg.DagsterInstance) -> bool:
    """False in a team's own deployment."""
    return not instance.is_ephemeral and Path(instance.root_directory).resolve() == home.dagster_folder


class _OfHome(dg.ConfigurableResource):  # type: ignore[type-arg]
    home: str
    """Its folder, or its address in a bucket."""

    def open(self) -> Home:
        return ensure_home(locate(self.home))


class EventLogResource(_OfHome):
    """The raw events. They aren't masked."""

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[EventLog]:
        """Every run needs it. In a shared home it holds a lock, by which other hosts can tell that the run is alive."""
        home = self.open()
        is_watched = home.database and context.instance and is_instance_of(home, context.instance)
        with home.place.lock(context.run.run_id) if is_watched and context.run else nullcontext():
            yield home.events


class TablesResource(_OfHome):
    """The masked weekly tables."""

    def create_resource(self, context: dg.InitResourceContext) -> Tables:
        return self.open().tables


class DecisionsResource(_OfHome):
    """What people and gates decided: reviews, rules, pattern ids and the release log."""

    def create_resource(self, context: dg.InitResourceContext) -> Decisions:
        return self.open().decisions


class ModelStoreResource(_OfHome):
    """Dataset versions in DVC, runs in MLflow, adapters and release files."""

    def create_resource(self, context: dg.InitResourceContext) -> ModelStore:
        return self.open().models


class AlertsResource(_OfHome):
    """Raises alerts, and delivers them to the team's webhook."""

    def create_resource(self, context: dg.InitResourceContext) -> Alerts:
        return alerts_of(self.open())


class DeploymentResource(_OfHome):
    """What the team's assistants are served, and the traffic that the gate judges it by."""

    def create_resource(self, context: dg.InitResourceContext) -> Deployment:
        return deployment_of(self.open())
