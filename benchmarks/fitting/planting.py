"""Edits of every kind, planted in any text.

Each public set has mostly one kind of edit, so a model fitted on them alone learns to recognise the
set. Planting every kind in every set's text takes that shortcut away.
"""

import random
import re
import string
from collections.abc import Callable
from dataclasses import dataclass

import cn2an
import rjieba

from feedback_pipeline.edits.screen import EVASIVE_REPLIES
from feedback_pipeline.text.numerals import MONTHS, WEEKDAYS
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.sentences import sentences

Pair = tuple[str, str]

_NAME = r"(?<=[a-z,] )[A-Z][a-z]{2,}\b"
_COUNTS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "twelve", "twenty", "thirty"]
_AUXILIARY = r"\b(?:is|are|was|were|has|have|had|will|would|can|could|should|does|did|do|must|may)\b"
_CONFUSED = [
    *(group.split() for group in ("a an the", "is are", "was were", "has have", "in on at", "of for to")),
    *(group.split() for group in ("its it's", "their there", "than then", "this these", "who which")),
    *map(list, ("的地得", "在再", "做作", "了过", "个只条件", "象像", "那哪", "以已", "他她它", "对向给")),
]
_SAME_MEANING = [
    group.split("/")
    for group in [
        "use/utilise/employ",
        "big/large/sizeable",
        "start/begin/commence",
        "help/assist",
        "show/demonstrate",
        "but/however",
        "about/approximately/around",
        "buy/purchase",
        "get/obtain/receive",
        "many/numerous",
        "also/as well",
        "because/since",
        "need/require",
        "said/stated",
        "people/individuals",
        "to/in order to",
        "after/following",
        "before/prior to",
        "important/significant",
        "often/frequently",
        "found/discovered",
        "made/created",
        "will not/won't",
        "do not/don't",
        "is not/isn't",
        "cannot/can't",
        "did not/didn't",
        "it is/it's",
        "但是/不过/可是",
        "因为/由于",
        "所以/因此",
        "可以/能够",
        "使用/采用",
        "非常/十分",
        "如果/假如",
        "经常/常常",
        "开始/着手",
        "帮助/协助",
        "购买/买",
        "已经/已",
        "需要/须要",
        "和/与/以及",
        "认为/觉得",
        "大约/大概",
        "获得/得到",
        "很多/许多",
        "没有/没",
        "不能/无法",
        "马上/立即",
    ]
]
_FILLERS = {
    False: "Basically, |To be honest, |It is worth noting that |As you may know, |Well, |In fact, |Of course, ",
    True: "其实，|说实话，|需要注意的是，|众所周知，|总的来说，|事实上，|当然，|嗯，",
}
_ADVERBS = {False: "really very just quite actually simply truly", True: "真的 非常 其实 确实 基本上"}
_COURTESIES = {
    False: "Thanks!|Best regards.|Cheers!|Have a nice day.|Hi there!|Hello!|Dear customer,|Hope this helps!"
    "|Thank you for asking.|Sorry about that.|Let me know if you need anything else.|Great question!|Sure!",
    True: "谢谢！|祝好！|您好！|亲，|你好，|祝您生活愉快！|希望对您有帮助。|很抱歉。|"
    "感谢您的咨询。|好的！|如有问题请随时联系。",
}
_TASTES = [("你", "您"), ("our\\b", "or"), ("ise\\b", "ize"), ("\\band\\b", "&"), ("\\.$", "!"), ("。$", "！")]


@dataclass
class Planter:
    """Each method returns (original, edited) for one text, or None if the text has no place for it."""

    rng: random.Random
    nearby: list[str]
    """Other texts of the same set."""
    elsewhere: list[str]
    """Texts in the same language, on other subjects."""

    def _sub(self, text: str, pattern: str, change: Callable[[str], str]) -> str | None:
        if not (matches := list(re.finditer(pattern, text))):
            return None
        match = self.rng.choice(matches)
        result = text[: match.start()] + change(match[0]) + text[match.end() :]
        return result if result != text else None

    def _either_way(self, text: str, other: str | None) -> Pair | None:
        if other is None:
            return None
        return (other, text) if self.rng.random() < 0.7 else (text, other)

    def _tagged(self, text: str, tags: tuple[str, ...]) -> list[str]:
        return [word for word, tag in rjieba.tag(text) if tag in tags and len(word) > 1]

    def _swap_from_nearby(self, text: str, words_in: Callable[[str], list[str]]) -> Pair | None:
        others = [word for other in self.rng.sample(self.nearby, 5) for word in words_in(other)]
        if not others or not (own := words_in(text)):
            return None
        pattern = rf"(?<![A-Za-z]){re.escape(self.rng.choice(own))}(?![A-Za-z])"
        return self._either_way(text, self._sub(text, pattern, lambda _: self.rng.choice(others)))

    def _from_groups(self, text: str, groups: list[list[str]]) -> str | None:
        others = {word: [other for other in group if other != word] for group in groups for word in group}
        pattern = f"(?<![A-Za-z])(?:{'|'.join(sorted(others, key=len, reverse=True))})(?![A-Za-z'])"
        return self._sub(text, pattern, lambda word: self.rng.choice(others[word]))

    def number(self, text: str) -> Pair | None:
        def other(digits: str) -> str:
            value = int(digits)
            return str(abs(value + self.rng.choice([-10, -3, -2, -1, 1, 2, 5, 7, 23, value, 9 * value])))

        options = [
            self._sub(text, r"[0-9]{1,9}", other),
            self._from_groups(text, [_COUNTS, MONTHS, WEEKDAYS, ["million", "billion"]]),
            self._sub(text, "[两三四五六七八九]|(?<=周|期)[一二]", lambda _: self.rng.choice("三四五六七八九")),
        ]
        return self._either_way(text, self.rng.choice([option for option in options if option] or [None]))

    def name(self, text: str) -> Pair | None:
        if has_han(text):
            return self._swap_from_nearby(text, lambda other: self._tagged(other, ("nr", "nrt", "ns", "nt")))
        pattern = _NAME if self.rng.random() < 0.8 else rf"^[A-Z][a-z]{{3,}}(?= [A-Z]|'s)|{_NAME}"
        return self._swap_from_nearby(text, re.compile(pattern).findall)

    def noun(self, text: str) -> Pair | None:
        return self._swap_from_nearby(text, lambda other: self._tagged(other, ("n", "nz")))

    def negation(self, text: str) -> Pair | None:
        if has_han(text):
            verbs = "|".join(["是", "会", "能", "有", *map(re.escape, self._tagged(text, ("v",)))])
            return self._either_way(
                text,
                self._sub(text, f"(?<![不没未])(?:{verbs})", lambda v: self.rng.choice("不不不没未") + v),
            )
        denial = self.rng.choice([" not", " not", " not", " never", "n't", " no longer"])
        negated = self._sub(text, _AUXILIARY + r"(?! not|')", lambda verb: verb + denial)
        return self._either_way(text, negated and negated.replace("cann't", "cannot").replace("willn't", "won't"))

    def _with_typo(self, text: str) -> str | None:
        def mistype(word: str) -> str:
            at = self.rng.randrange(1, len(word) - 1)
            head, letter, following, tail = word[:at], word[at], word[at + 1], word[at + 2 :]
            slips = [following + letter, following, letter * 2 + following, self.rng.choice("aeiourns") + following]
            return head + self.rng.choice(slips) + tail

        if has_han(text):
            return self._sub(text, "[\u4e00-\u9fff]", lambda character: character * 2)
        return self._sub(text, r"\b[a-z]{4,}\b|\bthe\b" if self.rng.random() < 0.9 else r"[A-Za-z]{5,}", mistype)

    def typo(self, text: str) -> Pair | None:
        return (wrong, text) if (wrong := self._with_typo(text)) else None

    def new_typo(self, text: str) -> Pair | None:
        return (text, wrong) if (wrong := self._with_typo(text)) else None

    def small_word(self, text: str) -> Pair | None:
        small = r"\b(?:[Tt]he|[Aa]n?|to|of) |[的了]"
        wrong = self.rng.choice(
            [
                self._sub(text, small, lambda _: ""),
                self._sub(text, small, lambda word: word * 2),
                self._from_groups(text, _CONFUSED),
                self._from_groups(text, _CONFUSED),
                self._sub(text, r"(?<=[a-z]{4})(?:s|ed|ing)\b", lambda _: ""),
            ]
        )
        return (wrong, text) if wrong else None

    def punctuation(self, text: str) -> Pair | None:
        ascii_marks = {"，": ",", "。": ".", "？": "?", "：": ":", "、": ","}
        wrong = self.rng.choice(
            [
                self._sub(text, r"[,.](?!\d)|[，。、']", lambda _: ""),
                self._sub(text, r"[.。]$", lambda _: ""),
                self._sub(text, r"[,.](?!\d)|[，。？：、]", lambda mark: ascii_marks.get(mark, mark * 2)),
                self._sub(text, r"(?<=[a-z]) (?=[a-z])", lambda _: ", "),
                self._sub(text, r"\b[A-Z](?=[a-z])", str.lower),
            ]
        )
        return (wrong, text) if wrong else None

    def synonym(self, text: str) -> Pair | None:
        return self._either_way(text, self._from_groups(text, _SAME_MEANING))

    def respelled_number(self, text: str) -> Pair | None:
        def spell(digit: str) -> str:
            return str(cn2an.an2cn(digit)) if has_han(text) else _COUNTS[int(digit) - 2]

        return self._either_way(text, self._sub(text, r"(?<![\d.,A-Za-z$£-])[2-9](?![\d.,A-Za-z%-])", spell))

    def filler(self, text: str) -> Pair | None:
        han = has_han(text)
        if self.rng.random() < 0.5:
            adverb = self.rng.choice(_ADVERBS[han].split())
            padded = self._sub(
                text, "(?=[是会能有])" if han else _AUXILIARY + " ", lambda v: v + adverb + " " * (not han)
            )
            return self._either_way(text, padded)
        start = text[0].lower() if re.match(r"(?:The|An?|It|This|We|You|In)\b", text) else text[0]
        return self._either_way(text, self.rng.choice(_FILLERS[han].split("|")) + start + text[1:])

    def repetition(self, text: str) -> Pair | None:
        return _join(text, self.rng.choice(sentences(text))), text

    def courtesy(self, text: str) -> Pair | None:
        phrase = self.rng.choice(_COURTESIES[has_han(text)].split("|"))
        habit, other_habit = self.rng.choice(_TASTES)
        options = [
            _join(phrase, text),
            _join(text, phrase),
            _join(text, self.rng.choice("🙂😊👍🎉✨🙏")),
            self._sub(text, r"[A-Za-z]{5,}|\d+|[\u4e00-\u9fff]{2}", lambda word: f"**{word}**"),
            self._sub(text, habit, lambda _: other_habit),
        ]
        other = self.rng.choice(options)
        return None if other is None else self.rng.choice([(text, other), (other, text)])

    def omission(self, text: str) -> Pair | None:
        parts = sentences(text)
        if len(parts) > 1:
            del parts[self.rng.randrange(1, len(parts))]
            return "".join(parts).strip(), text
        if self.rng.random() < 0.5:
            return text, _join(text, sentences(self.rng.choice(self.nearby))[0])
        shorter = self._sub(
            text, r"，[^，。]{8,}(?=。$)|(?:,| and| after| with) (?:[^ ,.]+ ){4,}[^ ,.]+(?=\.$)", lambda _: ""
        )
        return (shorter, text) if shorter else None

    def evasion(self, text: str) -> Pair | None:
        return self.rng.choice(["", *(r for r in EVASIVE_REPLIES if has_han(r) == has_han(text))]), text

    def digression(self, text: str) -> Pair | None:
        return _join(text, self.rng.choice(sentences(self.rng.choice(self.elsewhere)))), text

    def gibberish(self, text: str) -> Pair | None:
        keys = self.rng.choice(
            ["asdfghjkl", "qwertyuiop", "zxcvbnm", string.ascii_lowercase, "啊哈呃嗯额", "x", "!?#@"]
        )
        words = ["".join(self.rng.choices(keys, k=self.rng.randint(5, 14))) for _ in range(self.rng.randint(1, 3))]
        return text, self.rng.choice([" ".join(words), _join(text, " ".join(words))])


def _join(first: str, second: str) -> str:
    return first.strip() + ("" if has_han(first) else " ") + second.strip()


# Each way to plant an edit, its class, and how often it is drawn.
PLANTS: list[tuple[Callable[[Planter, str], Pair | None], str, float]] = [
    (Planter.number, "factual", 3),
    (Planter.name, "factual", 3),
    (Planter.negation, "factual", 2),
    (Planter.noun, "factual", 1.5),
    (Planter.typo, "grammar", 1.5),
    (Planter.small_word, "grammar", 2.5),
    (Planter.punctuation, "grammar", 2),
    (Planter.synonym, "wording", 1.5),
    (Planter.respelled_number, "grammar", 2),
    (Planter.filler, "wording", 1),
    (Planter.repetition, "wording", 0.3),
    (Planter.courtesy, "personal", 1.2),
    (Planter.omission, "coverage", 1.2),
    (Planter.evasion, "coverage", 0.3),
    (Planter.digression, "irrelevant", 0.4),
    (Planter.new_typo, "introduced_error", 0.7),
    (Planter.gibberish, "noise", 0.5),
]
