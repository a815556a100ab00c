"""`refit`: fitting the edit classifier again."""

from pathlib import Path
from typing import Annotated

import typer

from feedback_pipeline.cli.options import HomeOption, existing_home


def refit(
    labels: Annotated[
        Path | None, typer.Argument(help="Rows of `event_id`, `kind` and perhaps `number`. Else the audits' labels.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Where to write the classifier. Else into the home.")] = None,
    home: HomeOption = None,
) -> None:
    """Refit the edit classifier on your reviewed labels."""
    from feedback_pipeline.audit import reviews
    from feedback_pipeline.edits import refit as refitting
    from feedback_pipeline.edits.stages import beside_labels
    from feedback_pipeline.model_store import CLASSIFIER
    from feedback_pipeline.schemas import EDITS, EVENTS, LABELS

    folder = existing_home(home)
    every = beside_labels(folder.tables.scan(EVENTS), folder.tables.scan(LABELS))
    shown = folder.tables.scan(EDITS).select("content_hash", shown="changes")
    judged = reviews.read(folder.decisions).lazy().join(shown, on="content_hash")
    result = refitting.refit(every, judged, labels, folder.settings)
    if output:
        result.classifier.save(output)
    else:
        with folder.place.replacing(folder.root / CLASSIFIER) as scratch:
            result.classifier.save(scratch)

    held_out, unseen = result.held_out, result.unseen
    before, after = held_out.before / held_out.changes, held_out.after / held_out.changes
    print(f"Cross-validated on {held_out.changes} labels: {before:.0%} agreed before, {after:.0%} after.")
    if 0 < unseen.changes < held_out.changes:
        before, after = unseen.before / unseen.changes, unseen.after / unseen.changes
        print(f"On the {unseen.changes} whose change it hadn't met elsewhere: {before:.0%} before, {after:.0%} after.")
    if held_out.after < held_out.before:
        print("The refit agrees less. Delete its file to keep the shipped classifier.")
    print(f"Wrote {output or folder.root / CLASSIFIER}.")
