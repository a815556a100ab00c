"""Open WebUI's feedback export: one record for each vote, with a snapshot of its chat."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from html import unescape
from typing import Any

from feedback_pipeline.events import conversations, usage

Record = dict[str, Any]

_DOWN_REASONS = (
    *("dont_like_the_style", "too_verbose", "not_helpful", "not_factually_correct", "being_lazy"),
    *("didnt_fully_follow_instructions", "refused_when_it_shouldnt_have"),
)
_BLOCK = re.compile(
    r'<details\s+type="(reasoning|code_interpreter|tool_calls)"([^<>]*)>(.*?)(?:</details>\s*|\Z)', re.DOTALL
)
_WORST_UP_SCORE = 6  # of 10


def _shown(content: str | None) -> str | None:
    """Without the folded blocks of reasoning and tool use."""
    return _BLOCK.sub("", content).strip() if content and _BLOCK.search(content) else content


def _text(message: Record) -> str | None:
    items = [item for item in message.get("output") or [] if item.get("type") == "message"]
    parts = ["".join(part.get("text") or "" for part in item.get("content") or []) for item in items]
    return _shown("\n".join(parts) if parts else message.get("content"))


def _tool_use(message: Record) -> list[conversations.Turn]:
    """The calls behind a reply and their results: its structured output has them, or else its folded blocks."""
    items = [item for item in message.get("output") or [] if item.get("type", "").startswith("function_call")]
    for block in _BLOCK.finditer("" if items else message.get("originalContent") or message.get("content") or ""):
        given = {name: unescape(value) for name, value in re.findall(r'\b(\w+)="([^"]*)"', block[2])}
        if block[1] == "tool_calls" and given.get("name"):
            result = given.get("result") or unescape(block[3].rpartition("</summary>")[2].strip())
            items.append(given | {"type": "function_call", "result": result})
    return conversations.turns_of(items)


def _request(message: Record) -> str | None:
    """With a marker for each attachment, where there are no words."""
    kinds = ("image" if file.get("type") == "image" else "file" for file in message.get("files") or [])
    return _text(message) or "\n".join(f"[{kind}]" for kind in kinds) or message.get("content")


def _context(chat: Record, messages: dict[str, Record], reply: Record) -> list[Any]:
    """The reply's own branch. The snapshot has others too, and later turns."""
    turns: dict[str, Record] = {}
    message = reply
    while (parent := message.get("parentId")) in messages and parent not in turns:
        message = messages[parent]
        turns[parent] = {"role": message["role"], "content": _request(message)}
    system = (chat.get("params") or {}).get("system") or chat.get("system")
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *reversed(turns.values()), *_tool_use(reply)]


def _passages(reply: Record) -> list[Record]:
    """Each source has its chunks under `document`, and their `metadata` in step."""
    passages = []
    for source in reply.get("sources") or reply.get("citations") or []:
        about, origin = source.get("metadata") or [], source.get("source") or {}
        for at, text in enumerate(source.get("document") or []):
            metadata = (about[at] if at < len(about) else None) or {}
            name = metadata.get("name") or metadata.get("title") or metadata.get("source") or origin.get("name")
            passages.append(({"title": name} if name else {}) | {"text": text})
    return passages


def _rating(data: Record, vote: str | None, notes: Counter[str]) -> Record:
    score = (data.get("details") or {}).get("rating")
    if vote and isinstance(score, int | float) and (score >= _WORST_UP_SCORE) != (vote == "up"):
        notes["A vote contradicts its own score out of 10, so it is set aside as `ambiguous_rating`."] += 1
        return {"rating": vote, "rating_scale": "ambiguous"}
    return {"rating": vote}


def _event(record: Record, notes: Counter[str]) -> Record:
    data, meta = record.get("data") or {}, record.get("meta") or {}
    chat = ((record.get("snapshot") or {}).get("chat") or {}).get("chat") or {}
    messages = (chat.get("history") or {}).get("messages") or {}
    vote = {"1": "up", "-1": "down"}.get(str(data.get("rating")))
    event = {
        "event_id": f"open-webui:{record['id']}",
        "timestamp": record.get("updated_at") or record.get("created_at"),
        "user_id": record.get("user_id"),
        "session_id": meta.get("chat_id"),
        "message_id": meta.get("message_id") and f"{meta.get('chat_id')}:{meta['message_id']}",
        "model_version": data.get("model_id") or meta.get("model_id"),
        "comment": data.get("comment"),
        # Older versions keep a down vote's reason after the vote is flipped.
        "tags": [data["reason"]] if data.get("reason") in _DOWN_REASONS and vote != "up" else None,
        "topic_tags": data.get("tags") or None,  # a model may have written these
    }
    if (reply := messages.get(meta.get("message_id"))) is None:
        notes["The snapshot lacks the rated reply, so the vote has no text."] += 1
        return event | _rating(data, vote, notes)
    counted = reply.get("usage") if isinstance(reply.get("usage"), dict) else {}
    event["usage"] = usage.Reported(counted, model=event["model_version"])
    event |= {"context": _context(chat, messages, reply), "retrieved": _passages(reply) or None}
    shown = _shown(reply.get("originalContent"))
    if shown is not None and shown != _text(reply):
        notes["An edited reply's vote may be about either text, so it is kept only as `unplaced_vote`."] += bool(vote)
        notes["A reply that was edited twice has its first edit as the original: the export can't show which."] += 1
        return event | {"original": shown, "edited": _text(reply), "unplaced_vote": vote}
    if reply.get("output"):
        notes["A structured reply loses the model's text when edited, so it gives a vote and no pair."] += 1
    return event | {"original": _text(reply)} | _rating(data, vote, notes)


def importer(
    records: list[Record], mapping: dict[str, str], notes: Counter[str]
) -> Callable[[Record], Iterator[Record]]:
    notes["The export has only rated replies: no edit rate, no unrated edits, and no edits saved as a copy."] = len(
        records
    )

    def events_of(record: Record) -> Iterator[Record]:
        if "snapshot" not in record and "data" not in record:
            raise ValueError
        yield _event(record, notes)

    return events_of
