"""The report's plots, as SVG. They hold no words, which a server may have no font for: the page has the legends."""

import base64
import io
from dataclasses import dataclass

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.stats import binomtest

from feedback_pipeline.report.figures import Figures

_BLUE, _ORANGE, _GREY, _PALE = "#0b5cc4", "#c2570c", "#59636e", "#c9d1d9"
_WEEKS = 12
_TICKS = 6
_CHANGED = "changed or not used"
_STYLE = {
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.edgecolor"), _GREY),
    **{"axes.grid": True, "axes.grid.axis": "y", "axes.axisbelow": True, "grid.color": "#e3e6ea"},
    **{"font.size": 9, "ytick.left": False, "svg.hashsalt": "report"},
}
Legend = dict[str, str]
"""Each colour, by what it stands for."""


@dataclass(frozen=True)
class Plot:
    title: str
    url: str
    legend: Legend


def _shares(axes: Axes, rows: pl.DataFrame) -> Legend:
    rows = rows.filter(pl.col("known") > 0)
    bounds = [binomtest(*pair).proportion_ci(method="wilson") for pair in rows["team_edited", "known"].rows()]
    axes.vlines(rows["when"], *zip(*bounds, strict=True), color=_BLUE, alpha=0.2, linewidth=5)
    for count, colour in (("team_edited", _BLUE), ("factual_fixes", _ORANGE)):
        axes.plot(rows["when"], rows[count] / rows["known"], marker="o", markersize=4, color=colour)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return {_CHANGED: _BLUE, "a fact fixed": _ORANGE}


def _seconds(axes: Axes, rows: pl.DataFrame) -> Legend:
    means = (rows["edit_seconds"] / rows["timed_replies"]).to_numpy()
    axes.plot(rows["when"], means, marker="o", markersize=4, color=_BLUE)
    axes.margins(y=0.3)
    return {"seconds for a timed reply": _BLUE}


def _counts(axes: Axes, rows: pl.DataFrame) -> Legend:
    width = 0.7 * min(rows["when"].diff().dt.total_days().drop_nulls(), default=1)
    axes.bar(rows["when"], rows["replies"], width, color=_PALE)
    axes.bar(rows["when"], rows["team_edited"], width, color=_BLUE)
    return {"drafts": _PALE, _CHANGED: _BLUE}


def plots_of(figures: Figures) -> list[Plot]:
    """By day until there are three weeks to draw a line through."""
    unit, rows = ("week", figures.weeks.tail(_WEEKS)) if figures.weeks.height > 2 else ("day", figures.days)
    rows = rows.rename({unit: "when"})
    wanted = [("Share of drafts", _shares)] if figures.now["team_edit_rate"] is not None else []
    wanted.append(("Editing time", _seconds) if figures.now["timed_replies"] else ("Drafts", _counts))
    plots = []
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for title, draw in wanted:
            figure, image = Figure(figsize=(4.6, 2.5), layout="constrained"), io.BytesIO()
            axes = figure.subplots()
            legend = draw(axes, rows)
            axes.set_ylim(bottom=0)
            axes.set_xticks(rows["when"].reverse().gather_every(-(-rows.height // _TICKS)))
            axes.xaxis.set_major_formatter(DateFormatter("%m-%d"))  # type: ignore[no-untyped-call]
            figure.savefig(image, format="svg", metadata={"Date": None})
            url = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
            plots.append(Plot(f"{title}, by {unit}", url, legend))
    return plots
