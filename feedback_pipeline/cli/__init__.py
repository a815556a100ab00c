"""The `feedback-pipeline` command. Each command imports what it needs, so `--help` and `sql` start quickly."""

import io
import sys
from importlib.util import find_spec

from feedback_pipeline.errors import UserError, reporting_full_disk
from feedback_pipeline.garbage import collect_less_often
from feedback_pipeline.text.terminal import without_escapes


def main() -> None:
    if not all(map(find_spec, ("typer", "polars", "dagster"))):
        sys.exit('The commands need the `pipeline` extra. In the project\'s folder, run: pip install ".[pipeline]"')
    collect_less_often()
    from feedback_pipeline.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # results quote Chinese, whatever the terminal can show
    try:
        with reporting_full_disk():
            app()
    except UserError as error:
        sys.exit(without_escapes(f"Error: {error}"))
    except OSError as error:
        sys.exit(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
