"""Chinese names: a surname, with a title, after a cue, or with characters that given names are made of.

A name is found whole, and masked by its parts, so that 沈丽萍 and 沈女士 are still one person afterwards.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import rjieba

from feedback_pipeline.masking.finds import Cue, Find
from feedback_pipeline.masking.vocabulary import (
    NOBODY,
    chinese_surnames,
    is_in_given_names,
    is_name_character,
    usual_chinese_surnames,
)
from feedback_pipeline.text.scripts import HAN

_FORMAL_TITLE = "先生|女士|小姐|太太|夫人"
_KIN = "阿姨|大[爷妈姐哥]|叔叔|伯伯|爷爷|奶奶|婆婆|妈妈|爸爸"
_WORK = "师傅|老师|经理|医生|律师|同学|老板|主[任管]|[院校]长|教授|总监"
TITLE = f"{_FORMAL_TITLE}|{_KIN}|{_WORK}|[总董哥姐叔伯姨生太工]"
FAMILIAR = "[小老阿姓]"
LABEL = "姓名|名字|大名|户名|(?:联系|收[货件花]|寄件|取件|下单|预订|入住|乘[车机]|持卡|投保|被保|就诊|申请|开户|登记)人"
_TITLE = re.compile(TITLE)
_RUN = re.compile(f"[{HAN}]{{2,}}")
_WHOLE = re.compile(f"[{HAN}]{{1,4}}")
_CUES = re.compile(
    rf"""(?:(?P<LABEL>(?:{LABEL}|(?:客户|客服)名称)(?:改[成为]|[是为叫写填])?|(?:客户|顾客|requester):)
           |(?P<SPEAKER>我叫|我[是系](?:客服)?|本人|[—-]{{2}}|[—~-](?=[{HAN}]{{2,3}}$))
           |(?P<MENTION>[他她]叫|老[公婆伴]|[爸妈哥姐弟妹]|爱人|太太|儿子|女儿|孩子|[父母]亲|婆婆|朋友|同事|邻居|室友|房东|业主)叫?)
         [\s:]{{0,2}}(?=[{HAN}]{{2}})""",
    re.VERBOSE | re.IGNORECASE,
)
_ALONE = re.compile(f"(?P<name>.{{2,4}}?)(?:{_FORMAL_TITLE})?(?:(?P<greeted>[您你]好)|(?P<received>收))?")
_GREETED = re.compile("[，, ]?[您你]?好|[，,:]")
_OF_A_THING = re.compile(f"[{HAN}]{{0,6}}(?:公司|集团|故居|纪念馆|[酒饭]店|大厦|广场|公园)|[{HAN}]{{0,2}}[店路街牌村]")
_OF_A_PERSON = re.compile(f"{TITLE}|电话|手机|地址|订单|名下|身份证|账[号户]")
_NOUNS = ("n", "zg", "g", "j")
_COMMONEST = 10
_GRAMMAR = ("p", "c", "d", "r", "u", "y", "q")  # jieba's tags, from prepositions to measure words
_PROPER = ("nr", "nz", "ns", "ng", "zg", "x", "g", "j")  # and those of characters that are no everyday word alone


@lru_cache(maxsize=20_000)
def _tags(run: str) -> dict[int, tuple[str, str]]:
    """Its words and their tags, by where each begins. jieba guesses at words that its dictionary lacks."""
    tags, start = {}, 0
    for word, tag in rjieba.tag(run):
        tags[start] = (word, tag)
        start += len(word)
    return tags


@lru_cache(maxsize=20_000)
def _words(run: str) -> dict[int, str]:
    """Its dictionary's words, by where each begins."""
    return {start: word for word, start, _ in rjieba.tokenize(run, hmm=False)}


def _tag(word: str) -> str:
    return _tags(word)[0][1]


def _is_grammar(character: str) -> bool:
    return _tag(character).startswith(_GRAMMAR) and not is_name_character(character)


def surname_at(run: str, start: int) -> str:
    return next((own for own in (run[start : start + 2], run[start : start + 1]) if own in chinese_surnames()), "")


def _is_everyday(word: str) -> bool:
    """jieba's dictionary tags many everyday words as names, such as 谢谢 and 陈列品."""
    is_a_name = len(word) > 2 and _tag(word).startswith("nr") and not _is_own_word(word[0])
    is_a_name = is_a_name and all(map(is_name_character, word[1:]))
    return bool(rjieba.has_word(word)) and not is_a_name


def _given_name(run: str, start: int) -> str:
    """The one or two characters after a surname, up to where the sentence goes on."""
    rest = run[start : start + 8]
    if not rest or _TITLE.fullmatch(rest[:2]) or _is_grammar(rest[0]):
        return ""
    first = _words(rest)[0]
    if len(first) > 1:
        return first if len(first) == 2 else ""
    second = _words(rest).get(1, "")
    if len(second) != 1 or _is_grammar(second):
        return first
    return first + second if is_name_character(second) or not _tag(second).startswith("v") else first


def _is_own_word(surname: str) -> bool:
    """As 和, 向 and 支 are, far more often than they are surnames."""
    if surname in usual_chinese_surnames(_COMMONEST):
        return False
    is_rare = len(surname) == 1 and surname not in usual_chinese_surnames()
    return _tag(surname).startswith((*_GRAMMAR, "v")) or (is_rare and not _tag(surname).startswith(_PROPER))


def _describes(run: str, end: int) -> bool:
    """Whether what ends here says which thing is meant, as in 小白扫地机, and isn't someone, as in 王建国电话."""
    following = _words(run).get(end, "")
    return bool(following) and _tag(following).startswith(_NOUNS) and not _OF_A_PERSON.match(run, end)


def _is_described(run: str, start: int) -> bool:
    """Whether what begins here ends the name of a place or a brand, as in 北京金鼎轩."""
    earlier = next(filter(None, map(_words(run).get, range(start - 1, -1, -1))), "")
    return bool(earlier) and (_tag(earlier) in ("ns", "nz") or (len(earlier) == 1 and _tag(earlier).startswith(_NOUNS)))


def _is_guessed(run: str, start: int, surname: str, given: str) -> bool:
    """Whether these are a name by their looks alone."""
    name, likely = surname + given, [is_name_character(character) for character in given]
    word, tag = _tags(run).get(start, ("", ""))
    if re.match(_FORMAL_TITLE, run[start + len(name) :]) and given not in chinese_surnames() and any(likely):
        return not _is_own_word(surname)
    if _is_everyday(name) or _describes(run, start + len(name)) or _OF_A_THING.match(run, start + 1):
        return False
    if given in usual_chinese_surnames() and _TITLE.match(run, start + len(name)):
        return False
    if _is_described(run, start) or (_is_own_word(surname) and not (len(given) == 2 and all(likely))):
        return False
    if not likely[-1] and _tag(given[-1]).startswith("n") and name != run:
        return False
    if word == name and tag.startswith("nr"):
        return any(likely) or name == run or (len(given) == 2 and not rjieba.has_word(given))
    if len(given) < 2:
        return False
    if _tag(surname) == "nr" and surname in usual_chinese_surnames() and is_in_given_names(given[0]):
        return True  # the surname is no word, so something must go with it
    return all(likely) and (not _is_everyday(given) or _tag(given).startswith("nr") or name == run)


def _is_cued(run: str, start: int, surname: str, given: str, is_stated: bool) -> bool:
    """Whether these are a name, where one is expected. After 我叫 even an everyday word is."""
    name = surname + given
    if NOBODY.fullmatch(name) or (len(given) == 2 and not is_name_character(given[1]) and _is_everyday(name[:2])):
        return False
    likely = any(map(is_name_character, given))
    if _is_everyday(name):
        return likely or (is_stated and run[start:] == name and not _tag(name).startswith("v"))
    is_two_words = _is_own_word(surname) or (len(given) == 2 and _is_everyday(given))
    is_whole = run[start:] == name and (is_stated or not _is_own_word(surname))
    return is_whole or not is_two_words or (len(given) == 2 and all(map(is_name_character, given)))


def _found(start: int, name: str, cue: Cue | None = None) -> Find:
    return Find(start, start + len(name), "NAME", name, cue=cue)


def _title_after(run: str, start: int, surname: str) -> re.Match[str] | None:
    """沈女士, and not 和师傅 or 金总额."""
    title, word = _TITLE.match(run, start + len(surname)), _words(run)[start]
    if not title or word not in (surname, surname + title[0]) or _TITLE.fullmatch(word):
        return None
    if re.fullmatch(_FORMAL_TITLE, title[0]):
        return title if start == 0 or not _tag(surname).startswith(("p", "c", "q")) else None
    if len(title[0]) > 1:
        return None if _is_own_word(surname) and title.end() < len(run) else title
    ends_a_word = title.end() == len(run) or title.end() in _words(run)
    is_everyday = word != surname and not _tag(word).startswith("nr")
    return title if ends_a_word and not is_everyday and _tag(surname).startswith(_PROPER) else None


def _is_familiar(run: str, start: int) -> bool:
    """小王 and 姓王, and not 小米 or 小白扫地机. `start` is the surname's."""
    surname, prefix = surname_at(run, start), run[start - 1]
    word = _words(run).get(start - 1) or _words(run).get(start - 2, "")
    if prefix == "姓":
        return word != "百姓"
    end = start + len(surname)
    if word not in (prefix, prefix + surname) or not (end == len(run) or end in _words(run)):
        return False
    is_a_word = word != prefix and (surname not in usual_chinese_surnames() or _tag(word) != "nr")
    return not is_a_word and not _describes(run, end) and _tag(surname).startswith(_PROPER)


def _whole_run(found: re.Match[str]) -> Iterator[Find]:
    """A name that is greeted, or stands alone as on a parcel. Then it may be an everyday word too, as 白雪 is."""
    alone = _ALONE.fullmatch(found[0])
    if not alone or not (surname := surname_at(name := alone["name"], 0)) or NOBODY.fullmatch(name):
        return
    given = name.removeprefix(surname)
    if not 0 < len(given) <= 2 or _TITLE.fullmatch(given) or _TITLE.fullmatch(name):
        return
    is_listed = all(map(is_in_given_names, given)) and _tag(name).startswith("nr")
    is_coined = not rjieba.has_word(name) and (len(given) == 2 or bool(alone["received"]))
    if alone["greeted"] and (not _is_own_word(surname) or is_name_character(given[-1])):
        yield _found(found.start(), name, Cue.ADDRESSEE)
    elif is_listed or (is_coined and surname in usual_chinese_surnames() and is_name_character(given[-1])):
        yield _found(found.start(), name, Cue.MENTION)


def _given_names_alone(found: re.Match[str]) -> Iterator[Find]:
    """Two characters that make no word, as in 问佩珊. Given names have both, and one is of little other use."""
    run = found[0]
    for start, word in _words(run).items():
        if word == word[0] * 2 and is_in_given_names(word[0]) and _tag(word).startswith("nr"):
            yield _found(found.start() + start, word, Cue.MENTION)
    for (start, first), (_, second) in pairwise(_words(run).items()):
        pair = first + second
        if len(pair) == 2 and all(map(is_name_character, pair)) and any(map(is_in_given_names, pair)):
            tags = _tag(first), _tag(second)
            is_proper = any(tag.startswith(_PROPER) for tag in tags) and not any(
                tag.startswith(_GRAMMAR) for tag in tags
            )
            if is_proper and not _describes(run, start + 2) and not _is_described(run, start):
                yield _found(found.start() + start, pair, Cue.MENTION)


def _in_run(found: re.Match[str]) -> Iterator[Find]:
    run = found[0]
    for start in range(len(run)):
        if not (surname := surname_at(run, start)):
            continue
        at = found.start() + start
        if start in _words(run) and (title := _title_after(run, start, surname)):
            is_greeted = start == 0 and _GREETED.match(found.string, found.start() + title.end())
            yield _found(at, surname + title[0], Cue.ADDRESSEE if is_greeted else Cue.MENTION)
        elif start and re.match(FAMILIAR, run[start - 1]) and _is_familiar(run, start):
            yield _found(at - 1, run[start - 1] + surname, Cue.MENTION)
        elif start in _words(run):
            given = _given_name(run, start + len(surname))
            if given and _is_guessed(run, start, surname, given):
                yield _found(at, surname + given, Cue.MENTION)


def names(text: str) -> Iterator[Find]:
    """Some overlap."""
    for match in _CUES.finditer(text):
        cue, run = Cue[str(match.lastgroup)], _RUN.findall(text[match.end() : match.end() + 12])[0]
        surname, (word, tag) = surname_at(run, 0), _tags(run)[0]
        given = _given_name(run, len(surname))
        if surname and given and _is_cued(run, 0, surname, given, cue is Cue.LABEL or "叫" in match[0]):
            yield _found(match.end(), surname + given, cue)
        elif tag.startswith("nr") and len(word) > 1 and not _is_everyday(word) and any(map(is_name_character, word)):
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
    return [part for part in (surname, "" if _TITLE.fullmatch(given) else given) if part]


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
        title = _TITLE.match(run, end)
        is_titled = title and (len(title[0]) > 1 or title.end() == len(run) or title.end() in _words(run))
        is_familiar = start and re.match(FAMILIAR, run[start - 1]) and (end == len(run) or end in _words(run))
        given = _known_at(run, end, known) if part in chinese_surnames() else ""
        if given or len(part) > 1 or is_titled or is_familiar:
            yield _found(found.start() + start, part)
        if given:
            yield _found(found.start() + end, given)


def fuller_names(text: str, known: frozenset[str]) -> Iterator[Find]:
    """任嘉禾, where 任先生 is known."""
    for found, start, surname in _known_parts(text, known & chinese_surnames()):
        run = found[0]
        given = _given_name(run, start + len(surname))
        if (
            given
            and start == 0
            and len(run) == 3
            and not rjieba.has_word(run)
            and not _tag(run[2]).startswith(("v", "u", "y"))
        ):
            given = run[len(surname) :]
        if given and (start in _words(run) or (len(given) == 2 and all(map(is_in_given_names, given)))):
            name = surname + given
            is_likely = any(map(is_name_character, given)) and (len(given) == 2 or not _is_own_word(surname))
            if name == run or (is_likely and not _is_everyday(name)):
                yield _found(found.start() + start, name, Cue.MENTION)
