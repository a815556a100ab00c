"""Finding held-out samples that training already has, and checking that a dataset has none."""

import numpy as np
import polars as pl
from rapidfuzz.distance import Indel
from rensa import RMinHash

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.text import words_only
from feedback_pipeline.home.checks import Check

_NEAR = 0.9  # the character similarity from which a context, and a reply, are near copies
_SHINGLE = 4
_PERMUTATIONS, _BANDS = 128, 32  # finds 99% of pairs that share 60% of their shingles
_MAX_CHARS = 4000
_MAX_PER_BAND = 8

Pair = tuple[str, str]

# The reply that a sample teaches, or else the one that it warns against.
_REPLY = pl.coalesce("chosen", "chosen_tool_calls", "rejected", "rejected_tool_calls", pl.lit("")).alias("reply")


def _pairs(samples: pl.DataFrame) -> list[Pair]:
    def said(prompt: str) -> str:
        # The system prompt is the same everywhere, and a long one would make every context a near copy.
        turns = [chat.text_of(turn) for turn in chat.messages_of(prompt) if turn["role"] != "system"]
        return words_only("".join(turns))[-_MAX_CHARS:]

    contexts = {prompt: said(prompt) for prompt in samples["prompt"].unique()}
    return [(contexts[p], words_only(reply)[:_MAX_CHARS]) for p, reply in samples.select("prompt", _REPLY).iter_rows()]


def _bands(pairs: list[Pair]) -> pl.DataFrame:
    """Each pair's `position`, with the hash of each band of its MinHash. Near copies share some."""
    digests = np.empty((len(pairs), _PERMUTATIONS), dtype=np.uint64)
    for position, pair in enumerate(pairs):
        sketch = RMinHash(_PERMUTATIONS, seed=0)
        sketch.update([text[i : i + _SHINGLE] for text in pair for i in range(max(1, len(text) - _SHINGLE + 1))])
        digests[position] = sketch.digest()
    mixers = np.random.default_rng(0).integers(2**63, size=_PERMUTATIONS, dtype=np.uint64)
    bands = (digests * mixers).reshape(len(pairs), _BANDS, _PERMUTATIONS // _BANDS).sum(axis=2)
    return pl.DataFrame({"position": np.arange(len(pairs)).repeat(_BANDS), "band": bands.ravel()})


def _near(one: Pair, other: Pair) -> bool:
    return all(Indel.normalized_similarity(a, b, score_cutoff=_NEAR) for a, b in zip(one, other, strict=True))


def seen_in(training: pl.DataFrame, held_out: pl.DataFrame) -> pl.Series:
    """For each held-out sample, whether training has its (context, reply) pair or a near copy."""
    known, asked = sorted(set(_pairs(training))), _pairs(held_out)
    seen = set(known) & set(asked)
    others = sorted(set(asked) - seen)
    # A band that a template gives to thousands says little, and a true copy shares rarer ones too.
    index = _bands(known).filter(pl.int_range(pl.len()).over("band") < _MAX_PER_BAND)
    candidates = _bands(others).join(index, on="band").group_by("position").agg(pl.col("position_right").unique())
    seen |= {others[own] for own, like in candidates.iter_rows() if any(_near(others[own], known[i]) for i in like)}
    return pl.Series([pair in seen for pair in asked], dtype=pl.Boolean)


def no_leakage(samples: pl.DataFrame) -> Check:
    problems = []
    for rows in samples.partition_by("agent_id"):
        train, validation, test = (rows.filter(split=name) for name in ("train", "validation", "test"))
        held_out = pl.concat([validation, test])
        for earlier, later in ((train, held_out), (validation, test)):
            if earlier.height and later.select((pl.col("timestamp") < earlier["timestamp"].max()).any()).item():
                problems.append("a held-out sample is earlier than one that comes before it in the splits")
        for column in ("reply_id", "session_id"):
            if rows.drop_nulls(column).select((pl.n_unique("split").over(column) > 1).any()).item():
                problems.append(f"one {column} is in two splits")
        if copies := len(set(_pairs(train)) & set(_pairs(held_out))):
            problems.append(f"{copies:,} held-out pairs are in training too")
    return Check("no_leakage", not problems, "; ".join(problems) or "the splits share no time, session or pair")
