"""Building scratch homes for the benchmarks."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from feedback_pipeline.assets.specs import Group
from feedback_pipeline.events.store import ingest
from feedback_pipeline.home.folder import Home, ensure_home
from feedback_pipeline.jobs.in_process import Runner
from feedback_pipeline.jobs.instance import command_instance
from feedback_pipeline.schemas import SPLITS
from feedback_pipeline.simulation.traffic import LoggedRow, write_events
from feedback_pipeline.sql.views import catalog as views

SETS = ("translation_ro_en", "translation_en_zh", "summaries")


def build(home: Home, until: str) -> Home:
    with command_instance(home) as instance:
        runner = Runner(home, instance, Group(until))
        list(runner.build())
    runner.raise_if_failed()
    return home


def last_dataset(data: Path, name: str, scratch: Path) -> pl.DataFrame:
    """The samples of feedback in the set's last week, as the pipeline makes them. A second call reuses the first's."""
    home = ensure_home(scratch / name)
    ingest(home.events, data / "events" / f"{name}.parquet", str)
    rows = build(home, "datasets").tables.scan(SPLITS, home.events.weeks()[-1:]).collect()
    return rows.filter(pl.col("drop_reason").is_null(), pl.col("kind") != "anchor")


def built_through_patterns(root: Path, events: Iterable[LoggedRow]) -> Home:
    home = ensure_home(root)
    ingest(home.events, write_events(iter(events), root / "events.jsonl"), str)
    return build(home, "patterns")


def query(home: Home, text: str) -> pl.DataFrame:
    with views.connect(home.tables, home.settings.timezone) as connection:
        return connection.sql(text).pl()
