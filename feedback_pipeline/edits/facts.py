"""The evidence that a change corrects a fact.

This one question has a small model of its own, in which each feature may push only one way. A model that is free to
use all of `features` learns to recognise the sets that it was fitted on, and misses half the fixes of any other.
"""

import math
from collections import Counter
from functools import lru_cache

import rjieba
from scipy.special import log_softmax

from feedback_pipeline.edits.diff import Diff
from feedback_pipeline.edits.features import EditFeatures, Features
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.encoders.pinned import ENTAILMENT_MODEL
from feedback_pipeline.encoders.running import cross_encoder
from feedback_pipeline.text.words import TOKEN

_AROUND, _AROUND_HAN = 6, 3  # tokens read on each side of the change
_MAX_WORDS = 24  # removed and added. Two long rewordings seldom entail each other, so reading them tells little.
_MAX_TOKENS = 64
_PROPER_TAGS = ("ns", "nr", "nrt", "nrfg", "nt", "nz", "t", "j")


def _both(*names: str) -> list[str]:
    return [f"{side}_{name}" for side in ("removed", "added") for name in names]


_FOR = [
    *("swapped_names", "swapped_numbers", "flipped_negation", "lost_figures", "gained_figures", "lost_names"),
    *("gained_names", "lost_invented", "cut_unquoted", "least_unmatched", "has_content", "has_swap", "contradiction"),
    *_both("most_unmatched", "nouns", "proper"),
]
_AGAINST = [
    *("change_similarity", "similarity", "changes", "reordering", "spelled_alike", "is_sentence", "respellings"),
    *("fewer_words", "fewer_fragments", "grammar_words", "verbs", "mends_fluency"),
    *("entailment", "phrase_likeness", "excerpt_likeness"),
    *_both("words", "links", "degree", "articles", "pronouns", "courtesy"),
]
DIRECTIONS = dict.fromkeys(_FOR, 1) | dict.fromkeys(_AGAINST, -1) | {"adds": 0, "removes": 0}
UNREAD = dict.fromkeys(("contradiction", "entailment", "phrase_likeness", "excerpt_likeness"), math.nan)
"""The features that take an encoder, before it has run."""


def _word_classes(change: Diff, is_han: bool) -> Features:
    """Chinese has no capitals to mark a name, and a learner's slip often leaves fragments that are no word."""
    old, new = (rjieba.tag(text) if is_han else [] for text in (change.original, change.edited))
    words = [{word for word, _ in side} for side in (new, old)]
    removed, added = (
        [(word, tag) for word, tag in side if word not in other and word[0].isalnum()]
        for side, other in zip((old, new), words, strict=True)
    )
    every = Counter(tag[0] for _, tag in removed + added)
    features: Features = {
        "fewer_words": len(removed) - len(added),
        "fewer_fragments": sum(len(word) == 1 for word, _ in removed) - sum(len(word) == 1 for word, _ in added),
        "grammar_words": sum(every[tag] for tag in "udpcry") / max(every.total(), 1),
        "verbs": every["v"] / max(every.total(), 1),
    }
    for side, side_words in (("removed", removed), ("added", added)):
        features[f"{side}_nouns"] = sum(tag[0] in "nsftj" for _, tag in side_words) / max(len(side_words), 1)
        features[f"{side}_proper"] = any(tag in _PROPER_TAGS for _, tag in side_words)
    return features


def evidence(reading: EditFeatures) -> Features:
    """Everything in `DIRECTIONS`, with `UNREAD` for what takes an encoder."""
    f = reading.features
    derived: Features = {
        "lost_invented": f["lost_unsupported"] * f["is_grounded"],
        "cut_unquoted": (1 - f["removed_quoted"])
        if f["restates"] and f["removed_mass"] and not f["added_words"]
        else 0,
        "least_unmatched": min(f["removed_most_unmatched"], f["added_most_unmatched"]),
        "has_content": f["content_changes"] > 0,
        "has_swap": f["swap_changes"] > 0,
        "spelled_alike": 0 if math.isnan(f["least_likeness"]) else f["least_likeness"],
        "is_sentence": f["only_new_sentences"] + f["only_old_sentences"],
        "respellings": f["spelling_changes"] + f["ending_changes"],
        "mends_fluency": f["fluency_gain"] if f["han"] and f["added_words"] else 0,
        "adds": f["added_words"] > 0,
        "removes": f["removed_words"] > 0,
    }
    for side in ("lost", "gained"):
        derived[f"{side}_figures"] = f[f"{side}_date"] + f[f"{side}_amount"] + f[f"{side}_number"]
        derived[f"{side}_names"] = f[f"{side}_name"] + f[f"{side}_place"]
    every = f | derived | _word_classes(reading.diff, bool(f["han"])) | UNREAD
    return {name: every[name] for name in DIRECTIONS}


def _excerpts(change: Diff, tokens: int) -> tuple[str, str]:
    """Both versions, near the change. That is quicker to read, and the same for one change in many replies."""
    first, last = change.spans[0], change.spans[-1]
    before, after = change.original[: first.original_start][-200:], change.original[last.original_end :][:200]
    starts, ends = [m.start() for m in TOKEN.finditer(before)], [m.end() for m in TOKEN.finditer(after)]
    before = before[starts[-tokens:][0] :] if tokens and starts else ""
    after = after[: ends[:tokens][-1]] if tokens and ends else ""
    old = change.original[first.original_start : last.original_end]
    return before + old + after, before + change.edited[first.edited_start : last.edited_end] + after


@lru_cache(maxsize=20_000)
def _entailment(premise: str, hypothesis: str) -> Features:
    logits = cross_encoder(ENTAILMENT_MODEL).read(premise, hypothesis, max_tokens=_MAX_TOKENS)
    contradiction, entailment, _ = log_softmax(logits).clip(-7).round(2).tolist()
    return {"contradiction": contradiction, "entailment": entailment}


def _likeness(old: str, new: str) -> float:
    before, after = sentence_vectors([old, new])
    return round(float(before @ after), 3)


def close_reading(reading: EditFeatures) -> Features:
    """What an encoder makes of the change, for a few milliseconds. The entailment model knows only English."""
    change, f = reading.diff, reading.features
    if not (change.original and change.edited and change.spans) or f["removed_words"] + f["added_words"] > _MAX_WORDS:
        return {}
    if not f["han"]:
        old, new = _excerpts(change, _AROUND)
        return _entailment(new, old)
    if not (f["removed_words"] and f["added_words"]):
        return {}
    return {
        "phrase_likeness": _likeness(*_excerpts(change, 0)),
        "excerpt_likeness": _likeness(*_excerpts(change, _AROUND_HAN)),
    }
