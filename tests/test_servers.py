"""Real servers on loopback: the UI in a browser, and a model server with an adapter."""

import json
import urllib.request
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from servers import LOCAL, browser_page, eventually, example, free_port, needs_chromium, running, serving
from support import DESK_WEEKS, add, arm_events, cli, query, stored, with_settings

from feedback_pipeline.client import Releases
from feedback_pipeline.errors import UserError
from feedback_pipeline.service.access import Access
from feedback_pipeline.service.app import create_app
from feedback_pipeline.simulation.desk import DESK
from feedback_pipeline.storage import outcomes


@needs_chromium
@pytest.mark.slow
def test_the_ui_shows_the_graph_and_its_sensor_rolls_a_bad_release_back(own_home):
    from playwright.sync_api import expect

    home = with_settings(own_home, rollout={"canary_share": 0.5, "trial_share": 0.5})
    cli("release", "approve", home=home)
    releases = Releases(home.models.release_file("desk"))
    name, more = releases.current().test.experiment, {"agent_id": "desk", "start": 340}
    add(home, arm_events(name, "control", **more) + arm_events(name, "candidate", edited=0.6, **more))

    ports = free_port(), free_port()
    dagster, mlflow = (f"http://127.0.0.1:{port}" for port in ports)
    options = ["--home", home.root, "--port", ports[0], "--mlflow-port", ports[1], "--review-port", free_port()]
    with (
        running("feedback-pipeline", "ui", *options, ready=[f"{dagster}/server_info", f"{mlflow}/health"]),
        browser_page(1700, 1100) as page,
    ):
        eventually(lambda: releases.current().test is None)
        run_id = outcomes.read(home.tables, "sft_adapter", DESK_WEEKS[-1]).summary["agents"]["desk"]["run_id"]
        assert b"chat_template_hash" in LOCAL.open(f"{mlflow}/api/2.0/mlflow/runs/get?run_id={run_id}").read()

        for path, texts in {
            "asset-groups": ["masked_events", "promotion"],
            "assets/edits": ["One row is one event with its labels", "by_drop_reason", "Why the row is set aside"],
            "assets/live_release": ["intervals of"],
        }.items():
            page.goto(f"{dagster}/{path}")
            if path == "asset-groups":
                expect(page.get_by_text("datasets").first).to_be_attached(timeout=45_000)
                page.keyboard.press("Alt+e")  # expands every group
            for text in texts:
                expect(page.get_by_text(text).first).to_be_attached(timeout=45_000)
        page.get_by_text("[Show Markdown]").click()
        expect(page.get_by_alt_text("Intervals over time")).to_have_js_property("naturalHeight", 252)
    with pytest.raises(OSError, match="refused"):
        LOCAL.open(dagster)


@pytest.mark.slow
def test_a_model_server_serves_the_adapter_beside_its_base_model(own_home, tmp_path):
    cli("release", "approve", home=own_home)
    release = Releases(own_home.models.release_file("desk")).current().test.candidate
    (candidate := tmp_path / "candidate").mkdir()
    for file in [*Path(release.base_model).iterdir(), *release.adapter_folder.glob("adapter_*")]:
        (candidate / file.name).symlink_to(file)
    url = f"http://127.0.0.1:{(port := free_port())}"

    def reply(model):
        turns = [
            {"role": "system", "content": "Support desk."},
            {"role": "user", "content": "Can I exchange the lamp?"},
        ]
        body = json.dumps({"model": model, "messages": turns, "max_tokens": 12, "temperature": 0}).encode()
        request = urllib.request.Request(f"{url}/v1/chat/completions", body, {"Content-Type": "application/json"})
        return json.load(LOCAL.open(request))["choices"][0]["message"]["content"]

    with running("transformers", "serve", "--host", "127.0.0.1", "--port", port, ready=[f"{url}/health"]):
        # The base model is untrained, so only the adapter can open like one of the desk's answers.
        openings = tuple(topic["en"]["good"][:10] for topic in DESK["topics"].values())
        assert [reply(model).startswith(openings) for model in (str(candidate), release.base_model)] == [True, False]

        # The example assistant asks it too, and what the model wrote is what the collector gets.
        with serving(create_app(own_home, Access({}))) as collecting:
            make = example("assistant").create_app
            make.__globals__["PROMPT"] = "Support desk."  # the only one that the tiny model knows
            assistant = TestClient(make(collecting, f"{url}/v1", str(candidate)))
            answer = assistant.post("/ask", json={"user_id": "u1", "text": "Can I exchange the lamp?"}).json()
            vote = {"message_id": answer["message_id"], "rating": "up"}
            assert assistant.post("/feedback", json=vote).json() == {"delivered": True}
        [shown] = stored(own_home).filter(message_id=answer["message_id"]).drop_nulls("original").to_dicts()
        assert shown["original"] == answer["reply"]
        assert answer["reply"].startswith(openings)

        # Candidates are tried on the same server. An untrained model never ends an answer.
        llm = {"url": f"{url}/v1", "model": release.base_model, "reasoning_tokens": 0, "concurrency": 1}
        home = with_settings(own_home, llm=llm | {"max_tokens_option": "max_tokens"}, judge={"max_calls": 0})
        home = with_settings(home, evaluation={"max_new_tokens": 4})
        with pytest.raises(UserError, match="cut off"):
            cli("release", "try", "--model", candidate, "--requests", 2, "--agent", "desk", home=home)


@pytest.mark.slow
def test_training_and_promotion_go_through_an_mlflow_server(own_home, tmp_path, monkeypatch):
    url = f"http://127.0.0.1:{(port := free_port())}"
    stores = [
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/server.db",
        "--artifacts-destination",
        tmp_path / "artifacts",
    ]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with running(
        "mlflow", "server", *stores, "--workers", 1, "--host", "127.0.0.1", "--port", port, ready=[f"{url}/health"]
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        cli("run", home=(home := with_settings(own_home, training={"recipe": ["sft"]})))
        cli("release", "approve", "--override", "--reason", "To have it live.", home=home)
        alias = f"{url}/api/2.0/mlflow/registered-models/alias?name=feedback-pipeline-desk&alias=live"
        [run] = query(home, "from runs")
        assert json.load(LOCAL.open(alias))["model_version"]["run_id"] == run["run_id"]
    assert list((tmp_path / "artifacts").glob(f"*/{run['run_id']}/artifacts/model/adapter_model.safetensors"))
