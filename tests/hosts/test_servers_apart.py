"""Dagster and MLflow on hosts of their own, as the Compose file starts them."""

import json

import dagster as dg
import yaml
from servers import LOCAL, eventually, free_port, post, running
from support import MONDAY, ROOT, add, cli, edit, numbered

from feedback_pipeline.home.folder import ensure_home
from feedback_pipeline.jobs import abandoned
from feedback_pipeline.jobs.instance import command_instance
from feedback_pipeline.storage import outcomes
from feedback_pipeline.training.tracking import Tracker

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def served(hosts, service, option, path):
    """The service's own command, on loopback."""
    command = [word.replace("0.0.0.0", "127.0.0.1") for word in SERVICES[service]["command"]]
    url = f"http://127.0.0.1:{(port := free_port())}"
    return url, running("feedback-pipeline", *command, option, port, ready=[url + path], env=hosts.environment())


def test_the_daemon_builds_what_another_host_ingested_and_shows_no_password(hosts):
    add(ensure_home(hosts.fresh()), numbered([edit("We recieved it.", "We received it.")]))
    url, server = served(hosts, "dagster", "--port", "/server_info")
    with server:
        eventually(lambda: outcomes.read(hosts.home().tables, "dataset_version", MONDAY), 400)
        eventually(lambda: "isn't up to date" not in cli("status", home=hosts.home()))
        shown = json.dumps(post(f"{url}/graphql", {"query": "{instance {info}}"}))
    assert ("PostgresRunStorage" in shown, "s3cr3t" in shown) == (True, False)


def test_mlflow_shows_another_hosts_run_with_its_files(hosts):
    tracker = Tracker(ensure_home(hosts.fresh()).models, "desk")
    run_id = tracker.start("f", "sft", MONDAY, {"dataset_version": "ds-1"})
    tracker.client.log_text(run_id, "A card.", "model/README.md")
    url, server = served(hosts, "mlflow", "--mlflow-port", "/health")
    with server:
        assert LOCAL.open(f"{url}/get-artifact?run_uuid={run_id}&path=model/README.md").read() == b"A card."


def test_a_run_on_another_host_is_failed_only_once_its_lock_is_gone(hosts, monkeypatch):
    theirs, own = ensure_home(hosts.fresh()), hosts.home()
    monkeypatch.setattr(abandoned, "_STARTING_SECONDS", 0)
    with command_instance(own) as instance:
        run = instance.add_run(dg.DagsterRun(job_name="weekly_run"))
        instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "weekly_run", pid=2**22), run.run_id)
        with theirs.lock(run.run_id):
            abandoned.fail_abandoned_runs(own, instance)
            meanwhile = instance.get_run_by_id(run.run_id).status
        abandoned.fail_abandoned_runs(own, instance)
        assert (meanwhile.value, instance.get_run_by_id(run.run_id).status.value) == ("STARTED", "FAILURE")
