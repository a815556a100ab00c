"""A pattern's example of a change, and the one line that tables and rules store it as."""

from dataclasses import dataclass
from typing import Self

_ARROW = " → "


@dataclass(frozen=True)
class ChangeExample:
    old: str
    new: str

    def __str__(self) -> str:
        return f"“{self.old}”{_ARROW}“{self.new}”"

    @classmethod
    def from_stored(cls, line: str) -> Self | None:
        """None for an example that is no change, such as a comment."""
        old, arrow, new = line.partition(_ARROW)
        return cls(old.strip("“” "), new.strip("“” ")) if arrow else None
