"""Grouping changes into recurring mistakes, with the number of groups left to the data."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from feedback_pipeline.home.models import Vectors
from feedback_pipeline.home.settings import Patterns
from feedback_pipeline.patterns.changes import Change, blanked
from feedback_pipeline.patterns.vectors import vectors_of, wordings_of

MAX_EMBEDDED = 1500
"""The most distinct changes of one family to embed and cluster at once. The commonest go first, and
each of the rest follows the one that is worded most like it."""

# How far apart, on average, the changes of one mistake may lie. One or two words say little, so they get less.
_REACH = {"form": 0.1, "fact": 0.1, "value": 0.37, "insert": 0.57, "delete": 0.57, "replace": 0.5, "comment": 0.43}
_SHORT_BYTES, _SHORT_REACH = 8, 0.25
_CONTAINED = 0.9
_SAME_WORDING = 0.75


class Record(NamedTuple):
    """One piece of feedback."""

    voter: str
    changes: list[Change]


@dataclass(eq=False)
class Group:
    family: str
    centre: Vectors
    """The mean of its changes' vectors, so that a dot product with it is the mean cosine to them."""
    pattern_id: str | None = None


class Match(NamedTuple):
    change: Change
    group: Group
    closeness: float


def _essence(change: Change) -> Change:
    """Changes with one essence have one vector."""
    if change.family in ("form", "fact", "value"):
        return change._replace(removed="", added="", setting=change.setting * (change.family == "value"))
    return change._replace(removed=blanked(change.removed), added=blanked(change.added))


def _reach(change: Change, settings: Patterns) -> float:
    is_short = change.family in ("insert", "delete", "replace") and change.size <= _SHORT_BYTES
    return settings.looseness * (_SHORT_REACH if is_short else _REACH[change.family])


def _discover(
    vectors: Vectors, reach: Vectors, members: list[list[tuple[int, str]]], settings: Patterns
) -> list[Vectors]:
    """The centres of the clusters that have enough records and users."""
    labels = np.zeros(len(vectors), dtype=np.int64)
    if len(vectors) > 1:
        distances = (1 - vectors @ vectors.T).clip(0) / np.minimum.outer(reach, reach)
        clustering = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=1)
        labels = clustering.fit_predict(distances)
    rows_of: defaultdict[int, list[int]] = defaultdict(list)
    for row, label in enumerate(labels.tolist()):
        rows_of[label].append(row)
    return [
        vectors[rows].mean(axis=0)
        for rows in rows_of.values()
        if is_enough({member for row in rows for member in members[row]}, settings)
    ]


def is_enough(records: set[tuple[int, str]], settings: Patterns) -> bool:
    return len(records) >= settings.min_records and len({voter for _, voter in records}) >= settings.min_users


def _nearest(vectors: Vectors, reach: Vectors, groups: list[Group]) -> list[tuple[Group, float] | None]:
    if not groups:
        return [None] * len(vectors)
    cosines = vectors @ np.array([group.centre for group in groups]).T
    return [
        (groups[index], float(cosine)) if cosine >= 1 - limit else None
        for index, cosine, limit in zip(cosines.argmax(axis=1), cosines.max(axis=1), reach, strict=True)
    ]


def _match_family(
    members: dict[Change, list[tuple[int, str]]], known: list[Group], settings: Patterns
) -> dict[Change, tuple[Group, float]]:
    ranked = sorted(members, key=lambda change: -len(members[change]))
    changes, rest = ranked[:MAX_EMBEDDED], ranked[MAX_EMBEDDED:]
    vectors = vectors_of(settings.encoder, changes, [len(members[change]) for change in changes])
    reach = np.array([_reach(change, settings) for change in changes], dtype=np.float32)
    found = _nearest(vectors, reach, known)
    if strays := [row for row, match in enumerate(found) if match is None]:
        centres = _discover(vectors[strays], reach[strays], [members[changes[row]] for row in strays], settings)
        groups = [Group(changes[0].family, centre) for centre in centres]
        for row, match in zip(strays, _nearest(vectors[strays], reach[strays], groups), strict=True):
            found[row] = match
    matched = {change: match for change, match in zip(changes, found, strict=True) if match}
    return matched | _by_wording(rest, matched)


def _by_wording(rest: list[Change], matched: dict[Change, tuple[Group, float]]) -> dict[Change, tuple[Group, float]]:
    if not rest or not matched:
        return {}
    models, groups = wordings_of(list(matched)), [group for group, _ in matched.values()]
    found = {}
    for start in range(0, len(rest), 5000):
        cosines = wordings_of(batch := rest[start : start + 5000]) @ models.T
        for change, index, cosine in zip(batch, cosines.argmax(axis=1), cosines.max(axis=1), strict=True):
            if cosine >= _SAME_WORDING:
                found[change] = groups[index], 0.0
    return found


def _match(records: dict[int, Record], known: list[Group], settings: Patterns) -> dict[int, list[Match]]:
    members: defaultdict[str, defaultdict[Change, list[tuple[int, str]]]] = defaultdict(lambda: defaultdict(list))
    essences = {change: _essence(change) for record in records.values() for change in record.changes}
    for index, record in records.items():
        for change in record.changes:
            members[change.family][essences[change]].append((index, record.voter))
    found: dict[Change, tuple[Group, float]] = {}
    for family, of_family in members.items():
        found |= _match_family(of_family, [group for group in known if group.family == family], settings)
    matches = {}
    for index, record in records.items():
        own = [Match(change, *found[essences[change]]) for change in record.changes if essences[change] in found]
        matches[index] = [match for at, match in enumerate(own) if all(m.group is not match.group for m in own[:at])]
    return _without_fragments(matches, records, settings)


def _without_fragments(
    matches: dict[int, list[Match]], records: dict[int, Record], settings: Patterns
) -> dict[int, list[Match]]:
    """One fix can make two changes. A new group that comes only together with a larger one is part of that."""
    holders: defaultdict[Group, set[tuple[int, str]]] = defaultdict(set)
    bulk: Counter[Group] = Counter()
    for index, own in matches.items():
        for match in own:
            holders[match.group].add((index, records[index].voter))
            bulk[match.group] += match.change.size
    kept: set[Group] = set()
    for group in sorted(holders, key=lambda g: (g.pattern_id is None, -len(holders[g]), -bulk[g])):
        beside = Counter(m.group for index, _ in holders[group] for m in matches[index] if m.group in kept)
        # A group that most of the feedback has anyway, such as a full stop's, explains nothing by being there.
        is_part = any(
            count >= _CONTAINED * len(holders[group])
            and (2 * len(holders[other]) < len(matches) or 2 * count > len(holders[other]))
            for other, count in beside.items()
        )
        if group.pattern_id or (is_enough(holders[group], settings) and not is_part):
            kept.add(group)
    return {index: [match for match in own if match.group in kept] for index, own in matches.items()}


def assign(records: Sequence[Record], known: list[Group], settings: Patterns) -> list[list[Match]]:
    """Each record's patterns, the main one first. Known groups are tried first; a new one has no id yet."""

    def only(record: Record, said: bool) -> Record:
        return record._replace(changes=[c for c in record.changes if (c.family in ("comment", "fact")) == said])

    matches = _match({index: only(record, False) for index, record in enumerate(records)}, known, settings)
    # A comment doesn't split the users who made one change. It speaks for those whose change fits nowhere.
    rest = {i: only(r, True) for i, r in enumerate(records) if not any(m.change.size for m in matches[i])}
    for index, said in _match(rest, known, settings).items():
        matches[index] = said + matches[index]
    return list(matches.values())
