"""`demo`: the whole loop on the simulated desk."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    context: typer.Context,
    home: Annotated[Path, typer.Option(help="The demo's own home. It starts afresh each time.")] = Path(
        "feedback-demo"
    ),
    base_model: Annotated[str | None, typer.Option(help="Another chat model to train.")] = None,
) -> None:
    """Run the whole loop on a simulated support desk."""
    from feedback_pipeline.cli.story import tell

    def run_command(arguments: list[str]) -> None:
        context.find_root().command.main(arguments, standalone_mode=False)

    tell(home.expanduser().resolve(), base_model, run_command)
