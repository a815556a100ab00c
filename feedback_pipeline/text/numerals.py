"""The numbers, dates and amounts in a text, spelled so that equal ones match."""

import re
from typing import NamedTuple

import cn2an

from feedback_pipeline.text.scripts import HAN_NUMERALS

NUMERAL = re.compile(f"[0-9{HAN_NUMERALS}]")


class Figure(NamedTuple):
    kind: str
    """date, amount or number."""
    value: str
    start: int
    end: int


_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_SMALL += " sixteen seventeen eighteen nineteen"
SMALL_NUMBERS = _SMALL.split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_NUMBER_WORDS = (
    {word: value for value, word in enumerate(SMALL_NUMBERS)}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
    | {word: value for value, word in enumerate(_ORDINALS.split(), start=1)}
    | {"twice": 2, "dozen": 12}
)
_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SCALES |= {"k": 1e3, "m": 1e6, "bn": 1e9, "百": 1e2, "千": 1e3, "万": 1e4, "百万": 1e6, "千万": 1e7, "亿": 1e8}
_YEAR = "January February March April May June July August September October November December"
MONTHS = _YEAR.split()
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]

_WORD = "|".join(sorted([*_NUMBER_WORDS, *list(_SCALES)[:5]], key=len, reverse=True))
_NUMBER = re.compile(
    rf"""(?P<continental>[0-9]{{1,3}}(?:\.[0-9]{{3}})+,[0-9]{{1,2}}|[0-9]+,[0-9]{{2}}(?=\ ?€))(?![0-9])
        |(?P<digits>[0-9]{{1,3}}(?:,[0-9]{{3}})+(?![0-9])(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]+)?)
           (?:\ ?(?P<scale>百万|千万|[百万亿]|千(?![米克瓦])|(?:hundred|thousand|[mb]illion|trillion|bn)\b))?
        |(?<![a-z])(?P<words>(?:{_WORD})(?:[\ -](?:{_WORD})){{0,8}})(?![a-z])
        |(?P<han>(?![百千万亿])[{HAN_NUMERALS}]{{1,21}})""",
    re.IGNORECASE | re.VERBOSE,
)
_HAN_COUNT = f"[0-9]{{1,2}}|[{HAN_NUMERALS}]{{1,3}}"
_CLOCK = re.compile(
    rf"""(?P<part>凌晨|早上|上午|中午|下午|傍晚|晚上)?
        (?:(?<![0-9:.])(?P<hour>[0-9]{{1,2}})(?::(?P<minute>[0-5][0-9])(?![0-9:])|(?=\ ?[ap]\.?m\b))
           (?:\ ?(?P<half>[ap])\.?m\b)?
        |(?<![0-9有])(?P<han_hour>{_HAN_COUNT})点(?:(?P<han_half>半)|(?P<han_minute>{_HAN_COUNT})分|(?P<sharp>[钟整]))?)""",
    re.IGNORECASE | re.VERBOSE,
)
_MONEY_BEFORE = re.compile(r"(?:[$€£¥]|USD|EUR|GBP|RMB|CNY|百分之) ?$")
_MONEY_AFTER = re.compile(r" ?(?:%|per ?cent|dollars?|euros?|pounds?|yuan|USD|EUR|RMB|[美欧日港]?元|块|英镑|折)")
_DATE_AFTER = re.compile(r" ?(?:[年月日号点]|世纪|[ap]\.?m\b|:[0-9]{2}|[-/][0-9]{1,2}[-/][0-9])")
_MONTH = "|".join(f"{month}|{month[:3]}" for month in MONTHS)
_DATE_BEFORE = re.compile(rf"(?:\b(?:{_MONTH})\.? |星期|礼拜|(?<![0-9一两三])周|[0-9][-/:])$")
_MONTH_AFTER = re.compile(rf"(?:st|nd|rd|th)? (?:of )?(?:{_MONTH})\b")
_MONTH_NAME = re.compile(rf"\b(?!May [Iw])({_MONTH}|Sept)\b")
_MONTH_NUMBERS = {month[:3]: number for number, month in enumerate(MONTHS, start=1)}
_FIGURE_PARTS = re.compile(
    rf"[0-9]+(?:st|nd|rd|th)?|\b(?:{_MONTH}|{_WORD}|of|to|[ap]\.?m)\b|[上下中]午|[早晚]上"
    rf"|[{HAN_NUMERALS}点半分年月日号至到]|[\s,.:/~–-]",
    re.IGNORECASE,
)
_DAY = re.compile(
    "|".join(WEEKDAYS) + r"|(?i:\b(?:today|tomorrow|yesterday|tonight)\b)|[今明昨后前]天|[今明去]年|(?:星期|周)[日天末]"
)
# Each unit of time in the smallest that it is a whole number of, so that 48 hours and two days are one quantity.
_DURATIONS = {
    re.compile(rf"[ -]?个?(?:{names})"): worth
    for names, worth in {
        "minutes?|分钟": (1, "min"),
        "hours?|小时": (60, "min"),
        "days?|天": (1440, "min"),
        "weeks?|周|星期": (10_080, "min"),
        "months?|(?<=个)月": (1, "mo"),
        "years?|年": (12, "mo"),
    }.items()
}
UNIT = re.compile(
    r"(?: (?:business|working|calendar))?[ -](?:minute|hour|day|week|month|year)s?\b"
    r"| ?(?:%|[ap]m\b)|个?(?:小时|分钟|工作日|[天周月年元块])"
)
"""What follows a number, and is said with it."""


def _value(match: re.Match[str]) -> float | None:
    if match["continental"]:
        return float(match[0].replace(".", "").replace(",", "."))
    if match["digits"]:
        return float(match["digits"].replace(",", "")) * _SCALES.get((match["scale"] or "").lower(), 1)
    if match["han"]:
        try:
            return float(cn2an.cn2an(match["han"], "smart"))
        except (ValueError, KeyError):
            return None
    total = part = 0.0
    for word in re.split("[ -]", match["words"].lower()):
        if word == "hundred":
            part = (part or 1) * 100
        elif word in _SCALES:
            total, part = total + (part or 1) * _SCALES[word], 0
        else:
            part += _NUMBER_WORDS.get(word, 0)
    return total + part


def _clock_time(match: re.Match[str]) -> str | None:
    """On the 24-hour clock, so that 16:30, 4:30 pm and 下午四点半 are equal."""
    if match["han_hour"] == "一" and not any(match.group("part", "han_half", "han_minute", "sharp")):
        return None  # "a little"
    try:
        hour, minute = (
            int(cn2an.cn2an(match[name] or match[f"han_{name}"] or "0", "smart")) for name in ("hour", "minute")
        )
    except (ValueError, KeyError):
        return None
    if (match["half"] or "").lower() == "p" or match["part"] in ("下午", "傍晚", "晚上"):
        hour = hour % 12 + 12
    return f"{hour}:{30 if match['han_half'] else minute:02}"


def _kind(text: str, match: re.Match[str]) -> str | None:
    before, end = text[max(0, match.start() - 11) : match.start()], match.end()
    if _MONEY_BEFORE.search(before) or _MONEY_AFTER.match(text, end):
        return "amount"
    is_year = re.fullmatch(r"1[0-9]{3}|20[0-9]{2}", match[0])
    if _DATE_AFTER.match(text, end) or _DATE_BEFORE.search(before) or _MONTH_AFTER.match(text, end) or is_year:
        return "date"
    if match[0] == "一" and not (before.endswith("第") or re.match("[天周次倍]|小时|个[月工小]", text[end : end + 2])):
        return None  # on its own it is mostly the article, or part of a word
    return None if match[0] == "十" and text[end : end + 1] == "分" else "number"


def numbers_in(text: str) -> list[Figure]:
    """Times of day, and then the other numbers. The text must be in Simplified script."""
    found = []

    def take_time(match: re.Match[str]) -> str:
        if time := _clock_time(match):
            found.append(Figure("date", time, *match.span()))
        return "_" * len(match[0]) if time else match[0]

    text = _CLOCK.sub(take_time, text) if re.search(r"[:点]|[0-9] ?[aApP]", text) else text
    for match in _NUMBER.finditer(text):
        if not (kind := _kind(text, match)):
            continue
        if match["digits"] and not match["scale"] and match[0].isdigit():
            found.append(Figure(kind, match[0].lstrip("0") or "0", *match.span()))  # ids are too long for a float
        elif (value := _value(match)) is not None:
            found.append(Figure(kind, f"{value:.15g}", *match.span()))
    return found


def days_in(text: str) -> list[Figure]:
    """The days that are named in words, such as Monday and 明天."""
    return [Figure("date", day[0].lower().replace("星期", "周"), *day.span()) for day in _DAY.finditer(text)]


def months_in(text: str) -> list[Figure]:
    """A month is its number, so a date can be written any way."""
    return [Figure("date", str(_MONTH_NUMBERS[month[0][:3]]), *month.span()) for month in _MONTH_NAME.finditer(text)]


def quantity(text: str, figure: Figure) -> str:
    """Its value, or for a length of time that with its unit."""
    for unit, (worth, name) in _DURATIONS.items():
        if unit.match(text, figure.end) and figure.value.replace(".", "").isdigit():
            return f"{float(figure.value) * worth:g}{name}"
    return figure.value


def is_only_figures(text: str) -> bool:
    return not _FIGURE_PARTS.sub("", text)
