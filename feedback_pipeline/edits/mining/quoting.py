"""Choosing the one whole sentence that speaks for a pattern. It is never one customer's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from feedback_pipeline.edits.context import SourceKind
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.edits.mining.habits import MOST
from feedback_pipeline.edits.mining.replies import MinedReply
from feedback_pipeline.edits.mining.terms import terms_of
from feedback_pipeline.edits.sources import MAX_LINE_CHARS, lines_of
from feedback_pipeline.edits.support import WRITER
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.text.words import TOKEN, subjects

Quoted = tuple[MinedReply, Sequence[str]]
"""A reply, and some sentences of its draft or of its editor's."""

_ENDS = re.compile(r"(?<![;；]\d)[.!?。！？][\"”)）]?$")


def words_and_figures(text: str) -> frozenset[str]:
    return subjects(text) | frozenset(figures(text))


def is_quotable(text: str, reply: MinedReply) -> bool:
    """It is plain text, with no masked detail, and doesn't repeat what the customer wrote."""
    pairs = {term for term in terms_of(text) if " " in term}
    is_echo = len(TOKEN.findall(text)) > 3 and len(pairs & terms_of(reply.request).keys()) > MOST * len(pairs)
    return text.isprintable() and len(text) <= MAX_LINE_CHARS // 2 and not PLACEHOLDER.search(text) and not is_echo


def breadth(replies: Iterable[MinedReply]) -> int:
    """Their editors, or their customers if those are fewer."""
    editors, customers = zip(*((reply.editor, reply.customer) for reply in replies), strict=True)
    return min(len(set(editors)), len(set(customers)))


def shared_words(quoted: Sequence[Quoted]) -> Counter[str]:
    """The `breadth` of the replies that have each stem and figure."""
    used = defaultdict(list)
    for reply, sentences in quoted:
        for word in frozenset().union(*map(words_and_figures, sentences)):
            used[word].append(reply)
    return Counter({word: breadth(replies) for word, replies in used.items()})


def _identifies_no_one(sentence: str, reply: MinedReply, shared: Counter[str]) -> bool:
    """Whatever it has of its request, any figure and any name, other customers' replies or the sources have too."""
    given = frozenset().union(
        *(
            line.words | line.figures
            for source in reply.context.sources
            if source.kind != SourceKind.TOOL
            for line in lines_of(source.text)
        )
    )
    names = subjects(" ".join(word for word in TOKEN.findall(sentence)[1:] if word[0].isupper()))
    particular = words_and_figures(reply.request) & words_and_figures(sentence) | frozenset(figures(sentence)) | names
    return is_quotable(sentence, reply) and all(shared[word] > 1 or word in given for word in particular)


def typical(
    quoted: Sequence[Quoted],
    habit_words: frozenset[str],
    topic: frozenset[str] = frozenset(),
    idle: frozenset[str] = frozenset(),
) -> str | None:
    """The sentence that says the most of what the others say, and the least else.

    The `habit_words` count twice, those of its `topic` little, and `idle` ones not at all.
    """
    if not quoted:
        return None
    shared, editors = shared_words(quoted), breadth(reply for reply, _ in quoted)
    uses = Counter(sentence for _, sentences in quoted for sentence in sentences)

    usual = {term for reply, _ in quoted for term in reply.had}

    def merit(sentence: str) -> float:
        words, tokens = words_and_figures(sentence), [term for term in terms_of(sentence) if term.isalpha()]
        # A word that the drafts have too only says what the sentence is about.
        shares = []
        for word in words - idle:
            share = 1 / 4 if word in topic else (shared[word] - 1) / editors
            shares.append(2 * share if word in habit_words else share)
        is_whole = _ENDS.search(sentence) is not None and not sentence[0].islower()
        # Slang and slips are words that neither the drafts nor the other editors use.
        plainness = (1 + sum(token in usual or shared[token] > 1 for token in tokens)) / (1 + len(tokens))
        said = math.fsum(shares) / math.sqrt(len(words) + 4)
        score = said * plainness**2
        if is_whole:
            score *= 2
        if WRITER.search(sentence) is None:
            score *= 1.5
        return round(score, 9)

    merits = {sentence: merit(sentence) for sentence in uses if sentence}
    pairs = ((sentence, reply) for reply, sentences in quoted for sentence in sentences if sentence)
    ranked = sorted(pairs, key=lambda pair: (merits[pair[0]], uses[pair[0]], pair[0]), reverse=True)
    # One that has under half of the best one's merit is about something else.
    fit = (pair for pair in ranked if 2 * merits[pair[0]] >= merits[ranked[0][0]])
    return next((sentence for sentence, reply in fit if _identifies_no_one(sentence, reply, shared)), None)
