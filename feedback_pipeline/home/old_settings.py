"""Rewriting a settings file that release 0.2.0 or 0.3.0 wrote. The rest of it stays as the team has it."""

import re
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

_RETIRED = {
    "patterns": ("looseness", "stray_weeks"),
    "rules": ("max_worse",),
    "report": ("gap_users",),
    "datasets": ("general_fact_users",),
}
_RETENTION = "raw_retention_weeks"
_MISPLACED_COMMENTS = re.compile(
    r"(?m)^(?P<options>\[storage\.remote_options\]\n(?:[^\[\n].*\n|\n)*?)"
    rf"(?P<comments># Raw events are deleted.*\n(?:# {_RETENTION} =.*\n)?)"
)


def _table(parent: Any, name: str) -> dict[str, Any]:
    found = parent.get(name)
    return found if isinstance(found, dict) else {}


def upgraded(text: str) -> str:
    """Release 0.2.0 wrote the line for `raw_retention_weeks` under `[storage.remote_options]`."""
    try:
        document = tomlkit.parse(_MISPLACED_COMMENTS.sub(r"\g<comments>\n\g<options>", text))
    except TOMLKitError:
        return text  # reading it names the fault
    storage = _table(document, "storage")
    if _RETENTION in (options := _table(storage, "remote_options")):
        storage.setdefault(_RETENTION, options.pop(_RETENTION))
    for section, names in _RETIRED.items():
        for name in names:
            _table(document, section).pop(name, None)
    return tomlkit.dumps(document)
