"""Whether what an editor wrote is supported by what the assistant was given.

One edit can't tell a new policy from a favour. So a statement from nowhere is the case's, until a pattern, a reviewer
or a trusted role makes it the team's. A rewording claims nothing, and needs no support.
"""

import re
from collections.abc import Iterable

from feedback_pipeline.edits.changes import Change, labelled
from feedback_pipeline.edits.context import Context, SourceKind
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.kinds import ChangeKind, LabelledBy, Owner, Shape
from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.edits.sources import lines_of
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.text.words import stem, subject_words, subjects

_SYNONYM = 0.45  # the cosine of two words' own vectors, which unrelated words seldom reach
_READER = re.compile(r"(?i)\byou(?:rs?)?\b|[你您]")
WRITER = re.compile(r"\bI\b|(?i:\b(?:me|my)\b)|我(?!们)")
DOCUMENT_CHARS = 600
"""With no session, a longer request is a document to work on, whose “I” and questions aren't a customer's."""
WHOLE_SENTENCES = (Shape.SENTENCE, Shape.BLOCK, Shape.REWRITE)


def has_customer(session_id: str | None, reply: str, context: Context) -> bool:
    """A summary or a copy-edit is written for no one, so nothing in it can be one customer's."""
    is_looked_up = any(source.kind != SourceKind.SYSTEM_PROMPT for source in context.sources)
    is_first_person = len(context.request) <= DOCUMENT_CHARS and WRITER.search(context.request)
    return bool(session_id or is_looked_up or _READER.search(reply) or is_first_person)


def unsupported_figures(text: str, draft: str, context: Context) -> set[str]:
    return set(figures(text)) - set(figures(draft)) - context.values


def _unsupported_words(sentence: str, draft: str, context: Context, agreed: frozenset[str]) -> int:
    """Its words that aren't in the draft, nor in any one line of a source, even as synonyms."""
    words_by_stem = {stem(word): word for word in subject_words(sentence) if not figures(word)}
    new = words_by_stem.keys() - subjects(draft) - agreed
    if new and not WRITER.search(sentence):  # no source says what this editor did
        lines = (line.words for source in context.sources for line in lines_of(source.text))
        new = min((new - words for words in lines), key=lambda left: (len(left), sorted(left)), default=new)
    unsaid = [word for word in dict.fromkeys(subject_words(draft)) if stem(word) not in words_by_stem]
    if not new or not unsaid:
        return len(new)
    cosines = lexicon().meanings([words_by_stem[key] for key in new]) @ lexicon().meanings(unsaid).T
    return int((cosines.max(axis=1) < _SYNONYM).sum())


def states_more(written: str, removed: str, draft: str, context: Context, agreed: frozenset[str] = frozenset()) -> bool:
    """Whether a text that an editor wrote in the place of `removed` says something new. `agreed` has stems and figures.

    In the place of other words, one new word is a choice of words, and so is an act that the draft spoke of too.
    """
    if unsupported_figures(written, draft, context) - agreed:
        return True
    counts = {part: _unsupported_words(part, draft, context, agreed) for part in sentences(written)}
    is_editors_act = not WRITER.search(removed) and any(WRITER.search(part) and n for part, n in counts.items())
    allowed_words = 1 if subjects(removed) else 0
    return is_editors_act or sum(counts.values()) > allowed_words


def _is_statement(change: Change, draft: str, context: Context) -> bool:
    written = " ".join(patch["text"] for patch in change["patches"])
    removed = " ".join(draft[patch["start"] : patch["end"]] for patch in change["patches"])
    if written.isascii() and all(word.isalpha() and len(lexicon().word(word).ids) > 2 for word in written.split()):
        return False  # no known word, so the classifier says whether it can be read at all
    if set(figures(removed)) - set(figures(written)) and subjects(written) - subjects(draft):
        return True  # words in the place of a figure, as in “a full year” for “six months”
    # Some words for as many others correct or reword the draft's own statement.
    is_swap = change["shape"] not in WHOLE_SENTENCES and len(subjects(written)) <= len(subjects(removed)) + 1
    is_swap &= not WRITER.search(written) and not unsupported_figures(written, draft, context)
    return not is_swap and states_more(written, removed, draft, context)


def as_the_cases(change: Change, why: str = "Nothing supports what it states") -> Change:
    return labelled(change, ChangeKind.CASE, LabelledBy.RULE, why=why) | {"new_values": []}


def _is_displaced(change: Change) -> bool:
    is_courtesy = change["owner"] == Owner.TEAM and change["shape"] == Shape.COURTESY
    return is_courtesy or (not change["labelled_by"] and change["shape"] in WHOLE_SENTENCES)


def with_case_owners(changes: Iterable[Change], draft: str, context: Context) -> list[Change]:
    """What was cut or rewritten beside such a statement made way for it. Taught alone, it would leave a stub."""
    owned = [as_the_cases(c) if not c["labelled_by"] and _is_statement(c, draft, context) else c for c in changes]
    if all(change["owner"] != Owner.CASE for change in owned):
        return owned
    why = "Makes way for what concerns this case"
    return [as_the_cases(change, why) if _is_displaced(change) else change for change in owned]
