"""What several customers asked about, in words that quote none of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import rjieba

from feedback_pipeline.contract import chat
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.masking.ownership import MANY
from feedback_pipeline.text.scripts import HAN, has_han

MAX_CHARS = 400
_MOST_WORDS = 5
_IDS = re.compile(rf"{PLACEHOLDER.pattern}|(?a:\b[\w-]*\d[\w-]*)")
_LATIN_WORD = re.compile(rf"[^\W\d_{HAN}]{{3,}}+(?!['’]t)")
_COURTESIES = """hello hey thanks thank help need like want just does make sorry question ask good morning
我要 打扰 你好 您好 请问 谢谢"""


def without_ids(text: str) -> str:
    return " ".join(_IDS.sub(" ", text).split())


def key_words(request: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words: set[str] = set(_LATIN_WORD.findall(request.lower())) - ENGLISH_STOP_WORDS
    if has_han(request):
        words |= {word for word, tag in rjieba.tag(request) if len(word) > 1 and has_han(word) and tag[0] in "nvjl"}
    return words.difference(_COURTESIES.split())


def asked_about(events: Iterable[Mapping[str, Any]]) -> str | None:
    """The commonest words of their requests, each of which `MANY` of their `customer`s used."""
    customers = defaultdict(set)
    for event in events:
        for word in key_words(without_ids(chat.request_of(chat.messages_of(event["context"]))[:MAX_CHARS])):
            customers[word].add(event["customer"])
    counts = Counter({word: len(askers) for word, askers in sorted(customers.items()) if len(askers) >= MANY})
    return ", ".join(word for word, _ in counts.most_common(_MOST_WORDS)) or None
