"""`copy` and `settings`: commands on a home as a whole."""

from pathlib import Path
from typing import Annotated

import typer

from feedback_pipeline.cli.options import HomeOption


def copy(
    source: Annotated[str, typer.Argument(help="A home: a folder, or s3://BUCKET/PATH.")],
    target: Annotated[str, typer.Argument(help="An empty folder, or s3://BUCKET/PATH.")],
) -> None:
    """Copy a home to object storage and PostgreSQL, or back, with its decisions, versions and adapters."""
    from feedback_pipeline.datasets.versions import known_versions
    from feedback_pipeline.home.copying import copy_home
    from feedback_pipeline.home.folder import locate, open_home

    made = copy_home(open_home(locate(source)), locate(target))
    weeks, versions = len(made.events.weeks()), len(known_versions(made.models))
    print(f"Copied to {made.address}. Weeks: {weeks}. Dataset versions: {versions}.")
    print(f"Next: point the collectors and FEEDBACK_HOME at it, and `feedback-pipeline run --home {made.address}`.")


def settings(
    file: Annotated[Path | None, typer.Argument(help="A settings file to check and put in their place.")] = None,
    home: HomeOption = None,
) -> None:
    """Print the home's settings file, or replace it."""
    from feedback_pipeline import settings_file
    from feedback_pipeline.errors import UserError
    from feedback_pipeline.home import folder

    place, _ = folder.reach(root := folder.locate(home))
    if not folder.exists(root):  # it isn't opened, since its settings may be what is wrong
        raise UserError(f"There is no home at {place.address}. `feedback-pipeline init` makes one.")
    if file is None:
        print(settings_file.text_of(place.root / folder.SETTINGS), end="")
        return
    settings_file.read(file)
    settings_file.save(place, place.root / folder.SETTINGS, settings_file.text_of(file))
    print(f"Saved as {folder.open_home(root).address}/{folder.SETTINGS}.")
