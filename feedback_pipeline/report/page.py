"""The report as one HTML file that loads nothing and runs nothing, so that it can be mailed."""

from collections.abc import Iterator

from feedback_pipeline.edits.diff import diff
from feedback_pipeline.gaps.wording import title
from feedback_pipeline.presentation.templates import environment
from feedback_pipeline.presentation.translation import Language
from feedback_pipeline.report.plots import plots_of
from feedback_pipeline.report.weekly import WeeklyReport

_EDITED = 0.6


def _marked(text: str, other: str | None) -> Iterator[tuple[str, str]]:
    """The text in pairs: a stretch that `other` has too, and then one that it lacks.

    Against a text that it isn't an edit of, all of it is its own.
    """
    if not other or (found := diff(text, other)).ratio < _EDITED:
        yield "", text
        return
    position = 0
    for span in found.spans:
        yield text[position : span.original_start], span.removed
        position = span.original_end
    yield text[position:], ""


def render(report: WeeklyReport, language: Language, pages_url: str) -> str:
    """Its links lead to the review pages at `pages_url`."""
    templates = environment(__package__, language)
    templates.filters |= {"plots": plots_of, "gap_title": title, "marked": _marked}
    return templates.get_template("report.html").render(vars(report), pages=pages_url.rstrip("/"))
