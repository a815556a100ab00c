"""The past requests that a candidate answers, each with what it came with and what was sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import polars as pl
from rapidfuzz import fuzz, process

from feedback_pipeline.client.injection import without_rules
from feedback_pipeline.contract import chat
from feedback_pipeline.edits.context import Context, read_context
from feedback_pipeline.edits.went_out import went_out
from feedback_pipeline.masking.people import CUSTOMER

_REPLIES_A_REQUEST = 10  # that are read to find distinct requests
_RECENT = 20
_SAME_LINE = 80  # in percent


@dataclass(frozen=True, eq=False)
class PastRequest:
    """All of it is masked."""

    content_hash: str
    event_id: str
    timestamp: datetime
    customer: str
    language: str
    context: str
    retrieved: str | None
    draft: str
    sent: str
    source_names: tuple[str, ...]
    """Of its passages and tools, which can be a pattern's occasion."""

    @cached_property
    def given(self) -> Context:
        return read_context(self.context, self.retrieved)

    @cached_property
    def system_prompt(self) -> str:
        """Without the rules that it was served with then."""
        return without_rules(chat.system_prompt_of(chat.messages_of(self.context)))


def past_requests(edits: pl.LazyFrame, limit: int, wanted: pl.Expr | bool = True) -> list[PastRequest]:
    """The newest distinct ones among one agent's `edits` that were answered with text, oldest first."""
    is_usable = pl.col("context").is_not_null() & (pl.col("original") != "") & pl.col("original_tool_calls").is_null()
    is_usable &= pl.col("arm").ne_missing("candidate")  # its logged prompt may be the test's, and not the live one
    rows = (
        edits.filter(is_usable, wanted)
        .join(went_out(edits), on="content_hash", how="semi")
        .top_k(_REPLIES_A_REQUEST * limit, by=["timestamp", "content_hash"])
        .sort("timestamp", "content_hash")
        .unique(["context", "retrieved"], keep="last", maintain_order=True)
        .tail(limit)
        .select(
            *("content_hash", "event_id", "timestamp", CUSTOMER, "language", "context", "retrieved"),
            draft="original",
            sent=pl.coalesce("edited", "original"),
        )
    )
    found = (
        PastRequest(**row, source_names=read_context(row["context"], row["retrieved"]).source_names)
        for row in rows.collect().iter_rows(named=True)
    )
    return [request for request in found if request.given.request]


def request_of(sample: Mapping[str, Any], source_names: tuple[str, ...]) -> PastRequest:
    """From a row of a dataset version, whose prompt has its passages' text alone."""
    return PastRequest(
        content_hash=sample["sample_id"],
        event_id=sample["event_id"],
        timestamp=sample["timestamp"],
        customer=sample["event_id"],
        language=sample["language"],
        context=sample["prompt"],
        retrieved=None,
        draft=sample["rejected"] or sample["chosen"] or "",
        sent=sample["chosen"] or "",
        source_names=source_names,
    )


def has_line(lines: Sequence[str], line: str) -> bool:
    """Or one that differs by a date, a name or a small edit."""
    return process.extractOne(line, lines, scorer=fuzz.ratio, score_cutoff=_SAME_LINE) is not None


def standing_prompt(requests: Sequence[PastRequest]) -> str:
    """The system prompt of the newest of them, without the lines that were put in for one request."""
    recent = [request.system_prompt.splitlines() for request in reversed(requests[-_RECENT:])]
    lines = {line for prompt in recent for line in prompt}
    usual = {line for line in lines if 2 * sum(has_line(prompt, line) for prompt in recent) > len(recent)}
    prompts = ("\n".join(line for line in prompt if line in usual).strip() for prompt in recent)
    return next(filter(None, prompts), "")
