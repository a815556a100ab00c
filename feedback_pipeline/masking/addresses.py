"""Street addresses, by their grammar: a number, a street, and whatever flat, town and postcode follow."""

import re
from collections.abc import Iterator
from functools import cache

import rjieba

from feedback_pipeline.masking.finds import Cue, Find, before, regex
from feedback_pipeline.masking.numbers import NAMED_AFTER
from feedback_pipeline.masking.vocabulary import is_everyday
from feedback_pipeline.text.scripts import HAN, has_han
from feedback_pipeline.text.words import EMPTY_WORDS

LABEL = r"address(?:[\ _]?(?:line)?[\ _]?[12])?|(?<![a-z])street|地址|住址"
_SAID_TO_BE_ONE = regex(rf"(?:(?:{LABEL})(?:\ (?:is|to|as))?|\b(?:lives?|living|am|i'm)\ at|\bmoved\ to)[\s:]{{1,3}}$")
_STREET_AND_TOWN = re.compile(r"(?: [A-Z][a-z]+){2,3}, ([A-Z][a-z]+)")
_NAMED_HOUSE = re.compile(
    r"(?:[A-Z][a-z]+ ){1,3}(?:Cottage|House|Farm|Lodge|Barn)(?=, (?:[A-Z][a-z]+ ){1,2}(?:Lane|Road|Street))"
)
_LABELLED = regex(rf"(?:{LABEL})(?:\ is|:)\ ")
_SOMEONES = regex(r"\b(?:my|your|home|live|ship|deliver)|[我您你][的们家住]|收[货件]|[送寄搬发][到至去货]|上门|住")

_WORD = r"(?:[a-z\u00c0-\u024f][a-z\u00c0-\u024f'-]{0,24}\.?|[0-9]{1,3}(?:st|nd|rd|th))"
_UNIT = r"""(?:(?:apt|apartment|unit|suite|ste|flat|floor|fl|room|rm|level|lot)\.?\ ?\#?|\#\ ?)
            (?:[a-z]?[0-9]{1,5}[a-z]?|[a-z])(?![a-z0-9])"""
_UK_POSTCODE = r"[a-z]{1,2}[0-9][a-z0-9]?\ [0-9][abd-hjlnp-uw-z]{2}"
_POSTCODE = rf"""(?:[0-9]{{5}}(?:-[0-9]{{4}})?|{_UK_POSTCODE}|[a-z][0-9][a-z]\ ?[0-9][a-z][0-9]
                 |(?:nsw|vic|qld|wa|sa|tas|act|nt)\ [0-9]{{4}})(?![a-z0-9])"""
_NUMBER_AND_WORDS = regex(
    rf"""(?<![a-z0-9$£€.:/\#-])(?P<unit>{_UNIT}(?:,?\ |/))?(?P<number>[0-9]{{1,6}}[a-z]?(?:[/-][0-9]{{1,5}}[a-z]?)?),?
         (?=(?P<words>(?:\ {_WORD}(?![a-z0-9])){{1,5}}))"""
)
_FLAT = regex(rf"(?:\.?\ (?:[ns][ew]?|[ew]|north|south|east|west)(?![a-z'-]))?(?P<unit>\.?[,\s]{{1,2}}{_UNIT})?")
_TOWN_AND_POSTCODE = regex(rf"\.?(?P<town>(?:[,\s]{{1,2}}{_WORD}){{0,5}}?)[,\s]{{1,2}}{_POSTCODE}")
_TOWN = re.compile(
    r"(?:\.?, [A-Z][a-z]+(?: [A-Z][a-z]+){0,2}(?![\w'])){1,2}(?:,? [A-Z]{2,3}\b)?"
    r"|(?:, [a-z]+(?: [a-z]+)?){1,2}(?=\.?$|\.?\n)"
)
_STATE_AND_ZIP = regex(r"[a-z\ ,.]{3,50}[,\ ](?!(?:is|of|to|no|at|on|by|it|an)\b)[a-z]{2},?\ [0-9]{5}(?![0-9])")
_NUMBER_LAST = re.compile(r"(?:[A-Z]\w{1,24} ){0,3}[A-Z]\w{1,30} [0-9]{1,4}[a-z]?(?![\w.,]?[0-9])")
_ALONE = regex(rf"\bp\.?\ ?o\.?\ box\ [0-9]{{1,6}}|(?<![a-z0-9]){_UK_POSTCODE}(?![a-z0-9])")
# Of the kinds of street, these are seldom anything else. The others need capitals, or more of an address around them.
_SURE_KINDS = re.compile("street|st|road|rd|avenue|ave?|lane|ln|boulevard|blvd|tce|crescent|cres|pkwy|hwy|pde|mews")
_USUAL_KINDS = re.compile(
    "drive|dr|court|ct|place|pl|way|terrace|close|circle|cir|parkway|highway|parade|grove|gardens|square|row|trail"
    "|rise|croft|walk"
)
_LEADS_TO_ONE = regex(r"(?:^|\b(?:to|at|is|it'?s)\ |[,:\n]\ ?)$")

_COUNT = r"(?:[A-Za-z]?[0-9]{1,5}(?:-[0-9]{1,3})?[A-Za-z]?|[A-Za-z]|[一二三四五六七八九十]{1,3})\ ?"
_PART = rf"{_COUNT}(?:号[楼院]?|[弄巷段栋幢座楼层室房期组邻舍门]|单元)"
_ESTATE = rf"[{HAN}]{{1,8}}?(?:小区|[花家]园|大[厦楼]|公寓|中心|广场|[苑园村城府湾庭邨阁区楼路街巷])"
_CHINESE = re.compile(
    rf"""(?:[路街道巷里镇]|村[{HAN}]{{0,3}}?|胡同|小区|大[厦楼]|公寓|[苑园城府湾庭邨阁楼区都郡居场心])\ ?[甲乙]?{_PART}
         (?:[\ -]?(?:{_ESTATE})?{_PART}|之{_COUNT}){{0,8}}
         (?:[\ -]?(?:[0-9]{{1,2}}(?:-[0-9]{{1,4}}){{1,2}}|[0-9]{{3,4}})(?![0-9.:年元块点]))?
        |(?<![0-9A-Za-z]){_COUNT}(?:号楼|[栋幢座])\ ?(?:{_PART}\ ?){{0,2}}(?:[0-9]{{3,4}}(?![0-9])[室房]?|{_PART})
        |(?:小区|公寓|[园苑府庭里村轩居阁湾郡城])\ ?[0-9]{{1,2}}(?:-[0-9]{{1,2}})?-[0-9]{{3,4}}
        |(?:公寓|大厦)\ ?[0-9]{{3,4}}(?![0-9.元块米])""",
    re.VERBOSE,
)
_HAS_A_NUMBER = re.compile(
    r"(?:[路街道巷里镇段弄组]|村.{0,3}|胡同|小区|[苑园]) ?"
    r"[甲乙]?[0-9一二三四五六七八九十-]+ ?[号弄巷组](?![线口门出窗])"
)
_A_HOME = re.compile(
    r"[栋幢座室房舍]|[0-9]门[0-9]|单元|号楼|[楼层] ?(?:之|[0-9A-Z])|[号弄] ?[0-9]+ ?[号楼]|[寓厦] ?[0-9]|[0-9]-[0-9]{3}"
)
_NOT_OF_A_PLACE = ("v", "p", "r", "u", "c", "d", "y", "t")  # jieba's verbs, prepositions, pronouns, particles and times
_LONGEST_PLACE = 24


@cache
def _capitalised_kinds() -> frozenset[str]:
    from faker.providers.address.en_US import Provider

    return frozenset(Provider.street_suffixes)


def _is_street(name: list[str], kind: str, earlier: str) -> bool:
    is_capitalised = all(not word[0].islower() for word in name) and not name[-1].isupper()
    if _SURE_KINDS.fullmatch(kind.lower()) or (is_capitalised and kind in _capitalised_kinds()):
        return True
    is_proper = is_capitalised or (name[-1].islower() and not is_everyday(name[-1]))
    return bool(_USUAL_KINDS.fullmatch(kind.lower()) and (is_proper or _LEADS_TO_ONE.search(earlier)))


def _street_words(match: re.Match[str]) -> int:
    """How many of the words after the number are its street. None are in “3 days down the road” or “500 GB drive”."""
    if (unit := NAMED_AFTER.match(match.string, match.end("number"))) and unit[0].lower() != " w":  # west
        return 0
    words = []
    for word in match["words"].split():
        if len(word) > 1 and word.lower().rstrip(".") in EMPTY_WORDS - {"may"}:
            break
        words.append(word.rstrip("."))
        if word.endswith(".") and len(word) > 3:
            break
    for count in range(len(words), 1, -1):
        if _is_street(words[: count - 1], words[count - 1], before(match) + (", " if match["unit"] else "")):
            return count
    town = _STREET_AND_TOWN.match(match.string, match.start("words"))
    has_town = _STATE_AND_ZIP.match(match.string, match.start("words")) or (town and not is_everyday(town[1]))
    return len(words) if has_town or _SAID_TO_BE_ONE.search(before(match)) else 0


def _town_end(text: str, start: int) -> int:
    if (coded := _TOWN_AND_POSTCODE.match(text, start)) and EMPTY_WORDS.isdisjoint(coded["town"].split()[1:-1]):
        return coded.end()
    town = _TOWN.match(text, start)
    return town.end() if town and EMPTY_WORDS.isdisjoint(re.findall(r"\w{3,}", town[0].lower())) else start


def _cue(text: str, start: int, end: int, has_flat: bool) -> Cue:
    return Cue.LABEL if has_flat or _SOMEONES.search(text[max(0, start - 40) : end]) else Cue.MENTION


def _in_latin_script(text: str) -> Iterator[Find]:
    for match in _NUMBER_AND_WORDS.finditer(text):
        if count := _street_words(match):
            words = match["words"].split()[:count]
            flat = _FLAT.match(text, match.end() + len(" " + " ".join(words).rstrip(".")))
            assert flat  # all of it is optional
            cue = _cue(text, match.start(), flat.end(), bool(flat["unit"] or match["unit"]))
            value = f"{match['number']} {' '.join(words[: 1 + (len(words[0]) < 3)])}".lower()
            yield Find(match.start(), _town_end(text, flat.end()), "ADDRESS", value, cue=cue)
    for label in _LABELLED.finditer(text):  # as in much of Europe: Calle Mayor 4
        if street := _NUMBER_LAST.match(text, label.end()):
            yield Find(street.start(), _town_end(text, street.end()), "ADDRESS", street[0].lower(), cue=Cue.LABEL)
    for house in _NAMED_HOUSE.finditer(text):
        name = re.sub(r"^\w+ ", lambda first: "" if first[0].strip().lower() in EMPTY_WORDS else first[0], house[0])
        start = house.end() - len(name)
        yield Find(
            start, _town_end(text, house.end()), "ADDRESS", name.lower(), cue=_cue(text, start, house.end(), False)
        )
    for match in _ALONE.finditer(text):
        end = _town_end(text, match.end()) if "box" in match[0].lower() else match.end()
        yield Find(match.start(), end, "ADDRESS", match[0].lower(), cue=_cue(text, *match.span(), False))


def _place_start(text: str, end: int, is_home: bool) -> int | None:
    """Where the names of the town, district and street begin that end here. None if they end in a word like 知道."""
    run = re.search(f"[{HAN}]*$", text[max(0, end - _LONGEST_PLACE) : end])
    words = rjieba.tag(re.split("地址|住址|我家", run[0])[-1]) if run and run[0] else []
    if (
        not is_home
        and words
        and words[-1][0][-1] in "道里"
        and len(words[-1][0]) == 2
        and words[-1][1] not in ("ns", "nr", "nz")
    ):
        return end - 4 if words[-1][0] == "大道" else None
    length = 0
    for word, tag in reversed(words):
        if tag.startswith(_NOT_OF_A_PLACE) and (length > 2 or word[-1] in "在是到至住"):
            break
        length += len(word)
    return end - length


def _in_chinese(text: str) -> Iterator[Find]:
    for match in _CHINESE.finditer(text):
        is_home = _A_HOME.search(match[0]) is not None
        if not is_home and not _HAS_A_NUMBER.search(text, match.start(), match.end() + 1):
            continue
        name = re.match(f"(?:(?![一二三四五六七八九十甲乙])[{HAN}])*", match[0])
        if name and (start := _place_start(text, match.start() + name.end(), is_home)) is not None:
            start = max(0, min(start, match.start()))
            value = text[max(start, match.start() - 2) : match.end()].rstrip()
            yield Find(
                start,
                match.start() + len(match[0].rstrip()),
                "ADDRESS",
                value.lower(),
                cue=_cue(text, start, match.end(), is_home),
            )


def addresses(text: str) -> Iterator[Find]:
    yield from _in_latin_script(text)
    if has_han(text):
        yield from _in_chinese(text)
