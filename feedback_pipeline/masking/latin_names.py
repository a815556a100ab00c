"""Names in Latin script that the words around them give away. Each part of a name is a find of its own."""

import re
from collections.abc import Iterator

from feedback_pipeline.masking.finds import Cue, Find
from feedback_pipeline.masking.vocabulary import (
    NOBODY,
    in_dictionary,
    is_coined,
    is_everyday,
    is_given_name,
    is_given_name_anywhere,
    is_name,
    is_verb_or_grammar,
    name_value,
)
from feedback_pipeline.text.numerals import MONTHS, WEEKDAYS
from feedback_pipeline.text.words import EMPTY_WORDS

_LETTER = r"[A-Za-z\u00c0-\u024f\u1e00-\u1eff]"
WORD = re.compile(rf"{_LETTER}+(?:'(?!(?:s|t|m|d|ll|ve|re)\b){_LETTER}+)?")
TITLE = r"(?:mrs?|ms|miss|mx|dr|prof)\b\.?"
_WHOSE = "requester|customer|client|contact|recipient|passenger|patient|guest|holder|agent|assignee|editor|author"
LABEL = rf"(?:(?:{_WHOSE}|my|your|full|first|last|given|family|maiden|middle|his|her)(?:'s)?[ _]?|sur)name"

_CUES = re.compile(
    rf"""(?<![a-z0-9])(?:
         (?P<stated>{LABEL}(?:\ is|'s|s|\ ?[:=]))
        |(?P<field>(?:{_WHOSE}|cardholder|attn|name)(?:\ on\ the\ [a-z]+)?(?:\ ?:|(?<=attn)\.?|(?<=t)\ is))
        |(?P<greeting>(?:hi(?:ya)?|hello|hey|dear|howdy|good\ (?:morning|afternoon|evening))(?:\ there|\ again)?,?)
        |(?P<thanks>(?:thanks|thank\ you|thx|sorry),?)
        |(?P<speaker>i'?m|i\ am|this\ is|it'?s|call\ me|(?:regards|cheers|sincerely|best|warmly),)
        |(?P<title>{TITLE})
        |(?P<kin>wife|husband|partner|son|daughter|mother|father|m[ou]m|dad|brother|sister|friend|colleague
                      |neighbou?r|roommate|boss),?
        |(?P<relation>named|name|under|for|to|with|from|by),?
        )\ +(?=\w)""",
    re.IGNORECASE | re.VERBOSE,
)
_KINDS = {
    "stated": Cue.LABEL,
    "field": Cue.LABEL,
    "greeting": Cue.ADDRESSEE,
    "thanks": Cue.ADDRESSEE,
    "speaker": Cue.SPEAKER,
    "title": Cue.MENTION,
    "kin": Cue.MENTION,
    "relation": Cue.MENTION,
}
_PREPOSITIONS = ("for", "to", "with", "from", "by")
_TITLE = re.compile(rf"(?i){TITLE} ?")
_JOINT = re.compile(r"-| (?:[A-Z]\. |(?:van|von|de[lr]?|da|la|bin|al) ){0,2}")
_CLOSED = re.compile(r" ?(?:$|[^\w '/-]|- |[^\x00-\u1eff])| (?:here|and|from)\b")
_HYPHENATED = re.compile(rf"-{_LETTER}+[,!]")
_SIGNED = re.compile(rf"(?:\n[ \t]*(?:[-~—]+ ?)?|[.!?] +(?:[-~—]+ ?)?| [-~—]+ ?)(?={_LETTER})")
_CLOSING = re.compile(r"(?i)(?:regards|thanks|thank you|cheers|best|sincerely|warmly|yours),\s*$")
_SIGNATURE_ENDS = re.compile(r"(?: [A-Z]\.?)?[ .]{0,2}(?:$|[\n\r,|(])")
_BEFORE_A_MONTH = re.compile(r"(?i)(?:\b(?:in|until|since|of|last|next|early|late)|[0-9](?:st|nd|rd|th)?) $")
_SIGNATURE_CHARS = 160
_MOST_PARTS = 4


def is_capitalised(word: str) -> bool:
    return word[0].isupper() and not word.isupper()


def _is_closed(word: re.Match[str]) -> bool:
    return _CLOSED.match(word.string, word.end()) is not None


def _begins_name(word: re.Match[str], cue: str) -> bool:
    """The surer the cue, the less the word must look like a name. `cue` is a group of `_CUES`, or "signature"."""
    text, has_capital = word[0], is_capitalised(word[0])
    is_closed = _is_closed(word) or _HYPHENATED.match(word.string, word.end()) is not None
    stands_out = has_capital and (is_closed or text.lower() not in EMPTY_WORDS)
    if cue == "stated":
        return stands_out or is_name(text) or not is_everyday(text)
    if cue == "title":
        return stands_out or is_coined(text) or (is_name(text) and not is_verb_or_grammar(text))
    if is_given_name(text):
        has_surname = any(is_name(part[0]) for part in parts_from(word)[1:])
        is_called = is_closed and _KINDS.get(cue) is not Cue.MENTION
        return has_capital or has_surname or is_called or not is_verb_or_grammar(text)
    if cue == "greeting":
        return is_closed and (has_capital or is_name(text) or is_coined(text))
    if cue == "kin":
        return has_capital and text.lower() not in EMPTY_WORDS
    if cue == "thanks":
        return is_closed and has_capital and (is_coined(text) or is_given_name_anywhere(text))
    if cue == "signature":
        is_last = word.end() == len(word.string)
        return has_capital and (is_coined(text) or (is_last and is_given_name_anywhere(text)))
    return False


def _goes_on(first: str, word: re.Match[str]) -> bool:
    text = word[0]
    if is_capitalised(text) and is_capitalised(first):
        return text.lower() not in EMPTY_WORDS or (is_name(text) and _is_closed(word))
    if is_capitalised(first) or len(text) < 2 or (is_capitalised(text) and is_everyday(first)):
        return False
    if is_everyday(text):
        return is_name(text) and (_is_closed(word) or not is_verb_or_grammar(text))
    is_proper = is_coined(text) or (in_dictionary(text.title()) and text.title() not in (*MONTHS, *WEEKDAYS))
    return is_name(text) or (is_proper and (_is_closed(word) or len(text) > 4))


def _is_hyphenated(joint: re.Match[str], word: re.Match[str]) -> bool:
    return joint[0] == "-" and _is_closed(word)


def parts_from(first: re.Match[str]) -> list[re.Match[str]]:
    """The name that begins with this word. There is none if it is a company's, or part of a host's or a file's."""
    text, parts = first.string, [first]
    while len(parts) < _MOST_PARTS and (joint := _JOINT.match(text, parts[-1].end())):
        if not (word := WORD.match(text, joint.end())) or not (_goes_on(first[0], word) or _is_hyphenated(joint, word)):
            break
        parts.append(word)
    is_nobody = any(NOBODY.fullmatch(part[0]) for part in parts)
    return [] if is_nobody or re.match(r"[0-9_@]|\.[a-z]", text[parts[-1].end() :][:2]) else parts


def _name_at(text: str, start: int, cue: str) -> list[re.Match[str]]:
    if title := _TITLE.match(text, start):
        start, cue = title.end(), "title"
    word = WORD.match(text, start)
    return parts_from(word) if word and len(word[0]) > 1 and _begins_name(word, cue) else []


def as_finds(parts: list[re.Match[str]], cue: Cue) -> Iterator[Find]:
    return (Find(*part.span(), "NAME", name_value(part[0]), cue=cue) for part in parts)


def after_cues(text: str) -> set[int]:
    """Where a name could well begin."""
    return {match.end() for match in _CUES.finditer(text) if match[str(match.lastgroup)].lower() not in _PREPOSITIONS}


def cued_names(text: str) -> Iterator[Find]:
    for match in _CUES.finditer(text):
        cue = str(match.lastgroup)
        parts = _name_at(text, match.end(), cue)
        if match[cue].lower().startswith("name") and any(is_everyday(p[0]) and not is_name(p[0]) for p in parts):
            continue  # a product's, such as Harper Sofa
        # A product can stand after “it's” or “for” as well, and the model reads what has a capital.
        is_weak = match[cue].lower() in (*_PREPOSITIONS, "it's", "its")
        if parts and (not is_weak or (len(parts) > 1 and is_name(parts[-1][0]) and not is_capitalised(parts[0][0]))):
            yield from as_finds(parts, _KINDS[cue])
    yield from _signatures(text)


def _signatures(text: str) -> Iterator[Find]:
    """Under “Regards,” a word is as surely a name as after “Dear”. At the end of a line of prose it must be listed."""
    for match in _SIGNED.finditer(text, max(0, len(text) - _SIGNATURE_CHARS)):
        is_own_line, cue = match[0].startswith("\n"), "speaker"
        if is_own_line:
            cue = "greeting" if _CLOSING.search(text, max(0, match.start() - 12), match.start()) else "signature"
        parts = _name_at(text, match.end(), cue)
        ending = parts and _SIGNATURE_ENDS.match(text, parts[-1].end())
        if ending and (ending.end() == len(text) or (is_own_line and is_given_name(parts[0][0]))):
            yield from as_finds(parts, Cue.SPEAKER)


def is_meant_as_name(word: re.Match[str], others: frozenset[str]) -> bool:
    """Of a word that is known to be someone's name here: Will isn't in “Will it fit?”. `others` are such words too."""
    earlier, later = word.string[max(0, word.start() - 30) : word.start()], word.string[word.end() : word.end() + 30]
    if word[0].title() in MONTHS and (_BEFORE_A_MONTH.search(earlier) or re.match(" [0-9]", later)):
        return False
    if not is_verb_or_grammar(word[0]):
        return True
    beside = re.findall(rf"({_LETTER}+),? $", earlier) + re.findall(rf"^,? ({_LETTER}+)", later)
    if not others.isdisjoint(map(str.lower, beside)):
        return True
    opens_sentence = re.search(r"(?:^|[.!?:\n>])[\s\"'(*-]*$", earlier) is not None
    if is_capitalised(word[0]) and not opens_sentence:
        return True
    return _is_closed(word) and (opens_sentence or len(earlier) in after_cues(earlier + word[0]))


def fuller_names(text: str, known: frozenset[str]) -> Iterator[Find]:
    """Glenda Marsh, where Glenda is known to be a name."""
    for word in WORD.finditer(text):
        if name_value(word[0]) in known and is_meant_as_name(word, known):
            yield from as_finds(parts_from(word)[1:], Cue.MENTION)
