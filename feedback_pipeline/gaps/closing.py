"""Whether a gap's source has changed and its edits have stopped, by what the week's replies were given."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property

import polars as pl
from rapidfuzz import fuzz

from feedback_pipeline.edits.context import Context, Source, SourceKind, read_context
from feedback_pipeline.edits.sources import lines_of
from feedback_pipeline.gaps.statements import Lines

QUIET_REPLIES = 3  # as many as it takes editors to open a gap
MAX_REPLIES = 20_000
"""The most of a week's replies, the newest, whose sources are read."""

_SAME_TEXT, _SAME_UNNAMED_TEXT = 60, 85  # a revision's likeness, of 100. With no id, it takes more.
_COMPARED_CHARS = 5_000
_BATCH = 2_000


class GapStatus(StrEnum):
    OPEN = "open"
    CLOSED = "closed"


@dataclass(frozen=True)
class Gap:
    source: str | None
    says: str | None
    should_say: str
    edited_at: list[datetime]


@dataclass(frozen=True)
class GapVerdict:
    status: GapStatus
    reason: str
    is_evidence: bool = True
    """False where the week showed nothing, so that a closed gap stays closed."""


class SourceHistory:
    """When each version of each source was given to the assistant."""

    def __init__(self, replies: pl.LazyFrame) -> None:
        self.times: defaultdict[Source, set[datetime]] = defaultdict(set)
        newest = replies.tail(MAX_REPLIES).select("replied_at", "context", "retrieved")
        for batch in newest.collect_batches(chunk_size=_BATCH):
            for replied_at, context, retrieved in batch.iter_rows():
                for source in read_context(context, retrieved).sources:
                    self.times[source].add(replied_at)

    @cached_property
    def _written(self) -> list[Source]:
        return [source for source in self.times if source.kind != SourceKind.TOOL]

    @cached_property
    def _lines(self) -> Lines:
        return Lines(source.text for source in self._written)

    def stating(self, gap: Gap, before: Context, encoder: str) -> list[Source]:
        """The sources that state the gap's fact. A line that editors already had `before` doesn't count."""
        lines = self._lines.stating(gap.should_say, encoder)
        lines -= {line.text for source in before.sources for line in lines_of(source.text)}
        return [
            source
            for source in self._written
            if lines and lines.intersection(line.text for line in lines_of(source.text))
        ]

    def when(self, sources: list[Source]) -> list[datetime]:
        return sorted({time for source in sources for time in self.times[source]})


def _is_revision(source: Source, old: Source, gap: Gap) -> bool:
    """Not merely another part of the same article, nor a tool's answer to another customer."""
    if source.kind != old.kind or source.kind == SourceKind.TOOL:
        return source.name == old.name and gap.should_say in source.text
    least = _SAME_TEXT if source.name == old.name else _SAME_UNNAMED_TEXT
    is_unnamed = old.text.split()[:2] == old.name.split()[:2]  # its first words may be the ones that changed
    is_comparable = source.name == old.name or is_unnamed
    return is_comparable and bool(
        fuzz.ratio(old.text[:_COMPARED_CHARS], source.text[:_COMPARED_CHARS], score_cutoff=least)
    )


def _versions(gap: Gap, context: Context, seen: SourceHistory, encoder: str) -> tuple[list[Source], list[Source]]:
    """The sources that still have the fault, and those that are mended."""
    if gap.says is None:
        return [], seen.stating(gap, context, encoder)
    says = gap.says
    old = next((s for s in context.sources if s.name == gap.source and says in s.text), None)
    stale = [source for source in seen.times if source.name == gap.source and says in source.text]
    revised = [source for source in seen.times if old and says not in source.text and _is_revision(source, old, gap)]
    rewritten = [source for source in seen.stating(gap, context, encoder) if says not in source.text]
    return stale, revised + rewritten


def judge(gap: Gap, context: Context, seen: SourceHistory, encoder: str) -> GapVerdict:
    """`context` is that of the gap's first edit."""
    stale, mended = map(seen.when, _versions(gap, context, seen, encoder))
    changed = "The source has changed" if gap.says else "A source now says it"
    if mended and stale:
        mended = [time for time in mended if time > stale[-1]]
    if not mended:
        unseen = "No reply this week used the source." if gap.says else "No source has it yet."
        reason = "The source still says it." if stale else unseen
        return GapVerdict(GapStatus.OPEN, reason, bool(stale))
    quiet = sum(time > max(gap.edited_at) for time in mended)
    # Where the edits went on after the change, a lull must be long for how often they came.
    went_on = sum(time >= mended[0] for time in gap.edited_at)
    replies_per_edit = (len(mended) - quiet) / went_on if went_on else 1
    if quiet >= QUIET_REPLIES * max(1, replies_per_edit):
        return GapVerdict(GapStatus.CLOSED, f"{changed}, and {quiet:,} replies since have needed no such edit.")
    if went_on:
        return GapVerdict(GapStatus.OPEN, f"{changed}, but editors still make the fix.")
    return GapVerdict(
        GapStatus.OPEN, f"{changed}. It closes after {QUIET_REPLIES} replies that need no such edit.", False
    )
