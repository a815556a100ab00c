"""Checking a tool correction against the request's own tools, and naming what was wrong."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jsonschema
import polars as pl
from referencing import Registry
from referencing.exceptions import Unresolvable

from feedback_pipeline.contract import chat
from feedback_pipeline.contract.tools import Call
from feedback_pipeline.masking.finds import PLACEHOLDER


def tool_error(original: list[Call], corrected: list[Call]) -> str | None:
    """wrong_tool, wrong_order or wrong_arguments; None when nothing changed."""

    def spelled(calls: list[Call]) -> list[str]:
        return [json.dumps(call, sort_keys=True) for call in calls]

    if spelled(original) == spelled(corrected):
        return None
    if Counter(call.name for call in original) != Counter(call.name for call in corrected):
        return "wrong_tool"
    return "wrong_order" if sorted(spelled(original)) == sorted(spelled(corrected)) else "wrong_arguments"


def invents(corrected: list[Call], given: str) -> bool:
    """Whether the calls need a long number, such as an order's, that the assistant was never given."""
    return any(
        number not in given for number in re.findall(r"[0-9]{5,}", chat.to_json([c.arguments for c in corrected]))
    )


def fault(corrected: list[Call], tools: list[dict[str, Any]]) -> str | None:
    """Why the corrected calls can't be taught, if they can't."""
    schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in tools}
    for call in corrected:
        if tools and call.name not in schemas:
            return "unknown_tool"
        try:
            if not isinstance(call.arguments, dict) or not _fits(call.arguments, schemas.get(call.name) or {}):
                return "invalid_arguments"
        except Exception:  # jsonschema passes on whatever a user's schema makes `re`, `urllib` or a division raise
            return "broken_tool_schema"
    return None


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[jsonschema.ValidationError]:
    """In linear time, which Python's own engine doesn't promise. A look-around can't be, and isn't checked."""
    with suppress(pl.exceptions.ComputeError):
        if isinstance(value, str) and not pl.Series([chat.storable(value)]).str.contains(pattern).item():
            yield jsonschema.ValidationError("It doesn't match the pattern.")


_Validator = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def _fits(arguments: dict[str, Any], schema: Any) -> bool:
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
        # An empty registry, or a `$ref` in a user's schema would be fetched from wherever it points.
        errors = list(_Validator(schema, registry=Registry()).iter_errors(arguments))
    except (jsonschema.SchemaError, Unresolvable, RecursionError):
        return True  # a schema that can't be applied says nothing against the call
    # Masking turns a phone number into text that no longer has the number's type or format.
    return all(isinstance(error.instance, str) and PLACEHOLDER.search(error.instance) for error in errors)
