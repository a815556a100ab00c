from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from servers import chromium, serving
from support import ROOT, build, build_rules, cli, copy_home, made_once, make_home

from feedback_pipeline.home.folder import open_home
from feedback_pipeline.service.access import Access
from feedback_pipeline.service.app import create_app


@pytest.fixture
def served():
    with ExitStack() as stack:
        yield lambda home, **tokens: stack.enter_context(
            TestClient(create_app(home, Access(tokens)), "http://127.0.0.1")
        )


@pytest.fixture(scope="session")
def built_desk(tmp_path_factory):
    """Two days of a simulated desk, as far as its gaps and drafts. Tests that change it take `desk`."""

    def make(folder):
        home = make_home(folder / "home", training={"recipe": []}, audit={"sample_size": 10})
        cli("ingest", ROOT / "tests" / "fixtures" / "desk.csv", home=home)
        build(build_rules(home), "knowledge_gaps", "topics")

    return open_home(made_once(tmp_path_factory, "desk", make) / "home")


@pytest.fixture
def desk(built_desk, tmp_path):
    return copy_home(built_desk, tmp_path / "desk")


@pytest.fixture(scope="module")
def browser():
    with chromium() as own:
        yield own


@pytest.fixture
def visitor(browser):
    """Opens an address in a browser of its own. A script's error, or a breach of the policy, fails the test."""
    errors = []
    with ExitStack() as stack:

        def open_page(url, width=1200, **options):
            page = stack.enter_context(
                browser.new_context(base_url=url, viewport={"width": width, "height": 800}, **options)
            ).new_page()
            page.on("pageerror", errors.append)
            page.on(
                "console", lambda message: "Content Security Policy" in message.text and errors.append(message.text)
            )
            page.goto(url)
            return page

        yield open_page
    assert errors == []


@pytest.fixture
def url(desk):
    with serving(create_app(desk, Access({}))) as address:
        yield address


@pytest.fixture
def pages(visitor):
    """Serves a home, and opens one of its pages."""
    with ExitStack() as stack:
        yield lambda home, path="/": visitor(stack.enter_context(serving(create_app(home, Access({})))) + path)
