"""No event is lost without a word."""

import threading
from contextlib import closing

import providers
import pytest

from feedback_pipeline.client import Client, sender


@pytest.fixture
def client_of(tmp_path):
    return lambda url: closing(Client(url, releases=tmp_path / "none.json", spool=tmp_path / "spool"))


@pytest.mark.parametrize(
    ("status", "said"),
    [
        *((code, f"HTTP {code}, a redirect") for code in (301, 302, 303, 307)),
        (200, "not its own 202"),
        (400, "HTTP 400"),
    ],
)
def test_only_the_collectors_own_answer_empties_the_spool(client_of, tmp_path, caplog, status, said):
    with providers.sign_in_proxy(status) as url, client_of(url) as client:
        client.feedback("m", rating="up")
        assert [client.flush(), client.flush()] == [False, False]
    assert [len(file.read_text().splitlines()) for file in (tmp_path / "spool").glob("*.jsonl")] == [1]
    assert said in caplog.text


def test_a_full_queue_goes_to_the_spool_while_the_collector_hangs(client_of, tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "MAX_QUEUED", 1000)
    asked, answers, received = threading.Event(), threading.Event(), []

    def answer(_, events):
        asked.set()
        answers.wait(30)
        received.extend(event["message_id"] for event in events)
        return 202, "application/json", "{}"

    with providers.serving(answer) as url, client_of(url) as client:
        client.feedback(0, rating="up")
        assert asked.wait(10)
        for number in range(1, 3000):
            client.feedback(number, rating="up")
        spooled = len(list((tmp_path / "spool").glob("*.jsonl")))
        answers.set()
        assert (client.flush(), client.dropped, spooled) == (True, 0, 4)
    assert sorted(received) == list(range(3000))


def test_an_event_that_is_no_json_is_counted_and_fails_one_flush(client_of, caplog):
    with providers.serving(lambda *_: (202, "application/json", "{}")) as url, client_of(url) as client:
        client.feedback("m", own={(1, 2): 3})
        client.feedback("m", rating="up")
        assert [client.flush(), client.flush(), client.dropped] == [False, True, 1]
    assert "can't be written as JSON" in caplog.text


@pytest.mark.parametrize("reason", ["it is full", "File exists"])
def test_what_the_spool_cannot_take_is_counted(offline, tmp_path, monkeypatch, caplog, reason):
    client, spooled, _ = offline
    if reason == "it is full":
        monkeypatch.setattr(sender, "MAX_SPOOL_BYTES", 1)
        client.feedback("m", rating="up")
        assert len(spooled()) == 1
    else:
        (tmp_path / "spool").touch()
    for _ in range(1200):
        client.feedback("m", rating="up")
    assert (client.flush(), client.dropped, caplog.text.count(reason)) == (False, 1200, 1)


def test_an_event_after_closing_waits_in_the_spool(offline, tmp_path):
    client, _, _ = offline
    client.close()
    client.feedback("m", rating="up")
    assert len(list((tmp_path / "spool").glob("*.jsonl"))) == 1
