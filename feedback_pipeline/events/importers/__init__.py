"""Other tools' exports as events. Each importer notes what its export lacks, and invents nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.importers import gradio, label_studio, langfuse, open_webui, zendesk
from feedback_pipeline.events.load import Doubt, Source
from feedback_pipeline.events.options import Options
from feedback_pipeline.events.readers import read_rows
from feedback_pipeline.events.sheets import Rows

Record = dict[str, Any]
# Given the whole export, the team's --map and a tally of notes: the function that turns one record into events.
Importer = Callable[[list[Record], dict[str, str], Counter[str]], Callable[[Record], Iterator[Record]]]

IMPORTERS: dict[str, Importer] = {
    "open-webui": open_webui.importer,
    "langfuse": langfuse.importer,
    "label-studio": label_studio.importer,
    "gradio": gradio.importer,
    "zendesk": zendesk.importer,
}


def export_source(tool: str, paths: list[Path], options: Options) -> Source:
    """The files are one export: Langfuse's scores and their texts come in separate ones."""
    name = (
        tool.strip().lower().replace("_", "-").replace("openwebui", "open-webui").replace("labelstudio", "label-studio")
    )
    if name not in IMPORTERS:
        raise UserError(f"--from must be one of {', '.join(IMPORTERS)}.")
    tallies: list[Counter[str]] = [Counter()]

    def rows() -> Rows:
        notes = tallies.pop() if tallies else Counter[str]()  # a second look at the export notes nothing twice
        pages: list[Record] = []
        read = [row for path in paths for row in read_rows(path, Options(encoding=options.encoding), pages)]
        notes.update(map(Doubt, langfuse.missing_pages(pages) if name == "langfuse" else ()))
        events_of = IMPORTERS[name]([row for _, row in read if isinstance(row, dict)], options.mapping, notes)
        for number, row in read:
            try:
                events = [row] if isinstance(row, BadRow) else list(events_of(row))
            except BadRow as error:
                events = [BadRow(f"the record {error}")]
            except (AttributeError, LookupError, TypeError, ValueError):
                events = [BadRow(f"the record isn't shaped like one of a {name} export")]
            yield from ((number, event) for event in events)

    title = f"{paths[0].name} and {len(paths) - 1} more" if len(paths) > 1 else paths[0].name
    return Source(title, paths, replace(options, mapping={}), rows, notes=tallies[0], variant=[name, options.mapping])
