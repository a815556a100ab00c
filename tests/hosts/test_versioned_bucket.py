"""A bucket that keeps versions must keep none of an unmasked or an erased file."""

import io
from types import SimpleNamespace
from uuid import uuid4

import polars as pl
import pytest
from support import add, at, build_data, cli, edit, make_home, numbered, stored, write_events

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer, inbox
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.storage import old_versions

SECRET, ADDRESS = "zanzibarquux", "mei.lin@example.org"
EVENTS = numbered([edit(f"We recieved {n}.", f"We received {n}.", f"Did {n} come?") for n in range(4)])
EVENTS[0] |= {"context": f"Is {SECRET} here? Write to {ADDRESS}.", "user_id": "leaver"}


class Versioned:
    def __init__(self, client):
        self.client, self.name = client, f"versioned-{uuid4().hex}"
        client.create_bucket(Bucket=self.name)
        client.put_bucket_versioning(Bucket=self.name, VersioningConfiguration={"Status": "Enabled"})

    def versions(self, prefix=""):
        return self.client.list_object_versions(Bucket=self.name, Prefix=prefix).get("Versions", [])

    def read(self, version):
        return self.client.get_object(Bucket=self.name, Key=version["Key"], VersionId=version["VersionId"])[
            "Body"
        ].read()

    def holding(self, text):
        """A key for each version that has the text."""
        found = []
        for version in self.versions():
            data = self.read(version)
            content = pl.read_parquet(io.BytesIO(data)).write_json().encode() if data[:4] == b"PAR1" else data
            found += [version["Key"]] * (text.encode() in content)
        return found

    def write_again(self, prefix):
        """Leave an old version of each object, as release 0.3.0 did."""
        for version in self.versions(prefix):
            self.client.put_object(Bucket=self.name, Key=version["Key"], Body=self.read(version))


@pytest.fixture
def versioned(hosts, bucket, monkeypatch):
    made = Versioned(bucket.client)
    monkeypatch.setenv("FEEDBACK_HOME", f"s3://{made.name}/home")
    return made


def drain(home, event):
    with home.events.buffer.connect() as connection:
        buffer.put(connection, [buffer.Entry(normalise(event, None))])
    buffer.drain(home.events)


def deny(home, operation):
    """The test server has no bucket policies, so this home's client gets the answer that one would give."""

    def refuse(params, **_):
        if operation != "DeleteObject" or "versionId" in params["query_string"]:
            return SimpleNamespace(status_code=403), {"Error": {"Code": "AccessDenied"}}
        return None

    home.root.fs.s3.meta.events.register(f"before-call.s3.{operation}", refuse)


def test_a_drain_leaves_one_version_of_the_file_that_it_adds_to(hosts, versioned):
    home = make_home(hosts.fresh())
    for event in EVENTS:
        drain(home, event)
    assert (len(versioned.holding(ADDRESS)), stored(hosts.home()).height) == (1, len(EVENTS))


def test_more_versions_than_one_listing_takes_are_deleted(versioned):
    def in_small_pages(operation, **arguments):
        limit = {"MaxKeys": 2} if operation == "list_object_versions" else {}
        return getattr(versioned.client, operation)(**arguments, **limit)

    for key in ("raw/kept", "raw/gone", "raw-notes") * 3:
        versioned.client.put_object(Bucket=versioned.name, Key=key, Body=b"")
    versioned.client.delete_object(Bucket=versioned.name, Key="raw/gone")
    old_versions.delete(in_small_pages, versioned.name, old_versions.listed(in_small_pages, versioned.name, "raw"))
    assert sorted(version["Key"] for version in versioned.versions()) == ["raw-notes"] * 3 + ["raw/kept"]


@pytest.mark.parametrize("status", ["Enabled", "Suspended"])
def test_retention_deletes_every_version_and_what_an_earlier_release_only_hid(hosts, versioned, status):
    add(home := make_home(hosts.fresh(), storage={"raw_retention_weeks": 2}), EVENTS)
    [key] = versioned.holding(ADDRESS)
    versioned.write_again(key)
    data = versioned.read(versioned.versions(key)[0])
    versioned.client.put_bucket_versioning(Bucket=versioned.name, VersioningConfiguration={"Status": status})
    assert "raw events deleted" in cli("run", "--until", "datasets", home=home)
    assert versioned.holding(ADDRESS) == []

    versioned.client.put_object(Bucket=versioned.name, Key=key, Body=data)
    versioned.client.delete_object(Bucket=versioned.name, Key=key)
    cli("run", "--until", "edits", home=hosts.home())
    assert (versioned.holding(ADDRESS), hosts.home().events.expired_weeks()) == ([], home.events.weeks())


def test_forget_deletes_the_old_versions_that_had_their_text_and_keeps_other_history(hosts, versioned):
    build_data(home := make_home(hosts.fresh()), EVENTS)
    versioned.write_again("home/")
    assert {key.split("/")[1] for key in versioned.holding(SECRET)} == {"raw", "tables", "datasets"}
    said = cli("forget", "leaver", "--yes", home=hosts.home())
    assert (versioned.holding(SECRET), "versions of" in said) == ([], False)
    assert stored(home := hosts.home()).height == len(EVENTS) - 1
    assert not home.events.unfinished_erasure.exists()
    assert [len(versioned.versions(f"home/{name}")) for name in ("settings.toml", "raw/pseudonym.key")] == [2, 2]


def test_forget_deletes_the_old_versions_in_a_remote(versioned, tmp_path):
    home = build_data(make_home(tmp_path / "folder", storage={"remote": f"s3://{versioned.name}/remote"}), EVENTS)
    assert versioned.holding(SECRET)
    cli("forget", "leaver", "--yes", home=home)
    assert (versioned.holding(SECRET), len(versioned.versions())) == ([], 1)


@pytest.mark.parametrize("operation", ["ListObjectVersions", "DeleteObject"])
def test_a_bucket_that_wont_give_its_versions_up_is_refused_by_name(hosts, versioned, operation):
    drain(home := make_home(hosts.fresh()), EVENTS[0])
    deny(home, operation)
    refusal = f"{versioned.name} keeps old versions.*s3:DeleteObjectVersion"
    with pytest.raises(UserError, match=refusal):
        drain(home, EVENTS[1])
    with pytest.raises(UserError, match=refusal):
        cli("forget", "leaver", "--yes", home=home)
    cli("forget", "leaver", "--yes", home=hosts.home())
    assert (versioned.holding(SECRET), stored(hosts.home())["event_id"].to_list()) == ([], ["e1"])


def test_a_file_in_the_inbox_waits_while_the_bucket_is_refused(hosts, versioned, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "STILL_SECONDS", 0)
    (box := tmp_path / "in").mkdir()
    write_events(box / "a.jsonl", [edit("A.", "B.", timestamp=at(0))])
    deny(home := make_home(hosts.fresh()), "ListObjectVersions")
    with pytest.raises(UserError, match="keeps old versions"):
        list(inbox.ingest_inbox(home.events, box, home.settings, str))
    list(inbox.ingest_inbox((home := hosts.home()).events, box, home.settings, str))
    assert stored(home).height == 1


def test_a_bucket_without_versions_needs_no_right_to_list_them(hosts):
    deny(home := make_home(hosts.fresh()), "ListObjectVersions")
    for event in EVENTS:
        drain(home, event)
    assert "wouldn't list them" in cli("forget", "leaver", "--yes", home=home)
    assert stored(home).height == len(EVENTS) - 1


def test_a_deleted_key_is_refused_on_every_host_and_comes_back_from_its_old_version(hosts, versioned):
    add(home := make_home(hosts.fresh()), EVENTS[:1])
    key = {"Bucket": versioned.name, "Key": "home/raw/pseudonym.key"}
    marker = versioned.client.delete_object(**key)["VersionId"]
    for host in (home, hosts.home()):
        with pytest.raises(UserError, match=r"s3://.*/raw/pseudonym\.key is missing"):
            add(host, EVENTS)
    versioned.client.delete_object(**key, VersionId=marker)
    assert add(home, EVENTS).accepted == len(EVENTS) - 1
