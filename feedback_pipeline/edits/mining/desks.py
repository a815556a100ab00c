"""Mining each assistant's replies, and laying what that says over their labels."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from feedback_pipeline.contract.event import REVIEW_ROLE
from feedback_pipeline.edits.changes import NOISE_REASONS, SUMMED, Change, labelled, sum_up
from feedback_pipeline.edits.cutting.frames import URL
from feedback_pipeline.edits.kinds import ChangeKind, LabelledBy, Owner, Shape
from feedback_pipeline.edits.mining.consensus import consensus_labels
from feedback_pipeline.edits.mining.evidence import Desk, Effect
from feedback_pipeline.edits.mining.findings import Finding, findings_of
from feedback_pipeline.edits.mining.habits import footers
from feedback_pipeline.edits.mining.members import Member
from feedback_pipeline.edits.mining.replies import TEXTS, MinedReply, reply_of
from feedback_pipeline.frames import update_rows
from feedback_pipeline.settings import Settings
from feedback_pipeline.text.scripts import has_han

MAX_REPLIES = 10_000
"""An assistant's newest replies, which are mined. Its older edits are only matched with what those show."""

_MIN_SENT = 20  # with fewer replies, that nearly all of them gain a block may be a habit
_COUNTS = pl.col("drop_reason").is_null() | pl.col("drop_reason").is_in(
    [*NOISE_REASONS, "whitespace_only", "no_change"]
)
_IS_OUTCOME = pl.col("changes").is_not_null() | pl.col("feedback_type").is_in(["accepted", "text_correction"])


@dataclass(frozen=True)
class Membership:
    finding: Finding
    content_hash: str
    numbers: list[int]


@dataclass
class Mined:
    """Of one assistant."""

    desk: Desk
    findings: list[Finding]
    members: list[Membership] = field(default_factory=list)
    changes: dict[str, list[Change]] = field(default_factory=dict)
    """By `content_hash`, for each edit whose labels it changes."""


_CACHE: dict[tuple[int, ...], Mined | None] = {}


def _may_be_footer(change: Change) -> bool:
    is_wrapped = change["shape"] == Shape.LINK and "[URL_" in change["added"]  # a link that many are sent is the desk's
    is_added = is_wrapped or (not change["removed"] and change["shape"] in (Shape.BLOCK, Shape.SENTENCE))
    return is_added and change["owner"] in (Owner.TEAM, Owner.CASE) and change["labelled_by"] != LabelledBy.REVIEWER


def _footer_key(change: Change) -> str:
    return "link" if change["shape"] == Shape.LINK else change["change_key"]  # whichever link it was


def _footers(rows: list[dict[str, Any]]) -> set[str]:
    """A block that nearly every reply gains, or the same change to nearly every link."""

    def candidates(row: dict[str, Any]) -> list[Change]:
        return list(filter(_may_be_footer, row["changes"] or ()))

    def are_varied(some_rows: list[dict[str, Any]]) -> bool:
        return len({row["original"] for row in some_rows}) >= _MIN_SENT / 4

    found = set[str]()
    if are_varied(rows):
        found |= footers([map(_footer_key, candidates(row)) for row in rows], _MIN_SENT)
    with_links = [row for row in rows if URL.search(row["original"])]
    if are_varied(with_links):
        replaced = [[_footer_key(change) for change in candidates(row) if change["removed"]] for row in with_links]
        found |= footers(replaced, _MIN_SENT)
    return found


def _rows(light: pl.DataFrame, texts: pl.LazyFrame) -> list[dict[str, Any]]:
    their_texts = texts.filter(pl.col("content_hash").is_in(light["content_hash"].implode())).select(TEXTS).collect()
    return light.join(their_texts.drop_nulls("original"), on="content_hash", maintain_order="left").to_dicts()


def _replies(rows: list[dict[str, Any]], added_on_sending: set[str]) -> Iterator[MinedReply]:
    def sent(change: Change) -> Change:
        is_footer = _footer_key(change) in added_on_sending and _may_be_footer(change)
        return (
            labelled(change, ChangeKind.SOFTWARE, LabelledBy.DESK, why="Nearly every sent reply gains this")
            if is_footer
            else change
        )

    return (reply_of(row | {"changes": list(map(sent, row["changes"] or ()))}) for row in rows)


def _matched(reply: MinedReply, findings: list[Finding]) -> Iterator[tuple[Finding, Member]]:
    """A habit that has a finding in each language gives the reply to the one in its own."""
    for habit in dict.fromkeys(finding.pattern.habit for finding in findings):
        if numbers := habit.changes_in(reply):
            of_habit = [finding for finding in findings if finding.pattern.habit is habit]
            finding = max(of_habit, key=lambda f: has_han(f.pattern.members[-1].reply.draft) == has_han(reply.draft))
            yield finding, Member(reply, habit, numbers)


def _mined(light: pl.DataFrame, texts: pl.LazyFrame, least: int) -> Mined | None:
    if not (rows := _rows(light.tail(MAX_REPLIES), texts)):
        return None
    added_on_sending = _footers(rows)
    replies = list(_replies(rows, added_on_sending))
    desk = Desk(replies, least)
    mined = Mined(desk, findings_of(desk, replies))
    quirks: defaultdict[str | None, list[Effect]] = defaultdict(list)
    cases: defaultdict[MinedReply, list[tuple[Finding, Member]]] = defaultdict(list)
    for effect in desk.quirks():
        for editor in effect.cues:
            quirks[editor].append(effect)
    for finding in mined.findings:
        for member in finding.pattern.members:
            cases[member.reply].append((finding, member))

    def relabel(row: dict[str, Any], reply: MinedReply, memberships: list[tuple[Finding, Member]]) -> None:
        mined.members += [
            Membership(finding, reply.content_hash, sorted(member.numbers)) for finding, member in memberships
        ]
        if reply.changes and (changes := consensus_labels(reply, memberships, quirks)) != row["changes"]:
            mined.changes[reply.content_hash] = changes

    for batch in light.head(max(0, light.height - MAX_REPLIES)).drop_nulls("changes").iter_slices(MAX_REPLIES):
        older = _rows(batch, texts)
        for row, reply in zip(older, _replies(older, added_on_sending), strict=True):
            relabel(row, reply, list(_matched(reply, mined.findings)))
    for row, reply in zip(rows, replies, strict=True):
        relabel(row, reply, cases.get(reply, []))
    return mined


def _cached(light: pl.DataFrame, texts: pl.LazyFrame, least: int) -> Mined | None:
    """A week's edits, patterns and splits each ask about the same rows, so a process keeps its last few answers."""
    their_texts = texts.filter(pl.col("content_hash").is_in(light["content_hash"].implode())).select(TEXTS)
    key = (
        least,
        *(frame.select(pl.struct(pl.all()).hash().sum()).collect().item() for frame in (light.lazy(), their_texts)),
    )
    _CACHE[key] = _CACHE.pop(key, None) or _mined(light, texts, least)
    while sum(len(mined.desk.replies) if mined else 1 for mined in _CACHE.values()) > 2 * MAX_REPLIES:
        del _CACHE[next(iter(_CACHE))]
    return _CACHE[key]


def mine(rows: pl.DataFrame, texts: pl.LazyFrame, settings: Settings) -> Iterator[tuple[str, Mined]]:
    """For each agent. `rows` are those of `cross_row`, in order, and `texts` has their labelled events.

    Duplicates count, since each was a reply that needed the change. Support counts their editor once.
    A reviewer's own text is about its one reply, and no evidence of what editors do.
    """
    rows = rows.filter(pl.col("user_role").ne_missing(REVIEW_ROLE))
    light = rows.filter(_COUNTS, _IS_OUTCOME, ~pl.col("off_topic"), pl.col("changes").count().over("agent_id") > 0)
    light = light.select("agent_id", "content_hash", "user_id", "trust", "week", "changes")
    for (agent,), agent_rows in light.group_by("agent_id", maintain_order=True):
        if mined := _cached(agent_rows, texts, settings.patterns.min_users):
            yield agent, mined


def with_consensus_labels(rows: pl.DataFrame, texts: pl.LazyFrame, settings: Settings) -> pl.DataFrame:
    """With the labels that follow from `mine`, and `revised` where there are any."""
    changes = {key: relabelled for _, mined in mine(rows, texts, settings) for key, relabelled in mined.changes.items()}

    def revise(edit: dict[str, Any]) -> None:
        edit["changes"] = changes[edit["content_hash"]]
        if not edit["is_reviewed"]:
            sum_up(edit, settings.reward)
            edit["drop_reason"] = edit["screen_reason"]

    rows = rows.with_columns(revised=pl.col("content_hash").is_in(pl.Series(list(changes), dtype=pl.String).implode()))
    columns = ["content_hash", "agent_id", "target_ratio", "is_reviewed", "screen_reason", "drop_reason", *SUMMED]
    return update_rows(rows, pl.col("revised"), columns, revise)
