"""The geometry of the pages' charts. Places are percentages of the plot, so it fits any width with its text legible."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    title: str
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    series: dict[str, list[Point]]
    rows: list[tuple[float, str]]
    """The height and text of each grid line."""
    columns: list[tuple[float, str]]
    zero: float


def _ticks(low: float, high: float) -> list[float]:
    """A few round values that enclose the range."""
    rough = (high - low) / 4 or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def chart(
    series: Mapping[str, Sequence[Point]], x_text: Callable[[float], str], y_text: Callable[[float], str]
) -> Chart:
    """From points in their own units. The vertical axis always has 0."""
    points = [point for line in series.values() for point in line]
    values, xs = [0, *(v for p in points for v in (p.y, *(p.interval or ())))], sorted({point.x for point in points})
    ticks = _ticks(min(values), max(values))

    def across(x: float) -> float:
        return round(8 + 84 * (x - xs[0]) / (xs[-1] - xs[0]), 2) if len(xs) > 1 else 50

    def down(y: float) -> float:
        return round(100 * (ticks[-1] - y) / (ticks[-1] - ticks[0]), 2)

    def placed(p: Point) -> Point:
        return Point(across(p.x), down(p.y), p.title, p.interval and (down(p.interval[0]), down(p.interval[1])))

    columns: list[tuple[float, str]] = []
    for x in reversed(xs):
        if not columns or columns[-1][0] - across(x) >= 20:
            columns.append((across(x), x_text(x)))
    drawn = {name: list(map(placed, line)) for name, line in series.items()}
    return Chart(drawn, [(down(tick), y_text(tick)) for tick in ticks], columns, down(0))
