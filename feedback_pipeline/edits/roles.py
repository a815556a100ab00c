"""What a line or a clause does in a reply: answer, greet, sign, be polite, or be a help desk's footer.

A linear model reads the sentence's meaning and its layout, so it needs no list of greetings in any language.
"""

import math
import re
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import rjieba
from numpy.typing import NDArray
from scipy.special import softmax

from feedback_pipeline.edits.lexicon import lexicon, sentence_vectors
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.words import CONTACT, TOKEN


class LineRole(StrEnum):
    CONTENT = "content"
    GREETING = "greeting"
    SIGNATURE = "signature"
    COURTESY = "courtesy"
    FOOTER = "footer"
    RULE = "rule"  # a horizontal one, which the layout tells and the model doesn't


class Edge(StrEnum):
    """An end of a reply."""

    HEAD = "head"
    TAIL = "tail"


ROLES = (LineRole.CONTENT, LineRole.GREETING, LineRole.SIGNATURE, LineRole.COURTESY, LineRole.FOOTER)
"""Those that the model tells apart."""
MAX_CHARS = 240

Matrix = NDArray[np.float64]

_MAX_CLAUSE_WORDS = 9  # in a greeting or a sign-off
_SURE_FOOTER = 0.6  # over a half, since a footer is no one's change
_SURELY_CONTENT = -2.0  # log-odds
_LAYOUT = [
    re.compile(pattern)
    for pattern in (
        r"[,，]$",
        r"[.。]$",
        r"[?？]$",
        r"[!！~～]$",
        r"[:：]\**$",
        r"\w$",
        r"^[-–—~^/(（【\[*#]",
        r"\d",
        r"\[URL_",
        r"\[(?:PHONE|EMAIL)_",
        r"[|｜·]",
        r"^\W*(?:[A-ZÀ-Þ][\w'.-]*\W*){1,4}$",
        r"[$€£¥%元]",
    )
]
_MASKED_NAME = re.compile(r"(\[NAME_\d+\])(\[NAME_\d+\])?")
HONORIFIC = re.compile(r"(?:[\u4e00-\u9fff]{1,3}|\[NAME_\d+\])(?:先生|女士|小姐|老师|同学|经理|总)")
_LATER_CAPITAL = re.compile(r"(?<=[\w,.] )(?!I\b)[A-ZÀ-Þ]|\[NAME_|^\W*[A-Z][a-z]+\W*:\W*$")


def as_fitted(text: str) -> str:
    """As the lines were that the model was fitted on: with real names, and with links and numbers masked."""
    text = CONTACT.sub(lambda contact: "[URL_1]" if "/" in contact[0] else "[PHONE_1]", text)
    is_chinese = has_han(text) or "][" in text
    return _MASKED_NAME.sub(lambda name: "Anna" if not is_chinese else "李婷" if name[2] else "李", text)


def is_short(text: str) -> bool:
    max_tokens = 2 * _MAX_CLAUSE_WORDS if has_han(text) else _MAX_CLAUSE_WORDS  # two characters make a word
    return len(text) < 100 and len(TOKEN.findall(text)) <= max_tokens


def has_name(text: str) -> bool:
    if _LATER_CAPITAL.search(text) or HONORIFIC.search(text):
        return True
    return has_han(text) and any(tag == "nr" and word[0] not in "祝您谢" for word, tag in rjieba.tag(text))


def _layout(texts: list[str]) -> Matrix:
    rows = [
        [1.0, math.log1p(len(TOKEN.findall(text)) / (1 + has_han(text))), *(bool(p.search(text)) for p in _LAYOUT)]
        for text in texts
    ]
    return 0.3 * np.array(rows, dtype=np.float64)


def role_features(texts: list[str]) -> Matrix:
    return np.hstack([sentence_vectors(texts), _layout(texts)])


def quick_features(texts: list[str]) -> Matrix:
    """From the words alone, without running the encoder."""
    words = lexicon()
    means = [words.vectors(words.pieces(text) or [0]).mean(axis=0) for text in texts]
    return np.hstack([[mean / np.linalg.norm(mean) for mean in means], _layout(texts)])


@dataclass(frozen=True)
class Roles:
    weights: Matrix
    """For each feature: a weight for each of `ROLES`, and then the quick model's for not being content."""

    def probabilities(self, text: str) -> dict[LineRole, float]:
        text = as_fitted(text)
        # The encoder is slow, and most of all on a long sentence, which is nearly always content.
        least = _SURELY_CONTENT if is_short(text) else 0
        if len(text) > MAX_CHARS or quick_features([text])[0] @ self.weights[:, -1] < least:
            return dict.fromkeys(ROLES, 0.0) | {LineRole.CONTENT: 1.0}
        return dict(zip(ROLES, softmax(role_features([text])[0] @ self.weights[:, :-1]).tolist(), strict=True))

    def of(self, text: str, edge: Edge | None) -> tuple[LineRole, float]:
        """The role and its probability. A name greets at the head of a reply, and signs at its tail."""
        probability = self.probabilities(text)
        content = probability[LineRole.CONTENT]
        if content >= 0.5:
            return LineRole.CONTENT, content
        options = {LineRole.COURTESY: probability[LineRole.COURTESY]}
        if edge:
            if probability[LineRole.FOOTER] >= _SURE_FOOTER:  # in doubt, it is a person's
                options[LineRole.FOOTER] = probability[LineRole.FOOTER]
            naming = LineRole.SIGNATURE if edge == Edge.TAIL else LineRole.GREETING
            options[naming] = probability[LineRole.GREETING] + probability[LineRole.SIGNATURE]
        role = max(options, key=options.__getitem__)
        return (role, 1 - content) if options[role] > content else (LineRole.CONTENT, 0.5)
