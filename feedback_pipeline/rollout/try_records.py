"""Keeping what a try found: in the views `tries` and `tried_answers`, and as a run in MLflow."""

from dataclasses import asdict
from datetime import UTC, datetime

import polars as pl

from feedback_pipeline.evaluation.comparison import metrics_of
from feedback_pipeline.evaluation.reading import side_by_side
from feedback_pipeline.evaluation.trying import Tried
from feedback_pipeline.hashing import digest
from feedback_pipeline.model_store import ModelStore
from feedback_pipeline.progress import say
from feedback_pipeline.schemas import EVENTS
from feedback_pipeline.schemas.tries import TRIED_ANSWERS, TRIES
from feedback_pipeline.training.tracking import Tracker, without_retries


def _logged(models: ModelStore, agent: str, tried: Tried, tags: dict[str, str], answers: pl.DataFrame) -> str | None:
    """The run's id. The calls are paid for by now, so a server that is down mustn't lose their result."""
    try:
        with without_retries():
            return Tracker(models, agent).log_try(tags, metrics_of(tried.differences), answers.drop("content_hash"))
    except Exception as error:  # its stores raise their own libraries' errors, which may quote a password
        say(f"MLflow didn't take the result ({type(error).__name__}). It is in the view `tries`.")
        return None


def record(models: ModelStore, agent: str, tried: Tried) -> None:
    """The same try, made again, takes the place of its first record."""
    tables, answers = models.lineage, side_by_side(tried.pairs)
    name = digest(agent, tried.release.release_id, tried.against, answers.rows())
    tags = {"try_id": name, "agent_id": agent, "release_id": tried.release.release_id, "against": tried.against}
    tags |= {"model": tried.model, "verdict": tried.verdict.value}
    with models.lock:  # which an erasure holds, and one may have ended since the requests were read
        answers = (
            answers.lazy().join(tables.scan(EVENTS), on="content_hash", how="semi", maintain_order="left").collect()
        )
        shared = tags | {"run_id": _logged(models, agent, tried, tags, answers), "tried_at": datetime.now(UTC)}
        measures = [shared | {"reasons": tried.reasons} | asdict(difference) for difference in tried.differences]
        tables.write(TRIES, pl.from_dicts(measures, TRIES.schema), name)
        tables.write(
            TRIED_ANSWERS, pl.from_dicts([shared | row for row in answers.to_dicts()], TRIED_ANSWERS.schema), name
        )
