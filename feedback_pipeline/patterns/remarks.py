"""Grouping the feedback that changes no words: tool corrections, answers to another question, and comments."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.special import softmax

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import calls_of
from feedback_pipeline.edits.asking import asked_about
from feedback_pipeline.encoders.running import Vectors, embed
from feedback_pipeline.patterns.examples import ChangeExample
from feedback_pipeline.patterns.writer import Wording, says
from feedback_pipeline.text.scripts import has_han, words_only

COMPLAINTS: dict[str, dict[str, Any]] = tomllib.loads(
    files(__package__).joinpath("complaints.toml").read_text(encoding="utf-8")
)["comments"]
MAX_COMMENTS = 1500
"""The newest distinct comments of a window, which are embedded."""

_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|「[^」]*」")
_SHARPNESS = 12  # turns cosines, which lie close together, into shares
_REACH = 0.43  # how far apart, on average, the comments of one complaint may lie
_CAUSES = {"contradiction": "reasoning", "unsupported": "misread_context", "unanswered": "misread_context"}
_CAUSES |= dict.fromkeys(("omission", "wrong"), "retrieval")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Remarks:
    """A cluster of events that make the same complaint."""

    key: str
    events: list[Row]
    examples: list[str]
    """One for each event."""
    wording: Wording
    cause: str
    tool_step: str | None = None


def gist(comment: str) -> str:
    """What a comment says, without what it quotes from the reply."""
    unquoted = " ".join(_QUOTED.sub(" ", comment).split())
    return (unquoted if words_only(unquoted) else comment.strip())[:160]


def _language(texts: Sequence[str]) -> str:
    return "zh" if 2 * sum(map(has_han, texts)) > len(texts) else "en"


def _wrong_call(event: Row) -> tuple[str, str, int]:
    """The first call that differs, as it was made and as it was wanted, and its step."""
    made, wanted = calls_of(event["original_tool_calls"]), calls_of(event["corrected_tool_calls"])
    for step, (old, new) in enumerate(zip([*made, None], [*wanted, None], strict=False), start=1):
        if old and new and old != new and old.name == new.name:
            before, after = (call.arguments if isinstance(call.arguments, dict) else {} for call in (old, new))
            differing = sorted(key for key in before | after if before.get(key) != after.get(key))
            name = f"{old.name}({', '.join(differing)})"
            return name, name, step
        if old != new:
            return old.name if old else "", new.name if new else "", step
    return "", "", 0


def _requests(events: Sequence[Row]) -> list[str]:
    return [chat.request_of(chat.messages_of(event["context"]))[:160] for event in events]


def _of_tool_calls(events: Sequence[Row]) -> Iterator[Remarks]:
    alike = defaultdict(list)
    for event in events:
        alike[_wrong_call(event)[:2]].append(event)
    for (old, new), group in alike.items():
        if not (old or new):
            continue
        if old == new:
            key = "arguments"
        elif old and new:
            key = "swapped"
        else:
            key = "needless" if old else "missing"
        wording = says(f"tool {key}", _language(_requests(group)), old=[old], new=[new])
        step = f"step {_wrong_call(group[-1])[2]}: {old or 'nothing'}"
        yield Remarks(
            f"tool {old} {new}", group, [str(ChangeExample(old, new))] * len(group), wording, "tool_use", step
        )


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6))


def _of_comments(events: Sequence[Row], encoder: str) -> Iterator[Remarks]:
    """Comments lie near each other by topic. Their likeness to each of `COMPLAINTS` brings out the complaint."""
    from sklearn.cluster import AgglomerativeClustering

    saying = defaultdict(list)
    for event in events:
        text = event["comment"] or event["suggested_prompt"] or ", ".join(event["tags"] or ()).replace("_", " ")
        saying[gist(text)].append(event)
    if not (texts := [text for text in saying if words_only(text)][-MAX_COMMENTS:]):
        return
    said = embed(encoder, texts)
    nearest = [(said @ embed(encoder, kind["like"]).T).max(axis=1) for kind in COMPLAINTS.values()]
    shares = softmax(_SHARPNESS * np.array(nearest).T, axis=1)
    vectors = np.hstack([_unit(shares), said])
    clustering = AgglomerativeClustering(None, metric="cosine", linkage="average", distance_threshold=_REACH)
    labels = clustering.fit_predict(vectors) if len(texts) > 1 else np.zeros(1)
    for rows in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        cluster = [(texts[row], event) for row in rows for event in saying[texts[row]]]
        complaint = list(COMPLAINTS)[int(shares[rows].mean(axis=0).argmax())]
        name, *rule = COMPLAINTS[complaint][_language([text for text, _ in cluster])]
        cause = _CAUSES.get(complaint, "system_prompt")
        yield Remarks(
            complaint,
            [event for _, event in cluster],
            [text for text, _ in cluster],
            Wording(name, "".join(rule)),
            cause,
        )


def remarks_of(events: Sequence[Row], encoder: str) -> Iterator[Remarks]:
    yield from _of_tool_calls([event for event in events if event["feedback_type"] == "tool_correction"])
    if astray := [event for event in events if event["off_topic"]]:
        asked = _requests(astray)
        examples = [f"A request about “{asked_about(astray) or '…'}”"] * len(astray)
        yield Remarks("off topic", astray, examples, says("off topic", _language(asked)), "misread_context")
    comments = [event for event in events if event["feedback_type"] != "tool_correction" and not event["off_topic"]]
    yield from _of_comments(comments, encoder)
