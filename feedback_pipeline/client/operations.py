"""What each kind of fix does to the sentences of one reply."""

import re
from collections.abc import Callable
from functools import lru_cache

from feedback_pipeline.client.phrases import any_of, clue_of, is_whole, source_of
from feedback_pipeline.client.sentences import KEPT, Sentence
from feedback_pipeline.client.subjects import mentions, topic
from feedback_pipeline.contract.fix import NUMBER_SLOT, Add, Cut, Fix, Format, ListMarks, Replace, Style
from feedback_pipeline.text.scripts import EMOJI, HAN
from feedback_pipeline.text.words import EMPTY_WORDS, subjects

CLAUSE_END = rf"(?=\s*(?:[,.;:!?，。；：！？、～~…)）{EMOJI}]|$))"
_WIDE_END = re.compile(f"[{HAN}。！？”）]$")
_VOWEL_SOUND = re.compile(r"(?!one|once|eu|ewe|u[b-df-hj-mp-tv-z][aeiou]|uni(?![mn]|d[el]))[aeiou]|hour|hon[eo]|heir")
_SHORT_LAST_WORD = re.compile(r"(?<![\w.,:])(\d{1,2}|[^\W\d]{1,3})\.$")
_SAID_SHARE = 0.7  # a reply with this share of a sentence's subject words says it already


class Operation:
    """Takes a reply's sentences in turn, and passes on those that are settled."""

    def __init__(self) -> None:
        self.has_fired = False

    def feed(self, sentence: Sentence) -> list[Sentence]:
        raise NotImplementedError

    def close(self) -> list[Sentence]:
        return []

    def _with_text(self, sentence: Sentence, text: str) -> list[Sentence]:
        if text == sentence.text or not any(map(str.isalnum, text.replace(KEPT, "x"))):
            return [sentence]
        self.has_fired = True
        return [sentence._replace(text=text)]


def _capitalised(text: str) -> str:
    """Words such as “iPhone” keep their spelling."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


@lru_cache(4096)
def _patterns(fix: Replace) -> list[tuple[str, str, re.Pattern[str]]]:
    ending = "(?P<plural>s?)" if fix.plurals else ""
    before = "^" if fix.where in ("sentence_start", "reply_start") else ""
    after = {"clause_end": CLAUSE_END, "reply_end": r"(?=[.!?。！？]*$)"}.get(fix.where, "")
    olds = sorted(fix.old, key=len, reverse=True)
    return [(old, clue_of(old), re.compile(before + source_of(old, ending) + after)) for old in olds]


def _joined(before: str, new: str, after: str, old: str) -> str:
    """The sentence with the spaces, commas, capitals and article around a change put right."""
    if not new:
        if not before:
            return _capitalised(after.lstrip(" ,，、:："))
        if before[-1] == after[:1] == " ":
            after = after[1:]
        elif before[-1] in " ，" and after[:1] in ("", *",.;:!?)，。；：！？"):
            before = before[:-1].removesuffix(",")
    elif re.search(r"[.!?] $", new) and not re.search(r"[.!?] $", old):
        after = _capitalised(after)
    elif new in "，。、；：！？":  # which have their own space
        after = after.lstrip(" ")
    elif new == "." and old in ",;:" and after[:1] == " ":
        after = " " + _capitalised(after[1:])
    follows = re.match("[a-z]*", new or after)
    if (article := re.search(r"\b[Aa]n? $", before[-4:])) and follows and follows[0]:
        ending = "n " if _VOWEL_SOUND.match(follows[0]) else " "
        before = before[: -len(article[0])] + article[0][0] + ending
    return before + new + after


class _Replacing(Operation):
    def __init__(self, fix: Replace, request: str) -> None:
        super().__init__()
        self._fix, self._request, self._patterns = fix, request, _patterns(fix)

    def _is_meant(self, text: str, found: re.Match[str]) -> bool:
        fix, (start, end) = self._fix, found.span()
        # Further into a sentence, a capital makes another word of “may”. A phrase is still itself.
        is_name = found[0].isalpha() and text[:start].rstrip(" *")[-1:].isalnum()
        if (fix.exact_case or is_name) and not any(found[0][0] == old[0] or old[0] == "{" for old in fix.old):
            return False
        if not is_whole(found):
            return False
        # Text that is right already may contain the old phrase, as “booking ID” contains “ID”.
        right = (fix.new,) if len(fix.new) > len(found[0]) and fix.new.lower() != found[0].lower() else ()
        if spared := fix.unless_in + right:
            around = any_of(spared).finditer(text, max(0, start - 200), end + 200)
            if any(other.start() <= start and end <= other.end() for other in around):
                return False
        if not fix.about:
            return True
        is_in_range = ":" not in found[0] and re.search(r"\d ?(?:[-–~至到]|to) ?$", text[max(0, start - 6) : start])
        return not is_in_range and mentions(topic(text, start, end, self._request), fix.about)

    def _new(self, old: str, found: re.Match[str]) -> str:
        new = NUMBER_SLOT.sub(lambda slot: found[f"n{slot[1]}"], self._fix.new)
        new += found["plural"] if self._fix.plurals and new else ""
        return _capitalised(new) if old[0].islower() and found[0][0].isupper() else new

    def feed(self, sentence: Sentence) -> list[Sentence]:
        text, where = sentence.text, self._fix.where
        if (where == "reply_start" and not sentence.is_first) or (where == "reply_end" and not sentence.is_last):
            return [sentence]
        lowered = text.lower()
        for old, clue, pattern in self._patterns:
            if clue in lowered:
                meant = [found for found in pattern.finditer(text) if self._is_meant(text, found)]
                text = self._rewritten(text, old, meant) if meant else text
        return self._with_text(sentence, text)

    def _rewritten(self, text: str, old: str, meant: list[re.Match[str]]) -> str:
        done, stretch = [], text[: meant[0].start()]
        for found, end in zip(meant, [*(later.start() for later in meant[1:]), len(text)], strict=True):
            stretch = _joined(stretch, self._new(old, found), text[found.end() : end], old)
            done.append(stretch[:-8])
            stretch = stretch[-8:]
        return "".join(done) + stretch


BRACKETS = re.compile(r" ?\(([^()]*)\)|（([^（）]*)）")
CLAUSE = re.compile(r"(?:[^,;，；]|,(?=\S))+[,;，；]?\s*|.", re.DOTALL)


def _may_go_on(sentence: Sentence) -> bool:
    """Its full stop may be that of an abbreviation or an ordinal, and then a cut would leave a stub."""
    last = _SHORT_LAST_WORD.search(sentence.text)
    return not sentence.is_last and last is not None and last[1] not in EMPTY_WORDS


class _Cutting(Operation):
    def __init__(self, fix: Cut) -> None:
        super().__init__()
        self._fix, self._starts, self._has = fix, any_of(fix.starts), any_of(fix.has)
        self._cut: list[Sentence] = []
        self._has_passed = self._has_replaced = False

    def _is_meant(self, text: str) -> bool:
        is_any = not self._fix.starts and not self._fix.has
        return KEPT not in text and bool(is_any or self._starts.match(text.lstrip("*")) or self._has.search(text))

    def _without_clauses(self, text: str) -> str:
        clauses = CLAUSE.findall(text)
        only = {"first_clause": 0, "last_clause": len(clauses) - 1}.get(self._fix.where)
        left = [clause for at, clause in enumerate(clauses) if only not in (None, at) or not self._is_meant(clause)]
        if len(left) == len(clauses) or not left:
            return text
        stop = text[len(text.rstrip(".!?。！？")) :] if left[-1] != clauses[-1] else None
        if stop in ("?", "？"):  # it was the cut clause that asked
            stop = "." if stop == "?" else "。"
        return _capitalised("".join(left) if stop is None else "".join(left).rstrip(" ,;，；") + stop)

    def feed(self, sentence: Sentence) -> list[Sentence]:
        fix, text = self._fix, sentence.text
        is_there = {"first": sentence.is_first, "last": sentence.is_last}.get(fix.where.partition("_")[0], True)
        if is_there and fix.part == "brackets":
            text = BRACKETS.sub(lambda found: "" if self._is_meant(found[1] or found[2] or "") else found[0], text)
        elif is_there and fix.part == "clause":
            text = self._without_clauses(text)
        elif is_there and not sentence.mark and self._is_meant(text) and not _may_go_on(sentence):
            if not fix.instead or self._has_replaced:
                self._cut.append(sentence)
                return []
            text, self._has_replaced = fix.instead, True
        if self._cut:  # it takes their place, on the widest break among them
            gaps = [other.gap for other in (sentence, *self._cut)]
            gap = max(gaps, key=lambda gap: gap.count("\n")) if self._has_passed else self._cut[0].gap
            sentence = sentence._replace(gap=gap, is_first=self._cut[0].is_first)
            self._cut, self.has_fired = [], True
        self._has_passed = True
        return self._with_text(sentence, text)

    def close(self) -> list[Sentence]:
        """A reply is never cut to nothing."""
        self.has_fired |= bool(self._cut) and self._has_passed
        return [] if self._has_passed else self._cut


class _Adding(Operation):
    """It holds back what follows the place of the new sentence, since any of that may say it already."""

    def __init__(self, fix: Add) -> None:
        super().__init__()
        self._fix, self._when = fix, [any_of((phrase,)) for phrase in fix.when]
        self._seen: list[Sentence] = []
        self._held: list[Sentence] = []
        self._cause: Sentence | None = None

    def feed(self, sentence: Sentence) -> list[Sentence]:
        self._seen.append(sentence)
        holds = self._fix.where == "reply_start" or (self._fix.where == "after_sentence" and self._cause is not None)
        if not self._cause and not sentence.is_code and all(phrase.search(sentence.text) for phrase in self._when):
            self._cause = sentence
        (self._held if holds else []).append(sentence)
        return [] if holds else [sentence]

    def _is_said(self) -> bool:
        reply, its_words = " ".join(sentence.text for sentence in self._seen), subjects(self._fix.text)
        if any_of((self._fix.text, *self._fix.unless)).search(reply):
            return True
        return bool(its_words) and len(its_words & subjects(reply)) >= _SAID_SHARE * len(its_words)

    def close(self) -> list[Sentence]:
        fix, held = self._fix, self._held
        if self._cause is None or self._is_said():
            return held
        self.has_fired = True
        if fix.where == "reply_start":
            is_apart = fix.own_paragraph or held[0].mark or held[0].is_code
            gap = "\n\n" if is_apart else "" if _WIDE_END.search(fix.text) else " "
            return [Sentence(held[0].gap, "", fix.text), held[0]._replace(gap=gap), *held[1:]]
        before = self._seen[-1] if fix.where == "reply_end" else self._cause
        is_apart = fix.own_paragraph or before.is_code
        return [Sentence("\n\n" if is_apart else "" if _WIDE_END.search(before.text) else " ", "", fix.text), *held]


class _Marking(Operation):
    def __init__(self, fix: ListMarks) -> None:
        super().__init__()
        self._fix = fix
        self._counts: dict[int, int] = {}  # of the items so far, by indent

    def feed(self, sentence: Sentence) -> list[Sentence]:
        mark, indent = sentence.mark.strip(), len(sentence.gap.rpartition("\n")[2])
        kind = None
        if mark and mark[0] != "#":
            kind = "bullets" if len(mark) == 1 else "numbers"
        if "\n" in sentence.gap:
            self._counts = {at: count for at, count in self._counts.items() if at < indent + (kind == self._fix.old)}
        if kind != self._fix.old:
            return [sentence]
        self._counts[indent] = self._counts.get(indent, 0) + 1
        number = mark.strip("().、") if kind == "numbers" else str(self._counts[indent])
        new = self._fix.new.replace("1", number)
        if new == mark:
            return [sentence]
        self.has_fired = True
        return [sentence._replace(mark=new if new[-1:] in ("", "、") else f"{new} ")]


def _substitution(pattern: str, new: str | Callable[[re.Match[str]], str]) -> Callable[[str], str]:
    compiled = re.compile(pattern)
    return lambda text: compiled.sub(new, text)


_FULL_WIDTH = dict(zip(",.;:!?", "，。；：！？", strict=True))
_STYLES: dict[Style, Callable[[str], str]] = {
    "no_bold": _substitution(r"(?<!\*)\*\*(?=[^\s*,.;，。；、])(.{1,300}?)(?<=[^\s*])\*\*(?!\*)", r"\1"),
    "no_italics": _substitution(r"(?<![*A-Za-z0-9])\*(?=[^\s*])([^*]{1,300}?)(?<=\S)\*(?![*A-Za-z0-9])", r"\1"),
    "no_emoji": _substitution(f"^[{EMOJI}][{EMOJI}\ufe0f\u200d]*+ ?| ?[{EMOJI}][{EMOJI}\ufe0f\u200d]*+", ""),
    "full_width_punctuation": _substitution(
        rf"(?:(?<=[{HAN}）”])|(?<=[^.])(?=[,;:!?] ?[{HAN}]))([,;:!?]|\.(?![.A-Za-z0-9])) ?", lambda m: _FULL_WIDTH[m[1]]
    ),
    "space_around_latin": _substitution(f"(?<=[{HAN}])(?=[A-Za-z0-9])|(?<=[A-Za-z0-9])(?=[{HAN}])", " "),
    "no_space_around_latin": _substitution(f"(?<=[{HAN}]) (?=[A-Za-z0-9])|(?<=[A-Za-z0-9]) (?=[{HAN}])", ""),
}


class _Formatting(Operation):
    def __init__(self, fix: Format) -> None:
        super().__init__()
        self._style = fix.style
        self._gap: str | None = None  # of a line's first sentence, if that was only an emoji
        self._is_after_code = self._has_passed = False

    def feed(self, sentence: Sentence) -> list[Sentence]:
        new = sentence if self._gap is None or "\n" in sentence.gap else sentence._replace(gap=self._gap)
        if self._style == "no_headings":
            new = new._replace(mark="") if new.mark.startswith("#") else new
        elif self._style == "no_blank_lines":
            if new.gap.count("\n") > 1 and not (new.is_code or self._is_after_code):
                new = new._replace(gap=new.gap[: new.gap.index("\n")] + new.gap[new.gap.rindex("\n") :])
        elif (text := _STYLES[self._style](new.text)) != new.text:
            if not text and not new.mark and self._has_passed:
                self._gap, self.has_fired = new.gap if "\n" in new.gap else None, True
                return []
            new = new._replace(text=text or new.text)
        self._gap, self._is_after_code, self._has_passed = None, new.is_code, True
        self.has_fired |= new != sentence
        return [new]


def operation(fix: Fix, request: str) -> Operation:
    match fix:
        case Replace():
            return _Replacing(fix, request)
        case Cut():
            return _Cutting(fix)
        case Add():
            return _Adding(fix)
        case ListMarks():
            return _Marking(fix)
        case Format():
            return _Formatting(fix)
