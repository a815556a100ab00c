import json

import dagster as dg
import polars as pl
import pytest
from support import add, at, build_data, cli, edit, numbered, query, stored, with_settings

from feedback_pipeline.errors import UserError
from feedback_pipeline.jobs.instance import command_instance

ASKED = "I'm Yuki.Jones@example.org, on +44 7700 900123. 我的手机是138 0013 8000。"
HERS = {"session_id": "s1", "Ticket ID": 1001, "Requester": "Yuki Jones", "user_id": "editor"}
DESK = numbered(
    [
        edit("30 days.", "14 days.", "Can I return the zither?", message_id="1") | HERS,
        edit("It is sent.", "It was sent.", ASKED, message_id="2", zither_owner="yes") | HERS,
        {"message_id": "2.0", "rating": "down", "comment": "About her zither."},
        edit("Soon.", "Today.", "I'm jones@example.org, on 07700 900124. Order 1001.", message_id="3")
        | {"session_id": "s2", "Ticket ID": 1002, "Requester": "Ann Jones", "user_id": "editor"},
    ]
)


def holding(home, *words):
    def text(file):
        content = file.read_bytes()
        return (pl.read_parquet(content).write_json().encode() if content.startswith(b"PAR1") else content).lower()

    return [file for file in home.root.rglob("*") if file.is_file() and any(w.encode() in text(file) for w in words)]


@pytest.mark.parametrize(
    "named",
    [
        ("--session", "s1"),
        ("--ticket", "#1001"),
        ("--column", "requester=YUKI JONES"),
        ("--email", "yuki.jones@example.org"),
        ("--phone", "07700 900123"),
        ("--phone", "+86 13800138000"),
    ],
    ids=" ".join,
)
def test_a_customer_is_erased_and_kept_out_and_their_editor_is_not(home, named):
    add(home, DESK)
    assert "3 events in 1 weeks" in cli("forget", *named, "--yes", home=home)
    assert (stored(home)["event_id"].to_list(), holding(home, "yuki", "zither", "900123")) == (["e3"], [])
    later = [DESK[1] | {"message_id": "4", "timestamp": at(9)}, {"timestamp": at(9), "message_id": "1", "rating": "up"}]
    done = add(home, [*DESK, *later, DESK[3] | {"message_id": "5", "event_id": "new"}])
    assert (done.withheld, done.duplicate, done.accepted) == (5, 1, 1)


def reporting(metadata):
    @dg.asset
    def masked_events() -> dg.MaterializeResult:
        return dg.MaterializeResult(metadata=metadata)

    return masked_events


def test_nothing_that_was_built_holds_their_words_or_the_name_of_a_column_that_only_they_had(home):
    build_data(home, DESK).publish_views()
    with command_instance(home) as instance:  # as release 0.2.0 left it
        for metadata in ({"extra_columns": ["zither_owner"]}, {"by_type": {}}):
            kept = dg.materialize([reporting(metadata)], instance=instance)
        assert {"dagster", "tables", "feedback.duckdb"} <= {
            f.relative_to(home.root).parts[0] for f in holding(home, "zither_owner")
        }
        cli("forget", "--email", "yuki.jones@example.org", "--yes", home=home)
        assert holding(home, "yuki", "zither") == []
        assert [run.run_id for run in instance.get_runs()] == [kept.run_id]
    assert query(home, "select event_id from edits") == [{"event_id": "e3"}]
    [receipt] = [json.loads(file.read_text()) for file in (home.root / "erasures").iterdir()]
    assert (receipt["events"], receipt["named_by"]) == (3, ["email"])


@pytest.mark.parametrize("named", [("u0",), ("--session", "s0")])
def test_an_id_that_every_row_shares_takes_nobody_else_along(home, named):
    rows = numbered([edit(f"Reply {n}.", "No.", f"Request {n}?", message_id="x", session_id=f"s{n}") for n in range(4)])
    add(home, rows[:3])
    cli("forget", *named, "--yes", home=home)
    assert (add(home, rows).withheld, sorted(stored(home)["event_id"])) == (1, ["e1", "e2", "e3"])


@pytest.mark.parametrize(
    ("named", "said"),
    [
        (("--email", "[EMAIL_1]"), "not as it is masked"),
        (("--email", "example.org"), "whole e-mail"),
        (("--phone", "0123"), "whole phone"),
        (("--column", "Yuki"), "NAME=VALUE"),
        (("--session", " "), "needs a value"),
    ],
)
def test_what_could_name_anyone_is_refused(home, named, said):
    with pytest.raises(UserError, match=said):
        cli("forget", *named, "--yes", home=home)


@pytest.mark.parametrize(("own", "left"), [({}, ["e1"]), ({"Ticket ID": "9"}, ["e0", "e1"])])
def test_a_ticket_is_a_message_id_only_where_no_column_has_tickets(home, own, left):
    add(home, numbered([edit("a", "b", message_id="48000"), edit("c", "d", message_id="48001") | own]))
    cli("forget", "--ticket", "48000", "--yes", home=home)
    assert stored(home)["event_id"].to_list() == left


@pytest.mark.parametrize("named", [("--email", "Help@example.org"), ("--phone", "400 800 1234")])
def test_the_desks_own_address_or_number_names_no_customer(home, named):
    home = with_settings(home, masking={"allow": ["help@example.org", "400-800-1234"]})
    with pytest.raises(UserError, match=r"masking\.allow"):
        cli("forget", *named, "--yes", home=home)
