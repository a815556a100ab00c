"""A bare answer takes its label from the question before it, as “7394” does from “What is your PIN?”."""

import re
from collections.abc import Iterator
from itertools import pairwise

from feedback_pipeline.contract import chat
from feedback_pipeline.masking import addresses, chinese_names, secrets
from feedback_pipeline.masking.finds import Cue, Find, regex
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.latin_names import WORD, as_finds
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.masking.tagger import guessed
from feedback_pipeline.masking.vocabulary import is_coined, is_given_name_anywhere, is_name
from feedback_pipeline.text.scripts import has_han

_ASKS_A_NAME = regex(
    rf"(?:\b(?:your|full|first|last|whose|his|her|the|a|and)\ |^|sur)name\b(?!\ of)"
    rf"|\bwhom?\b|贵姓|称呼|叫什么|哪位|{chinese_names.LABEL}"
)
_ASKS_AN_ADDRESS = regex(addresses.LABEL)
_CLAUSE_END = re.compile(r"[,，。;\n]|\. | and ")
_LEAD_IN = regex(r"^(?:(?:sure|ye[sp]|yeah|ok(?:ay)?|it'?s|it\ is|i'?m|this\ is)\ )+")
_LONGEST = 120  # characters
_MOST_WORDS = 4


def _as_a_name(clause: str, masker: Masker, model: str) -> Iterator[Find]:
    if has_han(clause):
        yield from (find for find in masker.finds(clause, "客户") if find.kind == "NAME")
    elif len(clause.split()) <= _MOST_WORDS:
        words = list(WORD.finditer(clause := _LEAD_IN.sub("", clause)))
        listed = [is_name(word[0]) or is_given_name_anywhere(word[0]) for word in words]
        if any(listed) and all(is_listed or is_coined(word[0]) for is_listed, word in zip(listed, words, strict=True)):
            yield from as_finds(words, Cue.LABEL)
        else:
            yield from guessed(clause.title(), model, ())


def answers(messages: list[chat.Message], masker: Masker, model: str) -> Iterator[Find]:
    """Their places don't count."""
    for asking, answering in pairwise(messages):
        answer = chat.text_of(answering) if (asking["role"], answering["role"]) == ("assistant", "user") else ""
        if not 0 < len(answer) <= _LONGEST:
            continue
        question = folded(chat.text_of(asking)[-_LONGEST:]).text
        labels = [label[0] for label in secrets.LABELS.finditer(question)]
        if _ASKS_AN_ADDRESS.search(question):
            labels.append("address")
        for clause in filter(None, map(str.strip, _CLAUSE_END.split(folded(answer).text))):
            for find in (find for label in labels for find in masker.finds(clause, label) if find.sure):
                if find.kind == "ADDRESS" or (find.kind != "NAME" and find.end >= len(clause.rstrip(".!"))):
                    yield find
            if _ASKS_A_NAME.search(question):
                yield from _as_a_name(clause, masker, model)
