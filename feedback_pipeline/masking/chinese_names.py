"""Chinese names: a surname, with a title, after a cue, or with characters that given names are made of.

A name is found whole, and masked by its parts, so that 沈丽萍 and 沈女士 are still one person afterwards.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

import rjieba

from feedback_pipeline.masking.chinese_words import (
    A_TITLE,
    FORMAL_TITLE,
    GRAMMAR,
    PROPER,
    describes,
    given_name_at,
    is_described,
    is_everyday_word,
    is_own_word,
    surname_at,
    tag_of,
    tags_of,
    words_of,
)
from feedback_pipeline.masking.finds import Cue, Find
from feedback_pipeline.masking.vocabulary import (
    NOBODY,
    chinese_surnames,
    is_in_given_names,
    is_name_character,
    usual_chinese_surnames,
)
from feedback_pipeline.text.scripts import HAN

FAMILIAR = "[小老阿姓]"
LABEL = "姓名|名字|大名|户名|(?:联系|[收寄取][货件花]|签收|下单|预订|入住|乘[车机]|持卡|[投被]保|就诊|申请|开户)人"
_RUN = re.compile(f"[{HAN}]{{2,}}")
_WHOLE = re.compile(f"[{HAN}]{{1,4}}")
_CUES = re.compile(
    rf"""(?:(?P<LABEL>(?:{LABEL}|(?:客户|客服)名称)(?:改[成为]|[是为叫写填])?|(?:客户|顾客|requester):)
           |(?P<SPEAKER>我叫|我[是系](?:客服)?|本人|[—-]{{2}}|[—~-](?=[{HAN}]{{2,3}}$))
           |(?P<MENTION>[他她]叫|老[公婆伴]|[爸妈哥姐弟妹]|爱人|太太|儿子|女儿|孩子|[父母]亲|婆婆|爷爷|奶奶
              |朋友|同事|邻居|室友|房东|业主)叫?)
         [\s:]{{0,2}}(?=[{HAN}]{{2}})""",
    re.VERBOSE | re.IGNORECASE,
)
_ALONE = re.compile(f"(?P<name>.{{2,4}}?)(?:{FORMAL_TITLE})?(?:(?P<greeted>[您你]好)|(?P<received>收))?")
_GREETED = re.compile("[，, ]?[您你]?好|[，,:]")
_OF_A_THING = re.compile(f"[{HAN}]{{0,6}}(?:公司|集团|故居|纪念馆|[酒饭]店|大厦|广场|公园)|[{HAN}]{{0,2}}[店路街牌村]")


def _is_guessed(run: str, start: int, surname: str, given: str) -> bool:
    """Whether these are a name by their looks alone."""
    name, likely = surname + given, [is_name_character(character) for character in given]
    word, tag = tags_of(run).get(start, ("", ""))
    if re.match(FORMAL_TITLE, run[start + len(name) :]) and given not in chinese_surnames() and any(likely):
        return not is_own_word(surname)
    if is_everyday_word(name) or describes(run, start + len(name)) or _OF_A_THING.match(run, start + 1):
        return False
    if given in usual_chinese_surnames() and A_TITLE.match(run, start + len(name)):
        return False
    if is_described(run, start) or (is_own_word(surname) and not (len(given) == 2 and all(likely))):
        return False
    if not likely[-1] and tag_of(given[-1]).startswith("n") and name != run:
        return False
    if word == name and tag.startswith("nr"):
        return any(likely) or name == run or (len(given) == 2 and not rjieba.has_word(given))
    if len(given) < 2:
        return False
    if tag_of(surname) == "nr" and surname in usual_chinese_surnames() and is_in_given_names(given[0]):
        return True  # the surname is no word, so something must go with it
    return all(likely) and (not is_everyday_word(given) or tag_of(given).startswith("nr") or name == run)


def _is_cued(run: str, start: int, surname: str, given: str, is_stated: bool) -> bool:
    """Whether these are a name, where one is expected. After 我叫 even an everyday word is."""
    name = surname + given
    if NOBODY.fullmatch(name) or (len(given) == 2 and not is_name_character(given[1]) and is_everyday_word(name[:2])):
        return False
    likely = any(map(is_name_character, given))
    if is_everyday_word(name):
        return likely or (is_stated and run[start:] == name and not tag_of(name).startswith("v"))
    is_two_words = is_own_word(surname) or (len(given) == 2 and is_everyday_word(given))
    is_whole = run[start:] == name and (is_stated or not is_own_word(surname))
    return is_whole or not is_two_words or (len(given) == 2 and all(map(is_name_character, given)))


def _found(start: int, name: str, cue: Cue | None = None) -> Find:
    return Find(start, start + len(name), "NAME", name, cue=cue)


def _title_after(run: str, start: int, surname: str) -> re.Match[str] | None:
    """沈女士, and not 和师傅 or 金总额."""
    title, word = A_TITLE.match(run, start + len(surname)), words_of(run)[start]
    if not title or word not in (surname, surname + title[0]) or A_TITLE.fullmatch(word):
        return None
    if re.fullmatch(FORMAL_TITLE, title[0]):
        return title if start == 0 or not tag_of(surname).startswith(("p", "c", "q")) else None
    if len(title[0]) > 1:
        return None if is_own_word(surname) and title.end() < len(run) else title
    ends_a_word = title.end() == len(run) or title.end() in words_of(run)
    is_everyday = word != surname and not tag_of(word).startswith("nr")
    return title if ends_a_word and not is_everyday and tag_of(surname).startswith(PROPER) else None


def _is_familiar(run: str, start: int) -> bool:
    """小王 and 姓王, and not 小米 or 小白扫地机. `start` is the surname's."""
    surname, prefix = surname_at(run, start), run[start - 1]
    word = words_of(run).get(start - 1) or words_of(run).get(start - 2, "")
    if prefix == "姓":
        return word != "百姓"
    end = start + len(surname)
    if word not in (prefix, prefix + surname) or not (end == len(run) or end in words_of(run)):
        return False
    is_a_word = word != prefix and (surname not in usual_chinese_surnames() or tag_of(word) != "nr")
    return not is_a_word and not describes(run, end) and tag_of(surname).startswith(PROPER)


def _whole_run(found: re.Match[str]) -> Iterator[Find]:
    """A name that is greeted, or stands alone as on a parcel. Then it may be an everyday word too, as 白雪 is."""
    alone = _ALONE.fullmatch(found[0])
    if alone and alone["greeted"] and parts_of(alone["name"]) == [alone["name"][1:]]:  # 小顾您好
        yield _found(found.start(), alone["name"], Cue.ADDRESSEE)
    if not alone or not (surname := surname_at(name := alone["name"], 0)) or NOBODY.fullmatch(name):
        return
    given = name.removeprefix(surname)
    if not 0 < len(given) <= 2 or A_TITLE.fullmatch(given) or A_TITLE.fullmatch(name):
        return
    is_listed = all(map(is_in_given_names, given)) and tag_of(name).startswith("nr")
    is_coined = not rjieba.has_word(name) and (len(given) == 2 or bool(alone["received"]))
    if alone["greeted"] and (not is_own_word(surname) or is_name_character(given[-1])):
        yield _found(found.start(), name, Cue.ADDRESSEE)
    elif is_listed or (is_coined and surname in usual_chinese_surnames() and is_name_character(given[-1])):
        yield _found(found.start(), name, Cue.MENTION)


def _given_names_alone(found: re.Match[str]) -> Iterator[Find]:
    """Two characters that make no word, as in 问佩珊. Given names have both, and one is of little other use."""
    run = found[0]
    for start, word in words_of(run).items():
        if word == word[0] * 2 and is_in_given_names(word[0]) and tag_of(word).startswith("nr"):
            yield _found(found.start() + start, word, Cue.MENTION)
    for (start, first), (_, second) in pairwise(words_of(run).items()):
        pair = first + second
        if len(pair) == 2 and all(map(is_name_character, pair)) and any(map(is_in_given_names, pair)):
            is_proper = any(tag_of(neighbour).startswith(PROPER) for neighbour in pair)
            has_grammar = any(tag_of(neighbour).startswith(GRAMMAR) for neighbour in pair)
            if is_proper and not has_grammar and not describes(run, start + 2) and not is_described(run, start):
                yield _found(found.start() + start, pair, Cue.MENTION)


def _in_run(found: re.Match[str]) -> Iterator[Find]:
    run = found[0]
    for start in range(len(run)):
        if not (surname := surname_at(run, start)):
            continue
        at = found.start() + start
        if start in words_of(run) and (title := _title_after(run, start, surname)):
            is_greeted = start == 0 and _GREETED.match(found.string, found.start() + title.end())
            yield _found(at, surname + title[0], Cue.ADDRESSEE if is_greeted else Cue.MENTION)
        elif start and re.match(FAMILIAR, run[start - 1]) and _is_familiar(run, start):
            yield _found(at - 1, run[start - 1] + surname, Cue.MENTION)
        elif start in words_of(run):
            given = given_name_at(run, start + len(surname))
            if given and _is_guessed(run, start, surname, given):
                yield _found(at, surname + given, Cue.MENTION)


def names(text: str) -> Iterator[Find]:
    """Some overlap."""
    for match in _CUES.finditer(text):
        cue, run = Cue[str(match.lastgroup)], _RUN.findall(text[match.end() : match.end() + 12])[0]
        surname, (word, tag) = surname_at(run, 0), tags_of(run)[0]
        given = given_name_at(run, len(surname))
        if surname and given and _is_cued(run, 0, surname, given, cue is Cue.LABEL or "叫" in match[0]):
            yield _found(match.end(), surname + given, cue)
        elif (
            tag.startswith("nr") and len(word) > 1 and not is_everyday_word(word) and any(map(is_name_character, word))
        ):
            yield _found(match.end(), word, cue)
    for found in _RUN.finditer(text):
        yield from _whole_run(found)
        yield from _in_run(found)
        yield from _given_names_alone(found)


def is_chinese(name: str) -> bool:
    return _WHOLE.fullmatch(name) is not None


def parts_of(name: str) -> list[str]:
    """沈丽萍 is 沈 and 丽萍. 沈女士 and 小沈 are 沈."""
    if re.match(FAMILIAR, name) and name[1:] in chinese_surnames():
        return [name[1:]]
    surname = surname_at(name, 0)
    given = name.removeprefix(surname)
    return [part for part in (surname, "" if A_TITLE.fullmatch(given) else given) if part]


def _known_at(run: str, start: int, known: frozenset[str]) -> str:
    return next((run[start : start + size] for size in (4, 3, 2, 1) if run[start : start + size] in known), "")


def _known_parts(text: str, known: frozenset[str]) -> Iterator[tuple[re.Match[str], int, str]]:
    for found in _RUN.finditer(text):
        for start in range(len(found[0])):
            if part := _known_at(found[0], start, known):
                yield found, start, part


def places_of(text: str, known: frozenset[str]) -> Iterator[Find]:
    """Where these parts of names stand as names. One character alone is mostly part of a word."""
    for found, start, part in _known_parts(text, known):
        run, end = found[0], start + len(part)
        title = A_TITLE.match(run, end)
        is_titled = title and (len(title[0]) > 1 or title.end() == len(run) or title.end() in words_of(run))
        is_familiar = start and re.match(FAMILIAR, run[start - 1]) and (end == len(run) or end in words_of(run))
        given = _known_at(run, end, known) if part in chinese_surnames() else ""
        if given or len(part) > 1 or is_titled or is_familiar:
            yield _found(found.start() + start, part)
        if given:
            yield _found(found.start() + end, given)


def fuller_names(text: str, known: frozenset[str]) -> Iterator[Find]:
    """任嘉禾, where 任先生 is known."""
    for found, start, surname in _known_parts(text, known & chinese_surnames()):
        run = found[0]
        given = given_name_at(run, start + len(surname))
        if (
            given
            and start == 0
            and len(run) == 3
            and not rjieba.has_word(run)
            and not tag_of(run[2]).startswith(("v", "u", "y"))
        ):
            given = run[len(surname) :]
        if given and (start in words_of(run) or (len(given) == 2 and all(map(is_in_given_names, given)))):
            name = surname + given
            is_likely = any(map(is_name_character, given)) and (len(given) == 2 or not is_own_word(surname))
            if name == run or (is_likely and not is_everyday_word(name)):
                yield _found(found.start() + start, name, Cue.MENTION)
