"""From a row as a team wrote it to an event with the contract's names and types."""

import hashlib
import json
import math
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any, cast

import orjson

from feedback_pipeline.contract import event as contract
from feedback_pipeline.contract.event import Event
from feedback_pipeline.events import conversations, fields, ratings, times, usage
from feedback_pipeline.events.fields import BadRow
from feedback_pipeline.events.options import DateOrder, contract_name
from feedback_pipeline.schemas import CONTRACT

IDENTIFYING = (("event_id",), ("message_id",), ("session_id",), ("user_id", "context", "original"))
"""With any of these groups, an event is the same event whatever becomes of the team's own columns, such as a status."""

_REPLIES = ("original", "edited", "alternative")
_NOT_TEXT = {"dwell_ms", "rating", "submitted", "private"}
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(CONTRACT, fields.identifier),
    **dict.fromkeys((*_REPLIES, "comment", "suggested_prompt"), fields.text),
    "original_tool_calls": fields.tool_calls,
    "corrected_tool_calls": fields.corrected_calls,
    **dict.fromkeys(("tags", "rule_ids"), fields.texts),
    "context": lambda turns: turns,  # `normalise` reads it first, since its images don't count against the limit
    "tools": fields.tool_list,
    "retrieved": fields.passages,
    "edit_ops": fields.edit_ops,
    **dict.fromkeys(("submitted", "private"), fields.flag),
    "dwell_ms": fields.milliseconds,
}


def _about(column: str, reason: str, kind: type[BadRow] = BadRow) -> BadRow:
    error = kind(reason)
    error.field = column
    return error


def _filled(row: dict[str, Any]) -> dict[str, Any]:
    """An empty reply is a reply: the user may have deleted everything."""
    return {
        name: value
        for name, value in row.items()
        if (
            (value and not value.isspace()) or contract_name(name) in _REPLIES
            if isinstance(value, str)
            else value is not None and not (isinstance(value, float) and math.isnan(value))
        )
    }


def _sorted_out(row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The contract's columns, and the rest. A column's own name wins over another that means the same."""
    if (row := _filled(row)).keys() <= CONTRACT.keys():
        return row, {}
    pairs = list(row.items())
    for name, value in row.items():
        if contract_name(name) == "feedback_data":
            pairs.remove((name, value))
            try:
                pairs += _filled(fields.single_object(value)).items()
            except BadRow as error:
                raise _about("feedback_data", f"feedback_data {error}") from None
    known: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for name, value in sorted(pairs, key=lambda pair: (pair[0] not in CONTRACT, pair[0])):
        column = contract_name(name)
        if column not in CONTRACT or column is None or known.setdefault(column, value) != value:
            extra[name if name not in extra else f"feedback_data.{name}"] = value
    return known, extra


def _read(column: str, value: Any, zone: tzinfo, order: DateOrder | None) -> Any:
    if column == "timestamp":
        return times.timestamp(value, zone, order)
    if choices := contract.CHOICES.get(column):
        choice = fields.word(value).replace("utf_16", "utf16")
        if choice not in choices:
            raise BadRow(f"must be one of {', '.join(choices)}")
        return choice
    limit = contract.MAX_REPLY_CHARS if column in _REPLIES else contract.MAX_FIELD_CHARS
    # Far past the limit, a text isn't worth parsing. JSON's escapes make it six times longer at most.
    result = value if isinstance(value, str) and len(value) > 8 * limit else _READERS[column](value)
    if result is not None and len(result if isinstance(result, str) else str(result)) > limit:
        raise BadRow(f"is longer than {limit:,} characters")
    return result


def normalise(
    row: dict[str, Any], zone: tzinfo, order: DateOrder | None = None, now: datetime | None = None
) -> Event | None:
    """The event, with only its filled columns; None for an empty row. Raises `BadRow`.

    Only the collector passes `now`, which stands in for a missing time.
    """
    known, extra = _sorted_out(row)
    reported = {"usage": extra.pop("usage")} if isinstance(extra.get("usage"), usage.Reported) else {}
    for column in _NOT_TEXT & known.keys():
        if fields.is_missing(known[column]):
            del known[column]
    if not extra and not any(value != "" for value in known.values()):
        return None
    if "timestamp" not in known and now is None:
        raise _about("timestamp", "timestamp is missing")
    event: dict[str, Any] = {"timestamp": now}
    column, logged = "context", None
    try:
        if column in known:
            known = known | {column: (context := conversations.read_context(known[column])).turns}
            logged = context.as_logged
        for column, value in known.items():
            if column != "rating" and (result := _read(column, value, zone, order)) is not None:
                event[column] = result
        if (column := "rating") in known:
            event["rating"], scale = ratings.read(known["rating"], event.get("rating_scale"))
            event |= {"rating_scale": scale} if scale else {}
        if extra:
            column = "a column outside the contract"
            event["extra"] = fields.json_text(dict(sorted(extra.items())))
            if len(event["extra"]) > contract.MAX_FIELD_CHARS:
                raise BadRow(f"takes the row's other columns past {contract.MAX_FIELD_CHARS:,} characters")
    except BadRow as error:
        raise _about(column, f"{column} {error}", type(error)) from None

    kind = contract.feedback_type_of(event)
    for group in contract.REQUIRED.get(kind, ()):
        if not any(name in event for name in group):
            raise _about(group[0], f"a {kind} event needs {' or '.join(group)}")
    if kind == contract.FeedbackType.SENT:
        event["feedback_type"] = str(kind)
        for public in (value for name, value in extra.items() if fields.word(name) in ("public", "is_public")):
            event.setdefault("private", not _read("private", public, zone, order))
    # The hash covers what an earlier release read, so that a stored row is still a duplicate of itself.
    hashed = event | {n: v.as_logged for n in _REPLIES if isinstance(v := known.get(n), conversations.Reread)}
    hashed |= ({"context": logged} if logged else {}) | ({"rating": -1.0} if event.get("rating") == 0 else {})
    is_identified = any(all(name in event for name in names) for names in IDENTIFYING)
    unhashed = hashed.pop("extra", None) if is_identified else None
    try:
        content, _ = orjson.dumps(hashed, option=orjson.OPT_SORT_KEYS), orjson.dumps(unhashed)
    except orjson.JSONEncodeError:
        raise BadRow("the row holds half of a UTF-16 surrogate pair, which isn't text") from None
    event["content_hash"] = hashlib.sha256(content).hexdigest()[:32]
    event.setdefault("event_id", event["content_hash"])
    return cast(Event, _with_usage(event, extra, reported) if extra or reported else event)


def _with_usage(event: dict[str, Any], extra: dict[str, Any], reported: dict[str, Any]) -> dict[str, Any]:
    """A value under the contract's own name leaves `extra`. Under another, it is still the team's column too."""
    if not (found := usage.read(reported | extra)):
        return event
    teams_columns = json.loads(event.pop("extra", "{}"))
    rest = {name: value for name, value in teams_columns.items() if name.lower() not in usage.read({name: value})}
    return event | found | ({"extra": fields.json_text(rest)} if rest else {})
