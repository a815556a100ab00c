"""The one writer: a pattern's name, and the instruction that would prevent it, from whole sentences of its editors'.

Where there is no such sentence there is no instruction, since saying nothing beats a draft that can't be read.
"""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import rjieba

from feedback_pipeline.contract.fix import NUMBER_SLOT, Cut, Fix, Format, ListMarks
from feedback_pipeline.edits.entities import denies
from feedback_pipeline.edits.mining.evidence import USUAL, Desk
from feedback_pipeline.edits.mining.findings import Finding, FindingKind
from feedback_pipeline.edits.mining.members import Member, Swap
from feedback_pipeline.edits.mining.patterns import Pattern, mostly
from feedback_pipeline.edits.mining.quoting import is_quotable
from feedback_pipeline.edits.mining.terms import ASKED, FIGURE, terms_of
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.words import stem, subject_words

PHRASES: dict[str, Any] = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text(encoding="utf-8"))
MAX_CHARS = 600

_MAX_VARIANTS = 3  # the most wordings of one thing that a draft lists


@dataclass(frozen=True)
class Wording:
    name: str
    instruction: str
    """Empty where none can be made."""


def _join(key: str, language: str, **parts: str) -> str:
    return str(PHRASES["joins"][key][language]).format(**parts)


def _quoted(text: str, language: str) -> str:
    quote = f"“{NUMBER_SLOT.sub('N', text)}”"
    names = [name[language] for marks, name in PHRASES["marks"].items() if len(text) == 1 and text in marks]
    if has_han(text) and [tag for _, tag in rjieba.tag(text)] == ["y"]:
        names.append(_join("particle", language))
    return _join("mark", language, name=names[0], mark=quote) if names else quote


def says(key: str, language: str, subjects: Sequence[str] = (), **quotes: Sequence[str]) -> Wording:
    """A name has the first of each of `quotes`, and an instruction has them all."""

    def listed(texts: Sequence[str]) -> str:
        return _join("or", language).join(_quoted(text, language) for text in texts)

    name, instruction = PHRASES["says"][key][language]
    name = name.format(**{part: listed(texts[:1]) for part, texts in quotes.items()})
    instruction = instruction.format(**{part: listed(texts) for part, texts in quotes.items()})
    if any(NUMBER_SLOT.search(text) for texts in quotes.values() for text in texts):
        instruction += _join("any number", language)
    if subjects:
        name = _join("named subject", language, subject=subjects[0], said=name)
        instruction = instruction and _join("subject", language, subject=listed(subjects), said=instruction)
    instruction = instruction if len(instruction) <= MAX_CHARS else ""
    return Wording(*(text[:1].upper() + text[1:] for text in (name, instruction)))


def subjects_of(pattern: Pattern, desk: Desk, texts: Sequence[str] | None = None) -> list[str]:
    """The words that best tell its replies, or these texts of them, from the rest. Several customers have each."""
    members, spellings = pattern.recent, set[str]()
    texts = texts or [f"{member.reply.request}\n{member.reply.draft}" for member in members]
    used = set[tuple[str, str]]()
    for member, text in zip(members, texts, strict=True):
        words = subject_words(text)
        spellings.update(words)
        used |= {(member.reply.customer, stem(word)) for word in words if len(word) > 1}
    counts, scale = Counter(word for _, word in used), len(pattern.members) / len(members)
    changed = {*pattern.habit.comes, *(stem(word) for swap in pattern.swaps for word in subject_words(swap.old))}
    cues = {word for cue in pattern.habit.signs[0].cues for word in cue.replace(ASKED, "").split()}

    def merit(word: str) -> float:
        is_asked = sum(ASKED + word in member.reply.asked for member in members) / len(members)
        return counts[word] * min(1, scale * counts[word] / desk.count([word, ASKED + word])) * (1 + is_asked)

    usual = (word for word in sorted(counts) if word in cues or counts[word] >= USUAL * len(members))
    shared = (word for word in usual if counts[word] >= pattern.least and word not in changed)
    best = sorted(shared, key=merit, reverse=True)[:2]
    chosen = [word for word in best if 2 * merit(word) >= merit(best[0])]
    return [min((word for word in sorted(spellings) if stem(word) == chosen_stem), key=len) for chosen_stem in chosen]


def statement_subjects(pattern: Pattern, desk: Desk) -> list[str]:
    """What the corrected sentences are about, or their replies where those don't say."""
    sentences = [" ".join(sentence.text for sentence in member.changed) for member in pattern.recent]
    return subjects_of(pattern, desk, sentences) or subjects_of(pattern, desk)


def _of_swaps(swaps: Sequence[Swap], language: str, subjects: Sequence[str]) -> Wording:
    old, new = swaps[0]
    if not new:
        cut = {swap.old.lower().strip(",，"): swap.old for swap in reversed(swaps) if not swap.new}
        return says("cut words", language, old=list(reversed(cut.values()))[:_MAX_VARIANTS])
    news = [swap.new for swap in swaps if swap.new and swap.old.lower().startswith(old.lower())]
    news = [
        variant
        for variant in dict.fromkeys(news)
        if variant == new or not terms_of(new).keys() <= terms_of(variant).keys()
    ]
    return says("swap", language, subjects, old=[old], new=news[:_MAX_VARIANTS])


def _cuts_clause(member: Member) -> bool:
    return any(swap.old.startswith((",", "，")) and not swap.new for swap in member.swaps)


def _of_wording(pattern: Pattern, language: str, fixes: Sequence[Fix]) -> Wording | None:
    for fix in fixes[:1]:
        if isinstance(fix, Format) and fix.style in PHRASES["says"]:
            return says(fix.style, language)
        if isinstance(fix, ListMarks) and fix.new:
            news = dict.fromkeys(other.new for other in fixes if isinstance(other, ListMarks) and other.new)
            return says(fix.old, language, old=[pattern.swaps[0].old], new=list(news))
        if isinstance(fix, Cut) and fix.part == "brackets":
            return says("brackets", language)
    starts = [fix.starts[0] for fix in fixes if isinstance(fix, Cut) and fix.starts]
    if pattern.cuts_sentences and starts and not (pattern.unwanted and len(pattern.usual_losses) > 1):
        return says("cut starting", language, old=[starts[0].capitalize()])
    if starts and mostly(pattern.recent, _cuts_clause):
        return says("cut clause", language, old=[starts[0]])
    is_reworded = len(pattern.usual_losses) < 2 and mostly(pattern.recent, lambda member: member.written)
    if pattern.cuts_sentences and pattern.unwanted and not is_reworded:
        return says("cut", language, old=[pattern.unwanted])
    if pattern.is_swap and (old := pattern.swaps[0].old):
        # A comma that goes only before some word mustn't be forbidden everywhere.
        is_general = subject_words(old) or NUMBER_SLOT.search(old) or terms_of(old).keys() & pattern.habit.goes
        return _of_swaps(pattern.swaps, language, ()) if is_general else None
    if pattern.is_swap and pattern.corrected:
        return says("add words", language, new=[pattern.swaps[0].new], example=[pattern.corrected])
    if pattern.brings and not pattern.habit.goes and pattern.sentence:
        return says("missing", language, new=[pattern.sentence])
    return None if pattern.cuts_sentences else _by_example(pattern, language)


def _by_example(pattern: Pattern, language: str) -> Wording | None:
    """For a notation, such as that of dates, where no two edits swap the same words."""
    lead = pattern.habit.signs[0].term
    alike = {
        member: swap for member in pattern.recent for swap in member.swaps if swap.new and lead in terms_of(swap.old)
    }
    fit = [swap for member, swap in reversed(alike.items()) if all(is_quotable(side, member.reply) for side in swap)]
    if FIGURE not in lead or not fit or not mostly(pattern.recent, alike.get):
        return None
    old, new = min(fit, key=lambda swap: len(swap.old))
    return says("swap in kind", language, old=[old], new=[new])


def _of_fact(finding: Finding, desk: Desk, language: str) -> Wording | None:
    """By the words that change, unless those only deny or affirm, which is plainer in a whole sentence."""
    pattern, old = finding.pattern, finding.says or finding.pattern.unwanted
    whole = says(finding.kind, language, old=[old], new=[finding.should_say]) if old and finding.should_say else None
    if not (pattern.is_swap and all(pattern.swaps[0])) or (whole and len(set(map(denies, pattern.swaps[0]))) > 1):
        return whole
    if not (subjects := statement_subjects(pattern, desk)):
        return whole
    wording = _of_swaps(pattern.swaps, language, subjects)
    if wording.instruction and finding.says:
        return Wording(wording.name, wording.instruction + _join("overrules", language))
    return wording


def worded(finding: Finding, desk: Desk, fixes: Sequence[Fix]) -> Wording:
    """`fixes` are those proposed for it, which know a change of format by its name."""
    pattern, kind = finding.pattern, finding.kind
    language = "en" if mostly(pattern.recent, lambda member: not has_han(member.reply.draft)) else "zh"
    subjects = subjects_of(pattern, desk) if kind != FindingKind.WORDING else []
    wording = None
    if kind == FindingKind.WORDING:
        wording = _of_wording(pattern, language, fixes)
    elif kind == FindingKind.MISREAD:
        wording = says(kind, language)
    elif kind == FindingKind.INVENTED and pattern.unwanted:
        wording = says(kind, language, old=[pattern.unwanted])
    elif kind in (FindingKind.OUTDATED, FindingKind.WRONG):
        wording = _of_fact(finding, desk, language)
    if (
        not wording
        and kind in (FindingKind.MISSING, FindingKind.JUDGEMENT, FindingKind.WRONG)
        and (new := finding.should_say or pattern.sentence)
    ):
        wording = says("judgement" if kind == FindingKind.JUDGEMENT else "missing", language, subjects, new=[new])
    return wording or says("unworded", language, subjects)
