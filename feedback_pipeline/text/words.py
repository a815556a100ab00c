"""Tokens, words and stems, for text that may have no spaces."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from feedback_pipeline.text.scripts import HAN, HAN_NUMERALS, has_han

_UNSPACED = HAN + "\u3040-\u30ff\u0e00-\u0e7f"  # with kana and Thai

LINK = r"(?:https?://|www\.|(?:[a-z0-9-]{1,63}\.){2,5}[a-z]{2,24}/)[A-Za-z0-9._~:/?#@&+=%-]*[A-Za-z0-9/=]"
_EMAIL = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}"
_PHONE = r"(?:(?:1-)?[0-9]{3,4}-[0-9]{3,4}-|\([0-9]{3}\) ?[0-9]{3}-|0[0-9]{2,3}[ -][0-9]{3,4}[ -]?)[0-9]{3,4}(?![0-9])"
CONTACT = re.compile(f"(?<![A-Za-z0-9])(?:{LINK}|{_EMAIL}|{_PHONE})")
"""A link, an e-mail address or a phone number that masking left readable. It is one value, and has no parts."""
TOKEN = re.compile(
    rf"\[[A-Z][A-Z_]{{0,30}}_\d{{1,6}}\]|{CONTACT.pattern}"
    rf"|[0-9]+(?:[.,:][0-9]+)*|[^\W0-9_{_UNSPACED}]+(?:['’][a-z]{{1,2}}(?![a-z]))?|\S"
)
"""A placeholder, a `CONTACT`, a number, a word, or any other single character: one Chinese character is one token."""
DENIAL = re.compile(r"(?i:\b(?:not|no|never|none|nobody|nothing|neither|without|cannot|unable)\b|n['’]t\b)|[不没无]")
_RUN_OR_TOKEN = re.compile(f"(?P<run>[{HAN}]+)|{TOKEN.pattern}")

# Words that name no subject: grammar, courtesy, units, and verbs that go with any value.
_ENGLISH = """
a about above after again all allow allowed also always am an and another any approximately are around as at be because
been before being below between both but by can could currently did do does each either else every expect for from
further generally get gets give given had has have he hello her here hi his how however i if in into is it its just
last lasts least let like many may me might more most much must my need needs no normally not note now of off ok okay on
once one only or other our out over own per please same shall she should since so some still such sure take takes than
thank thanks that the their them then there these they this those through to too total typically under until up upon us
usually very via was we were what when where whether which while who why will with within without would yes you your
business working calendar minute minutes hour hours day days week weeks month months year years dollar dollars percent
monday tuesday wednesday thursday friday saturday sunday pm two three four five six seven eight nine ten ll re ve don t
"""
_CHINESE = (
    "工作日 小时 分钟 星期 大约 大概 左右 需要 可以 一般 通常 目前 现在 我们 你们 您们 以内 之内 "
    "请问 什么 怎么 多少 多久 这个 那个 如果 另外 "
    "的 了 是 在 有 为 和 与 或 及 就 都 也 还 又 很 请 您 你 我 他 她 它 这 "
    "那 吗 呢 吧 啊 哦 呀 好 要 能 会 把 被 给 从 到 至 内 个 约 "
    "天 日 周 月 年 元 块 点"
)
EMPTY_WORDS = frozenset(_ENGLISH.split()) | frozenset(_CHINESE.split()) | frozenset(HAN_NUMERALS)


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Those of `TOKEN`, with Chinese cut into its dictionary's words. Guessed ones would vary with their neighbours."""
    for found in _RUN_OR_TOKEN.finditer(text):
        if found["run"]:
            import rjieba

            yield from ((found.start() + a, found.start() + b) for _, a, b in rjieba.tokenize(found[0], hmm=False))
        else:
            yield found.span()


@lru_cache(maxsize=50_000)
def inner_words(word: str) -> list[str]:
    """The dictionary's words inside a longer Chinese one, such as 门票 in 门票价格."""
    import rjieba

    return [part for part in rjieba.cut_for_search(word, False) if part != word]


@cache
def _stemmer() -> Callable[[str], str]:
    import snowballstemmer

    stem_word: Callable[[str], str] = snowballstemmer.stemmer("english").stemWord
    return stem_word


@lru_cache(maxsize=200_000)
def stem(word: str) -> str:
    word = word.lower().replace("’", "'")
    return _stemmer()(word) if word.isascii() and word[0].isalpha() else word


@lru_cache(maxsize=200_000)
def is_subject(word: str) -> bool:
    """Whether the word could say what a text is about."""
    word = re.split("['’]", word.lower())[0] if word[0].isalpha() and not CONTACT.fullmatch(word) else ""
    if has_han(word):
        return word not in EMPTY_WORDS and not EMPTY_WORDS.issuperset(word)
    return len(word) > 1 and word not in EMPTY_WORDS and word.removesuffix("n") not in EMPTY_WORDS


def subject_words(text: str) -> list[str]:
    """In order, and in lower case."""
    return [word.lower() for word in (text[start:end] for start, end in word_spans(text)) if is_subject(word)]


@lru_cache(maxsize=20_000)
def subjects(text: str) -> frozenset[str]:
    """The stems of its `subject_words`."""
    return frozenset(map(stem, subject_words(text)))
