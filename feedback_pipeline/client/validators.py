"""Checks of a reply. One that fails becomes feedback, with the check's name as its tag.

A check is any function of the reply's text. It passes by returning None or True, and fails by returning False or
a message. `field` names a key of a JSON reply, with dots between levels.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

Validator = Callable[[str], str | bool | None]

_NOTHING = object()


def _value(reply: str, field: str | None) -> Any:
    if field is None:
        return reply.strip()
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        value = json.loads(reply)
        for key in field.split("."):
            value = value[int(key) if isinstance(value, list) else key]
        return value
    return _NOTHING


def required_fields(*fields: str) -> Validator:
    def required_fields(reply: str) -> str | None:
        missing = [field for field in fields if _value(reply, field) in (_NOTHING, None, "")]
        return f"The reply is missing {', '.join(missing)}." if missing else None

    return required_fields


def date_format(field: str | None = None, pattern: str = "%Y-%m-%d") -> Validator:
    def date_format(reply: str) -> str | None:
        with suppress(ValueError, TypeError):
            # strptime alone takes 2026-1-5 for %Y-%m-%d.
            if datetime.strptime(value := _value(reply, field), pattern).strftime(pattern) == value or "%z" in pattern:  # noqa: DTZ007
                return None
        return f"{field or 'The reply'} isn't a date in the format {pattern}."

    return date_format


def number_range(field: str | None = None, low: float = float("-inf"), high: float = float("inf")) -> Validator:
    def number_range(reply: str) -> str | None:
        with suppress(ValueError, TypeError, OverflowError):
            if not isinstance(value := _value(reply, field), bool) and low <= float(value) <= high:
                return None
        return f"{field or 'The reply'} isn't a number from {low:g} to {high:g}."

    return number_range


def json_schema(schema: dict[str, Any]) -> Validator:
    import jsonschema
    from referencing import Registry

    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    checker = kind(schema, registry=Registry())  # an empty registry fetches no $ref

    def json_schema(reply: str) -> str | None:
        try:
            error = jsonschema.exceptions.best_match(checker.iter_errors(json.loads(reply)))
        except (ValueError, RecursionError):
            return "The reply isn't JSON."
        return error and f"The reply breaks its schema's `{error.validator}` at {error.json_path}."

    return json_schema
