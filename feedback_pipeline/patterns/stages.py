"""The weekly stage that lists what the miner finds in the window, with each pattern's id, counts and trend."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from feedback_pipeline.edits import cross_row
from feedback_pipeline.edits.mining.desks import Mined, mine
from feedback_pipeline.edits.mining.findings import GAP_KINDS, FindingKind
from feedback_pipeline.frames import collect_column, overlaid, value_counts
from feedback_pipeline.masking.people import CUSTOMER
from feedback_pipeline.patterns.ids import Changes, PatternIds
from feedback_pipeline.patterns.remarks import remarks_of
from feedback_pipeline.patterns.rows import PatternRow, of_finding, of_remarks
from feedback_pipeline.patterns.trend import Tally, trend
from feedback_pipeline.schemas import PATTERN_MEMBERS, PATTERNS
from feedback_pipeline.settings import Settings
from feedback_pipeline.stage import Counts, Result, Summary

Row = dict[str, Any]

_ABSENT: Row = {"size": 0, "this_week": 0, "users": 0, "edits": 0, "proposed_fixes": []}
_MAX_REMARKS = 20_000  # the newest of a window
_IS_REMARK = (
    pl.col("off_topic")
    | pl.col("feedback_type").is_in(["tool_correction", "prompt_rewrite"])
    | (
        pl.coalesce("comment", pl.col("tags").list.first()).is_not_null()
        & (pl.col("reward").fill_null(0) <= 0)
        & pl.col("changes").is_null()
    )
)
_REMARK = (
    *("content_hash", "user_id", "trust", "feedback_type", "off_topic", "context", "comment", "tags", CUSTOMER),
    *("suggested_prompt", "original_tool_calls", "corrected_tool_calls"),
)


@dataclass(frozen=True)
class Window:
    """The labelled events, edits and amendments through `week`, and the patterns and their members before it."""

    week: date
    labelled: pl.LazyFrame
    edits: pl.LazyFrame
    amendments: pl.LazyFrame
    patterns: pl.LazyFrame
    members: pl.LazyFrame


class Clustered(Summary):
    records: int
    records_in_patterns: int
    without_instruction: int
    by_trend: Counts
    without_editors: int = 0

    def lines(self) -> Iterator[str]:
        yield f"{sum(self.by_trend.values()):,} recurring, in {self.records_in_patterns:,} of {self.records:,} records"
        if undrafted := self.without_instruction:
            yield f"{undrafted:,} of them can't be drafted; `why_no_draft` in the view `patterns` says why"
        if self.without_editors:
            yield f"{self.without_editors:,} records have no user_id, and count as one editor's"


def _found(window: Window, agent: str, mined: Mined | None, settings: Settings) -> list[PatternRow]:
    """The most severe first."""
    kept = window.edits.filter(cross_row.KEPT | (pl.col("drop_reason") == "off_topic"), _IS_REMARK, agent_id=agent)
    remarks = kept.select(_REMARK).tail(_MAX_REMARKS).collect().to_dicts()
    findings = sorted(mined.findings, key=lambda finding: -list(FindingKind).index(finding.kind)) if mined else []
    found = [of_finding(finding, mined, settings.patterns) for finding in findings if mined]
    found += of_remarks(list(remarks_of(remarks, settings.patterns.encoder)), settings.patterns)
    return [
        row for row in found if len(row.members) >= settings.patterns.min_records or row.columns["kind"] in GAP_KINDS
    ]


def _changes(members: dict[str, list[int]]) -> Changes:
    return {(content_hash, number) for content_hash, numbers in members.items() for number in numbers or [0]}


def _by_pattern(members: pl.LazyFrame) -> defaultdict[str, dict[str, list[int]]]:
    found: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
    rows = members.select("pattern_id", "content_hash", "change_numbers").collect().rows()
    for pattern_id, content_hash, numbers in rows:
        found[pattern_id][content_hash] = numbers
    return found


def _counts(found: PatternRow, joined: pl.DataFrame, edits: pl.DataFrame, week: date) -> Row:
    """`joined` are its members that no earlier week lists, and `edits` are all of them."""
    # An edit's reward is for all that it changed, so a pattern is judged by the edits that are mainly about it.
    reward = (edits.filter("is_main") if edits["is_main"].any() else edits).select(pl.mean("reward")).item()
    ids = dict(edits.select("content_hash", "event_id").rows())
    per_customer = Counter(edits["customer"])
    return {
        "size": joined.height,
        "this_week": edits.filter(week=week).height,
        "users": joined["user_id"].n_unique(),
        "mean_reward": reward,
        "severity": round((1 - (reward or 0)) / 2, 3),
        "bunching": sum(count**2 for count in per_customer.values()) / edits.height,
        "examples": list(found.examples.values()),
        "example_event_ids": [ids[content_hash] for content_hash in found.examples],
    }


def _described(window: Window, named: dict[str, PatternRow]) -> tuple[pl.DataFrame, dict[str, Row]]:
    """The week's `pattern_members`, and what is to be said of each pattern."""
    places = [(name, *member) for name, pattern in named.items() for member in pattern.members.items()]
    every = pl.DataFrame(
        places, PATTERN_MEMBERS.empty().select("pattern_id", "content_hash", "change_numbers").schema, orient="row"
    )
    amended = window.amendments.unique("content_hash", keep="last").select("content_hash", "reward").collect()
    their_edits = window.edits.filter(pl.col("content_hash").is_in(every["content_hash"].implode()))
    edits = overlaid(
        their_edits.select("content_hash", "event_id", "week", "user_id", "reward", CUSTOMER), amended
    ).collect()
    every = every.with_columns(is_main=pl.col("content_hash").is_first_distinct())
    every = every.join(edits, on="content_hash", maintain_order="right_left")
    listed = window.members.select("pattern_id", "content_hash", "is_main").collect()
    joined = every.join(listed, on=["pattern_id", "content_hash"], how="anti", maintain_order="left")
    described = {
        name: pattern.columns
        | _counts(pattern, joined.filter(pattern_id=name), every.filter(pattern_id=name), window.week)
        for name, pattern in named.items()
    }
    is_main = pl.col("is_main") & ~pl.col("content_hash").is_in(listed.filter("is_main")["content_hash"].implode())
    return joined.with_columns(is_main, week=pl.lit(window.week)).select(*PATTERN_MEMBERS.columns), described


def _disowned(window: Window) -> set[str]:
    """The earlier patterns most of whose changes have turned out not to be the team's."""
    latest = window.amendments.unique("content_hash", keep="last").select("content_hash", "changes").explode("changes")
    owners = latest.select("content_hash", pl.col("changes").struct.field("number", "owner"))
    cases = window.members.explode("change_numbers").rename({"change_numbers": "number"})
    lost = (
        cases.join(owners, on=["content_hash", "number"]).group_by("pattern_id").agg((pl.col("owner") != "team").mean())
    )
    return set(collect_column(lost.filter(pl.col("owner") > 0.5), "pattern_id"))


def _rows(window: Window, agent: str, described: dict[str, Row], replies: int, settled: int, least: int) -> list[Row]:
    """A row for each pattern of the window, and for each earlier one, so that its fading shows."""
    history: defaultdict[str, list[Row]] = defaultdict(list)
    for row in window.patterns.filter(agent_id=agent).sort("week").collect().iter_rows(named=True):
        history[row["pattern_id"]].append(row)
    last, disowned = max((past[-1]["week"] for past in history.values()), default=None), _disowned(window)
    earlier = [name for name, past in history.items() if past[-1]["week"] == last and name not in disowned]
    rows = []
    for pattern_id in dict.fromkeys([*described, *earlier]):
        past = history[pattern_id]
        row = described.get(pattern_id) or past[-1] | _ABSENT
        tallies = [Tally(round(then["rate"] * then["replies"]), then["replies"]) for then in past]
        now = Tally(row["this_week"], max(settled, row["this_week"], 1))
        was = past[-1]["status"] if past else None
        status = trend(tallies, now, least, was, row.get("bunching", 1))
        counts = {"status": status, "replies": replies, "rate": row["this_week"] / replies}
        rows.append(row | counts | {"week": window.week, "agent_id": agent, "pattern_id": pattern_id})
    return sorted(rows, key=lambda row: -row["size"] * row["severity"])


def patterns_week(window: Window, last_build: pl.LazyFrame, ids: PatternIds, settings: Settings) -> Result:
    """`last_build` has the members that this week had before, if it is being rebuilt."""
    week_edits = window.edits.filter(pl.col("drop_reason").ne_missing("excluded"), week=window.week)
    settled = pl.col("reply_id").filter(pl.col("drop_reason").ne_missing("unsettled")).n_unique()
    replies = week_edits.group_by("agent_id").agg(pl.n_unique("reply_id"), settled=settled).sort("agent_id").collect()
    standing = cross_row.with_row_drop_reasons(cross_row.inputs(window.labelled))
    known = {name: _changes(members) for name, members in _by_pattern(pl.concat([window.members, last_build])).items()}
    frames, rows = [PATTERN_MEMBERS.empty()], []
    for agent, count, settled_count in replies.iter_rows():
        mined = dict(mine(standing.filter(agent_id=agent), window.labelled, settings)).get(agent)
        found = _found(window, agent, mined, settings)
        names = ids.assign(agent, [(row.key, _changes(row.members)) for row in found], known)
        members, described = _described(window, dict(zip(names, found, strict=True)))
        frames.append(members)
        rows += _rows(window, agent, described, count, settled_count, settings.patterns.min_records)
    members, patterns = pl.concat(frames), pl.from_dicts(rows, schema=PATTERNS.schema)
    is_record = (
        pl.col("signal").is_not_null() | _IS_REMARK | pl.col("content_hash").is_in(members["content_hash"].implode())
    )
    records = week_edits.filter(is_record).select("content_hash", "user_id").collect()
    summary = Clustered(
        records=records.height,
        records_in_patterns=records.join(members, on="content_hash", how="semi").height,
        without_instruction=patterns.filter(pl.col("size") > 0, intent="").height,
        by_trend=value_counts(patterns, "status"),
        without_editors=records["user_id"].null_count(),
    )
    return Result(summary, {PATTERN_MEMBERS: members, PATTERNS: patterns})
