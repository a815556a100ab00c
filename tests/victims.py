"""What the fault tests run in processes of their own."""

import os
import resource
import signal
import sys
from pathlib import Path

from support import cli, materialise

from feedback_pipeline.cli import main
from feedback_pipeline.datasets import repository


def command(home, *arguments):
    cli(*arguments, home=home)


def killed_while_writing(home, target, *arguments):
    """SIGKILL, with half of the first file that matches `target` written."""
    rename = Path.replace

    def replace(scratch, path):
        if Path(path).match(target):
            os.truncate(scratch, scratch.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(scratch, path)

    Path.replace = replace
    cli(*arguments, home=home)


def killed_inside_git(home, *arguments):
    def git(folder, *given):
        if given[0] == "commit":
            (folder / ".git" / "index.lock").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return real(folder, *given)

    real, repository.git = repository.git, git
    cli(*arguments, home=home)


def out_of_space(home, table, messages, *arguments):
    """From when `table` is about to be written, the kernel refuses every write past 2,000 bytes of a file."""
    from feedback_pipeline.storage import parquet

    sink, limits = parquet.sink, resource.getrlimit(resource.RLIMIT_FSIZE)

    def limited(frame, file):
        if table in file.parts:
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            sink(frame, file)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    parquet.sink, sys.argv = limited, ["feedback-pipeline", *map(str, arguments), "--home", str(home.root)]
    try:
        main()
    except SystemExit as stop:
        messages.put(str(stop.code))


def backfill(home, week):
    materialise(home, "refresh_data", week)
