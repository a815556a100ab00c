"""A gap in words, for an alert, the command line and the report."""

import re
from collections.abc import Mapping
from typing import Any

_QUOTED_CHARS = 200


def _quoted(text: str) -> str:
    return f"“{text}”" if len(text) <= _QUOTED_CHARS else f"“{text[:_QUOTED_CHARS]}…”"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {re.sub('y$', 'ie', noun)}s"


def title(gap: Mapping[str, Any]) -> str:
    source = "The system prompt" if gap["source"] == "system_prompt" else gap["source"]
    if gap["kind"] == "outdated":
        return f"{source} is out of date"
    return f"{source} lacks a fact" if source else "No source has this"


def announcement(gap: Mapping[str, Any]) -> str:
    said = f"It says {_quoted(gap['says'])} It should say" if gap["says"] else "Editors write"
    support = f"{counted(gap['users'], 'editor')}, {counted(gap['edits'], 'edit')}"
    return f"{title(gap)} ({support}). {said} {_quoted(gap['should_say'])}"
