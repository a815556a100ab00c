import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support import (
    DESK_WEEKS,
    TINY_SETTINGS,
    clear_mlflows_cache,
    cli,
    copy_home,
    desk_events,
    made_once,
    make_home,
    make_tiny_model,
)

from feedback_pipeline.home.folder import open_home

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def away_from_real_homes(monkeypatch, tmp_path):
    monkeypatch.setenv("FEEDBACK_HOME", str(tmp_path / "default-home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # the client's spool
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    clear_mlflows_cache()


def pytest_collection_modifyitems(config, items):
    """One worker starts on the trained home at once, while the other has the rest."""
    for item in items if config.option.markexpr != "slow" else ():
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip(reason="it is one of the longest: `make test-slow` runs it"))
    trained = [item for item in items if "trained_home" in item.fixturenames]
    items[:] = [*trained, *(item for item in items if item not in trained)]


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    import torch

    torch.set_num_threads(1)  # so that what it learns doesn't depend on the number of cores
    return made_once(tmp_path_factory, "tiny", lambda folder: make_tiny_model(folder / "model")) / "model"


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, tiny_model):
    """Two simulated weeks through every asset. Tests that change it take `own_home`."""

    def make(folder):
        training = TINY_SETTINGS["training"] | {"base_model": str(tiny_model)}
        home = make_home(folder / "home", **TINY_SETTINGS | {"training": training})
        cli("ingest", desk_events(folder / "desk.jsonl", DESK_WEEKS), home=home)
        cli("run", home=home)

    return open_home(made_once(tmp_path_factory, "trained", make) / "home")


@pytest.fixture
def own_home(trained_home, tmp_path):
    return copy_home(trained_home, tmp_path / "copy")


@pytest.fixture
def home(tmp_path):
    return make_home(tmp_path / "home")


@pytest.fixture
def endpoint():
    """A scripted OpenAI-compatible server. `answer` maps messages to a text, or to a status that fails.

    `answer_request` does so from the whole request. `refuse` maps that to the message of a 400, and `finish` to why the
    answer ended.
    """
    server = SimpleNamespace(asked=[], requests=[], answer=None, refuse=lambda _: None, finish=lambda _: "stop")
    server.answer_request = lambda request: server.answer(request["messages"])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.asked.append(request["messages"])
            said = 400 if (refusal := server.refuse(request)) else server.answer_request(request)
            choice = {"message": {"content": said}, "finish_reason": server.finish(request)}
            self.send_response(said if isinstance(said, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            completion = {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}
            self.wfile.write(json.dumps({"error": {"message": refusal}} if refusal else completion).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        server.settings = {"url": f"http://127.0.0.1:{http.server_port}/v1", "model": "m", "retries": 1}
        yield server
        http.shutdown()
