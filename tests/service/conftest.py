from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from feedback_pipeline.service.access import Access
from feedback_pipeline.service.app import create_app


@pytest.fixture
def served():
    with ExitStack() as stack:
        yield lambda home, **tokens: stack.enter_context(
            TestClient(create_app(home, Access(tokens)), "http://127.0.0.1")
        )
