"""`versions`: the dataset versions, and their DVC remote."""

from typing import Annotated

import typer

from feedback_pipeline.cli.options import HomeOption, existing_home

app = typer.Typer(help="List dataset versions, and push or pull them.", no_args_is_help=True, rich_markup_mode=None)
Names = Annotated[list[str] | None, typer.Argument(help="Dataset versions. Else all.")]


@app.command("list")
def list_versions(home: HomeOption = None) -> None:
    """Every version, and those that were destroyed and replaced."""
    from feedback_pipeline.datasets import versions
    from feedback_pipeline.datasets.stages import current_versions
    from feedback_pipeline.schemas import SAMPLES

    folder = existing_home(home)
    newest = current_versions(folder.tables.scan(SAMPLES), folder.calendar().current).values()
    lines = [
        f"{name}  {agent}  newest" if name in newest else f"{name}  {agent}"
        for name, agent in versions.known_versions(folder.models).items()
    ]
    lines += [f"{old}  erased, and replaced by {new}" for old, new in versions.replacements(folder.models).items()]
    print("\n".join(lines) or "There is no dataset version yet. `feedback-pipeline run` makes one.")


@app.command()
def remask(home: HomeOption = None) -> None:
    """Replace each version that today's masking would change, and destroy the old one."""
    from feedback_pipeline.erasure.remask import remask as replace_versions

    replaced = replace_versions(existing_home(home))
    for old, new in replaced.items():
        print(f"{old} → {new}")
    if replaced:
        print("Adapters that were trained on the old ones, and your exports of them, keep what they held.")
    else:
        print("Today's masking changes no version.")


def _transfer(names: list[str] | None, home: HomeOption, upload: bool) -> None:
    from feedback_pipeline.datasets import versions
    from feedback_pipeline.errors import UserError

    folder = existing_home(home)
    if not (names := names or list(versions.known_versions(folder.models))):
        raise UserError("There is no dataset version yet. `feedback-pipeline run` makes one.")
    moved = versions.transfer(folder.models, names, upload)
    print(f"{moved} {'pushed' if upload else 'pulled'}, {len(set(names)) - moved} there already.")


@app.command()
def push(names: Names = None, home: HomeOption = None) -> None:
    """Copy versions to `storage.remote`. A run pushes the ones that it makes."""
    _transfer(names, home, upload=True)


@app.command()
def pull(names: Names = None, home: HomeOption = None) -> None:
    """Copy versions from `storage.remote`. Training and export pull the one that they need."""
    _transfer(names, home, upload=False)
