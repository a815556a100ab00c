"""`ui` with Dagster's real daemon."""

import os
import signal
import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import UTC, datetime

import dagster as dg
import psutil
import pytest
from servers import LOCAL, eventually, free_port, post, running
from support import DESK_WEEKS, MONDAY, add, arm_events, at, build_rules, cli, edit, make_home, numbered, with_settings

from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.jobs.instance import command_instance
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store
from feedback_pipeline.storage import outcomes
from feedback_pipeline.weeks import WEEK

pytestmark = pytest.mark.slow
FEW = numbered([edit(f"We recieved {n}.", f"We received {n}.", f"Did {n} come?") for n in range(3)])
BACKFILL = """mutation($week: String!) { launchPartitionBackfill(backfillParams: {
    partitionNames: [$week], assetSelection: [{path: ["raw_events"]}, {path: ["masked_events"]},
    {path: ["edit_labels"]}]
}) { __typename } }"""


@contextmanager
def ui(home, *options, env=None):
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = ["--home", home.root, "--port", port, *(options or ("--only", "dagster"))]
    with running("feedback-pipeline", "ui", *options, ready=[f"{url}/server_info"], env=env) as process:
        yield url, process


def runs(instance, *statuses):
    return instance.get_runs(dg.RunsFilter(statuses=list(statuses)))


def test_a_stage_that_fails_holds_up_no_later_week_that_does_not_read_it(tmp_path):
    home = make_home(tmp_path / "home", training={"recipe": []})
    add(home, [*FEW, *(event | {"timestamp": at(170), "event_id": f"later-{n}"} for n, event in enumerate(FEW))])
    home.models.classifier_file.write_bytes(b"no classifier")  # which fails `edit_labels` in every week
    with ui(home):
        eventually(lambda: outcomes.read(home.tables, "topics", MONDAY + WEEK), 300)
        alert = eventually(lambda: [alert for alert in alerts_of(home).after(0) if alert.kind == "failed_run"])[0]
    assert alert.message.startswith("edit_labels for the week of 2026-09-07 stopped")
    status = cli("status", home=home)
    assert ("edit_labels         failed: " in status, "isn't up to date" in status) == (True, False)


def test_a_run_that_was_starting_when_ui_was_killed_is_built_at_once_after_a_restart(tmp_path):
    home = make_home(tmp_path / "home", training={"recipe": []})
    add(home, FEW)
    with command_instance(home) as instance:
        with ui(home) as (_, process):
            starting = dg.DagsterRunStatus.STARTING
            run = eventually(lambda: next((run for run in runs(instance, starting) if run.asset_selection), None))
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                member.send_signal(signal.SIGKILL)
        assert not instance.get_run_by_id(run.run_id).is_finished
        with ui(home):
            assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.CANCELED
            eventually(lambda: outcomes.read(home.tables, "masked_events", MONDAY))
        assert runs(instance, dg.DagsterRunStatus.FAILURE, starting, dg.DagsterRunStatus.STARTED) == []


def test_the_ui_agrees_on_what_is_live_links_to_where_mlflow_is_and_checks_an_empty_week(own_home):
    home, mlflow_port = with_settings(own_home, rollout={"canary_share": 0.5}), free_port()
    add(home, [{"timestamp": datetime.now(UTC), "agent_id": "desk", "original": "Hi.", "feedback_type": "shown"}])
    cli("release", "approve", "--override", "--reason", "To have it live.", home=home)
    empty_week, proxy = str(DESK_WEEKS[-1] + WEEK), "https://mlflow.desk.test"
    options = "--mlflow-port", mlflow_port, "--review-port", free_port()

    def shown(asset):
        event = instance.get_latest_materialization_event(dg.AssetKey(asset))
        return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}

    def checked():
        key = dg.AssetCheckKey(dg.AssetKey("edit_labels"), "rows_conserved")
        evaluation = instance.get_latest_asset_check_evaluation_record(key).evaluation
        return getattr(evaluation, "partition", None) == empty_week and getattr(evaluation, "passed", False)

    def asked_for(host):
        request = urllib.request.Request(f"http://127.0.0.1:{mlflow_port}/", headers={"Host": host})
        return LOCAL.open(request).status

    with (
        command_instance(home) as instance,
        ui(home, *options, env=os.environ | {"FEEDBACK_MLFLOW_URL": proxy}) as (url, _),
    ):
        assert shown("sft_adapter")["run_url"] == f"{proxy}/#/runs/{shown('sft_adapter')['run_id']}"
        live = eventually(lambda: shown("live_release").get("live"))
        eventually(lambda: shown("promotion").get("live") == live)
        assert shown("live_release")["live_run_url"].startswith(proxy)
        assert "Success" in str(post(f"{url}/graphql", {"query": BACKFILL, "variables": {"week": empty_week}}))
        eventually(checked)
        assert eventually(lambda: asked_for("mlflow.desk.test")) == 200
        with pytest.raises(urllib.error.HTTPError, match="403"):
            asked_for("other.test")


def test_an_approved_rule_is_replayed_and_its_test_is_judged_with_no_command(tmp_path):
    rollout = {"canary_share": 0.5, "trial_share": 0.5, "unit": "user", "automatic_start": True}
    home = make_home(tmp_path / "home", training={"recipe": []}, rollout=rollout)
    build_rules(home, FEW)
    fix = '{"op": "replace", "old": ["recieved"], "new": "received"}'
    rule_id = cli("rules", "add", "Spell it received.", "--fix", fix, home=home).split()[0]

    def state():
        return log.read(home.decisions, "default")

    with ui(home):
        cli("rules", "approve", rule_id, "--only", "fixes", home=home)
        name = eventually(lambda: state().testing, 300).experiment
        assert store.get(home.decisions, rule_id).replay.passed
        add(home, arm_events(name, "control", edited=0.1) + arm_events(name, "candidate", edited=0.6))
        eventually(lambda: state().changes[-1].stage == "rolled_back", 300)
    assert (state().changes[-1].actor, store.get(home.decisions, rule_id).status) == ("gate", "draft")
