"""Finding held-out samples that training already has, and checking that a dataset has none."""

import numpy as np
import polars as pl
from rapidfuzz.distance import Indel
from rensa import RMinHash

from feedback_pipeline.contract import chat
from feedback_pipeline.schemas.checks import Check, CheckName

_NEAR = 0.9  # the character similarity from which a context, and a reply, are near copies
_SHINGLE = 4
_PERMUTATIONS, _BANDS = 128, 32  # finds 99% of pairs that share 60% of their shingles
_MAX_CHARS = 4000
_MAX_PER_BAND = 8

Pair = tuple[str, ...]

# The reply that a sample teaches, or else the one that it warns against.
_REPLY = pl.coalesce("chosen", "chosen_tool_calls", "rejected", "rejected_tool_calls", pl.lit("")).alias("reply")


def _pairs(samples: pl.DataFrame) -> pl.DataFrame:
    """Each sample's `context` and `reply`, without case, width, spaces or punctuation."""

    def said(prompt: str) -> str:
        # The system prompt is the same everywhere, and a long one would make every context a near copy.
        turns = [chat.text_of(turn) for turn in chat.messages_of(prompt) if turn["role"] != "system"]
        return "".join(turns).encode(errors="replace").decode()

    def bare(column: str) -> pl.Expr:
        return pl.col(column).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]+", "")

    given = samples.select("prompt", _REPLY)
    distinct = given.unique()
    pairs = distinct.with_columns(context=pl.Series(map(said, distinct["prompt"]), dtype=pl.String)).with_columns(
        context=bare("context").str.tail(_MAX_CHARS), bare_reply=bare("reply").str.head(_MAX_CHARS)
    )
    return given.join(pairs, on=["prompt", "reply"], maintain_order="left").select("context", reply="bare_reply")


def _bands(pairs: pl.DataFrame) -> pl.DataFrame:
    """Each pair's `position`, with the hash of each band of its MinHash. Near copies share some."""
    mixers = np.random.default_rng(0).integers(2**63, size=_PERMUTATIONS, dtype=np.uint64)
    bands = np.empty((len(pairs), _BANDS), dtype=np.uint64)
    for position, pair in enumerate(pairs.iter_rows()):
        sketch = RMinHash(_PERMUTATIONS, seed=0)
        sketch.update([text[i : i + _SHINGLE] for text in pair for i in range(max(1, len(text) - _SHINGLE + 1))])
        bands[position] = (np.array(sketch.digest(), dtype=np.uint64) * mixers).reshape(_BANDS, -1).sum(axis=1)
    return pl.DataFrame({"position": np.arange(len(pairs), dtype=np.uint32).repeat(_BANDS), "band": bands.ravel()})


def _near(one: Pair, other: Pair) -> bool:
    return all(Indel.normalized_similarity(a, b, score_cutoff=_NEAR) for a, b in zip(one, other, strict=True))


def seen_in(training: pl.DataFrame, held_out: pl.DataFrame) -> pl.Series:
    """For each held-out sample, whether training has its (context, reply) pair or a near copy."""
    known, asked = _pairs(training).unique().sort(pl.all()), _pairs(held_out)
    others = asked.unique().join(known, on=known.columns, how="anti")
    # A band that a template gives to thousands says little, and a true copy shares rarer ones too.
    wanted = _bands(others)
    index = _bands(known).filter(pl.col("band").is_in(wanted["band"].implode()))
    index = index.filter(pl.int_range(pl.len()).over("band") < _MAX_PER_BAND)
    candidates = wanted.join(index, on="band").group_by("position").agg(pl.col("position_right").unique())
    rows, other_rows = known.rows(), others.rows()
    near = [
        position for position, like in candidates.iter_rows() if any(_near(other_rows[position], rows[i]) for i in like)
    ]
    seen = pl.concat([known, others[near]]).with_columns(is_seen=True)
    return asked.join(seen, on=known.columns, how="left", maintain_order="left")["is_seen"].fill_null(False)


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
        if copies := _pairs(held_out).unique().join(_pairs(train), on=["context", "reply"], how="semi").height:
            problems.append(f"{copies:,} held-out pairs are in training too")
    return Check(CheckName.NO_LEAKAGE, not problems, "; ".join(problems) or "the splits share no time, session or pair")
