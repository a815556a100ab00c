"""The ways in which `forget` takes a person out of a table. Each table declares one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ByEvent:
    """A row is about one event, which `content_hash` names. It goes when that event does."""

    borrows: bool = False
    """Whether the row's `target` and `changes` may have a sentence from another editor's edit."""

    @property
    def columns(self) -> tuple[str, ...]:
        return ("content_hash", "target", "changes") if self.borrows else ("content_hash",)


@dataclass(frozen=True)
class BySample:
    """A row is made from the events that `event_ids` lists. It goes when any of them does."""

    @property
    def columns(self) -> tuple[str, ...]:
        return ("event_ids",)


@dataclass(frozen=True)
class Quoting:
    """A row sums up many people, and stays. In its `texts`, words that only the person wrote become `[erased]`."""

    texts: tuple[str, ...]
    """Columns of text, or of lists of texts."""
    cites: str | None = None
    """A list of event ids, which loses theirs."""
    examples: str | None = None
    """A list with one item for each id in `cites`, which goes with that id."""
    emptied: tuple[str, ...] = ()
    """Lists whose items would be wrong with a word missing."""
    by_pattern: bool = False
    """Whether a row quotes only the members of its `pattern_id`, so that other patterns' rows stay as they are."""

    @property
    def columns(self) -> tuple[str, ...]:
        optional = self.cites, self.examples, "pattern_id" if self.by_pattern else None
        return (*self.texts, *self.emptied, *filter(None, optional))


@dataclass(frozen=True)
class NoText:
    """It has counts, ids and the team's own decisions, and nothing that a user or a customer wrote."""

    @property
    def columns(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True)
class Elsewhere:
    """It only shows what another store holds, and follows when `forget` erases that."""

    source: str

    @property
    def columns(self) -> tuple[str, ...]:
        return ()


Erasure = ByEvent | BySample | Quoting | NoText | Elsewhere
