"""Remembering which requests something was made from, so that it is tried on later ones."""

from collections.abc import Iterable
from datetime import datetime

import polars as pl

from feedback_pipeline.contract.release import Release
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import SAMPLES
from feedback_pipeline.schemas.tries import MADE_FROM
from feedback_pipeline.storage.tables import Tables

_EXPORT = "export"
_LAST_TRAINED = pl.col("timestamp").filter(pl.col("split") == "train").max()


def _note(tables: Tables, agent: str, subject: str, until: datetime | None) -> None:
    row = pl.DataFrame([(agent, subject, until)], MADE_FROM.schema, orient="row")
    tables.write(MADE_FROM, row, digest(agent, subject, until))


def note_export(tables: Tables, samples: pl.DataFrame) -> None:
    """Any model that is named afterwards may be a provider's fine-tune of these samples."""
    for agent, until in samples.group_by("agent_id").agg(_LAST_TRAINED).rows():
        _note(tables, agent, _EXPORT, until)


def note_prompt(tables: Tables, agent: str, prompt: str, until: datetime) -> None:
    _note(tables, agent, digest(prompt), until)


def made_until(tables: Tables, agent: str, live: Release, candidates: Iterable[Release]) -> datetime | None:
    """The time of the newest reply that any of their new parts may have been made from."""
    subjects, times = [], []
    for candidate in candidates:
        if candidate.model and candidate.model != live.model:
            subjects.append(_EXPORT)
        if candidate.system_prompt:
            subjects.append(digest(candidate.system_prompt))
        if candidate.adapter and candidate.adapter != live.adapter:
            times.append(tables.scan(SAMPLES).filter(agent_id=agent).select(_LAST_TRAINED).collect().item())
    noted = tables.scan(MADE_FROM).filter(pl.col("subject").is_in(subjects), agent_id=agent)
    return max(filter(None, [*times, noted.select(pl.max("until")).collect().item()]), default=None)
