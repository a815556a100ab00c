"""The weekly stage that matches feedback to known patterns, and finds new ones among the rest."""

from collections import defaultdict
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from feedback_pipeline.edits.settle import KEPT, VOTER
from feedback_pipeline.home import checks, state, tables
from feedback_pipeline.home.folder import Home
from feedback_pipeline.home.receipts import Report
from feedback_pipeline.home.schemas import EDITS, PATTERN_MEMBERS, PATTERNS
from feedback_pipeline.home.weeks import WEEK
from feedback_pipeline.patterns import cluster
from feedback_pipeline.patterns.attribution import Account, Case, account_of
from feedback_pipeline.patterns.changes import changes_of
from feedback_pipeline.patterns.cluster import Group, Record
from feedback_pipeline.patterns.trend import Tally, trend

Row = dict[str, Any]

_MAX_STRAYS = 1000  # the newest are tried again
_MAX_CASES = 300  # of a pattern, that are read to describe it
_LIGHT = ("content_hash", "event_id", "reward", "signal", "language")
_TEXTS = (
    *("feedback_type", "off_topic", "spans", "original", "edited", "context", "retrieved", "comment", "tags"),
    *("suggested_prompt", "tools", "original_tool_calls", "corrected_tool_calls", "entity_changes"),
)
_SAYS_SOMETHING = (
    pl.col("signal").is_not_null()
    | pl.col("feedback_type").is_in(["tool_correction", "prompt_rewrite"])
    | (pl.coalesce("comment", pl.col("tags").list.first()).is_not_null() & (pl.col("reward").fill_null(0) <= 0))
)


def _feedback(home: Home, weeks: list[date], agent: str) -> pl.LazyFrame:
    edits = tables.scan_existing(home, EDITS, weeks).filter(agent_id=agent)
    usable = edits.filter(KEPT | (pl.col("drop_reason") == "off_topic"), _SAYS_SOMETHING)
    return usable.select(*_LIGHT, *_TEXTS, VOTER.alias("voter"))


def _with_strays(home: Home, week: date, agent: str) -> pl.DataFrame:
    """The week's feedback, and that of the weeks just before which is in no pattern yet."""
    recent = [w for w in home.weeks() if week - home.settings.patterns.stray_weeks * WEEK <= w < week]
    placed = tables.scan_existing(home, PATTERN_MEMBERS, recent).select("content_hash")
    waiting = (
        _feedback(home, recent, agent)
        .select("content_hash")
        .join(placed, on="content_hash", how="anti", maintain_order="left")
    )
    newest = waiting.tail(_MAX_STRAYS).collect().to_series().implode()
    strays = _feedback(home, recent, agent).filter(pl.col("content_hash").is_in(newest))
    return pl.concat([_feedback(home, [week], agent), strays]).collect()


def _known(home: Home, agent: str) -> list[Group]:
    with state.transaction(home) as db:
        query = "SELECT family, centre, 'p' || number FROM patterns WHERE agent_id = ? AND encoder = ?"
        rows = db.execute(query, (agent, home.settings.patterns.encoder)).fetchall()
    return [Group(family, np.frombuffer(centre, dtype=np.float32), name) for family, centre, name in rows]


def _remember(home: Home, agent: str, groups: list[Group]) -> None:
    """Give the new groups their ids. SQLite's AUTOINCREMENT never hands one out twice."""
    with state.transaction(home) as db:
        for group in groups:
            if group.pattern_id is None:
                values = (agent, home.settings.patterns.encoder, group.family, group.centre.tobytes())
                made = db.execute(
                    "INSERT INTO patterns (agent_id, encoder, family, centre) VALUES (?, ?, ?, ?)", values
                )
                group.pattern_id = f"p{made.lastrowid}"


def _find(home: Home, week: date, agent: str) -> tuple[pl.DataFrame, dict[str, Row], int]:
    """The members, what is to be said of each pattern that has any, and how many records there were."""
    feedback, settings = _with_strays(home, week, agent), home.settings.patterns
    records = [Record(row["voter"], changes_of(row)) for row in feedback.iter_rows(named=True)]
    found: defaultdict[Group, list[tuple[int, bool, cluster.Match]]] = defaultdict(list)
    for index, matches in enumerate(cluster.assign(records, _known(home, agent), settings)):
        for rank, match in enumerate(matches):
            found[match.group].append((index, rank == 0, match))
    _remember(home, agent, sorted(found, key=lambda group: -len(found[group])))

    members, described = [PATTERN_MEMBERS.empty()], {}
    for group, own in found.items():
        rows = feedback.select("content_hash", "voter", "reward")[[index for index, _, _ in own]]
        is_main = pl.Series([is_main for _, is_main, _ in own])
        members.append(
            rows.select("content_hash", week=week, pattern_id=pl.lit(group.pattern_id), is_main=is_main).select(
                *PATTERN_MEMBERS.columns
            )
        )
        read = own[:: len(own) // _MAX_CASES + 1]
        events = feedback[[index for index, _, _ in read]].to_dicts()
        cases = [Case(match.change, match.closeness, event) for (_, _, match), event in zip(read, events, strict=True)]
        # An edit's reward is for all that it changed, so a pattern is judged by the edits that are mainly about it.
        reward = (rows.filter(is_main) if is_main.any() else rows).select(pl.mean("reward")).item()
        described[str(group.pattern_id)] = account_of(cases, settings)._asdict() | {
            "size": rows.height,
            "users": rows["voter"].n_unique(),
            "mean_reward": reward,
            "severity": round((1 - (reward or 0)) / 2, 3),
        }
    return pl.concat(members), described, feedback.height


def _rows(home: Home, week: date, agent: str, described: dict[str, Row], replies: int) -> list[Row]:
    """A row for each pattern with feedback this week, and for each earlier one, so that its fading shows."""
    earlier = tables.scan_existing(home, PATTERNS, [other for other in home.weeks() if other < week])
    history: defaultdict[str, list[Row]] = defaultdict(list)
    for row in earlier.filter(agent_id=agent).sort("week").collect().iter_rows(named=True):
        history[row["pattern_id"]].append(row)
    rows = []
    for pattern_id in dict.fromkeys([*described, *history]):
        past = history[pattern_id]
        row = described.get(pattern_id) or past[-1] | {"size": 0, "users": 0}
        if past and row["size"] < home.settings.patterns.min_records:  # too few to describe it afresh
            row = row | {name: past[-1][name] for name in Account._fields}
        tallies = [Tally(then["size"], then["replies"]) for then in past]
        status = trend(tallies, Tally(row["size"], replies), home.settings.patterns.min_records)
        counts = {"status": status, "replies": replies, "rate": row["size"] / replies}
        rows.append(row | counts | {"week": week, "agent_id": agent, "pattern_id": pattern_id})
    return sorted(rows, key=lambda row: -row["size"] * row["severity"])


def cluster_week(home: Home, week: date) -> Report:
    replies = (
        tables.scan(home, EDITS, [week])
        .filter(pl.col("drop_reason").ne_missing("excluded"))
        .group_by("agent_id")
        .agg(pl.n_unique("reply_id"))
        .sort("agent_id")
    )
    frames, rows, records = [PATTERN_MEMBERS.empty()], [], 0
    with home.lock("patterns"):
        for agent, count in replies.collect().iter_rows():
            members, described, read = _find(home, week, agent)
            frames.append(members)
            rows += _rows(home, week, agent, described, count)
            records += read
    members, patterns = pl.concat(frames), pl.from_dicts(rows, schema=PATTERNS.schema)
    summary = {"rows": patterns.height, "records": records, "records_in_patterns": members["is_main"].sum()}
    report = Report(summary | {"by_trend": tables.counts(patterns, "status")}, [checks.schema(patterns, PATTERNS)])
    if not report.failures:
        tables.write(home, PATTERN_MEMBERS, week, members)
        tables.write(home, PATTERNS, week, patterns)
    return report
