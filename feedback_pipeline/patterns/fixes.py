"""Proposing the fixes that could make a mechanical pattern's change. `rules.fixes.judging` keeps the ones that do."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import get_args

from pydantic import ValidationError

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.client.phrases import NUMBER, source_of
from feedback_pipeline.contract.fix import (
    NUMBER_SLOT,
    Add,
    Cut,
    Fix,
    Format,
    ListMark,
    ListMarks,
    Place,
    Replace,
    Style,
)
from feedback_pipeline.edits.mining.evidence import AND, Desk, support
from feedback_pipeline.edits.mining.findings import Finding, FindingKind
from feedback_pipeline.edits.mining.habits import MOST
from feedback_pipeline.edits.mining.members import Member, Swap
from feedback_pipeline.edits.mining.patterns import Pattern, mostly
from feedback_pipeline.edits.mining.quoting import is_quotable
from feedback_pipeline.edits.mining.terms import placed_terms, says_something, terms_of
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.patterns.writer import statement_subjects, subjects_of
from feedback_pipeline.text.words import subject_words, word_spans

_TRIED = 6  # of a pattern's swaps, phrases or subjects, the commonest; and the most words in a phrase


def _shared(pattern: Pattern, found: Sequence[tuple[str, Member]]) -> list[str]:
    """The texts that enough editors and customers have, the commonest first, and of equals the longest."""
    counts = Counter(text for text, _ in set(found))
    ranked = sorted(counts, key=lambda text: (-counts[text], -len(text), text))
    backed = (
        text for text in ranked if support(member.reply for same, member in found if same == text) >= pattern.least
    )
    return list(islice(backed, _TRIED))


def _starts_sentence(member: Member) -> bool:
    return member.changes[0]["original_start"] == member.changes[0]["sentence_start"]


def _takes_out(fix: Fix, terms: Sequence[str], member: Member) -> bool:
    """Whether the fix takes one of these marks out of the draft, and puts in none that the editor didn't."""
    before, after = terms_of(member.reply.draft), terms_of(Fixer([("", fix)], "").whole(member.reply.draft).text)
    is_theirs = all(
        " " in term or term in "".join(change["added"] for change in member.changes) for term in after - before
    )
    return is_theirs and any(after[term] < before[term] and not says_something(term) for term in terms)


def _formats(pattern: Pattern) -> Iterator[Fix]:
    """Those that take out the pattern's leading marks."""
    old = pattern.swaps[0].old if pattern.swaps else ""
    if mostly(pattern.recent, _starts_sentence) and re.fullmatch(r"\(?\d+[.)、]|[-*•·–]", old):
        for new in (swap.new for swap in pattern.swaps if swap.new in get_args(ListMark)):
            yield ListMarks.model_validate({"old": "bullets" if len(old) == 1 else "numbers", "new": new})
    if not says_something(pattern.habit.signs[0].term):
        every: list[Fix] = [*(Format(style=style) for style in get_args(Style)), Cut(part="brackets")]
        terms, newest = pattern.habit.goes[:_TRIED], pattern.recent[-2 * _TRIED :]
        yield from (fix for fix in every if mostly(newest, partial(_takes_out, fix, terms), MOST))


def _in_context(swap: Swap, pattern: Pattern) -> Iterator[Swap]:
    """The swap with the word or number before or after it, for one that is only right there."""
    around = []
    for member in (member for member in pattern.recent if swap in member.swaps):
        draft, at = member.reply.draft, member.changes[0]["original_start"]
        if found := re.compile(source_of(swap.old or " ")).search(draft, max(0, at - 1)):
            before, after = draft[: found.start()][-30:], draft[found.end() :][:30]
            left = [before[start:] for start, _ in word_spans(before)][-1:]
            right = [after[:end] for _, end in word_spans(after)][:1]
            around += [(f"{text}\0", member) for text in left] + [(f"\0{text}", member) for text in right]
    slot = "{3}" if NUMBER_SLOT.search(swap.old) else "{1}"
    for text in _shared(
        pattern, [(re.sub(NUMBER, slot, text), found_in) for text, found_in in around if "\n" not in text]
    )[:2]:
        yield Swap(text.replace("\0", swap.old), text.replace("\0", swap.new))


def _uncapitalised(text: str, old: str) -> str:
    """As it would stand further into a sentence. A fix puts the capital back."""
    is_plain_word = re.match(r"[A-Z][a-z]+\b(?! [A-Z])", old) and not re.match(r"I\b|\w+ [A-Z]", text)
    return text[:1].lower() + text[1:] if is_plain_word else text


def _replacements(finding: Finding, desk: Desk) -> Iterator[dict[str, object]]:
    pattern, is_fact = finding.pattern, finding.kind != FindingKind.WORDING
    about = statement_subjects(pattern, desk) if is_fact else []
    firsts = {swap.old.lower(): swap for swap in reversed(pattern.swaps) if swap.old}
    for swap in [swap for swap in pattern.swaps if firsts.get(swap.old.lower()) is swap][:_TRIED]:
        is_bare = is_fact and len(subject_words(swap.old)) < 2  # a figure or one word could be about anything
        if is_bare and not about:
            continue
        is_first = all(_starts_sentence(member) for member in pattern.recent if swap in member.swaps)
        for sides in (swap, *_in_context(swap, pattern)):
            old, new = (_uncapitalised(side, sides.old) if is_first else side for side in sides)
            for subjects in (about[:1], about) if is_bare else ([],):
                fields: dict[str, object] = {"old": [old], "new": new, "about": subjects}
                if new[-1:].islower() and f"{old}s" in firsts:
                    yield fields | {"plurals": True}
                yield from (fields | {"where": place} for place in (["anywhere"] if new else get_args(Place)[::-1]))
                if old[0].islower():
                    yield fields | {"exact_case": True}


def _cut_phrases(pattern: Pattern) -> Iterator[tuple[str, Member, bool]]:
    """Each run of words in what was cut that has one of the pattern's terms, and whether the cut starts with it."""
    goes = set(pattern.habit.goes)
    for member in pattern.recent:
        cut = (PLACEHOLDER.split(change["removed"])[0] for change in member.changes)  # up to a masked detail
        for text in (removed.lstrip(",，;； ").lower() for removed in cut if is_quotable(removed, member.reply)):
            spans = [(start, end) for start, end in word_spans(text) if text[start].isalnum()]
            for at, (start, _) in enumerate(spans):
                phrases = (text[start:end] for _, end in spans[at + 1 : at + _TRIED])  # one word is too little
                yield from ((phrase, member, at == 0) for phrase in phrases if not goes.isdisjoint(terms_of(phrase)))


def _cuts(pattern: Pattern) -> Iterator[Fix]:
    phrases = list(_cut_phrases(pattern))
    starts = _shared(pattern, [(text, member) for text, member, is_first in phrases if is_first])
    inside = _shared(pattern, [(text, member) for text, member, _ in phrases])
    written = [(" ".join(member.written), member) for member in pattern.recent if member.written]
    stock = _shared(pattern, [pair for pair in written if is_quotable(pair[0], pair[1].reply)])[:1]
    variants = [("sentence", text) for text in stock] if pattern.brings else [("sentence", ""), ("clause", "")]
    for part, instead in variants:
        for where in ("last_" + part, "first_" + part, "anywhere"):
            fields = {"part": part, "where": where, "instead": instead}
            yield from (Cut.model_validate(fields | {"starts": [text]}) for text in starts)
            yield from (Cut.model_validate(fields | {"has": [text]}) for text in inside)


def _additions(pattern: Pattern, desk: Desk) -> Iterator[dict[str, object]]:
    """Only a sentence that several editors add word for word, and with nothing taken out for it."""
    added = [
        (text, member)
        for member in pattern.recent
        if not member.changed
        for text in member.written
        if is_quotable(text, member.reply)
    ]
    if not (texts := _shared(pattern, added)) or not mostly(pattern.recent, lambda member: not member.changed, MOST):
        return
    draft = pattern.recent[-1].reply.draft
    spelled = {term.text: draft[term.start : term.end] for term in placed_terms(draft)}
    cues = [[spelled.get(term, "") for term in cue.split(AND)] for cue in pattern.habit.signs[0].cues] or [[]]
    words = [[word] for word in subjects_of(pattern, desk, [member.reply.draft for member in pattern.recent])]
    for when in (condition for condition in [*words, *cues] if all(condition)):
        for where in ("reply_end", "after_sentence", "reply_start"):
            yield {"text": texts[0], "when": when, "unless": texts[1:], "where": where}


def _cuts_words(member: Member) -> bool:
    return any(len(list(word_spans(change["removed"]))) > 2 for change in member.changes)


def proposed(finding: Finding, desk: Desk) -> list[Fix]:
    """The narrower first, since of two that do as well that one is kept."""
    pattern, fixes = finding.pattern, list[Fix]()
    if finding.kind == FindingKind.WORDING:
        fixes += _formats(pattern)
        if mostly(pattern.recent, lambda member: member.cut if pattern.brings else _cuts_words(member)):
            fixes += _cuts(pattern)
    is_swap = (
        finding.kind in (FindingKind.WORDING, FindingKind.OUTDATED, FindingKind.WRONG)
        and pattern.is_swap
        and not pattern.cuts_sentences
    )
    replacing = _replacements(finding, desk) if is_swap else ()
    adding = (
        _additions(pattern, desk)
        if finding.kind in (FindingKind.WORDING, FindingKind.MISSING) and pattern.brings
        else ()
    )
    for kind, every in ((Replace, replacing), (Add, adding)):
        for fields in every:
            with suppress(ValidationError):  # too long to be a fix's phrase
                fixes.append(kind.model_validate(fields))
    return list(dict.fromkeys(fixes))
