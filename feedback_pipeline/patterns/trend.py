"""Whether a pattern is growing or fading, and a picture of it. Rates are by reply, so a short week compares fairly."""

import io
from typing import NamedTuple

import polars as pl
import scipy

_CHANGE = 1.25  # on a busy desk a smaller change would be significant, and no news
_P = 0.05  # the usual level
_PLOTTED = 8


class Tally(NamedTuple):
    size: int
    replies: int


def direction(before: Tally, now: Tally, bunching: float = 1) -> str:
    """growing, fading or steady. Where a conversation repeats a mistake `bunching` times, those count as one."""
    size, total = round(now.size / bunching), round((before.size + now.size) / bunching)
    if not total or scipy.stats.binomtest(size, total, now.replies / (now.replies + before.replies)).pvalue >= _P:
        return "steady"
    ratio = (now.size / now.replies) / max(before.size / before.replies, 1e-12)
    return "growing" if ratio >= _CHANGE else "fading" if ratio <= 1 / _CHANGE else "steady"


def _baseline(history: list[Tally], replies: int) -> Tally:
    """The last week, and as many before it as it takes to have about this many replies."""
    size = seen = 0
    for tally in reversed(history):
        size, seen = size + tally.size, seen + tally.replies
        if 2 * seen >= replies:
            break
    return Tally(size, seen)


def trend(history: list[Tally], now: Tally, min_records: int, was: str | None = None, bunching: float = 1) -> str:
    """`history` has the weeks since the pattern was found, oldest first, and `was` is the last one's trend.

    Only a test against the replies seen so far changes a trend, so a week that has just begun changes none.
    """
    if not history:
        return "new"
    moved = direction(_baseline(history, now.replies), now, bunching)
    if was in ("fading", "gone") and moved == "growing" and history[-1].size < min_records <= now.size:
        return "back_again"
    if now.size or moved == "fading":
        return moved
    last_seen = max((n for n, tally in enumerate(history) if tally.size), default=0)
    absence = Tally(0, now.replies + sum(tally.replies for tally in history[last_seen + 1 :]))
    if direction(_baseline(history[: last_seen + 1], absence.replies), absence) != "fading":
        return was if was in ("fading", "gone") else "steady"
    return "gone" if was in ("fading", "gone") else "fading"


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
