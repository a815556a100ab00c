"""Hashes that let the rules across rows compare events without reading their text again."""

import re
from typing import Any

import polars as pl
from rapidfuzz.distance import Indel

from feedback_pipeline.contract.event import Event
from feedback_pipeline.edits.changes import Change
from feedback_pipeline.edits.context import read_context
from feedback_pipeline.edits.entities import entities
from feedback_pipeline.edits.features import EditFeatures
from feedback_pipeline.edits.kinds import Owner, Signal
from feedback_pipeline.hashing import digest
from feedback_pipeline.text.numerals import NUMERAL
from feedback_pipeline.text.scripts import without_spaces, words_only
from feedback_pipeline.text.sentences import sentences

_CASE_NUMBER = re.compile(r"[0-9]{5,}")
_INCIDENTAL = re.compile(r"[\s?!？！。，、]|[.,](?![0-9])")  # but 2+3 isn't 2*3, nor 1.5 15
_NEAR = 0.9  # the likeness from which two texts differ only in a detail such as a name
_COMPARED = 20  # a user's latest distinct versions of one change, so a flood can't make this quadratic
_MAX_PHRASES = 32
_MAX_ANSWER_CHARS = 400
_SHOWN = ("feedback_type", "context", "retrieved", "original", "original_tool_calls", "preferred")
_FEEDBACK = ("edited", "corrected_tool_calls", "suggested_prompt", "alternative")


def request_key(event: Event) -> str:
    return digest([_INCIDENTAL.sub("", (event[name] or "").casefold()) for name in ("context", "retrieved")])


def exact_key(event: Event) -> str | None:
    if all(event.get(name) is None for name in _FEEDBACK) and event["feedback_type"] != "exemplar":
        return None
    return digest([event.get(name) for name in (*_SHOWN, *_FEEDBACK)])


def sentence_keys(text: str) -> list[str]:
    parts = [_CASE_NUMBER.sub("#", without_spaces(part).lower()) for part in sentences(text)[:_MAX_PHRASES]]
    return [digest(part) for part in parts if part]


def vote_keys(event: Event, request: str) -> dict[str, str]:
    """Votes on one reply to one request settle the same point."""
    middle = 3 if event["rating_scale"] == "stars" else 0
    if event["rating"] == middle or event["original"] is None:
        return {}
    answer = "good" if event["rating"] > middle else "bad"
    return {"question_key": digest(request, event["original"]), "answer_key": answer}


def _is_phrase(text: str) -> bool:
    """Everyone edits "the" and full stops. Phrasing takes a few words, or a long one."""
    return 6 <= len(words_only(text).encode()) <= 200


def _point_keys(original: str, fixes: list[Change], request: str) -> dict[str, str]:
    """The point at issue is the reply with holes where its facts were changed, so 30 → 14, 30 → 7 and 14 → 30 meet."""
    holes = sorted((patch["start"], patch["end"]) for change in fixes for patch in change["patches"])
    starts, ends = [0, *(end for _, end in holes)], [*(start for start, _ in holes), len(original)]
    kept = (NUMERAL.sub("", words_only(original[a:b])) for a, b in zip(starts, ends, strict=True))
    if not (holed := [part for part in kept if part]):
        return {}
    added = " , ".join(change["added"][:_MAX_ANSWER_CHARS] for change in fixes)
    # People put one correction in many ways. Only their values, or a word or two, can be said to disagree.
    answer: list[str] | str = sorted({entity.value for entity in entities(f"x {added}")})
    if not answer:
        answer = words_only(added) if len(added.encode()) < 20 else ""
    return {"question_key": digest(request, holed), "answer_key": digest(answer)}


def edit_keys(whole: EditFeatures, original: str, changes: list[Change], request: str) -> dict[str, Any]:
    """From the team's changes alone, which `whole` has read."""
    team = [change for change in changes if change["owner"] == Owner.TEAM]
    removed = (change["removed"].lower() for change in team)
    fixes = [change for change in team if change["signal"] == Signal.HARD_ERROR or change["source_verdict"]]
    return {
        "sentence_keys": sentence_keys(whole.written),
        "removed_phrases": [phrase for phrase in dict.fromkeys(removed) if _is_phrase(phrase)],
        "change_key": digest([change["change_key"] for change in team]),
    } | (_point_keys(original, fixes, request) if fixes else {})


def near_keys(events: pl.LazyFrame) -> pl.DataFrame:
    """One `near_key` for a user's repeats of one `change_key`, on nearly the same reply to nearly the same request.

    A change that its user made once has none.
    """
    group = pl.struct("agent_id", "user_id", "change_key")
    edits = events.drop_nulls("change_key")
    repeated = edits.filter(group.is_duplicated()).select("content_hash").collect().to_series()
    columns = ["content_hash", "agent_id", "user_id", "change_key", "context", "retrieved", "original"]
    repeats = edits.select(columns).filter(pl.col("content_hash").is_in(repeated.implode())).collect()
    earlier: dict[tuple[str, ...], list[tuple[str, str, str]]] = {}
    found = []
    for agent, user, change_key, context, retrieved, original in repeats.drop("content_hash").iter_rows():
        request, reply = words_only(read_context(context, retrieved).text[-2000:]), words_only(original[:2000])
        seen = earlier.setdefault((agent, user, change_key), [])
        key = next((key for asked, said, key in seen if _is_near(request, asked) and _is_near(reply, said)), None)
        if key is None:
            key = digest(change_key, request, reply)
            seen.append((request, reply, key))
            del seen[:-_COMPARED]
        found.append(key)
    return repeats.select("content_hash", near_key=pl.Series(found, dtype=pl.String))


def _is_near(one: str, other: str) -> bool:
    return Indel.normalized_similarity(one, other, score_cutoff=_NEAR) > 0
