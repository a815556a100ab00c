"""The numbers that the classifier sees for one edit.

They come from the sentences that changed, and from how well the context supports what was removed and
added. Nothing here identifies the agent, the user or the prompt.
"""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA, Indel, Prefix

from feedback_pipeline.edits.context import MAX_CONTEXT_CHARS, Context
from feedback_pipeline.edits.diff import Diff, Run, changed_sentences, diff
from feedback_pipeline.edits.entities import KINDS, Entity, EntityKind, entity_changes
from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.encoders.running import Vectors
from feedback_pipeline.text.scripts import has_han, words_only

Features = dict[str, float]

# Comparing every piece with every other is quadratic, so very long edits are judged by their start.
MAX_PIECES = 512
_MAX_CHARS = 10_000
_MAX_CHANGES = 64
_DOCUMENT_CHARS = 400
_COMMON = -10.0  # the log-probability above which a word is mostly grammar


@dataclass(frozen=True)
class EditFeatures:
    """One edit, measured."""

    diff: Diff
    written: str
    """The sentences that the user changed or added."""
    lost: list[Entity]
    gained: list[Entity]
    features: Features
    direction: Vectors
    """What the removed pieces mean, and what the added ones do, end to end."""


class _Pieces(NamedTuple):
    """The change in the encoder's pieces, not the diff's characters: 财富 → 财产 changes a word, not half of one."""

    old: list[int]
    new: list[int]
    removed: list[int]
    added: list[int]

    @classmethod
    def of(cls, original: str, edited: str) -> "_Pieces":
        old, new = lexicon().pieces(original), lexicon().pieces(edited)
        removed, added = (list((Counter(a) - Counter(b)).elements())[:MAX_PIECES] for a, b in ((old, new), (new, old)))
        return cls(old, new, removed, added)


def read_edit(original: str, edited: str, context: Context) -> EditFeatures:
    """All of a reply's changes at once."""
    said, written = changed_sentences(original, edited)
    rest = "" if said and written else original if written else edited
    reading = read_sentences(said, written, rest, context)
    is_whole = (reading.diff.original, reading.diff.edited) == (original, edited)
    return reading if is_whole else replace(reading, diff=diff(original, edited))


@lru_cache(maxsize=16)  # an edit with one change is read as that change, and as a whole
def read_sentences(said: str, written: str, rest: str, context: Context) -> EditFeatures:
    """A sentence that came or went whole is compared with the `rest` of the reply."""
    old, new = said[:_MAX_CHARS], written[:_MAX_CHARS]
    local = diff(old, new)
    lost, gained = entity_changes(old, new)
    pieces = _Pieces.of(old, new)
    vectors = [lexicon().vectors(ids) for ids in pieces]
    features = (
        _shape(local)
        | _words(local.changes[:_MAX_CHANGES])
        | _entities(lost, gained, context)
        | _meaning(local, pieces, vectors, context, rest)
    )
    sides = [rows.sum(axis=0) / math.sqrt(len(rows) + 1) for rows in vectors[2:]]
    return EditFeatures(local, written, lost, gained, features, np.concatenate(sides))


def _joined(tokens: list[str]) -> str:
    return "".join(token if has_han(token) else f" {token}" for token in tokens).strip()


def _is_word(token: str) -> bool:
    return token[0].isalnum() or len(token) > 1


def _bare_letters(text: str) -> str:
    if text.isascii():
        return text.replace(" ", "")
    return re.sub("[ \u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


def _shape(local: Diff) -> Features:
    old, new, spans = local.original, local.edited, local.spans
    features: Features = {
        "changes": len(local.changes),
        "insertions": local.insertions,
        "deletions": local.deletions,
        "replacements": local.replacements,
        "edit_share": local.edit_share,
        "reordering": local.reordering,
        "growth": local.edited_length - local.original_length,
        "length_ratio": math.log((local.edited_length + 1) / (local.original_length + 1)),
        "char_distance": Indel.distance(old, new),
        "letter_distance": Indel.distance(words_only(old), words_only(new)),
        "only_new_sentences": not old,
        "only_old_sentences": not new,
        "at_start": bool(spans) and spans[0].original_start == 0,
        "at_end": bool(spans) and spans[-1].original_end >= len(old) - 1,
        "han": has_han("".join(local.removed + local.added)),
    }
    for side, tokens, text in (("removed", local.removed, old), ("added", local.added, new)):
        words = [token for token in tokens if _is_word(token)]
        marks = "".join(token for token in tokens if not _is_word(token))
        every, letters = re.findall(r"[a-z]+|\w", text.lower()), "".join(words)
        features |= {
            f"{side}_words": len(words),
            f"{side}_marks": len(marks),
            f"{side}_commas": len(re.findall("[,，、]", marks)),
            f"{side}_stops": len(re.findall("[.;。；]", marks)),
            f"{side}_figures": sum(word[0].isdigit() for word in words),
            f"{side}_letters": len(letters),
            f"{side}_symbols": len(re.findall(r"[*#_`~!！\u2600-\u27bf\U0001f000-\U0001faff]", marks)),
            f"{side}_brackets": len(re.findall(r"[()（）\[\]]", marks)),
            f"{side}_capitals": sum(word[0].isupper() for word in words),
            f"{side}_latin": sum(word.isascii() and word.isalpha() for word in words) if has_han(text) else 0,
            f"{side}_longest": max(map(len, words), default=0),
            f"{side}_variety": len(set(letters)) / max(len(letters), 1),
            f"{side}_stutters": sum(a == b for a, b in pairwise(every)),
            f"{side}_repeats": len(every) - 1 - len(set(pairwise(every))) if every else 0,
        }
    return features


def _words(changes: list[Run]) -> Features:
    """What kind of words changed: a spelling, an ending, a grammar word or one that carries content."""
    kinds: Counter[str] = Counter()
    spelling_gain, likeness = 0.0, []
    for change in changes:
        old, new = (_joined([token for token in side if _is_word(token)]).lower() for side in change)
        if not old and not new:
            kind = "punctuation"
        elif _bare_letters(old) == _bare_letters(new):
            kind = "case"
        elif all(lexicon().log_probability(word) > _COMMON for word in (old + " " + new).split()):
            kind = "grammar_word"
        elif not old or not new:
            kind = "insert" if new else "delete"
        else:
            distance, stem = OSA.distance(old, new), Prefix.similarity(old, new)
            likeness.append(OSA.normalized_similarity(old, new))
            is_close = distance <= 2 and distance < min(len(old), len(new)) and not re.search(r"\d", old + new)
            kind = "ending" if stem >= max(3, min(len(old), len(new)) - 1) else "spelling" if is_close else "swap"
            if is_close:
                spelling_gain += lexicon().log_probability(new) - lexicon().log_probability(old)
        kinds[kind] += 1
    names = ("punctuation", "case", "grammar_word", "insert", "delete", "ending", "spelling", "swap")
    features: Features = {f"{name}_changes": kinds[name] for name in names}
    return features | {
        "content_changes": kinds["insert"] + kinds["delete"] + kinds["swap"],
        "spelling_gain": spelling_gain,
        "least_likeness": min(likeness, default=math.nan),
    }


def _entities(lost: list[Entity], gained: list[Entity], context: Context) -> Features:
    features: Features = {}
    for side, found in (("lost", lost), ("gained", gained)):
        counts = Counter(entity.kind for entity in found)
        features |= {f"{side}_{kind}": counts[kind] for kind in KINDS}
        values = [entity for entity in found[:_MAX_CHANGES] if entity.kind != EntityKind.NEGATION]
        supported = sum(map(context.supports, values))
        features |= {f"{side}_supported": supported, f"{side}_unsupported": len(values) - supported}

    def swapped(*kinds: str) -> float:
        return min(sum(features[f"{side}_{kind}"] for kind in kinds) for side in ("lost", "gained"))

    return features | {
        "swapped_names": swapped("name", "place"),
        "swapped_numbers": swapped("date", "amount", "number"),
        "flipped_negation": features["lost_negation"] + features["gained_negation"],
    }


def best_matches(these: Vectors, those: Vectors) -> Vectors:
    """For each of these pieces, its cosine to the nearest of those."""
    return np.asarray(np.minimum((these @ those.T).max(axis=1, initial=0), 1))


def _meaning(local: Diff, pieces: _Pieces, vectors: list[Vectors], context: Context, rest: str) -> Features:
    words = lexicon()
    old, new, _, _ = pieces
    meanings = [words.meaning(*pair) for pair in zip(pieces, vectors, strict=True)]
    fluency = [float(words.log_probabilities[ids].sum()) for ids in (old, new)]
    features: Features = {
        "similarity": float(meanings[0] @ meanings[1]),
        "change_similarity": float(meanings[2] @ meanings[3]),
        "fluency_gain": fluency[1] - fluency[0],
        "piece_gain": len(new) - len(old) - (local.edited_length - local.original_length),
    }
    kept = list(context.piece_set.intersection(new))
    is_grounded = (
        len(context.text) > _DOCUMENT_CHARS and words.importance[kept].sum() >= 0.5 * words.importance[new].sum()
    )
    # Only of a reply that restates a document can it be said that what the document lacks was made up.
    features |= {"is_grounded": is_grounded, "restates": is_grounded and len(context.request) > _DOCUMENT_CHARS}
    given, rests = words.vectors(context.pieces), vectors[1::-1]
    if not (old and new):  # a whole sentence came or went, so it is compared with all the others
        rests = [words.vectors(sorted(set(words.pieces(rest[:MAX_CONTEXT_CHARS])))[:MAX_PIECES])] * 2
    for at, (side, tokens) in enumerate((("removed", local.removed), ("added", local.added))):
        ids, side_vectors = pieces[2 + at], vectors[2 + at]
        weights, rarity = words.importance[ids], words.log_probabilities[ids]
        mass = float(weights.sum())
        unmatched = weights * (1 - best_matches(side_vectors, vectors[3 - at]))
        novel = float(weights @ (1 - best_matches(side_vectors, rests[at][:MAX_PIECES])))
        support = best_matches(side_vectors, given)
        spelled = [words.word(token.lower()) for token in tokens[:MAX_PIECES] if token.isascii() and token.isalpha()]
        features |= {
            f"{side}_pieces": len(ids),
            f"{side}_mass": mass,
            f"{side}_unmatched": float(unmatched.sum()),
            f"{side}_most_unmatched": float(unmatched.max(initial=0)),
            f"{side}_unsupported": float(unmatched @ (1 - support)),
            f"{side}_novel": novel,
            f"{side}_novelty": novel / mass if mass else math.nan,
            f"{side}_support": float(weights @ support) / mass if mass else math.nan,
            f"{side}_quoted": float(weights @ (support > 0.99)) / mass if mass else math.nan,
            f"{side}_relevance": float(meanings[2 + at] @ context.asked),
            f"{side}_rarest": float(rarity.min(initial=0)),
            f"{side}_mean_rarity": float(rarity.sum()) / len(ids) if ids else math.nan,
            f"{side}_rarest_word": min((word.log_probability for word in spelled), default=0),
            f"{side}_odd_words": sum(len(word.ids) > 2 for word in spelled),
            f"{side}_pieces_per_word": sum(len(w.ids) for w in spelled) / len(spelled) if spelled else math.nan,
        }
        features |= {f"{side}_{name}": value for name, value in _likeness_to_classes(side_vectors).items()}
    return features


# Closed word classes. The nearness of a change to each lets the model tell hedges and links from content,
# in any language that the encoder knows.
_WORD_CLASSES = {
    "articles": "the a an this that 的 了 着 个",
    "prepositions": "in on at of to for with by from 在 对 从 给 把 被 向",
    "links": "and but however therefore because although also moreover thus which 和 而且 但是 所以 因为 虽然 也 就 都",
    "auxiliaries": "is are was were be been has have had do 是 有",
    "modals": "may might can could will would should must 会 能 可以 要 应该",
    "degree": "very really quite just actually basically simply 很 非常 真的 其实",
    "pronouns": "I we you he she it they our their 我 你 您 他 我们 他们",
    "courtesy": "please thanks sorry hello dear regards 请 谢谢 抱歉 您好",
}


@lru_cache(maxsize=1)
def _class_members() -> tuple[np.ndarray, list[int]]:
    words = lexicon()
    groups = [[words.word(word).ids[-1] for word in members.split()] for members in _WORD_CLASSES.values()]
    starts = np.cumsum([0, *map(len, groups[:-1])]).tolist()
    return words.vectors([piece for group in groups for piece in group]).T, starts


def _likeness_to_classes(vectors: Vectors) -> Features:
    if not len(vectors):
        return dict.fromkeys(_WORD_CLASSES, 0.0)
    members, starts = _class_members()
    nearest = np.maximum.reduceat((vectors @ members).max(axis=0), starts)
    return dict(zip(_WORD_CLASSES, nearest.tolist(), strict=True))
