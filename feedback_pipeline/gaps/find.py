"""One agent's knowledge gaps as they stand at the end of a week: its patterns whose cure is a source."""

from collections import defaultdict
from datetime import date, datetime
from typing import Any

import polars as pl
from rapidfuzz import fuzz

from feedback_pipeline.edits.asking import asked_about
from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.mining.quoting import words_and_figures
from feedback_pipeline.edits.sources import MAX_LINE_CHARS
from feedback_pipeline.gaps import closing
from feedback_pipeline.gaps.closing import GapStatus
from feedback_pipeline.hashing import digest
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.schemas.gaps import KNOWLEDGE_GAPS
from feedback_pipeline.settings import Settings
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.weeks import start_of

Row = dict[str, Any]

_KEPT_IDS = 100


def _line(text: str) -> str | None:
    line = " ".join(text.split())
    return (line if len(line) <= MAX_LINE_CHARS else line[:MAX_LINE_CHARS] + "…") or None


def _corrected_sentence(edit: Row) -> str | None:
    """The sentence that was corrected, or after which the fact was added."""
    change = edit["changes"][edit["change_numbers"][0] - 1]
    sentence = edit["original"][change["sentence_start"] : change["sentence_end"]].strip()
    return _line(sentence or "".join(sentences(edit["original"][: change["sentence_start"]].strip())[-1:]))


def _reply_said(edits: list[Row]) -> str | None:
    """The newest such sentence whose every word replies to another customer had too."""
    said = [(edit["customer"], corrected) for edit in edits if (corrected := _corrected_sentence(edit))]
    customers = defaultdict(set)
    for customer, sentence in said:
        for word in words_and_figures(sentence):
            customers[word].add(customer)
    lone = {word for word, users in customers.items() if len(users) < 2}
    anyones = (candidate for _, candidate in reversed(said) if lone.isdisjoint(words_and_figures(candidate)))
    return next((sentence for sentence in anyones if not PLACEHOLDER.search(sentence)), None)


def _counts(edits: pl.DataFrame, week: date, timezone: str) -> Row:
    share = pl.col("change_numbers").list.len() / pl.col("changes").list.len()
    return edits.select(
        edits=pl.n_unique("reply_id"),
        edits_this_week=pl.col("reply_id").filter(pl.col("timestamp") >= start_of(week, timezone)).n_unique(),
        edit_seconds=pl.when(pl.count("edit_seconds") > 0).then((pl.col("edit_seconds") * share).sum()),
        first_seen=pl.min("timestamp"),
        last_seen=pl.max("timestamp"),
        event_ids=pl.col("event_id").unique(maintain_order=True).tail(_KEPT_IDS).implode(),
    ).row(0, named=True)


def _times(edits: pl.DataFrame, replies: pl.LazyFrame) -> list[datetime]:
    """With the week's edits that make one of the same changes against a mended source, and so are another pattern's."""
    key = pl.element().struct.field("change_key")
    keys = [row["changes"][number - 1]["change_key"] for row in edits.to_dicts() for number in row["change_numbers"]]
    same = replies.filter(pl.col("changes").list.eval(key.is_in(keys)).list.any(), signal="hard_error")
    every = pl.concat(rows.select("reply_id", "timestamp") for rows in (edits.lazy(), same))
    return every.unique("reply_id", keep="last").collect()["timestamp"].to_list()


def _predecessor(gap: Row, earlier: list[Row]) -> Row | None:
    """A missing fact may be worded anew each week, so a gap is known by its edits too."""

    def is_same(row: Row) -> bool:
        is_same_line = gap["says"] is not None and (row["source"], row["says"]) == (gap["source"], gap["says"])
        return is_same_line or (row["kind"] == gap["kind"] and not set(gap["event_ids"]).isdisjoint(row["event_ids"]))

    return max(filter(is_same, earlier), key=lambda row: fuzz.ratio(gap["should_say"], row["should_say"]), default=None)


def _status(verdict: closing.GapVerdict, before: Row | None, is_edited: bool, week: date) -> Row:
    stays_closed = not is_edited and (verdict.status == GapStatus.CLOSED or not verdict.is_evidence)
    if before and before["status"] == GapStatus.CLOSED and stays_closed:
        return {name: before[name] for name in ("status", "status_week", "reason")}
    since = before["status_week"] if before and before["status"] == verdict.status else week
    return {"status": verdict.status, "status_week": since, "reason": verdict.reason}


def find_gaps(
    patterns: pl.DataFrame, members: pl.DataFrame, replies: pl.LazyFrame, earlier: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """`members` are the patterns' edits in time order, and `replies` the week's. `earlier` has the last week's gaps."""
    seen, rows, unclaimed = closing.SourceHistory(replies), [], earlier.to_dicts()
    # Two patterns that correct one line are one gap.
    for _, same_line in patterns.group_by(
        pl.coalesce(pl.concat_str("source", "says"), "pattern_id"), maintain_order=True
    ):
        pattern = same_line.row(0, named=True)
        edits = members.filter(pl.col("pattern_id").is_in(same_line["pattern_id"].implode()))
        week = pattern["week"]
        first = read_context(edits["context"][0], edits["retrieved"][0])
        gap: Row = pattern | _counts(edits, week, settings.timezone)
        gap["kind"] = "outdated" if pattern["says"] else "missing"
        gap["users"] = pattern["editors"] if same_line.height == 1 else edits["user_id"].n_unique()
        if before := _predecessor(gap, unclaimed):
            unclaimed.remove(before)
        # A rebuilt week may word a missing fact anew, or give it another source. Its pattern keeps its id.
        new_id = (
            f"g{digest(gap['agent_id'], gap['says'] and gap['source'], gap['says'] or gap['pattern_id'], length=8)}"
        )
        gap |= {"gap_id": before["gap_id"] if before else new_id}
        newest = edits.tail(_KEPT_IDS).to_dicts()
        gap |= {"question": asked_about(newest), "reply_said": _reply_said(newest)}
        times = _times(edits, replies)
        verdict = closing.judge(
            closing.Gap(gap["source"], gap["says"], gap["should_say"], times), first, seen, settings.patterns.encoder
        )
        rows.append(gap | _status(verdict, before, gap["edits_this_week"] > 0, week))
    ranked = pl.from_dicts(rows, schema=KNOWLEDGE_GAPS.schema).sort(
        "status", "edits", "edit_seconds", "users", "gap_id", descending=True, nulls_last=True
    )
    return ranked.with_columns(rank=pl.row_index().cast(pl.Int64) + 1)
