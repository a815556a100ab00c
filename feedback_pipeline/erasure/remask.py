"""Replacing the dataset versions that today's masking would change, and destroying the old ones."""

from functools import partial

import polars as pl

from feedback_pipeline.datasets import versions
from feedback_pipeline.datasets.samples import TEXT_COLUMNS
from feedback_pipeline.erasure.replaced import follow_replacements
from feedback_pipeline.home.folder import Home
from feedback_pipeline.masking.conversations import masked_together
from feedback_pipeline.masking.mask import Masker, masked_rows, readable_in
from feedback_pipeline.schemas import EVENTS, RAW, RUNS, SAMPLES
from feedback_pipeline.schemas.tries import TRIED_ANSWERS
from feedback_pipeline.settings import Settings
from feedback_pipeline.training.tracking import Tracker

_AS_AN_EVENT = {
    "prompt": "context",
    "tools": "tools",
    "rejected": "original",
    "rejected_tool_calls": "original_tool_calls",
    "chosen": "edited",
    "chosen_tool_calls": "corrected_tool_calls",
    "comment": "comment",
}


def _masked_again(settings: Settings, readable: list[str], samples: pl.DataFrame) -> pl.DataFrame:
    """The samples of one event are one conversation."""
    texts = samples.select(**{column: pl.col(name) for name, column in _AS_AN_EVENT.items()}, session_id="event_id")
    events = pl.concat([EVENTS.empty().with_columns(reply_extra="extra"), texts], how="diagonal")
    masked = masked_together(events, RAW.empty(), settings, readable)
    samples = samples.with_columns(masked[column].alias(name) for name, column in _AS_AN_EVENT.items())
    return masked_rows(samples, Masker(settings.masking, readable), TEXT_COLUMNS)


def _rewrite_samples(home: Home) -> None:
    """The weeks that no run has built again show the new rows."""
    replaced = versions.replacements(home.models)
    for week in home.tables.weeks(SAMPLES):
        stored = home.tables.scan(SAMPLES, [week]).collect()
        if old := sorted(replaced.keys() & set(stored["dataset_version"])):
            new = (
                versions.open_version(home.models, replaced[name]).with_columns(week=week, dataset_version=pl.lit(name))
                for name in old
            )
            kept = stored.remove(pl.col("dataset_version").is_in(old))
            home.tables.write(SAMPLES, pl.concat([kept, *new], how="diagonal"), week)


def remask(home: Home) -> dict[str, str]:
    """Returns each version that was replaced, with its replacement. If this is cut short, it can be done again."""
    with home.tables.lock, home.decisions.lock, home.models.lock:
        known = versions.known_versions(home.models)
        masked_again = partial(_masked_again, home.settings, readable_in(home.tables.scan(EVENTS)))
        for version in known:
            versions.replace(home.models, version, masked_again)
        versions.sweep(home.models)
        _rewrite_samples(home)
        replaced = follow_replacements(home)
        runs = home.tables.scan(RUNS).filter(pl.col("dataset_version").is_in(list(replaced)))
        tried = home.tables.scan(TRIED_ANSWERS).drop_nulls("run_id")  # which no run builds again
        for rows in (runs, tried):
            for run_id, agent in rows.select("run_id", "agent_id").unique().collect().rows():
                Tracker(home.models, agent).erase_replies(run_id)
        for file in home.tables.files(TRIED_ANSWERS):
            home.place.remove(file)
        for folder in ("datasets", "tables", "mlflow"):
            home.place.delete_old_versions(home.root / folder)
        home.publish_views()
    return {version: replaced[version] for version in known if version in replaced}
