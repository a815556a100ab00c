"""The weekly report, as it stands now."""

from datetime import date

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse

from feedback_pipeline.report.weekly import report_now
from feedback_pipeline.schemas.report import TOPICS
from feedback_pipeline.service.progress import newest_built
from feedback_pipeline.service.rendering import HEADERS, language_of
from feedback_pipeline.service.visit import Visiting
from feedback_pipeline.sql import queries

router = APIRouter()

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; base-uri 'none'"


@router.get("/reports")
def reports_page(visit: Visiting) -> Response:
    tables = visit.home.tables
    columns = {name: column.name for name, column in queries.split_columns(tables).items()}
    chosen = visit.home.settings.report.split_by.lower()
    week = newest_built(visit.home, TOPICS)
    return visit.page("reports.html", weeks=tables.weeks(TOPICS), week=week, columns=columns, chosen=chosen)


@router.get("/report")
def report_page(visit: Visiting, week: date, by: str | None = None) -> Response:
    from feedback_pipeline.report import page  # which loads matplotlib

    home = visit.home
    if week not in home.tables.weeks(TOPICS):
        raise HTTPException(404, f"The week of {week} isn't built.")
    report = report_now(home.tables, home.decisions, home.settings, home.calendar(), week, by)
    document = page.render(report, language_of(visit.request), "")
    return HTMLResponse(document, headers=HEADERS | {"Content-Security-Policy": _POLICY})
