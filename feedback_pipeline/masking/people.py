"""The names that an event's own columns give, so that they can be masked without a model, and who its customer is."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.events import fields
from feedback_pipeline.events.customers import ADDRESS
from feedback_pipeline.frames import update_rows
from feedback_pipeline.hashing import pseudonym

_MAX_NAME_CHARS = 80
_HAN = re.compile(r"[\u4e00-\u9fff·]{2,8}")
_TITLES_ZH = ("先生", "女士", "小姐", "老师", "经理", "总")
_NO_NAME = re.compile(
    r"(?i)mrs?|ms|dr|prof|jr|sr|van|von|de|der|la|the|unknown|anonymous|guest|none|null|nan|n/?a|unassigned"
    r"|customer|user|visitor|agent|support|team|service|admin|system|匿名|游客|客户|用户|客服|未知"
)
# Names that are everyday words too, and can start a sentence as either.
_ALSO_WORDS = re.compile(
    r"Will|May|Mark|Bill|Grant|Hope|Chase|Page|Price|Long|Young|Best|Day|Love|Rich|Rose|Drew|Art|Sue|Pat|Ray|Case|Cash"
    r"|Park|Post|Read|Ring|Call|Good|New|Small|Black|White|Green|Brown|April|June|August|He|An|So|Do|To|Can|You|Her"
)
_ADDRESSED = re.compile(
    r"(?i)(?:\b(?:hi|hello|hey|dear|thanks|thank you|mrs?|ms|dr|i'm|i am|this is|name is)[.,]?|,) ?$"
)
_ABOUT_A_PERSON = re.compile(
    r"(?:requester|customer|client|contact|agent|assignee|editor|author|user|first|last|full)_?name"
    r"|requester|assignee|editor|(?:客户|用户|客服|坐席)?姓名|联系人|(?:客户|客服)名称"
)
_CUSTOMER = "requester|customer|客户"
_A_CUSTOMER = re.compile(rf"(?:{_CUSTOMER})_?(?:id|name|e_?mail|姓名|名称|编号)?")


def forms_of(name: str) -> set[str]:
    """The ways that a text may call this person: Yuki Jones, Yuki and Jones; 王小明, 小明 and 王先生."""
    name = " ".join(re.sub(r"<[^<>]*>|\([^()]*\)", " ", name[: 4 * _MAX_NAME_CHARS]).split())
    if not 2 <= len(name) <= _MAX_NAME_CHARS or re.search(r"[\d@\[]", name) or _NO_NAME.fullmatch(name):
        return set()
    if _HAN.fullmatch(name):
        return {name, *(name[0] + title for title in _TITLES_ZH), *[name[-2:]] * (name[-2:] not in _TITLES_ZH)}
    parts = [part for part in re.split(r"[\s,._]+", name) if len(part) > 1 and not _NO_NAME.fullmatch(part)]
    wholes = {name, " ".join(parts), " ".join(reversed(parts))} if parts else set()
    whole_forms = {form for whole in wholes for form in (whole, whole.title())}
    in_any_case = {form for whole in wholes if " " in whole for form in (whole.lower(), whole.upper())}
    return whole_forms | in_any_case | {form for part in parts for form in (part, part.title()) if not form.islower()}


def is_meant_as_name(match: re.Match[str]) -> bool:
    """Will is a name after a greeting or at the end of a line, and not in "Will it fit?"."""
    if not _ALSO_WORDS.fullmatch(match[0]):
        return True
    before, after = (
        match.string[max(0, match.start() - 12) : match.start()],
        match.string[match.end() : match.end() + 1],
    )
    return bool(_ADDRESSED.search(before)) or (after in ("", "\n", ",") and before[-1:] in ("", "\n"))


def name_like(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if _ABOUT_A_PERSON.fullmatch(fields.word(name))]


def with_customer_keys(events: pl.DataFrame, key: bytes) -> pl.DataFrame:
    """Adds `customer_key`, so that one customer's many tickets don't pass for many customers once they are masked."""

    def collect(row: dict[str, Any]) -> None:
        given = [cell for name in ("extra", "reply_extra") for cell in fields.cells_of(json.loads(row[name] or "{}"))]
        request = chat.request_of(chat.messages_of(row["context"])).lower()[-2000:]
        known = [
            str(value)
            for name, value in given
            if _A_CUSTOMER.fullmatch(name) and value and not _NO_NAME.fullmatch(str(value))
        ]
        if known := known or (re.findall(ADDRESS, request)[-1:] if "@" in request else []):
            row["customer_key"] = pseudonym(key, f"customer\0{known[0].strip().casefold()}")

    is_named = pl.any_horizontal(pl.col("extra", "reply_extra").str.contains(f'(?i)"(?:{_CUSTOMER})'))
    events = events.with_columns(customer_key=pl.lit(None, pl.String))
    columns = ["extra", "reply_extra", "context", "customer_key"]
    return update_rows(events, (is_named | pl.col("context").str.contains("@")).fill_null(False), columns, collect)


def with_people(events: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Adds `people`: the values of these columns in each event, and in the first of its reply."""
    if not (wanted := set(map(fields.word, columns))):
        return events

    def collect(row: dict[str, Any]) -> None:
        given = [cell for name in ("extra", "reply_extra") for cell in fields.cells_of(json.loads(row[name] or "{}"))]
        cells = [*given, ("user_id", row["user_id"])]
        row["people"] = [value for name, value in cells if name in wanted and isinstance(value, str)]

    events = events.with_columns(people=pl.lit(None, pl.List(pl.String)))
    return update_rows(events, pl.lit(True), ["extra", "reply_extra", "user_id", "people"], collect)
