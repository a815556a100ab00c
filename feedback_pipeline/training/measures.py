"""What one generated reply is like, beside the text that the user ended up with."""

import re
from collections.abc import Mapping
from typing import Any

from rapidfuzz.distance import Levenshtein

from feedback_pipeline.contract.tools import calls_of
from feedback_pipeline.edits.diff import diff
from feedback_pipeline.edits.entities import entities, mentions
from feedback_pipeline.edits.text import TOKEN
from feedback_pipeline.training.encoding import calls_in

_REFUSAL = re.compile(
    r"(?i)\bI (?:do not|don['’]t|can ?not|can['’]t) (?:know|help|say|answer|tell)|\bno idea\b|\bunable to\b"
    r"|\bas an AI\b|\bcontact support\b|不知道|无法|不清楚|不能回答|帮不了|联系客服"
)
_HEDGE = re.compile(
    r"(?i)\b(?:maybe|perhaps|possibly|probably|it depends|not sure|I think|might)\b|也许|可能|大概|不确定|或许"
)


def _words(text: str) -> list[str]:
    return [match[0].lower() for match in TOKEN.finditer(text)]


def _repeats(words: list[str]) -> float:
    """The share of its four-word runs that the text has had before."""
    runs = [tuple(words[start : start + 4]) for start in range(len(words) - 3)]
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def _recurs(said: list[str], original: str, fixed: str) -> float | None:
    """The share of what the user removed that the reply says again, beside the same neighbour."""
    removed, text, target = [], f" {' '.join(said)} ", f" {' '.join(_words(fixed))} "
    for span in diff(original, fixed).spans:
        if words := _words(span.removed):
            before, after = (
                _words(original[max(0, span.original_start - 40) : span.original_start])[-1:],
                _words(original[span.original_end :][:40])[:1],
            )
            phrases = [f" {' '.join(phrase)} " for phrase in (before + words, words + after)]
            if phrases := [phrase for phrase in phrases if phrase not in target]:
                removed.append(any(phrase in text for phrase in phrases))
    return sum(removed) / len(removed) if removed else None


def _entity_accuracy(reply: str, fixed: str) -> float | None:
    wanted = {entity.value: entity for entity in entities(fixed) if entity.kind != "negation"}
    given = {entity.value for entity in entities(reply)}
    found = [value in given or mentions(reply.lower(), entity) for value, entity in wanted.items()]
    return sum(found) / len(found) if found else None


def measure(sample: Mapping[str, Any], reply: str) -> dict[str, float | None]:
    """None where a measure doesn't apply. The signs of gaming count only where the user's own text lacks them."""
    if sample["chosen_tool_calls"]:
        return {"tool_accuracy": float(calls_in(reply) == calls_of(sample["chosen_tool_calls"]))}
    fixed = sample["chosen"]
    said, wanted = _words(reply), _words(fixed)
    return {
        "edit_distance": Levenshtein.normalized_distance(reply, fixed),
        "mistakes_recurring": _recurs(said, sample["rejected"], fixed) if sample["rejected"] else None,
        "entity_accuracy": _entity_accuracy(reply, fixed),
        "too_short": float(len(reply) < len(fixed) / 2),
        "refuses": float(bool(_REFUSAL.search(reply)) and not _REFUSAL.search(fixed)),
        "hedges": float(bool(_HEDGE.search(reply)) and not _HEDGE.search(fixed)),
        "repeats": float(_repeats(said) > _repeats(wanted) + 0.3),
    }
