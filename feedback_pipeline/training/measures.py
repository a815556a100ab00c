"""What generated replies are like: whether they need the team's changes, and the signs of a model that is broken."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from rapidfuzz.distance import Levenshtein

from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.entities import entities, figures, mentions
from feedback_pipeline.edits.language import language
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.edits.roles import LineRole, Roles
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.text.words import TOKEN
from feedback_pipeline.training.team_changes import TeamChanges, request_in

Sample = Mapping[str, Any]
Measures = dict[str, float | None]

_REFUSAL = re.compile(
    r"(?i)\b(?:I|we)(?: do not| don['’]t| can ?not| can['’]t| won['’]t| will not) "
    r"(?:know|help|say|answer|tell|assist|do)"
    r"|\bno idea\b|\b(?:unable|not able|not equipped) to\b|\bas an AI\b|\bcontact support\b"
    r"|不知道|无法|不清楚|不能回答|帮不了|联系客服"
)
_HEDGE = re.compile(
    r"(?i)\b(?:maybe|perhaps|possibly|probably|it depends|not sure|I think|might)\b|也许|可能|大概|不确定|或许"
)
_REPETITIVE = 0.3
_SHORTEST = 0.1  # the quantile of the team's lengths that is never too short
_SURE_SIGNATURE = 0.8
_COMPARED_CHARS = 500


def _words(text: str) -> list[str]:
    return [match[0].lower() for match in TOKEN.finditer(text)]


def _runs(words: list[str]) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + 4]) for start in range(len(words) - 3)]


def _repetition(words: list[str]) -> float:
    """The share of its four-word runs that the text has had before."""
    return 1 - len(set(runs)) / len(runs) if (runs := _runs(words)) else 0.0


def _entity_accuracy(sample: Sample, reply: str) -> float | None:
    """Over those that the context or the editor gave. The live model's own inventions are nothing to match."""
    given, written = sample["prompt"].lower(), (sample["rejected"] or sample["chosen"]).lower()
    wanted = {
        entity.value: entity
        for entity in entities(sample["chosen"])
        if entity.kind != "negation" and (mentions(given, entity) or not mentions(written, entity))
    }
    said = {entity.value for entity in entities(reply)}
    found = [value in said or mentions(reply.lower(), entity) for value, entity in wanted.items()]
    return sum(found) / len(found) if found else None


@cache
def _roles() -> Roles:
    return classifier.load().roles


def _is_signed(reply: str) -> bool:
    *before, last = sentences(reply) or [""]
    return bool(before) and _roles().probabilities(last.strip())[LineRole.SIGNATURE] >= _SURE_SIGNATURE


def _varieties(replies: Sequence[str]) -> list[float]:
    """For each reply, its share of the distinct four-word runs in all of them: 1 if every one is its own."""
    runs = [set(_runs(words) or [tuple(words)]) for words in map(_words, replies)]
    sharing = Counter(run for reply_runs in runs for run in reply_runs)
    return [sum(1 / sharing[run] for run in reply_runs) / len(reply_runs) for reply_runs in runs]


def _relevances(samples: Sequence[Sample], replies: Sequence[str]) -> list[float]:
    """Against the request, since the team's text would favour the model that wrote it."""
    asked = sentence_vectors([request_in(sample)[-_COMPARED_CHARS:] for sample in samples])
    return list(map(float, (asked * sentence_vectors([reply[:_COMPARED_CHARS] for reply in replies])).sum(axis=1)))


def _in_other_language(samples: Sequence[Sample], replies: Sequence[str]) -> list[bool]:
    """Chinese where the team wrote English, or the other way round."""
    texts = pl.DataFrame({"sent": [sample["chosen"] for sample in samples], "said": list(replies)})
    languages = texts.select(sent=language(pl.col("sent")), said=language(pl.col("said")))
    return [set(both) == {"en", "zh"} for both in languages.iter_rows()]


def _measure(team: TeamChanges, sample: Sample, reply: str, shortest: float, other_language: bool) -> Measures:
    sent, said = sample["chosen"], _words(reply)
    known = {*_words(sample["prompt"]), *_words(sent)}
    words = [word for word in said if word[0].isalnum()]
    needed = team.needed(sample, reply)
    broken = {
        "empty": not words and any(word[0].isalnum() for word in _words(sent)),
        "other_language": other_language,
        "too_short": len(said) < min(len(_words(sent)) / 2, shortest),
        "repeats": _repetition(said) > _repetition(_words(sent)) + _REPETITIVE,
        "garbled": 2 * sum(word in known or word in team.vocabulary for word in words) < len(words)
        or "\ufffd" in reply,
    }
    signs = broken | {
        "needs_edit": bool(needed.count) or any(broken.values()),
        "mistakes_recurring": bool(needed.unwanted),
        "misplaced": bool(needed.misplaced),
        "invents": bool(set(figures(reply)) - team.figures - {*figures(sent), *figures(sample["prompt"])}),
        "refuses": bool(_REFUSAL.search(reply)),
        "hedges": bool(_HEDGE.search(reply)),
        "signs": _is_signed(reply),
    }
    return {name: float(value) for name, value in signs.items()} | {
        "changes_needed": float(needed.count),
        "edit_distance": Levenshtein.normalized_distance(reply, sent),
        "entity_accuracy": _entity_accuracy(sample, reply),
        "length": float(len(said)),
    }


def measure(team: TeamChanges, samples: Sequence[Sample], replies: Sequence[str]) -> list[Measures]:
    """One model's replies to samples whose good side is text. A measure is None where it doesn't apply."""
    if not samples:
        return []
    shortest = float(np.quantile([len(_words(sample["chosen"])) for sample in samples], _SHORTEST))
    together = _in_other_language(samples, replies), _varieties(replies), _relevances(samples, replies)
    return [
        _measure(team, sample, reply, shortest, other_language) | {"variety": variety, "relevance": relevance}
        for sample, reply, other_language, variety, relevance in zip(samples, replies, *together, strict=True)
    ]
