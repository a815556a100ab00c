"""A team's own columns, the usage columns that grew out of them, and a help desk's "Agent ID"."""

import json
from datetime import UTC

import polars as pl
import pytest
from support import at, build, build_data, cli, edit, query, raw_frame, stored, write_events

from feedback_pipeline.errors import UserError
from feedback_pipeline.events import usage
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.schemas.events import USAGE

PLAIN = {"timestamp": "2026-09-08T10:00:00Z", "original": "Hi"}
DESK = """Time,Agent ID,Agent Name,Category,Seats,Zip,Paid,Due,Mixed,Edit Seconds,Cost USD,Original
2026-09-08 10:00,41,Ana,退货, 3,02139,TRUE,2026-10-01,1,1:05,$0.004,Hi
2026-09-08 11:00,42,Bo,Billing,N/A,10001,false,2026-10-02,x,30,"0,002",Hello
"""


def usage_of(**columns):
    return {name: value for name, value in normalise(PLAIN | columns, UTC).items() if name in (*USAGE, "extra")}


def test_hashes_are_those_of_the_first_release_with_and_without_usage():
    assert normalise(PLAIN, UTC)["content_hash"] == "75a7a8468d4d1a7f0c90f7807470b235"
    assert (
        normalise(PLAIN | {"model": "m", "cost": 0.5, "shop": "a"}, UTC)["content_hash"]
        == "c2f0cfb1abbfc2e7236d5551ddec4ec7"
    )
    assert normalise(PLAIN | {"usage": usage.Reported(model="m")}, UTC) == normalise(PLAIN, UTC) | {"model": "m"}


def test_usage_is_read_under_its_usual_names():
    assert usage_of(Model="m", input_tokens="1,200", cost=0) == {"model": "m", "input_tokens": 1200, "cost": 0}
    found = usage_of(usage={"prompt_tokens": 9, "completion_tokens": 2}, edit_ms=1500)
    assert list(json.loads(found.pop("extra"))) == ["edit_ms", "usage"]
    assert found == {"input_tokens": 9, "output_tokens": 2, "edit_seconds": 1.5}


def test_a_value_that_is_no_usage_costs_no_row_and_is_reported(home, tmp_path):
    file = write_events(tmp_path / "a.jsonl", [PLAIN | {"cost": "high", "output_tokens": -1, "input_tokens": "N/A"}])
    printed = cli("ingest", file, home=home)
    assert ("1 accepted" in printed, "cost must be a number" in printed, "input_" in printed) == (True, True, False)
    assert stored(home).select("cost", pl.col("extra").str.contains("high")).row(0) == (None, True)


def test_events_that_were_stored_without_the_columns_get_them_from_extra():
    old = raw_frame([PLAIN, PLAIN]).with_columns(extra=pl.Series([None, '{"Edit Seconds": "12", "model": "m"}']))
    assert usage.with_usage(old).select("model", "edit_seconds").rows() == [(None, None), ("m", 12)]


def test_an_edit_inherits_its_replys_model_but_not_its_cost(home):
    shown = {"timestamp": at(0), "message_id": "m", "original": "Hi", "model": "claude-3-5-sonnet-20241022", "cost": 1}
    build_data(home, [shown, edit(None, "Hi.", timestamp=at(1), message_id="m", Queue="VIP", weight="2 kg")], "edits")
    assert query(home, "select model, cost, queue as queue, typeof(weight) as ours from edits order by timestamp") == [
        {"model": shown["model"], "cost": 1, "queue": None, "ours": "DOUBLE"},
        {"model": shown["model"], "cost": None, "queue": "VIP", "ours": "DOUBLE"},
    ]


def test_a_help_desks_agents_are_asked_about_and_its_columns_keep_their_types(home, tmp_path):
    (file := tmp_path / "desk.csv").write_text(DESK, encoding="utf-8")
    with pytest.raises(UserError, match=r'staff, or assistants\?.*"Agent ID=user_id".*"Agent ID=agent_id"'):
        cli("ingest", file, "--map", "Time=timestamp", home=home)
    assert home.events.weeks() == []
    assert "2 events" in cli("ingest", file, "--dry-run", "--map", "Time=timestamp", "--map", "Agent ID=agent_id")
    cli("ingest", file, "--map", "Time=timestamp", "--map", "Agent ID=user_id", home=home)
    later = PLAIN | {"timestamp": at(200), "CATEGORY": "Tech", "seats": 2.5, "order": "123"}
    cli("ingest", write_events(tmp_path / "b.jsonl", [later]), home=home)
    build(home, "masked_events")
    types = {row["column_name"]: row["column_type"] for row in query(home, "describe events")}
    expected = {"Seats": "DOUBLE", "Zip": "VARCHAR", "Paid": "BOOLEAN", "Due": "DATE", "Mixed": "VARCHAR"}
    assert types.items() >= (expected | {"Edit Seconds": "VARCHAR", "order": "VARCHAR"}).items()
    rows = query(home, "select agent_id, category, SEATS, zip, edit_seconds, cost from events order by timestamp")
    assert [tuple(row.values()) for row in rows] == [
        ("default", "退货", 3, "02139", 65, 0.004),
        ("default", "Billing", None, "10001", 30, 0.002),
        ("default", "Tech", 2.5, None, None, None),
    ]


@pytest.mark.parametrize(
    ("header", "agents", "is_noted"),
    [("Agent ID", ["sales-bot", "help-bot"], True), ("agent_id", ["a", "b"], False), ("agent_id", [41, 42], True)],
)
def test_assistants_and_the_contracts_own_spelling_are_not_refused(home, tmp_path, header, agents, is_noted):
    printed = cli("ingest", write_events(tmp_path / "a.jsonl", [PLAIN | {header: a} for a in agents]), home=home)
    assert ("2 accepted" in printed, "staff" in printed) == (True, is_noted)


def test_a_file_whose_columns_are_all_its_own_is_told_to_map_them(home, tmp_path):
    file = write_events(tmp_path / "a.jsonl", [{"timestamp": at(0), "Draft": "Hi", "Requester": "Ana"}])
    assert "--map YOURS=original" in cli("ingest", file, home=home)
