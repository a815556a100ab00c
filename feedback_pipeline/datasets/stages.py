"""The weekly stages from labelled events to a dataset version for each agent."""

from collections.abc import Callable, Iterator
from datetime import date
from itertools import chain

import polars as pl

from feedback_pipeline.datasets.conversation import IS_JUDGED, MIN_JUDGED
from feedback_pipeline.datasets.leakage import no_leakage
from feedback_pipeline.datasets.samples import TEXT_COLUMNS
from feedback_pipeline.datasets.splits import Split, split_agent
from feedback_pipeline.encoders import running
from feedback_pipeline.errors import UserError
from feedback_pipeline.frames import CHUNK_ROWS, value_counts
from feedback_pipeline.masking.mask import Masker, no_personal_details
from feedback_pipeline.schemas import SAMPLES, SPLITS
from feedback_pipeline.schemas.checks import Check, CheckName, check_schema
from feedback_pipeline.settings import Datasets, Settings
from feedback_pipeline.stage import ByAgent, Counts, Result, Summary, listed

_MAIN_LANGUAGE = 0.1  # its share of the training replies


def _kept(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("drop_reason").is_null())


class SplitCounts(Summary):
    by_split: Counts
    by_kind: Counts
    set_aside: Counts
    events_beyond_cap: int
    events: int = 0
    """Those that samples were to be made of."""
    samples: int = 0

    def lines(self) -> Iterator[str]:
        kept = listed(self.by_split) or "no samples"
        yield f"{kept}; set aside: {listed(self.set_aside)}" if self.set_aside else kept


class Versions(Summary):
    versions: dict[str, str]
    """By agent."""

    def lines(self) -> Iterator[str]:
        yield ", ".join(f"{name} ({agent})" for agent, name in self.versions.items()) or "no feedback to learn from"


def check_splits(samples: pl.LazyFrame, made: ByAgent[SplitCounts], masker: Masker) -> Iterator[Check]:
    rows, counts = samples.collect(), made.agents.values()
    went_in = sum(agent.events for agent in counts), sum(agent.samples for agent in counts)
    came_out = rows["content_hash"].n_unique(), rows.height
    detail = "{:,} events made {:,} samples; {:,} events have {:,} kept or set aside".format(*went_in, *came_out)
    yield Check(CheckName.ROWS_CONSERVED, went_in == came_out, detail)
    yield no_leakage(_kept(rows))
    yield no_personal_details(rows, TEXT_COLUMNS, masker)


def too_small(kept: pl.DataFrame, settings: Datasets) -> Iterator[str]:
    """A model is judged on the replies that have a good side, overall and in each language."""
    trained = kept.filter(split="train").unique("reply_id", maintain_order=True)
    if trained.height < settings.min_train_samples:
        yield f"too few replies to train on: {trained.height}, of {settings.min_train_samples} needed"
    judged = kept.filter(pl.col("split") != "train", IS_JUDGED).unique("reply_id", maintain_order=True)
    replies, needed = value_counts(judged, "split"), settings.min_held_out
    thin = [f"{replies.get(name, 0)} in {name}" for name in ("validation", "test") if replies.get(name, 0) < needed]
    if thin:
        yield f"too few replies to judge a model: {' and '.join(thin)}, of {needed} needed"
        return
    held_out = value_counts(judged, "language")
    for language, count in value_counts(trained, "language").items():
        if count >= _MAIN_LANGUAGE * trained.height and held_out.get(language, 0) < MIN_JUDGED:
            yield f"too few replies to judge a model in {language}: {held_out.get(language, 0)}, of {MIN_JUDGED} needed"


def _counts(split: Split, settings: Datasets) -> SplitCounts:
    kept = _kept(split.samples)
    return SplitCounts(
        events=split.sources.len(),
        samples=split.samples.height,
        by_split=value_counts(kept, "split"),
        by_kind=value_counts(kept, "kind"),
        set_aside=value_counts(split.samples, "drop_reason"),
        events_beyond_cap=split.beyond_cap,
        warning="; ".join(too_small(kept, settings)) or None,
    )


def split_week(window: pl.LazyFrame, week: date, settings: Settings, masker: Masker) -> Result:
    """`window` has the events beside their corrected labels."""
    if window.select(pl.len()).collect().item() > CHUNK_ROWS:
        running.unload()
    agents = value_counts(window.filter(week=week), "agent_id")
    splits = {agent: split_agent(window.filter(agent_id=agent), week, settings, masker) for agent in agents}
    counts = {agent: _counts(split, settings.datasets) for agent, split in splits.items()}
    return Result(ByAgent(agents=counts), {SPLITS: pl.concat(split.samples for split in splits.values())})


def version_week(
    splits: pl.LazyFrame, made: ByAgent[SplitCounts], publish: Callable[[str, pl.DataFrame], str], masker: Masker
) -> Result:
    """Publish the stored splits, having checked them again: this step can be launched on its own."""
    for check in chain([check_schema({SPLITS: splits})], check_splits(splits, made, masker)):
        if not check.passed:
            raise UserError(f"The stored samples fail {check.name}: {check.detail}. Materialise `splits` again.")
    kept = _kept(splits.collect())
    published = {agent: publish(agent, rows) for (agent,), rows in kept.group_by("agent_id", maintain_order=True)}
    version = pl.col("agent_id").replace_strict(published, return_dtype=pl.String)
    samples = kept.with_columns(dataset_version=version).select(*SAMPLES.columns)
    return Result(Versions(versions=published), {SAMPLES: samples})


def current_versions(samples: pl.LazyFrame, current: date) -> dict[str, str]:
    """Each agent's version of the current week or before. An agent that began later has its newest."""
    built = samples.select("agent_id", "dataset_version", "week").unique().sort(pl.col("week") <= current, "week")
    return dict(built.drop("week").collect().iter_rows())
