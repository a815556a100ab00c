"""What several commands share: options, and finding the home and the agent."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from feedback_pipeline.errors import UserError

if TYPE_CHECKING:
    from feedback_pipeline.home.folder import Home

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", help="The team's folder. Else FEEDBACK_HOME, else ./feedback-home.", show_default=False),
]
AgentOption = Annotated[str | None, typer.Option("--agent", help="Needed when the home has several.")]
Person = Annotated[str | None, typer.Option("--by", help="Who is acting. Else your login name.")]


def existing_home(option: Path | None) -> "Home":
    from feedback_pipeline.home.folder import locate, open_home

    return open_home(locate(option))


def home_if_any(option: Path | None) -> "Home | None":
    """For commands that need no home, but follow the settings of one that is named or already there."""
    from feedback_pipeline.home.folder import exists, locate

    if exists(locate(option)):
        return existing_home(option)
    if option:
        print(f"There is no home at {option}, so the default settings apply.", file=sys.stderr)
    return None


def one_agent(option: str | None, agents: Collection[str], having: str) -> str:
    if not agents:
        raise UserError(f"No agent has {having} yet. `feedback-pipeline status` says what is missing.")
    if option is None and len(agents) == 1:
        return next(iter(agents))
    if option is None or option not in agents:
        raise UserError(f"Pass --agent with one that has {having}: {', '.join(sorted(agents))}.")
    return option
