"""Whether a pattern is growing or fading, and a picture of it. Rates are by reply, so a short week compares fairly."""

import io
from typing import NamedTuple

import polars as pl
from scipy.stats import binomtest

_CHANGE = 1.25
_P = 0.05
_PLOTTED = 8


class Tally(NamedTuple):
    size: int
    replies: int


def direction(before: Tally, now: Tally) -> str:
    """growing, fading or steady."""
    total = before.size + now.size
    if not total or binomtest(now.size, total, now.replies / (now.replies + before.replies)).pvalue >= _P:
        return "steady"
    ratio = (now.size / now.replies) / max(before.size / before.replies, 1e-12)
    return "growing" if ratio >= _CHANGE else "fading" if ratio <= 1 / _CHANGE else "steady"


def trend(history: list[Tally], now: Tally, min_records: int) -> str:
    """`history` has the weeks since the pattern was found, oldest first."""
    if not history:
        return "new"
    last = history[-1]
    if last.size < min_records <= now.size and direction(last, now) == "growing" and len(history) > 1:
        return "back_again"
    if not now.size:
        return "fading" if last.size else "gone"
    return direction(last, now)


def trends_png(patterns: pl.DataFrame) -> bytes:
    """The largest patterns' rates by week. The legend has ids, since a server may have no Chinese font."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), dpi=90, layout="constrained")
    axes = figure.subplots()
    largest = patterns.group_by("pattern_id").agg(pl.sum("size")).top_k(_PLOTTED, by=["size", "pattern_id"])
    weeks = sorted(set(patterns["week"]))
    for pattern_id in largest["pattern_id"]:
        own = patterns.filter(pattern_id=pattern_id).sort("week")
        axes.plot([weeks.index(week) for week in own["week"]], 100 * own["rate"], marker="o", label=pattern_id)
    axes.set_xticks(range(len(weeks)), [f"{week:%m-%d}" for week in weeks])
    axes.set(xlabel="week", ylabel="per 100 replies", ylim=(0, None))
    figure.legend(loc="outside right upper")
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
