import http.server
import json
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing

import providers
import pytest
from support import MONDAY, add, arm_events, at, cli, query, with_settings

from feedback_pipeline import monitor
from feedback_pipeline.client import Release, ReleaseFile, Releases, assign
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import alerts_of, deployment_of, traffic_in
from feedback_pipeline.rollout import gate, log, promotion, serving, stages
from feedback_pipeline.training.tracking import Tracker

AGENT = "default"
HALVES = {"canary_share": 0.5, "trial_share": 0.5, "cooldown_hours": 0}


@pytest.fixture(autouse=True)
def without_mlflow(request, monkeypatch):
    """These releases are rule sets with nothing in the registry. Tests with `own_home` use the real one."""
    if "own_home" not in request.fixturenames:
        monkeypatch.setattr(serving, "Tracker", lambda *_: type("NoRegistry", (), {"point_live_alias": print})())


def offer(home, name):
    gate.offer(deployment_of(home), AGENT, log.Candidate(release=Release(release_id=name), week=MONDAY), ["It passed."])


def served(home, agent=AGENT):
    return ReleaseFile.model_validate_json(home.models.release_file(agent).read_text())


def serve(home, start, agent=AGENT, control=None, **candidate):
    """Log four days of the running test, and let the gate look and act."""
    name, more = served(home, agent).test.experiment, {"start": start, "agent_id": agent}
    add(home, arm_events(name, "control", **more, **control or {}) + arm_events(name, "candidate", **more, **candidate))
    return vars(stages.look_and_act(deployment_of(home)).agents[agent])


def release(home, name, start, edited):
    offer(home, name)
    cli("release", "approve", home=home)
    serve(home, start, edited=edited)
    if served(home).test:
        serve(home, start + 100, edited=edited)


def test_after_promoting_v3_rejecting_v4_and_promoting_v5_a_rollback_gives_v3(home):
    home = with_settings(home, rollout=HALVES)
    for number, (name, edited) in enumerate([("v3", 0.15), ("v4", 0.5), ("v5", 0.15)]):
        release(home, name, 200 * number, edited)
    assert served(home).live.release_id == "v5"
    assert "Rolled back v5" in cli(
        "release", "rollback", "--reason", "A customer called.", "--by", "on-call", home=home
    )
    assert served(home).live.release_id == "v3"
    history = query(
        home, "select release_id, stage, actor from releases where stage in ('live', 'rolled_back') order by changed_at"
    )
    assert [tuple(row.values()) for row in history] == [
        ("v3", "live", "gate"),
        ("v4", "rolled_back", "gate"),
        ("v5", "live", "gate"),
        ("v5", "rolled_back", "on-call"),
    ]
    [evidence] = query(home, "select metrics from decisions where verdict = 'rollback'")
    assert json.loads(evidence["metrics"])["edit_rate"]["candidate"] == 0.5
    with (
        pytest.raises(sqlite3.IntegrityError, match="append-only"),
        closing(sqlite3.connect(home.root / "state.sqlite")) as db,
    ):
        db.execute("DELETE FROM release_log")


def test_no_customer_meets_a_release_until_it_is_approved_or_starts_are_automatic(home):
    offer(home, "v1")
    assert vars(stages.look_and_act(deployment_of(home)).agents[AGENT])["verdict"] == "hold"
    assert served(home).test is None
    stages.look_and_act(deployment_of(with_settings(home, rollout={"automatic_start": True})))
    assert (served(home).test.stage, served(home).test.candidate_share) == ("canary", 0.2)


def test_a_test_that_starts_before_any_traffic_takes_whichever_ids_the_assistant_sends(home):
    offer(home, "v1")
    cli("release", "approve", home=home)
    releases = Releases(home.models.release_file(AGENT))
    assert {releases.assign("one editor", n).arm for n in range(200)} == {"control", "candidate"}
    events = [
        {"timestamp": at(hour), "user_id": user, "original": "a", **releases.assign(user).exposure}
        for user in range(200)
        for hour in (1, 2)
    ]
    add(home, events)
    units = gate.look(deployment_of(home), AGENT).metrics["units"]
    assert (sum(units.values()), min(units.values()) > 0) == (200, True)


def test_one_test_runs_the_newest_candidate_waits_and_a_rollback_cools_down(home):
    offer(home, "v1")
    cli("release", "approve", home=home)
    for name in ("v2", "v3", "v1"):
        offer(home, name)
    assert log.read(home.decisions, AGENT).waiting.release.release_id == "v3"
    with pytest.raises(UserError, match="one test runs at a time"):
        cli("release", "approve", home=home)
    cli("release", "rollback", "--reason", "no", home=home)
    with pytest.raises(UserError, match="because of the last rollback"):
        cli("release", "approve", home=home)
    assert "No test starts before" in cli("release", "status", home=home)


def test_an_override_needs_a_reason_and_records_who(home):
    offer(home, "v1")
    with pytest.raises(UserError, match="--reason"):
        cli("release", "approve", "--override", home=home)
    cli("release", "approve", "--override", "--reason", "Legal asks for it.", "--by", "on-call", home=home)
    assert query(home, "select actor, verdict, reasons from releases where stage = 'live'") == [
        {"actor": "on-call", "verdict": "override", "reasons": ["Legal asks for it."]}
    ]


def test_an_unmeasured_guardrail_needs_a_waiver_where_no_one_approved_the_test(home):
    home = with_settings(home, rollout=HALVES | {"automatic_start": True})
    offer(home, "v1")
    cli("release", "check", home=home)
    for start in (0, 100):
        outcome = serve(home, start, control={"complaints": 0}, edited=0.15, complaints=0)
    assert (outcome["verdict"], served(home).live) == ("advance", None)
    assert "Not measured: complaints" in outcome["blocked"]
    stages.look_and_act(deployment_of(with_settings(home, rollout={"waive": ["complaints"]})))
    assert served(home).live.release_id == "v1"


@pytest.mark.parametrize(
    ("rollout", "candidate"), [({"deadline_days": 3, "canary_hours": 999}, {}), ({}, {"users": 300})]
)
def test_an_undecided_or_invalid_test_ends_and_the_live_release_stays(home, rollout, candidate):
    home = with_settings(home, rollout=HALVES | rollout)
    offer(home, "v1")
    cli("release", "approve", home=home)
    assert serve(home, 0, **candidate)["changes"] == ["v1: ended"]
    assert (served(home).live, served(home).test) == (None, None)


def test_a_live_release_is_rolled_back_when_complaints_pass_the_week_before(home):
    offer(home, "v1")
    promotion.approve(deployment_of(home), AGENT, "on-call", "Urgent.", override=True)
    add(home, arm_events(None, None) + arm_events(None, None, start=100, hours=20, model_version="v1"))
    assert vars(stages.look_and_act(deployment_of(home)).agents[AGENT])["changes"] == []
    add(home, arm_events(None, None, start=120, hours=20, complaints=0.08, model_version="v1"))
    assert vars(stages.look_and_act(deployment_of(home)).agents[AGENT])["changes"] == ["v1: rolled_back"]


@pytest.mark.slow
def test_a_crash_between_the_file_and_the_alias_heals_and_an_old_week_changes_nothing(own_home, monkeypatch):
    home = with_settings(own_home, rollout=HALVES)
    assert "The test is on the team edit rate" in cli("release", "approve", home=home)
    serve(home, 340, "desk", edited=0.15)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Tracker, "point_live_alias", lambda *_: sys.exit())
        serve(home, 440, "desk", edited=0.15)
    tracker, live = Tracker(home.models, "desk"), served(home, "desk").live
    assert tracker.client.get_registered_model(tracker.name).aliases == {}
    home.models.release_file("desk").unlink()
    stages.look_and_act(deployment_of(home))
    assert served(home, "desk").live == live
    assert (
        f"{tracker.name}/{tracker.client.get_model_version_by_alias(tracker.name, 'live').version}"
        == live.model_version
    )

    before = log.read(home.decisions, "desk").changes
    printed = cli(
        "run",
        "--week",
        MONDAY,
        home=with_settings(home, training={"recipe": ["sft"]}, rollout={"automatic_start": True}),
    )
    assert "sft passed" in printed or "sft did not pass" in printed
    assert "an old one never changes what is live" in printed
    assert log.read(home.decisions, "desk").changes == before
    cli("release", "rollback", "--reason", "Trying it.", home=home)
    assert tracker.client.get_registered_model(tracker.name).aliases == {}


def test_with_mlflow_down_a_rollback_succeeds_and_its_retry_rolls_back_nothing_more(home, monkeypatch):
    def roll_back(*options):
        return cli("release", "rollback", *options, home=home)

    monkeypatch.setattr(serving, "Tracker", Tracker)
    with providers.serving(lambda *_: (503, "text/plain", "Down.")) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        for name in ("v1", "v2", "v3"):
            own = log.Candidate(release=Release(release_id=name, model_version=f"m/{name}"), week=MONDAY)
            log.append(home.decisions, AGENT, log.ReleaseChange(stage="live", candidate=own, reasons=["It won."]))
        assert "Rolled back v3." in roll_back("--reason", "Wrong prices.")
        assert "Rolled back v3 already" in roll_back("--reason", "Wrong prices.")
        assert "Rolled back v3 already" in roll_back("--reason", "Prices.", "--release", "v3")
        with pytest.raises(UserError, match="v1 is neither live nor in test"):
            roll_back("--reason", "Prices.", "--release", "v1")
        assert served(home).live.release_id == "v2"
        assert "Rolled back v2." in roll_back("--reason", "Wrong prices.", "--release", "v2")
    assert Counter(alert.kind for alert in alerts_of(home).after(0)) == {"rollback": 2, "alias_behind": 1}


def test_a_candidate_whose_data_fails_a_check_goes_nowhere(own_home):
    home = with_settings(own_home, masking={"patterns": {"product": "kettle"}})
    with pytest.raises(UserError, match="doesn't pass the checks"):
        cli("release", "approve", "--override", "--reason", "Hurry.", home=home)


def test_assignment_is_stable_across_processes_and_widening_moves_nobody_out(home):
    home = with_settings(home, rollout={"control_share": 0.1, "canary_share": 0.05, "trial_share": 0.1})
    offer(home, "v1")
    cli("release", "approve", home=home)
    path = home.models.release_file(AGENT)
    releases = Releases(path)
    canary = [releases.assign(n).arm for n in range(20_000)]
    script = "from feedback_pipeline.client import Releases\n"
    script += f"print([Releases({str(path)!r}).assign(str(n)).arm for n in range(200)])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == str(
        canary[:200]
    )

    name = served(home).test.experiment
    add(home, arm_events(name, "control", users=1000) + arm_events(name, "candidate"))
    stages.look_and_act(deployment_of(home))
    trial = [releases.assign(n).arm for n in range(20_000)]
    assert set(zip(canary, trial, strict=True)) == {
        (None, None),
        (None, "candidate"),
        ("candidate", "candidate"),
        ("control", "control"),
    }
    assert Counter(trial) == pytest.approx({None: 16_000, "candidate": 2000, "control": 2000}, abs=250)
    assert releases.current().test.experiment != name

    path.write_text("{half")
    assert [releases.assign(n).arm for n in range(200)] == trial[:200]
    assert assign(releases.current(), None).exposure == {"experiment": None, "arm": None, "model_version": None}


@pytest.fixture
def webhook():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received += [body] * (server.status == 200)
            self.send_response(server.status)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_monitor_alerts_once_for_each_incident_and_retries_the_webhook(home, webhook):
    home = with_settings(home, monitor={"webhook": f"http://127.0.0.1:{webhook.server_port}/"})
    add(home, arm_events(None, None, users=2000, hours=150))
    monitor.watch(traffic_in(home), alerts_of(home), "default", home.settings)
    assert alerts_of(home).after(0) == []

    texts = {"original": "Call 13800138000 <!channel>.", "edited": "Call 13900139000 <!here>."}
    for start in (150, 155):
        burst = arm_events(None, None, users=200, edited=0.7, start=start, hours=5)
        add(home, [event | texts if "edited" in event else event for event in burst])
        monitor.watch(traffic_in(home), alerts_of(home), "default", home.settings)
    webhook.status = 503
    alerts_of(home).deliver()
    webhook.status = 200
    alerts_of(home).deliver()
    alerts_of(home).deliver()
    assert [alert["kind"] for alert in webhook.received] == ["edit_rate_jump", "mistake_burst"]
    assert "“[PHONE_1]” → “[PHONE_2]”" in webhook.received[1]["text"]


def test_a_running_test_is_logged_once_an_hour_and_a_read_takes_only_the_last_verdict(home):
    def look(hours, verdict="hold"):
        metrics = {"hours": hours, "units": {"control": 500, "candidate": 500}}
        decision = log.Decision(
            week=MONDAY, release_id="v1", stage="trial", verdict=verdict, reasons=[f"{hours}"], metrics=metrics
        )
        gate.record(home.decisions, "default", decision)

    for minute in range(150):
        look(minute / 60)
    look(2.5, "rollback")
    assert [entry.metrics["hours"] for entry in log.looks(home.decisions, "default", "v1")] == [0, 1, 2, 2.5]
    assert [entry.verdict for entry in log.read(home.decisions, "default").decisions] == ["rollback"]
