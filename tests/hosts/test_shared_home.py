"""One home in object storage and PostgreSQL, used from hosts that each start with an empty disk."""

import io
import json
import os
import re
import threading
from contextlib import suppress

import duckdb
import fsspec
import polars as pl
import pytest
from services import PASSWORD, SECRET_KEY
from support import MONDAY, add, at, cli, edit, make_home, query, sample, sample_frame, write_events

from feedback_pipeline.audit import reviews
from feedback_pipeline.datasets import versions
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import ensure_home, open_home
from feedback_pipeline.rollout import log
from feedback_pipeline.sql.postgres import postgres_engine
from feedback_pipeline.sql.records import Import, LogEntry
from feedback_pipeline.weeks import WEEK

VERSIONS = "select distinct week, dataset_version from samples order by week"
ADDRESS = "mei.lin@example.org"


def fixes(week):
    texts = "We recieved parcel {}.", "We received parcel {}."
    return [
        edit(*(text.format(f"{week}{n}") for text in texts), f"Did {week}{n} come?", timestamp=at(168 * week + n))
        | {"user_id": f"u{n}", "event_id": f"e{week}{n}"}
        for n in range(5)
    ]


EVENTS = [*fixes(0), *fixes(1)]
EVENTS[0] |= {"context": f"Is the quokka here? Write to {ADDRESS}.", "user_id": "leaver"}


def having(text, objects):
    def content(name, data):
        is_table = data[:4] == b"PAR1"
        return pl.read_parquet(io.BytesIO(data)).write_json().encode() if is_table else data

    return {name.split("/")[0] for name, data in objects.items() if text.encode() in content(name, data)}


def turn_down(home, event_id):
    [row] = query(home, f"from edits where event_id = '{event_id}'")
    reviews.record(home.decisions, MONDAY, row["content_hash"], "ana", keep=False)


def test_hosts_ingest_build_review_and_erase_one_home_as_a_folder_would(hosts, bucket, postgres, tmp_path):
    files = [write_events(tmp_path / f"{n}.jsonl", part) for n, part in enumerate((EVENTS[:7], EVENTS[3:]))]
    said = [process.communicate()[0] for process in [hosts.start("ingest", file) for file in files]]
    assert hosts.home().events.scan_stored().collect().height == len(EVENTS), said
    builders = [hosts.start("run", "--until", "datasets") for _ in range(2)]
    said += [process.communicate()[0] for process in builders]
    built = re.findall(r"(?m)^Week of (\S+): ", "".join(said))
    assert (sorted(built), "DEBUG" in "".join(said)) == ([str(MONDAY), str(MONDAY + WEEK)], False), said
    turn_down(hosts.home(), "e01")
    assert "isn't up to date" in cli("status", home=hosts.home())
    said.append(cli("run", "--until", "datasets", home=hosts.home()))

    add(folder := make_home(tmp_path / "folder"), EVENTS)
    cli("run", "--until", "datasets", home=folder)
    before = query(folder, VERSIONS)
    turn_down(folder, "e01")
    cli("run", "--until", "datasets", home=folder)
    assert query(hosts.home(), VERSIONS) == query(folder, VERSIONS) != before
    assert "samples" in cli("export", "--output", tmp_path / "out", home=hosts.home())

    query(analyst := hosts.home(), "from edits")
    assert not list(analyst.local.rglob("raw"))
    with duckdb.connect() as own:
        own.register_filesystem(fsspec.filesystem("s3", skip_instance_cache=True))
        own.execute((objects := bucket.objects(hosts.address))["tables/views.sql"].decode())
        assert own.sql("select count(*) from edits").fetchall() == [(len(EVENTS),)]

    assert having(ADDRESS, objects) == {"raw"}
    assert having("quokka", objects) == {"raw", "tables", "datasets"}
    (earlier := hosts.home()).events.weeks()
    said.append(cli("forget", "leaver", "--yes", home=hosts.home()))
    assert "Other hosts' caches" in said[-1]
    assert f"Receipt: {hosts.address}/erasures/" in said[-1]
    objects = bucket.objects(hosts.address)
    assert not having("quokka", objects)
    with earlier.events.lock:
        assert earlier.events.scan_stored().collect().height == len(EVENTS) - 1
    for version in versions.known_versions((later := hosts.home()).models):
        assert "quokka" not in versions.open_version(later.models, version).write_json()

    cached = [file.read_bytes() for file in tmp_path.glob("disk-*/**/*") if file.is_file()]
    everything = b"".join([*objects.values(), *cached, postgres.dump(), "".join(said).encode()])
    assert not [text for text in ("s3cr3t", SECRET_KEY) if text.encode() in everything]


def test_a_trained_home_goes_to_a_bucket_trains_there_and_comes_back(hosts, own_home, bucket, tmp_path):
    import mlflow

    cli("release", "approve", "--override", "--reason", "To have something live.", home=own_home)
    views = [f"from {view} order by all" for view in ("runs", "rules", "releases", "version_members", "patterns")]
    assert "Dataset versions: 2." in cli("copy", own_home.root, hosts.address)
    shared = hosts.home()
    assert [query(shared, view) for view in views] == [query(own_home, view) for view in views]
    served = json.loads(bucket.objects(hosts.address)["releases/desk.json"])["live"]
    assert served["adapter"]["location"].startswith(f"{hosts.address}/models/")
    with pytest.raises(UserError, match="isn't empty"):
        cli("copy", own_home.root, hosts.address)

    settings = cli("settings").replace("token_budget = 40000", "token_budget = 4000")
    (file := tmp_path / "new.toml").write_text(
        settings.replace('"sft", "dpo", "reward_model", "ppo"', '"sft"'), "utf-8"
    )
    cli("settings", file)
    hosts.fresh()
    cli("run", "--until", "training")
    assert len(runs := query(hosts.home(), "from runs order by started_at")) == len(query(own_home, "from runs")) + 1

    cli("copy", hosts.address, tmp_path / "back")
    back = open_home(tmp_path / "back")
    assert query(back, VERSIONS) == query(own_home, VERSIONS)
    for version in versions.known_versions(own_home.models):
        assert versions.open_version(back.models, version).equals(versions.open_version(own_home.models, version))
    assert log.live_release(back.decisions, "desk").adapter_folder.parent == back.root / "models"
    assert (back.models.folder(runs[-1]["run_id"]) / "adapter_model.safetensors").exists()
    client = mlflow.MlflowClient(f"sqlite:///{back.root}/mlflow/mlflow.db")
    assert "model/adapter_config.json" in [file.path for file in client.list_artifacts(runs[-1]["run_id"], "model")]


def test_two_hosts_never_both_promote(hosts, own_home):
    cli("copy", own_home.root, hosts.address)
    homes, outcomes = [hosts.home(), hosts.home()], []

    def approve(home):
        from feedback_pipeline.home.assembly import deployment_of
        from feedback_pipeline.rollout import promotion

        with suppress(UserError):
            outcomes.append(promotion.approve(deployment_of(home), "desk", "ana", "Both at once.", override=True))

    threads = [threading.Thread(target=approve, args=(home,)) for home in homes]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert len(outcomes) == len(log.read(hosts.home().decisions, "desk").promoted) == 1


def cut(home, lock):
    """End the connection that holds the lock, as a failover would."""
    database = home.database
    number = database.held[lock].connection.dbapi_connection.get_backend_pid()
    with database.engine.connect() as other:
        other.exec_driver_sql(f"SELECT pg_terminate_backend({number}, 5000)")


def test_a_host_that_lost_its_lock_writes_nothing(hosts, bucket):
    home = ensure_home(hosts.fresh())
    with home.decisions.lock:
        cut(home, "decisions")
        for _ in range(2):  # the second try has a new connection
            with pytest.raises(UserError, match="PostgreSQL"):
                home.decisions.save(LogEntry("desk", "{}", None))
        with pytest.raises(UserError, match="lock"):
            home.place.write_text(home.models.release_file("desk"), "{}")
    assert not home.decisions.read(LogEntry)
    assert "releases/desk.json" not in bucket.objects(hosts.address)
    assert home.decisions.save(Import("i", "a\0.csv", 1))


def test_a_raw_file_that_another_host_wrote_meanwhile_is_not_replaced(hosts, bucket):
    first, second = ensure_home(hosts.fresh()), hosts.home()
    with first.events.lock:
        second.place.write_text(second.events.root / "note", "theirs")
        with pytest.raises(UserError, match="Another host changed it"):
            first.place.write_text(first.events.root / "note", "mine")
    assert bucket.objects(hosts.address)["raw/note"] == b"theirs"


def test_a_version_that_was_cut_short_on_one_host_is_made_again(hosts, bucket, monkeypatch):
    home, samples = ensure_home(hosts.fresh()), sample_frame([sample("Hi", "Hello.")])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(home.place, "write_file", lambda *_: 1 / 0)
        versions.publish(home.models, "desk", samples)
    assert "datasets" in having("Hello.", bucket.objects(hosts.address))
    assert versions.known_versions(home.models) == versions.known_versions(hosts.home().models) == {}
    version = versions.publish(hosts.home().models, "desk", samples)
    assert versions.open_version(home.models, version).equals(samples)


def test_the_release_log_is_append_only(hosts):
    (home := ensure_home(hosts.fresh())).decisions.save(LogEntry("desk", "{}", None))
    with pytest.raises(Exception, match="append-only"):
        home.decisions.delete(LogEntry, [1])


@pytest.mark.parametrize(
    ("variable", "change", "message"),
    [
        ("FEEDBACK_DATABASE_URL", lambda url: "", "Set FEEDBACK_DATABASE_URL"),
        ("FEEDBACK_DATABASE_URL", lambda url: url.replace("%2Fpw", "wrong"), "password authentication failed"),
        ("FEEDBACK_DATABASE_URL", lambda url: url.replace("pg-", "pg@"), "any @ in it as %40"),
        ("FEEDBACK_DATABASE_URL", lambda url: url.replace("://", ""), "must be postgresql://"),
        ("FEEDBACK_DATABASE_URL", lambda url: url.replace("/postgres", "/template1"), "isn't the database of s3://"),
        ("FEEDBACK_HOME", lambda home: home.replace("team", "other"), "NoSuchBucket"),
        ("FEEDBACK_HOME", lambda home: home.replace("//", f"//key:{PASSWORD}@"), "Credentials go in AWS's variables"),
        ("FEEDBACK_HOME", lambda home: f"{home}-2", "There is no home at s3://team/"),
    ],
)
def test_a_wrong_variable_is_named_without_its_secret(hosts, monkeypatch, variable, change, message):
    cli("init")
    postgres_engine.cache_clear()  # as in a new process
    monkeypatch.setenv(variable, change(os.environ[variable]))
    with pytest.raises(UserError, match=message) as raised:
        cli("sql", "select 1")
    assert "s3cr3t" not in str(raised.value)
