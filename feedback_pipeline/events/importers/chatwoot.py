"""Chatwoot's `message_created` webhook, as the `sent` messages of its agents."""

import hmac
from collections.abc import Iterator, Mapping
from typing import Any

Record = dict[str, Any]

SECRET_VARIABLE = "FEEDBACK_CHATWOOT_SECRET"
_TOLERANCE_SECONDS = 300


def is_signed(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> bool:
    """Chatwoot signs the time with the body, so that an old request can't be played again."""
    sent_at = headers.get("x-chatwoot-timestamp", "")
    if not (sent_at.isdecimal() and len(sent_at) < 20) or abs(now - int(sent_at)) > _TOLERANCE_SECONDS:
        return False
    wanted = "sha256=" + hmac.digest(secret.encode(), sent_at.encode() + b"." + body, "sha256").hex()
    return hmac.compare_digest(wanted.encode(), headers.get("x-chatwoot-signature", "").encode())


def _is_typed(message: Record) -> bool:
    """By an agent, in Chatwoot or in the channel's own app. Campaigns and automations send in an agent's name."""
    about = (message.get("content_attributes") or {}) | (message.get("additional_attributes") or {})
    is_agents = message.get("sender") and message["sender"].get("type", "user") == "user"
    return bool(is_agents or about.get("external_echo")) and not (
        about.get("automation_rule_id") or about.get("campaign_id")
    )


def events_of(message: Record) -> Iterator[Record]:
    """Of a customer's message only the time is kept, since it ends the reply before it."""
    if message["event"] != "message_created" or message.get("private"):
        return
    conversation = message["conversation"]
    event = {
        "event_id": f"chatwoot:{message['id']}",
        "timestamp": message["created_at"],
        "feedback_type": "sent",
        "session_id": conversation.get("display_id") or conversation["id"],
    }
    if message["message_type"] == "incoming":
        yield event | {"user_role": "customer"}
    elif message["message_type"] == "outgoing" and message.get("content") and _is_typed(message):
        yield event | {"user_id": (message.get("sender") or {}).get("id"), "edited": message["content"]}
