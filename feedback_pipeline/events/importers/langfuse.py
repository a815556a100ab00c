"""Langfuse's scores, with the observations or traces that they are about.

A score and its text meet through `message_id`, so the two can also be ingested at different times.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from feedback_pipeline.events import fields, usage
from feedback_pipeline.events.conversations import LoggedContext, LoggedReply
from feedback_pipeline.events.importers import traced

Record = dict[str, Any]


def _camel(record: Record) -> Record:
    """Bulk exports spell their keys in snake case."""
    return {re.sub(r"_(\w)", lambda match: match[1].upper(), key): value for key, value in record.items()}


def _parts(record: Record) -> list[Record]:
    """A single-trace export nests its observations and scores, and only its trace names the user and session."""
    trace = _camel(record["trace"] if isinstance(record.get("trace"), dict) else record)
    nested = [x for key in ("observations", "scores", "corrections") for x in record.get(key) or trace.get(key) or []]
    parts = [_camel(part) for part in nested if isinstance(part, dict)]
    return [
        trace,
        *(part | {key: part.get(key) or trace.get(key) for key in ("userId", "sessionId")} for part in parts),
    ]


def missing_pages(pages: list[Record]) -> list[str]:
    """Each list in Langfuse's API comes in pages, and each page says whether another follows."""
    kinds: defaultdict[str, list[Record]] = defaultdict(list)
    for page in pages:
        if page.get("data") and isinstance(page.get("meta"), dict):
            first = _camel(page["data"][0])
            kinds["scores" if _is_score(first) else "observations" if "traceId" in first else "traces"].append(
                page["meta"]
            )
    notes = []
    for kind, metas in kinds.items():
        total = max((meta["totalPages"] for meta in metas if isinstance(meta.get("totalPages"), int)), default=0)
        if all(meta.get("cursor") for meta in metas):
            notes.append(
                f"These {kind} aren't the whole export: the last page has a `cursor`. Fetch the pages after it."
            )
        elif (seen := len({str(meta.get("page")) for meta in metas})) < total:
            notes.append(f"These {kind} aren't the whole export: they are {seen} of {total} pages. Fetch the rest.")
    return notes


def _usage(part: Record) -> usage.Reported:
    tokens, costs = (traced.decoded(part.get(name)) for name in ("usageDetails", "costDetails"))
    tokens, costs = (value if isinstance(value, dict) else {} for value in (tokens or part.get("usage"), costs))
    apart = [count for name, count in tokens.items() if "input" in name and "cache" in name]
    if usage.with_parts(tokens.get("input"), [tokens.get("output")]) == tokens.get("total"):  # `input` has them
        apart = []
    return usage.Reported(
        model=part.get("providedModelName") or part.get("model"),
        input_tokens=usage.with_parts(tokens.get("input"), apart),
        output_tokens=tokens.get("output"),
        cost=costs.get("total", part.get("totalCost", part.get("calculatedTotalCost"))),
    )


def _is_score(part: Record) -> bool:
    return "dataType" in part


def _subject(score: Record) -> str | None:
    """An observation's id is unique only within its trace."""
    subject = score.get("subject") or {}
    trace, observation = score.get("traceId"), score.get("observationId")
    if subject.get("kind") in ("trace", "observation"):
        is_trace = subject["kind"] == "trace"
        trace, observation = (subject["id"], None) if is_trace else (subject.get("traceId"), subject["id"])
    return ":".join(filter(None, (trace, observation))) if trace else None


def _names(part: Record) -> list[str]:
    """What a score may call this trace or observation. A trace's text is its root observation's."""
    if "traceId" not in part:
        return [part["id"]]
    is_root = part.get("isRootObservation") or not part.get("parentObservationId")
    name = f"{part['traceId']}:{part['id']}"
    return [name, part["traceId"]] if is_root else [name]


class _Export:
    def __init__(self, records: list[Record], mapping: dict[str, str], notes: Counter[str]) -> None:
        self._mapping, self._notes = mapping, notes
        parts: list[Record] = []
        for record in records:
            with suppress(AttributeError, TypeError):  # it is rejected when its turn comes
                parts += [part for part in _parts(record) if isinstance(part.get("id"), str)]
        scores = [part for part in parts if _is_score(part) and isinstance(part.get("subject") or {}, dict)]
        self._scored = {_subject(score) for score in scores}
        texts = [part for part in parts if not _is_score(part) and part.get("output") is not None]
        self._texts = {name: part for part in sorted(texts, key=lambda p: "traceId" not in p) for name in _names(part)}
        self._generated = {part.get("traceId") for part in texts if part.get("type") == "GENERATION"}
        # Vercel's SDK wraps a model's calls in one more generation, which repeats the last one's output.
        self._wrappers = {
            f"{part.get('traceId')}:{part.get('parentObservationId')}"
            for part in texts
            if part.get("type") == "GENERATION"
        }
        corrections = sorted(
            (s for s in scores if s["dataType"] == "CORRECTION"), key=lambda s: str(s.get("timestamp"))
        )
        self._newest = {_subject(score): score["id"] for score in corrections}
        if not corrections:
            notes["There are no corrections. Bulk and v1 score exports leave them out: use the v3 scores API."] = len(
                scores
            )

    def events_of(self, record: Record) -> Iterator[Record]:
        for part in _parts(record):
            yield from self._of_score(part) if _is_score(part) else self._of_reply(part)

    def _of_reply(self, part: Record) -> Iterator[Record]:
        if part.get("output") is None:
            self._notes["An observation or trace has no output. Export them with the `io` fields."] += 1
            return
        names = [name for name in _names(part) if self._texts[name] == part]
        is_reply = part.get("type") == "GENERATION" or ("traceId" not in part and part["id"] not in self._generated)
        is_reply &= self._wrappers.isdisjoint(names)
        for name in [name for name in names if name in self._scored] or names[: int(is_reply)]:
            yield {
                "event_id": f"langfuse:{name}",
                "timestamp": part.get("endTime") or part.get("startTime") or part.get("timestamp"),
                "feedback_type": "shown",
                "message_id": name,
                "user_id": part.get("userId"),
                "session_id": part.get("sessionId"),
                "model_version": part.get("providedModelName") or part.get("model"),
                **self._texts_of(part),
                "usage": _usage(part),
            }

    def _texts_of(self, part: Record) -> Record:
        texts = traced.texts_of(part.get("input"), part["output"], part.get("metadata"), part.get("modelParameters"))
        if isinstance(texts["context"], LoggedContext) and texts["context"].turns is None:
            self._notes["A reply follows turns that only its provider has, so it makes no training sample."] += 1
        if any(
            isinstance(texts[name], str) and texts[name].startswith(("{", "[{")) for name in ("context", "original")
        ):
            self._notes["An input or output is no conversation that we know, and is kept as JSON text."] += 1
        return texts

    def _of_score(self, score: Record) -> Iterator[Record]:
        if (subject := _subject(score)) is None:
            self._notes["A score names no trace or observation. Export v3 scores with `fields=subject`."] += 1
            return
        value = score.get("longStringValue") or score.get("stringValue") or score.get("value")
        if said := self._said(score, subject, value):
            if subject not in self._texts:
                self._notes["A score's reply isn't in the export. It makes no pair until that is ingested too."] += 1
            yield said | {
                "event_id": f"langfuse:{score['id']}",
                "timestamp": score.get("timestamp"),
                "message_id": subject,
                "user_id": score.get("authorUserId"),
                "source": "judge" if score.get("source") == "EVAL" else "human",
            }

    def _said(self, score: Record, subject: str, value: Any) -> Record:
        said = {"comment": score["comment"]} if score.get("comment") else {}
        if score["dataType"] != "CORRECTION":
            if column := self._mapping.get(fields.word(score["name"])):
                is_no = column == "rating" and score["dataType"] == "BOOLEAN" and value in (0, "0")
                return said | {column: "no" if is_no else value}  # beside another score's -1, a 0 would be neutral
            self._notes["A score's scale is your own, so it is left out. Pass --map NAME=rating, tags or comment."] += 1
            return said
        if not isinstance(value, str):
            self._notes["A correction has no text: its 0 is a placeholder."] += 1
        elif self._newest[subject] != score["id"]:
            self._notes["A correction has a newer one, which is taken in its place."] += 1
        elif not ((corrected := traced.reply_of(value)).text.strip() or corrected.calls):
            self._notes["A correction is empty, which means that there is none."] += 1
        elif change := self._change(subject, corrected):
            return said | change
        else:
            self._notes["A correction changes nothing, and is left out."] += 1
        return {}

    def _change(self, subject: str, corrected: LoggedReply) -> Record:
        original = traced.reply_of(self._texts[subject]["output"]) if subject in self._texts else None
        if corrected.calls != (original.calls if original else []):
            calls = {"corrected_tool_calls": [call.as_openai() for call in corrected.calls]}
            return calls | {"feedback_type": "tool_correction", "edited": corrected.text or None}
        return {} if original and original.text == corrected.text else {"edited": corrected.text}


def importer(
    records: list[Record], mapping: dict[str, str], notes: Counter[str]
) -> Callable[[Record], Iterator[Record]]:
    return _Export(records, mapping, notes).events_of
