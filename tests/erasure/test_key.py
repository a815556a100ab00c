"""Without the home's own key, a forgotten person would be taken back. So nothing is taken in, and nothing is lost."""

import json
import secrets

import pytest
from fastapi.testclient import TestClient
from servers import eventually
from support import add, at, cli, edit, make_home, numbered, stored, write_events

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import buffer, inbox
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.service.access import Access
from feedback_pipeline.service.app import create_app

EVENTS = numbered([edit("30 days.", "14 days."), edit("It is here.", "It is there.")])
FAULTS = {
    "is missing": lambda key: key.unlink(),
    "is empty": lambda key: key.write_bytes(b""),
    "is damaged": lambda key: key.write_bytes(key.read_bytes() + b"\n"),
    "isn't this home's key": lambda key: key.write_text(secrets.token_hex(32)),
}


def key_of(home):
    return home.root / "raw" / "pseudonym.key"


@pytest.mark.parametrize("fault", FAULTS)
def test_every_way_in_refuses_until_the_key_is_back(home, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(inbox, "STILL_SECONDS", 0)
    add(home, EVENTS[:1])
    cli("forget", "u0", "--yes", home=home)
    backup = key_of(home).read_bytes()
    FAULTS[fault](key_of(home))
    refusal = rf"pseudonym\.key {fault}.*Restore the file from a backup"

    (box := tmp_path / "in").mkdir()
    file = write_events(box / "events.jsonl", EVENTS)
    for command in (("ingest", file), ("run",), ("forget", "u1", "--yes"), ("exclude", "--user", "u1")):
        with pytest.raises(UserError, match=refusal):
            cli(*command, home=home)
    with pytest.raises(UserError, match=refusal):
        list(inbox.ingest_inbox(home.events, box, home.settings, str))
    posted = [EVENTS[0] | {"event_id": "again"}, edit("A.", "B.", event_id="new", timestamp=at(2))]
    with home.events.buffer.connect() as connection:
        buffer.put(connection, [buffer.Entry(normalise(event, None)) for event in posted])
    with pytest.raises(UserError, match=refusal):
        buffer.drain(home.events)
    assert (stored(home).height, f"pseudonym.key {fault}" in cli("status", home=home)) == (0, True)

    key_of(home).write_bytes(backup)
    buffer.drain(home.events)
    list(inbox.ingest_inbox(home.events, box, home.settings, str))
    assert sorted(stored(home)["event_id"]) == ["e1", "new"]


def test_the_collector_keeps_its_events_and_says_why(home, monkeypatch, caplog):
    monkeypatch.setattr(buffer, "DRAIN_SECONDS", 0.05)
    key_of(home).write_bytes(b"")
    with TestClient(create_app(home, Access({})), "http://127.0.0.1") as api:
        assert api.post("/feedback", json=edit("30 days.", "14 days.")).status_code == 202
        eventually(lambda: api.get("/health").status_code == 503, seconds=20)
    assert ("pseudonym.key is empty" in caplog.text, home.events.buffer.waiting()) == (True, 1)


def test_a_home_that_lost_its_marker_too_gets_no_new_key(home):
    add(home, EVENTS)
    for name in ("home.json", "pseudonym.sha256", "raw/pseudonym.key"):
        (home.root / name).unlink()
    with pytest.raises(UserError, match=r"pseudonym\.key is missing"):
        add(make_home(home.root), EVENTS)


def test_an_older_home_notes_its_key_when_it_is_opened(home):
    (home.root / "pseudonym.sha256").unlink()
    (home.root / "home.json").write_text(json.dumps({"format_version": 2, "timezone": "UTC", "root": home.address}))
    home = open_home(home.root)
    key_of(home).write_text(secrets.token_hex(32))
    with pytest.raises(UserError, match="isn't this home's key"):
        add(home, EVENTS)
