"""Progress and notices. Both go to standard error, so that results can be piped."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track as rich_track

from feedback_pipeline.text.terminal import without_escapes

T = TypeVar("T")

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(without_escapes(message))


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, with a progress bar when standard error is a terminal."""
    yield from rich_track(
        items, description, total=total, console=_console, transient=True, disable=not _console.is_terminal
    )
