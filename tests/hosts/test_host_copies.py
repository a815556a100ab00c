"""What a host keeps of a shared home, and what it sends to the bucket."""

import os

import polars as pl
import pytest
from services import SECRET_KEY
from support import MONDAY, add, build_data, cli, edit, make_home, numbered, query, settings_of, stored

from feedback_pipeline.datasets import versions
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import ensure_home, exists, open_home, settings_at, weeks_at
from feedback_pipeline.schemas.table import CURRENT_WEEK
from feedback_pipeline.training.tracking import Tracker
from feedback_pipeline.weeks import WEEK

EVENTS = numbered([edit(f"We recieved {n}.", f"We received {n}.", f"Did {n} come?") for n in range(4)])
EVENTS[0] |= {"context": "Is the quokka here?", "user_id": "leaver"}


def holding(home, text):
    def content(file):
        data = file.read_bytes()
        return pl.read_parquet(data).write_json().encode() if data[:4] == b"PAR1" else data

    return [file for file in home.local.rglob("*") if file.is_file() and text.encode() in content(file)]


def downloads(home):
    """The keys that this host will ask for."""
    keys = []
    events = home.root.fs.s3.meta.events
    events.register("before-parameter-build.s3.GetObject", lambda params, **_: keys.append(params["Key"]))
    return keys


def test_a_file_is_downloaded_once_whatever_the_disk_keeps_of_its_time(hosts):
    add(writer := ensure_home(hosts.fresh()), EVENTS[:2])
    asked = downloads(reader := hosts.home())
    assert (stored(reader).height, len(asked)) == (2, 1)
    for file in reader.local.rglob("*.parquet"):
        os.utime(file, (1, 1))
    add(writer, EVENTS)
    assert (stored(reader).height, len(asked), len(set(asked))) == (4, 2, 2)


def test_a_frame_that_was_scanned_earlier_follows_each_change(hosts):
    first, second = ensure_home(hosts.fresh()), hosts.home()
    first.tables.write(CURRENT_WEEK, pl.DataFrame({"week": [MONDAY]}))
    earlier = second.tables.scan(CURRENT_WEEK)
    for writer, week in ((second, MONDAY + WEEK), (first, MONDAY), (first, MONDAY - WEEK)):
        writer.tables.write(CURRENT_WEEK, pl.DataFrame({"week": [week]}))
        assert second.tables.scan(CURRENT_WEEK).collect().item() == earlier.collect().item() == week


def test_a_glance_keeps_its_listing_until_a_write_or_a_lock(hosts):
    writer, reader, listings = ensure_home(hosts.fresh()), hosts.home(), []
    reader.root.fs.s3.meta.events.register("before-call.s3.ListObjectsV2", lambda **_: listings.append(1))

    def write(home, week):
        home.tables.write(CURRENT_WEEK, pl.DataFrame({"week": [week]}), week)

    def count():
        return reader.tables.scan(CURRENT_WEEK).collect().height

    write(writer, MONDAY)
    with reader.place.glancing():
        assert (reader.tables.weeks(CURRENT_WEEK), list(reader.local.rglob("*.parquet"))) == ([MONDAY], [])
        assert ([count() for _ in range(3)], len(listings)) == ([1, 1, 1], 2)
        write(writer, MONDAY + WEEK)
        with reader.decisions.lock:
            assert count() == 2
        write(reader, MONDAY + 2 * WEEK)
        assert count() == 3
    write(writer, MONDAY + 3 * WEEK)
    assert count() == 4


def test_a_damaged_copy_is_downloaded_again_and_a_damaged_object_is_named(hosts):
    add(home := ensure_home(hosts.fresh()), EVENTS)
    [file] = home.events.files(MONDAY)
    home.place.on_disk(file).write_bytes(b"PAR1")
    assert stored(home).height == len(EVENTS)
    file.write_bytes(b"PAR1")
    with pytest.raises(UserError, match=f"{file} is damaged"):
        cli("status", home=home)


def test_erased_text_leaves_a_host_that_opens_the_home_or_takes_a_lock(hosts, monkeypatch):
    monkeypatch.setattr("feedback_pipeline.storage.bucket._TIDY_SECONDS", 0)
    builder = build_data(make_home(hosts.fresh()), EVENTS)
    eraser, analyst = hosts.home(), hosts.home()
    query(analyst, "from edits")
    versions.open_version(analyst.models, *versions.known_versions(analyst.models))
    assert (bool(holding(builder, "quokka")), bool(holding(analyst, "quokka"))) == (True, True)

    with monkeypatch.context() as patch:
        patch.setenv("FEEDBACK_CACHE", str(eraser.local.parent))
        cli("forget", "leaver", "--yes")
    open_home(analyst.root)
    with builder.tables.lock:
        assert [holding(home, "quokka") for home in (eraser, analyst, builder)] == [[], [], []]


def test_looking_at_a_home_creates_nothing(hosts, bucket, tmp_path):
    root = hosts.fresh()
    assert (exists(root), settings_at(root), weeks_at(root)) == (False, settings_of(), [])
    assert (list(tmp_path.iterdir()), bucket.objects(hosts.address)) == ([], {})
    add(home := make_home(root, timezone="Asia/Shanghai"), EVENTS)
    before, root = set(tmp_path.rglob("*")), hosts.fresh()
    assert (settings_at(root), weeks_at(root), set(tmp_path.rglob("*"))) == (home.settings, [MONDAY], before)


def test_a_further_lock_shows_on_every_host(hosts):
    first, second = ensure_home(hosts.fresh()), hosts.home()
    with first.lock("training"):
        assert (second.is_locked("training"), second.is_locked("tables")) == (True, False)
    assert not second.is_locked("training")


def test_neither_the_home_nor_mlflow_sends_a_checksum(hosts, monkeypatch):
    from botocore import endpoint
    from mlflow.store.artifact import s3_artifact_repo

    def recorded(self, *arguments):
        request = prepare(self, *arguments)
        sent.append((request.url, " ".join(request.headers).lower()))
        return request

    sent, prepare = [], endpoint.Endpoint.prepare_request
    monkeypatch.setattr(endpoint.Endpoint, "prepare_request", recorded)
    for name in ("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION"):
        monkeypatch.delenv(name, raising=False)
    s3_artifact_repo._cached_get_s3_client.cache_clear()
    home = build_data(make_home(hosts.fresh()), EVENTS)
    tracker = Tracker(home.models, "desk")
    tracker.client.log_text(tracker.start("f", "sft", MONDAY, {"dataset_version": "ds-1"}), "A card.", "README.md")
    assert all(any(part in url for url, _ in sent) for part in ("/raw/", "/datasets/files/", "/mlflow/artifacts/"))
    assert [url for url, headers in sent if "checksum" in headers or "trailer" in headers] == []


def test_an_error_of_the_client_quotes_no_key(hosts, monkeypatch):
    ensure_home(hosts.fresh())
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", f"{SECRET_KEY}\n")
    with pytest.raises(UserError, match="Object storage gave") as raised:
        hosts.home()
    assert (SECRET_KEY in str(raised.value), raised.value.__cause__) == (False, None)
