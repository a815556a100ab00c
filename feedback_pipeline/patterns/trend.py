"""Whether a pattern is growing or fading, and a picture of it. Rates are by reply, so a short week compares fairly."""

import io
from dataclasses import dataclass
from enum import StrEnum

import polars as pl
import scipy

_MIN_RATE_RATIO = 1.25  # on a busy desk a smaller change would be significant, and no news
_ALPHA = 0.05  # the usual level
_PLOTTED = 8


class Trend(StrEnum):
    NEW = "new"
    GROWING = "growing"
    STEADY = "steady"
    FADING = "fading"
    GONE = "gone"
    BACK_AGAIN = "back_again"


@dataclass(frozen=True)
class Tally:
    size: int
    replies: int


def direction(before: Tally, now: Tally, bunching: float = 1) -> Trend:
    """growing, fading or steady. Where a conversation repeats a mistake `bunching` times, those count as one."""
    size, total = round(now.size / bunching), round((before.size + now.size) / bunching)
    if not total or scipy.stats.binomtest(size, total, now.replies / (now.replies + before.replies)).pvalue >= _ALPHA:
        return Trend.STEADY
    ratio = (now.size / now.replies) / max(before.size / before.replies, 1e-12)
    if ratio >= _MIN_RATE_RATIO:
        return Trend.GROWING
    return Trend.FADING if ratio <= 1 / _MIN_RATE_RATIO else Trend.STEADY


def _baseline(history: list[Tally], replies: int) -> Tally:
    """The last week, and as many before it as it takes to have about this many replies."""
    size = seen = 0
    for tally in reversed(history):
        size, seen = size + tally.size, seen + tally.replies
        if 2 * seen >= replies:
            break
    return Tally(size, seen)


def trend(history: list[Tally], now: Tally, min_records: int, was: str | None = None, bunching: float = 1) -> Trend:
    """`history` has the weeks since the pattern was found, oldest first, and `was` is the last one's trend.

    Only a test against the replies seen so far changes a trend, so a week that has just begun changes none.
    """
    if not history:
        return Trend.NEW
    moved = direction(_baseline(history, now.replies), now, bunching)
    if was in (Trend.FADING, Trend.GONE) and moved == Trend.GROWING and history[-1].size < min_records <= now.size:
        return Trend.BACK_AGAIN
    if now.size or moved == Trend.FADING:
        return moved
    last_seen = max((n for n, tally in enumerate(history) if tally.size), default=0)
    absence = Tally(0, now.replies + sum(tally.replies for tally in history[last_seen + 1 :]))
    if direction(_baseline(history[: last_seen + 1], absence.replies), absence) != Trend.FADING:
        return Trend(was) if was in (Trend.FADING, Trend.GONE) else Trend.STEADY
    return Trend.GONE if was in (Trend.FADING, Trend.GONE) else Trend.FADING


def trends_png(patterns: pl.DataFrame) -> bytes:
    """The largest patterns' rates by week. The legend has ids, since a server may have no Chinese font."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), dpi=90, layout="constrained")
    axes = figure.subplots()
    largest = patterns.group_by("pattern_id").agg(pl.sum("size")).top_k(_PLOTTED, by=["size", "pattern_id"])
    weeks = sorted(set(patterns["week"]))
    for pattern_id in largest["pattern_id"]:
        rates = patterns.filter(pattern_id=pattern_id).sort("week")
        axes.plot([weeks.index(week) for week in rates["week"]], 100 * rates["rate"], marker="o", label=pattern_id)
    axes.set_xticks(range(len(weeks)), [f"{week:%m-%d}" for week in weeks])
    axes.set(xlabel="week", ylabel="per 100 replies", ylim=(0, None))
    figure.legend(loc="outside right upper")
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
