"""Zendesk's ticket audits, as the `sent` messages of its agents.

An audit doesn't say who is an agent. The export's users do, and otherwise what its tickets show of each author.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from feedback_pipeline.errors import UserError
from feedback_pipeline.events.load import Doubt

Record = dict[str, Any]

_ZENDESK = "-1"  # the author of what it does itself
_NOT_TYPED = ("rule", "system", "merge", "trigger", "automation", "chat_transcript", "answer_bot")
_GUESSED = (
    "No user in the export has a comment's author, who was taken for an agent unless they wrote by e-mail. "
    "Give the users too: `include=users`, or the files of /api/v2/users."
)


def _listed(record: Record, name: str, mark: str) -> list[Record]:
    """A record is one item, which has the key `mark`, or an answer of the API's with one item or several."""
    items = record.get(f"{name}s") or [record.get(name) or record]
    return [item for item in items if isinstance(item, dict) and mark in item] if isinstance(items, list) else []


def _events(audit: Record) -> list[Record]:
    return [event for event in audit["events"] or () if isinstance(event, dict)]


def _is_automatic(via: Record) -> bool:
    ways = (via.get("channel"), (via.get("source") or {}).get("rel"))
    return any(str(way).startswith(_NOT_TYPED) for way in ways)


class _Export:
    def __init__(self, records: list[Record], notes: Counter[str]) -> None:
        audits = [audit for record in records for audit in _listed(record, "audit", "events")]
        users = [user for record in records for user in _listed(record, "user", "role")]
        if records and not audits:
            raise UserError("No record is a ticket audit, with its `events`. Export /api/v2/ticket_audits.")
        self._notes, self._roles = notes, {str(user.get("id")): user["role"] for user in users}
        self._staff: set[str] = set()
        self._requesters: set[tuple[Any, str]] = set()
        for audit in audits:
            values = {event.get("field_name"): str(event.get("value")) for event in _events(audit)}
            self._staff |= {values["assignee_id"]} if "assignee_id" in values else set()
            is_opening = any(event.get("type") == "Create" for event in _events(audit))
            if requester := values.get("requester_id", is_opening and str(audit.get("author_id"))):
                self._requesters.add((audit.get("ticket_id"), requester))

    def _is_customer(self, author: str, ticket: Any, via: Record) -> bool:
        if author in self._roles:
            return self._roles[author] not in ("agent", "admin")
        if (ticket, author) in self._requesters:
            return True
        if author not in self._staff:
            self._notes[Doubt(_GUESSED)] += 1
        return author not in self._staff and via.get("channel") == "email"

    def events_of(self, record: Record) -> Iterator[Record]:
        for audit in _listed(record, "audit", "events"):
            for event in _events(audit):
                if event.get("type") == "ChatStartedEvent":
                    self._notes["A chat is in an audit as a transcript, which isn't read."] += 1
                elif event.get("type") == "Comment":
                    yield from self._of_comment(audit, event)

    def _of_comment(self, audit: Record, comment: Record) -> Iterator[Record]:
        author, via = str(comment.get("author_id") or audit["author_id"]), comment.get("via") or audit.get("via") or {}
        if not comment["public"]:
            self._notes["A private note is no reply, and is left out."] += 1
        elif author == _ZENDESK or _is_automatic(via):
            self._notes["A comment by a trigger, a bot or a merge is no reply, and is left out."] += 1
        else:
            is_customers = self._is_customer(author, audit["ticket_id"], via)
            # A guess that the author is a customer mustn't take the place of an export that knows them for an agent.
            yield {
                "event_id": None if is_customers and author not in self._roles else f"zendesk:{comment['id']}",
                "timestamp": audit["created_at"],
                "feedback_type": "sent",
                "session_id": audit["ticket_id"],
                **({"user_role": "customer"} if is_customers else {"user_id": author, "edited": comment["body"]}),
            }


def importer(
    records: list[Record], mapping: dict[str, str], notes: Counter[str]
) -> Callable[[Record], Iterator[Record]]:
    return _Export(records, notes).events_of
