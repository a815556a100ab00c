"""`refit`: fitting the edit classifier again."""

from pathlib import Path
from typing import Annotated

import typer

from feedback_pipeline.cli.options import HomeOption, existing_home
from feedback_pipeline.errors import UserError


def refit(
    labels: Annotated[
        Path | None, typer.Argument(help="Rows of `event_id` and `kind`. Else the labels that audits have judged.")
    ] = None,
    public: Annotated[Path | None, typer.Option(help="Fit from scratch on this folder of public sets.")] = None,
    output: Annotated[Path | None, typer.Option(help="Where to write the classifier. Else into the home.")] = None,
    home: HomeOption = None,
) -> None:
    """Refit the edit classifier on your reviewed labels, or rebuild the shipped one."""
    from feedback_pipeline.edits.fitting import corpus, fit, reviewed

    if labels and public:
        raise UserError("Give a file of reviewed labels, or --public FOLDER, but not both.")
    output = output or existing_home(home).classifier_file
    if public:
        fit.fit_shipped(corpus.build(public)).save(output)
    else:
        result = reviewed.refit(existing_home(home), labels)
        result.classifier.save(output)
        print(f"Cross-validated on {result.rows} labels: {result.before:.0%} agreed before, {result.after:.0%} after.")
    print(f"Wrote {output}.")
