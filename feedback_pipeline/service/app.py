"""The application that `serve` runs."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from feedback_pipeline import __version__
from feedback_pipeline.home.folder import Home
from feedback_pipeline.service.access import Access
from feedback_pipeline.service.collector import collector_routes
from feedback_pipeline.service.intake import Intake
from feedback_pipeline.service.pages import (
    audit,
    errors,
    gaps,
    overview,
    patterns,
    releases,
    replies,
    report,
    rules,
    sign_in,
    tries,
)
from feedback_pipeline.service.rendering import render
from feedback_pipeline.service.replays import Replays
from feedback_pipeline.service.replies import UnbuiltEvents


def create_app(home: Home, access: Access) -> FastAPI:
    intake = Intake(home)
    # FastAPI's own docs pages load scripts from another site, so /docs is one of ours.
    app = FastAPI(
        title="feedback-pipeline collector", version=__version__, lifespan=intake.running, docs_url=None, redoc_url=None
    )
    app.state.root, app.state.access, app.state.intake, app.state.unbuilt = home.root, access, intake, UnbuiltEvents()
    app.state.replays, app.state.language = Replays(), home.settings.pages.language
    app.include_router(collector_routes(home, access, intake))
    for pages in (overview, audit, replies, gaps, patterns, rules, releases, tries, report, sign_in):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    errors.install(app)

    @app.get("/docs", include_in_schema=False)
    def docs(request: Request) -> Response:
        return render(request, "docs.html", spec=app.openapi())

    return app
