"""What a home's definitions are made from. It is fixed when they are loaded."""

import re
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise

import dagster as dg

from feedback_pipeline.alerts.incidents import Alerts
from feedback_pipeline.assets.resources import ResourceKey
from feedback_pipeline.events.log import EventLog
from feedback_pipeline.home.folder import Home, ensure_home, locate, open_home, settings_at, weeks_at
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.settings import Settings
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.storage.tables import Tables
from feedback_pipeline.weeks import LONGEST_PAUSE, WEEK, unfinished_week

_RECENT_WEEKS = 4
_WEEKS_OF_AN_EMPTY_HOME = 104
"""So that the history which a team is about to ingest has its partitions."""


def _weeks_back(first: int, last: int) -> dg.PartitionMapping:
    return dg.TimeWindowPartitionMapping(
        start_offset=-max(first, last), end_offset=-last, allow_nonexistent_upstream_partitions=True
    )


@dataclass(frozen=True, eq=False)
class HomeInfo:
    address: str
    settings: Settings
    first_week: date
    key_prefix: tuple[str, ...] = ()
    events_asset: dg.AssetKey | None = None
    """The team's own, whose table is ingested."""

    def open(self) -> Home:
        return ensure_home(locate(self.address))

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, asset])

    def name(self, name: str) -> str:
        """For an op, a job, a schedule, a sensor, a group or a pool."""
        return re.sub(r"\W", "_", "_".join([*self.key_prefix, name]), flags=re.ASCII)

    @property
    def ingested(self) -> list[dg.AssetKey]:
        """The asset that takes the team's table in, if there is one."""
        return [self.key("ingested_events")] if self.events_asset else []

    @property
    def pool(self) -> str:
        return self.name("weekly")

    @cached_property
    def weeks(self) -> dg.WeeklyPartitionsDefinition:
        """From Monday to Monday, with the week that hasn't ended."""
        return dg.WeeklyPartitionsDefinition(
            start_date=str(self.first_week), day_offset=1, end_offset=1, timezone=self.settings.timezone
        )

    @property
    def window(self) -> dg.PartitionMapping:
        """The rolling window of weeks that ends with an asset's own."""
        return _weeks_back(self.settings.datasets.window_weeks - 1, 0)

    @property
    def earlier_weeks(self) -> dg.PartitionMapping:
        """The window without an asset's own week."""
        return _weeks_back(self.settings.datasets.window_weeks - 1, 1)

    @property
    def recent_weeks(self) -> dg.PartitionMapping:
        """The last few of the earlier weeks."""
        return _weeks_back(min(self.settings.datasets.window_weeks - 1, _RECENT_WEEKS), 1)

    def _resource_key(self, name: str) -> str:
        return f"feedback_pipeline_{self.name(name)}"

    @property
    def io_manager_key(self) -> str:
        return self._resource_key("parquet_io_manager")

    @property
    def events(self) -> ResourceKey[EventLog]:
        return ResourceKey(self._resource_key("event_log"))

    @property
    def tables(self) -> ResourceKey[Tables]:
        return ResourceKey(self._resource_key("tables"))

    @property
    def decisions(self) -> ResourceKey[Decisions]:
        return ResourceKey(self._resource_key("decisions"))

    @property
    def models(self) -> ResourceKey[ModelStore]:
        return ResourceKey(self._resource_key("model_store"))

    @property
    def alerts(self) -> ResourceKey[Alerts]:
        return ResourceKey(self._resource_key("alert_log"))

    @property
    def deployment(self) -> ResourceKey[Deployment]:
        return ResourceKey(self._resource_key("deployment"))


def load_home_info(home: str, key_prefix: tuple[str, ...] = (), events_asset: dg.AssetKey | None = None) -> HomeInfo:
    """It only reads the home, which needn't exist yet."""
    root = locate(home)
    settings = settings_at(root)
    now = unfinished_week(settings.timezone)
    weeks = [week for week in weeks_at(root) if week <= now]
    if any(later - earlier > LONGEST_PAUSE for earlier, later in pairwise(weeks)):  # a wrong clock's, perhaps
        weeks = open_home(root).calendar().begun
    first_week = weeks[0] if weeks else now - _WEEKS_OF_AN_EMPTY_HOME * WEEK
    return HomeInfo(str(root).rstrip("/"), settings, first_week, key_prefix, events_asset)
