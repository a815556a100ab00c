"""Standard output, through which no command can send a terminal an escape from users' text."""

import io
import sys
from contextlib import redirect_stdout
from typing import TextIO

import typer

from feedback_pipeline.text.terminal import without_escapes


class _Plain(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(without_escapes(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()


def print_plainly(context: typer.Context) -> None:
    context.with_resource(redirect_stdout(_Plain(sys.stdout)))
