from datetime import UTC, datetime, timedelta

import pytest
from support import MONDAY, add, at, cli, edit, numbered, stored, write_events

from feedback_pipeline.assets.home_info import load_home_info
from feedback_pipeline.events import retention
from feedback_pipeline.home.assembly import traffic_in
from feedback_pipeline.service import replies
from feedback_pipeline.sql.reply_search import Search
from feedback_pipeline.weeks import WEEK, calendar_of

DESK = numbered([edit("30 days.", "14 days.", f"Number {n}?", message_id=f"m{n}") for n in range(5)])


def what_time_decides(home):
    traffic = traffic_in(home)("default", "edit_rate", WEEK)
    with replies.index(home, replies.UnbuiltEvents()) as index:  # the page reaches back to any year, newest first
        shown = sorted(replies.ReviewedReply(events).request for events in index.find(Search(), 0, len(DESK)).replies)
    assert len(shown) == len(DESK)
    return home.calendar()[2:], load_home_info(home.address).weeks.start, traffic.now, shown


@pytest.mark.parametrize(
    ("time", "said"),
    [
        (datetime(2099, 6, 1, tzinfo=UTC), "in the future"),
        (datetime.now(UTC) + timedelta(hours=9), "in the future"),
        (datetime(2001, 1, 1, tzinfo=UTC), "years before the rest"),
    ],
    ids=["2099", "tonight", "2001"],
)
def test_it_is_warned_of_and_decides_nothing(home, tmp_path, time, said):
    add(home, DESK)
    before = what_time_decides(home)
    strays = [edit("Yes.", "No.", timestamp=time), {"timestamp": time, "message_id": "m1", "rating": "up"}]
    assert said in cli("ingest", write_events(tmp_path / "all.jsonl", DESK + strays), "--dry-run")
    assert said in cli("ingest", write_events(tmp_path / "odd.jsonl", strays), home=home)
    assert what_time_decides(home) == before


@pytest.mark.parametrize(
    ("traffic", "first"),
    [
        ({-1300: 1, -600: 3, 0: 50}, 0),
        ({-1300: 400, 0: 10_000}, 0),
        ({-150: 400, 0: 900}, -150),  # a desk that paused
        ({-150: 20, 0: 1}, -150),
        ({-50: 1, 0: 900}, -50),
    ],
)
def test_only_a_few_events_years_before_the_rest_are_left_out(traffic, first):
    calendar = calendar_of({MONDAY + n * WEEK: count for n, count in traffic.items()}, MONDAY + 20 * WEEK)
    assert calendar.begun[0] == MONDAY + first * WEEK


def test_retention_deletes_an_ancient_stray_and_makes_no_week_of_it(home):
    add(home, [*DESK, edit("Yes.", "No.", timestamp=at(-200_000))])
    retention.expire(home.events, home.events.weeks()[0])
    assert (home.events.weeks(), stored(home).height) == ([MONDAY], len(DESK))


def test_a_wrong_year_is_warned_of_though_its_week_is_built(home, tmp_path):
    add(home, DESK)
    stray = write_events(tmp_path / "odd.jsonl", [edit("Yes.", "No.", timestamp=at(-365 * 24))])
    assert "over half a year before the rest" in cli("ingest", stray, home=home)
    assert (len(home.calendar().begun), home.calendar().newest) == (2, MONDAY)
