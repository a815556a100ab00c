"""The cleaning rules that judge one edit on its own. Each returns its `drop_reason`, or None."""

import re
from collections import Counter
from dataclasses import dataclass

from feedback_pipeline.edits.context import Context
from feedback_pipeline.edits.diff import Diff
from feedback_pipeline.edits.entities import EntityKind, entities
from feedback_pipeline.edits.lexicon import lexicon, sentence_vectors
from feedback_pipeline.settings import Cleaning
from feedback_pipeline.text.scripts import words_only
from feedback_pipeline.text.words import subjects

_REWRITTEN = 0.7  # the edit share from which a reply counts as replaced, not corrected
_UNRELATED = 0.2  # cosines of the encoder: unrelated sentences stay under this...
_RELATED = 0.4  # ...and a request with its answer is mostly over this
_SAME_GIST = 0.6  # the cosine from which a shortened reply still says the same
_SHARED, _SHARED_TRANSLATED = 0.35, 0.05  # the share of their content from which two texts are about one thing
_FILLER, _EMPTY = 0.5, 0.65  # likeness to a pleasantry or an evasion
# Replies that say nothing.
EVASIVE_REPLIES = (
    *("I don't know.", "Sorry, I can't help with that.", "I'm not sure.", "Please contact support.", "OK."),
    *("我不知道。", "抱歉，我无法回答。", "不太清楚。", "请联系客服。", "好的。"),
)
_PLEASANTRIES = (
    "Thank you for getting in touch.",
    "Let us know if you need anything else.",
    "感谢您的咨询。",
    "Hello!",
)
_VERDICT = re.compile(r"(?i)(?:yes|no)\b|不?(?:可以|支持|能|行)|是的|不是|没有")


@dataclass(frozen=True)
class Relevance:
    """Cosines between whole texts."""

    original_to_request: float
    edited_to_request: float
    original_to_edited: float
    original_to_filler: float
    edited_to_filler: float


def is_cut(edit: Diff, settings: Cleaning) -> bool:
    return len(edit.edited.strip()) < settings.lazy_cut_share * len(edit.original.strip())


def is_rewrite(edit: Diff) -> bool:
    """Much of what is left is the user's own."""
    return len(edit.added) >= max(3, edit.edited_length / 3)


def needs_relevance(edit: Diff, context: Context, translated: bool, settings: Cleaning) -> bool:
    """Only cuts, and rewrites that keep few of the words, are worth running the transformer for.

    A translation can't be off topic, so its rewrite is only ever checked for being spam. Nor can a reply that
    speaks of what was asked, and an edit that keeps to the subject is no spam.
    """
    asked, said, sent = (subjects(text[:2000]) for text in (context.request, edit.original, edit.edited))
    is_on_topic = bool(asked & said and (asked | said) & sent)
    if is_cut(edit, settings):
        return not (is_on_topic and is_rewrite(edit))
    if edit.edit_share < _REWRITTEN or is_on_topic:
        return False
    words = lexicon()
    old, new = (set(words.pieces(text[:2000].lower())) for text in (edit.original, edit.edited))
    shared, *masses = (float(words.importance[list(ids)].sum()) for ids in (old & new, old, new))
    return shared <= (_SHARED_TRANSLATED if translated else _SHARED) * min(masses)


def relevance_of(edit: Diff, context: Context) -> Relevance:
    asked, old, new = sentence_vectors([context.request, edit.original, edit.edited])
    fillers = sentence_vectors([*EVASIVE_REPLIES, *_PLEASANTRIES])
    cosines = (old @ asked, new @ asked, old @ new, (fillers @ old).max(), (fillers @ new).max())
    return Relevance(*(round(float(cosine), 3) for cosine in cosines))


def _is_spam(edit: Diff, context: Context, relevance: Relevance | None) -> bool:
    added = [token.lower() for token in edit.added]
    words = [token for token in added if token[0].isalpha()]
    repeats_itself = len(words) >= 6 and len(set(words)) <= len(words) / 4
    held_key = any(len(word) >= 6 and Counter(word).most_common(1)[0][1] > 0.8 * len(word) for word in words)
    new_links = {token for token in added if token.startswith("[url_") and token not in context.lowered}
    is_like_sized = 3 * edit.edited_length > edit.original_length
    unrelated = (
        relevance is not None
        and edit.edited_length > 3
        and max(relevance.edited_to_request, relevance.original_to_edited) < _UNRELATED
        # A terse answer can look unrelated too, so without a link it must have replaced a like-sized, fitting reply.
        and (bool(new_links) or (relevance.original_to_request >= _RELATED and is_like_sized))
    )
    return repeats_itself or held_key or len(new_links) >= 3 or unrelated


def _still_answers(edit: Diff, context: Context, relevance: Relevance) -> bool:
    original, left = edit.original.strip(), edit.edited.strip()
    if not words_only(left):
        return False
    if original.startswith(left) and left[-1].isalnum() and original[len(left) :].lstrip()[:1].isalnum():
        return False  # it breaks off in mid-clause
    if _VERDICT.match(left) and words_only(left) in words_only(original):
        return True
    if relevance.edited_to_filler >= _EMPTY:
        return False
    if is_rewrite(edit):
        return True  # the user wrote an answer of their own, and whether it is one is the spam rule's question
    asked = {entity.value for entity in entities(context.request)}

    def news(text: str) -> set[str]:
        return {entity.value for entity in entities(text) if entity.kind != EntityKind.NEGATION} - asked

    if news(left) & news(original):
        return True
    if relevance.edited_to_filler >= _FILLER:
        return False
    # A reply whose figures are all gone has lost its answer, however much it still sounds like the request.
    had_figures, has_figures = (any(value[0].isdigit() for value in news(text)) for text in (original, left))
    lost_figures = had_figures and not has_figures
    on_topic = relevance.edited_to_request >= max(_UNRELATED, 0.7 * relevance.original_to_request)
    if lost_figures:
        return relevance.original_to_edited >= _SAME_GIST + 0.15
    return on_topic or relevance.original_to_edited >= _SAME_GIST


def screen(edit: Diff, context: Context, relevance: Relevance | None, settings: Cleaning) -> str | None:
    if _is_spam(edit, context, relevance):
        return "spam"
    if relevance and is_cut(edit, settings) and not is_off_topic(relevance):
        return None if _still_answers(edit, context, relevance) else "lazy_cut"
    return None


def is_off_topic(relevance: Relevance | None) -> bool:
    """The reply answered another question, and the user wrote the answer to theirs."""
    return relevance is not None and (
        relevance.edited_to_request >= _RELATED
        and relevance.original_to_request < min(_RELATED, relevance.edited_to_request - 0.25)
        and relevance.original_to_edited < _RELATED
        and relevance.original_to_filler < _FILLER
    )
