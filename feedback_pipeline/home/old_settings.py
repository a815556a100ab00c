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
# The file lists every setting, so it has these unless the team changed them. Today's defaults are better.
_OLD_DEFAULTS: dict[str, dict[str, float]] = {
    "training": {
        "max_length": 1024,
        "batch_size": 4,
        "checkpoint_steps": 20,
        "dpo_learning_rate": 5e-5,
        "ppo_learning_rate": 5e-5,
    },
    "evaluation": {"max_new_tokens": 128},
    "rules": {"replay_requests": 12},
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
    for section, defaults in _OLD_DEFAULTS.items():
        for name, value in defaults.items():
            if _table(document, section).get(name) == value:
                del document[section][name]
    return tomlkit.dumps(document)
