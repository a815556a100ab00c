"""What jieba's dictionary says of a run of Chinese characters, as far as that bears on whether it has a name."""

import re
from functools import lru_cache

import rjieba

from feedback_pipeline.masking.vocabulary import chinese_surnames, is_name_character, usual_chinese_surnames

FORMAL_TITLE = "先生|女士|小姐|太太|夫人"
_KIN = "阿姨|大[爷妈姐哥]|叔叔|伯伯|爷爷|奶奶|婆婆|妈妈|爸爸"
_WORK = "师傅|老师|经理|医生|律师|同学|老板|主[任管]|[院校]长|教授|总监"
TITLE = f"{FORMAL_TITLE}|{_KIN}|{_WORK}|[总董哥姐叔伯姨生太工]"
A_TITLE = re.compile(TITLE)
_OF_A_PERSON = re.compile(f"{TITLE}|电话|手机|地址|订单|名下|身份证|账[号户]")
_NOUNS = ("n", "zg", "g", "j")
_COMMONEST = 10
GRAMMAR = ("p", "c", "d", "r", "u", "y", "q")  # jieba's tags, from prepositions to measure words
PROPER = ("nr", "nz", "ns", "ng", "zg", "x", "g", "j")  # and those of characters that are no everyday word alone


@lru_cache(maxsize=20_000)
def tags_of(run: str) -> dict[int, tuple[str, str]]:
    """Its words and their tags, by where each begins. jieba guesses at words that its dictionary lacks."""
    tags, start = {}, 0
    for word, tag in rjieba.tag(run):
        tags[start] = (word, tag)
        start += len(word)
    return tags


@lru_cache(maxsize=20_000)
def words_of(run: str) -> dict[int, str]:
    """Its dictionary's words, by where each begins."""
    return {start: word for word, start, _ in rjieba.tokenize(run, hmm=False)}


def tag_of(word: str) -> str:
    return tags_of(word)[0][1]


def _is_grammar(character: str) -> bool:
    return tag_of(character).startswith(GRAMMAR) and not is_name_character(character)


def surname_at(run: str, start: int) -> str:
    return next(
        (opening for opening in (run[start : start + 2], run[start : start + 1]) if opening in chinese_surnames()), ""
    )


def is_everyday_word(word: str) -> bool:
    """jieba's dictionary tags many everyday words as names, such as 谢谢 and 陈列品."""
    is_a_name = len(word) > 2 and tag_of(word).startswith("nr") and not is_own_word(word[0])
    is_a_name = is_a_name and all(map(is_name_character, word[1:]))
    return bool(rjieba.has_word(word)) and not is_a_name


def given_name_at(run: str, start: int) -> str:
    """The one or two characters after a surname, up to where the sentence goes on."""
    rest = run[start : start + 8]
    if not rest or A_TITLE.fullmatch(rest[:2]) or _is_grammar(rest[0]):
        return ""
    first = words_of(rest)[0]
    if len(first) > 1:
        return first if len(first) == 2 else ""
    second = words_of(rest).get(1, "")
    if len(second) != 1 or _is_grammar(second):
        return first
    return first + second if is_name_character(second) or not tag_of(second).startswith("v") else first


def is_own_word(surname: str) -> bool:
    """As 和, 向 and 支 are, far more often than they are surnames."""
    if surname in usual_chinese_surnames(_COMMONEST):
        return False
    is_rare = len(surname) == 1 and surname not in usual_chinese_surnames()
    return tag_of(surname).startswith((*GRAMMAR, "v")) or (is_rare and not tag_of(surname).startswith(PROPER))


def describes(run: str, end: int) -> bool:
    """Whether what ends here says which thing is meant, as in 小白扫地机, and isn't someone, as in 王建国电话."""
    following = words_of(run).get(end, "")
    return bool(following) and tag_of(following).startswith(_NOUNS) and not _OF_A_PERSON.match(run, end)


def is_described(run: str, start: int) -> bool:
    """Whether what begins here ends the name of a place or a brand, as in 北京金鼎轩."""
    earlier = next(filter(None, map(words_of(run).get, range(start - 1, -1, -1))), "")
    return bool(earlier) and (
        tag_of(earlier) in ("ns", "nz") or (len(earlier) == 1 and tag_of(earlier).startswith(_NOUNS))
    )
