"""Label Studio's JSON export: tasks, each with its data and its annotations.

A project names its own fields, so --map may name a key of the data or a control. Without it, the one text area
is taken for the edit, and the data that it points at for the reply.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import fields
from feedback_pipeline.events.options import Options

Record = dict[str, Any]

_BY_TYPE = {"textarea": "edited", "rating": "rating", "choices": "tags"}


def _value(result: Record) -> Any:
    value = result["value"]
    if result["type"] == "textarea":
        return value["text"] if isinstance(value["text"], str) else "\n".join(value["text"])
    if result["type"] == "choices":
        return [choice if isinstance(choice, str) else "/".join(choice) for choice in value["choices"]]
    return value.get("rating")


def _columns(records: list[Record], options: Options) -> dict[str, str]:
    """The column that each control fills."""
    controls: dict[str, str] = {}
    for record in records:
        with suppress(AttributeError, KeyError, TypeError):  # it is rejected when its turn comes
            controls |= {
                r["from_name"]: r["type"] for a in record["annotations"] for r in a["result"] if "from_name" in r
            }
    columns = {name: column for name in controls if (column := options.column(name))}
    for kind, column in _BY_TYPE.items():
        names = [name for name in controls if controls[name] == kind and name not in columns]
        if column not in columns.values() and len(names) > 1 and kind != "choices":
            raise UserError(f"The project has several {kind} controls ({', '.join(names)}). Pass --map NAME={column}.")
        if column not in columns.values():
            columns |= dict.fromkeys(names, column)
    return columns


def _event(task: Record, annotation: Record, columns: dict[str, str], options: Options, notes: Counter[str]) -> Record:
    data, author = task["data"], annotation.get("completed_by")
    event = {column: value for name, value in data.items() if (column := options.column(name))}
    rest = {name: value for name, value in data.items() if not options.column(name)}
    for result in annotation["result"]:
        if result.get("type") not in _BY_TYPE or (column := columns.get(result["from_name"])) is None:
            notes["A result's meaning is in the labelling config, which the export lacks, so it is left out."] += 1
            continue
        event[column] = (
            event.get("tags", []) + _value(result)
            if result["type"] == "choices" and column == "tags"
            else _value(result)
        )
        if "original" not in event and result.get("to_name") in rest:
            event["original"] = rest.pop(result["to_name"])
    texts = [name for name, value in rest.items() if isinstance(value, str | list)]
    if "context" not in event and len(texts) == 1 and "original" in event:
        event["context"] = rest.pop(texts[0])
    for needed in ("context", "original"):
        notes[f"A task has no {needed}, so it makes no pair. Pass --map KEY={needed}."] += needed not in event
    notes["Ratings are read as out of 5: their maximum is in the labelling config."] += "rating" in event
    notes["Times are those of the labelling, not of the chat."] += "timestamp" not in event
    return (
        {f"data.{name}": value for name, value in rest.items()}
        | {"timestamp": annotation.get("updated_at") or annotation.get("created_at")}
        | {"message_id": f"label-studio:{task.get('project')}:{task['id']}"}
        | ({"rating_scale": "stars"} if "rating" in event else {})
        | event
        | {
            "event_id": f"label-studio:{task.get('project')}:{task['id']}:{fields.text(annotation['id'])}",
            "user_id": author
            and f"label-studio:{author.get('id', author.get('email')) if isinstance(author, dict) else author}",
        }
    )


def importer(
    records: list[Record], mapping: dict[str, str], notes: Counter[str]
) -> Callable[[Record], Iterator[Record]]:
    if records and not any("annotations" in record for record in records):
        raise UserError("No task has `annotations`. Export from Label Studio as JSON, not JSON_MIN.")
    options = Options(mapping=mapping)
    columns = _columns(records, options)

    def events_of(task: Record) -> Iterator[Record]:
        notes["Predictions and drafts aren't people's feedback, and are left out."] += bool(
            task.get("predictions") or task.get("drafts")
        )
        for annotation in task["annotations"]:
            if annotation.get("was_cancelled") or not annotation["result"]:
                notes["An annotation was skipped or is empty, and is left out."] += 1
            else:
                yield _event(task, annotation, columns, options, notes)

    return events_of
