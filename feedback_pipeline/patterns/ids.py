"""Keeping each pattern's id from week to week, and from release to release. Rules name their pattern by it."""

from collections.abc import Mapping, Sequence

from feedback_pipeline.hashing import digest
from feedback_pipeline.sql.records import PatternId

Changes = set[tuple[str, int]]
"""The `content_hash` and `number` of each change in a pattern. Feedback without changes has the number 0."""


def _likeness(ours: Changes, theirs: Changes) -> tuple[float, float] | None:
    """By their changes, and then by their edits, since another release may cut an edit otherwise."""
    edits = [{content_hash for content_hash, _ in side} for side in (ours, theirs)]
    if 2 * len(edits[0] & edits[1]) <= min(map(len, edits)):
        return None
    return len(ours & theirs) / len(ours | theirs), len(edits[0] & edits[1]) / len(edits[0] | edits[1])


class PatternIds:
    """No row is ever deleted, so no id is handed out twice. A stage adds to them, and then they are saved."""

    def __init__(self, rows: list[PatternId]) -> None:
        self.rows, self.changed = {row.number: row for row in rows}, list[PatternId]()

    def assign(self, agent: str, found: Sequence[tuple[str, Changes]], known: Mapping[str, Changes]) -> list[str]:
        """Each takes the id that most of its edits have had, else the one that its key has had, else a new one."""
        keyed = {row.key: f"p{row.number}" for row in self.rows.values() if row.agent_id == agent}
        likeness = {
            (at, name): alike
            for at, (_, changes) in enumerate(found)
            for name, theirs in known.items()
            if (alike := _likeness(changes, theirs))
        }
        claims = sorted(likeness, key=likeness.__getitem__, reverse=True)
        claims += [(at, keyed[digest(key)]) for at, (key, _) in enumerate(found) if digest(key) in keyed]
        names: dict[int, str] = {}
        for at, name in claims:
            if at not in names and name not in names.values():
                names[at] = name
        for at, (key, _) in enumerate(found):
            number = int(names.setdefault(at, f"p{max(self.rows, default=0) + 1}").removeprefix("p"))
            self.rows[number] = PatternId(agent, digest(key), number=number)
            self.changed.append(self.rows[number])
        return [names[at] for at in range(len(found))]
