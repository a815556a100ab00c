"""What each week of an asset was built from, as the Dagster instance has recorded it."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from weakref import WeakKeyDictionary

import dagster as dg

from feedback_pipeline.hashing import digest
from feedback_pipeline.weeks import WEEK

DATA_VERSION = "dagster/data_version"
BUILT_FROM = "feedback-pipeline/built_from"

Partition = tuple[dg.AssetKey, date]


@dataclass(frozen=True)
class Record:
    """A materialisation, or the observation that a source or a skipped stage has in its place."""

    timestamp: float = 0
    tags: Mapping[str, str] = field(default_factory=dict)


_RECORDS_BY_ID = WeakKeyDictionary[dg.DagsterInstance, dict[int, Record]]()  # a record never changes


class Provenance:
    def __init__(self, instance: dg.DagsterInstance, weeks: list[date]) -> None:
        self._instance, self._weeks = instance, weeks
        self._latest: dict[dg.AssetKey, dict[str, Record]] = {}

    def _fetch(self, key: dg.AssetKey) -> dict[str, Record]:
        records = _RECORDS_BY_ID.setdefault(self._instance, {})
        latest_ids: dict[str, int] = {}
        for kind, fetch in (
            (dg.DagsterEventType.ASSET_MATERIALIZATION, self._instance.fetch_materializations),
            (dg.DagsterEventType.ASSET_OBSERVATION, self._instance.fetch_observations),
        ):
            ids = self._instance.get_latest_storage_id_by_partition(key, kind, set(map(str, self._weeks)))
            for week, storage_id in ids.items():
                latest_ids[week] = max(storage_id, latest_ids.get(week, 0))
            if unseen := list(set(ids.values()) - records.keys()):
                for found in fetch(dg.AssetRecordsFilter(key, storage_ids=unseen), len(unseen)).records:
                    tags = found.asset_event.tags if found.asset_event else None
                    records[found.storage_id] = Record(found.timestamp, tags or {})
        return {week: records[storage_id] for week, storage_id in latest_ids.items()}

    def latest(self, key: dg.AssetKey, week: date) -> Record:
        if key not in self._latest:
            self._latest[key] = self._fetch(key)
        return self._latest[key].get(str(week), Record())

    def version(self, key: dg.AssetKey, week: date) -> str:
        return self.latest(key, week).tags.get(DATA_VERSION, "")

    def inputs(self, spec: dg.AssetSpec, week: date) -> Iterator[Partition]:
        """Of the weeks that have events."""
        for dep in spec.deps:
            first = last = week
            if isinstance(mapping := dep.partition_mapping, dg.TimeWindowPartitionMapping):
                first, last = week + mapping.start_offset * WEEK, week + mapping.end_offset * WEEK
            yield from ((dep.asset_key, other) for other in self._weeks if first <= other <= last)

    def built_from(self, spec: dg.AssetSpec, week: date) -> str:
        """A hash of the asset's code version and its inputs' data versions."""
        versions = ((key.path, other, self.version(key, other)) for key, other in self.inputs(spec, week))
        return digest(spec.code_version, sorted(found for found in versions if found[-1]))

    def is_synced(self, spec: dg.AssetSpec, week: date) -> bool:
        now = self.built_from(spec, week)
        return self.latest(spec.key, week).tags.get(BUILT_FROM) in (now, for_this_hour(now))

    def last_change(self, spec: dg.AssetSpec, week: date) -> float:
        """When the asset, or any of its inputs, was last recorded."""
        return max(self.latest(*partition).timestamp for partition in [(spec.key, week), *self.inputs(spec, week)])


def for_this_hour(built_from: str) -> str:
    """For a provisional result, which is then built again."""
    return digest(built_from, time.time() // 3600)
