from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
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
