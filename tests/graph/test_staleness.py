"""What Dagster builds again, and what it leaves alone."""

import os
import shutil
from datetime import UTC, datetime

import dagster as dg
import pytest
from support import (
    MONDAY,
    add,
    at,
    build,
    build_data,
    cli,
    copy_home,
    edit,
    make_home,
    materialise,
    query,
    unbuilt,
    with_settings,
)

from feedback_pipeline.assets import specs
from feedback_pipeline.audit import reviews
from feedback_pipeline.errors import UserError
from feedback_pipeline.events.versions import week_versions
from feedback_pipeline.jobs.instance import command_instance
from feedback_pipeline.storage import outcomes
from feedback_pipeline.weeks import WEEK, calendar_of

WEEKS = [MONDAY + number * WEEK for number in range(3)]
VERSIONS = "select distinct week, dataset_version from samples order by week"


def fixes(week, count=4, name=""):
    texts = "We recieved number {}.", "We received number {}."
    return [
        edit(
            *(text.format(f"{week}{name}{n}") for text in texts),
            f"Did {week}{name}{n} come?",
            timestamp=at(168 * week + n),
        )
        | {"user_id": f"u{n}"}
        for n in range(count)
    ]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = make_home(tmp_path_factory.mktemp("built") / "home", datasets={"window_weeks": 2})
    add(home, [event for week in range(3) for event in fixes(week)])
    cli("run", "--until", "datasets", home=home)
    return home


@pytest.fixture
def home(built, tmp_path):
    return copy_home(built, tmp_path / "home")


def rebuilt(home):
    """The weeks that a run builds of each asset, as positions in `WEEKS`."""
    since = datetime.now(UTC).timestamp()
    cli("run", "--until", "datasets", home=home)
    with command_instance(home) as instance:
        filters = (dg.AssetRecordsFilter(key, after_timestamp=since) for key in instance.get_asset_keys())
        records = [record for own in filters for record in instance.fetch_materializations(own, 50).records]
    found = {}
    for record in sorted(records, key=lambda record: record.partition_key):
        found.setdefault(record.asset_key.path[-1], []).append(list(map(str, WEEKS)).index(record.partition_key))
    return found


def test_a_late_event_rebuilds_its_window_and_gives_the_versions_of_a_full_build(home, tmp_path):
    add(home, late := fixes(0, 1, "late"))
    found = rebuilt(home)
    assert [found[name] for name in ("masked_events", "edit_labels", "edits", "dataset_version")] == [
        [0],
        [0],
        [0, 1],
        [0, 1],
    ]
    whole = make_home(tmp_path / "whole", datasets={"window_weeks": 2})
    assert query(home, VERSIONS) == query(build_data(whole, [e for w in range(3) for e in fixes(w)] + late), VERSIONS)


def test_a_rebuild_stops_where_the_rows_stay_the_same(home):
    assert rebuilt(with_settings(home, judge={"below": 0.5})) == {"edit_labels": [0, 1, 2]}


def test_a_weeks_version_follows_the_earlier_events_of_its_own_replies_alone(tmp_path):
    home = make_home(tmp_path / "home")
    add(home, [*fixes(0), {"timestamp": at(400), "message_id": "m", "edited": "Hello."}])
    before = week_versions(home.events)[WEEKS[2]]
    add(home, fixes(0, 1, "other"))
    assert week_versions(home.events)[WEEKS[2]] == before
    add(home, [{"timestamp": at(9), "message_id": "m", "original": "Hi."}])
    assert week_versions(home.events)[WEEKS[2]] != before


def review(home, _):
    [row] = query(home, f"from edits where week = '{WEEKS[1]}' limit 1")
    reviews.record(home.decisions, WEEKS[1], row["content_hash"], "ana", keep=False)


CHANGES = {
    "a review": (review, [1, 2]),
    "an exclusion": (lambda home, _: cli("exclude", "--since", WEEKS[2], "--until", WEEKS[2], home=home), [2]),
    "a deleted table": (lambda home, _: (home.root / "tables" / "splits" / f"{MONDAY}.parquet").unlink(), [0]),
    "a truncated table": (lambda home, _: os.truncate(home.root / "tables" / "edits" / f"{WEEKS[1]}.parquet", 99), [1]),
    "a lost instance": (lambda home, _: shutil.rmtree(home.root / "dagster"), [0, 1, 2]),
    "new code": (lambda _, monkeypatch: monkeypatch.setattr(specs, "REVISION", 0), [0, 1, 2]),
    "a move": (lambda *_: None, []),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_unsyncs_which_weeks(home, monkeypatch, change):
    make, weeks = CHANGES[change]
    make(home, monkeypatch)
    assert unbuilt(home) == [WEEKS[number] for number in weeks]


def test_labels_that_are_older_than_their_events_are_named(home):
    add(home, fixes(0, 1, "late"))
    build(home, "masked_events")
    with pytest.raises(UserError, match="`edit_labels` is older than `masked_events`"):
        materialise(home, "weekly_run", MONDAY, ["edits"])


@pytest.mark.parametrize(
    ("traffic", "newest", "current"),
    [
        ({0: 900, 1: 900, 20: 300}, 20, 1),  # the unfinished week
        ({0: 900, 1: 900, 9: 1, 20: 0}, 1, 1),  # a stray, and a reviewer's correction
        ({0: 900, 1: 900, 99: 500}, 1, 1),  # a wrong clock
        ({0: 900, 1: 40, 2: 40, 3: 40}, 3, 3),  # a desk that has shrunk
        ({20: 5}, 20, 20),  # a desk's first days
    ],
)
def test_the_current_week(traffic, newest, current):
    calendar = calendar_of({MONDAY + n * WEEK: count for n, count in traffic.items()}, MONDAY + 20 * WEEK)
    assert (calendar.newest, calendar.current) == (MONDAY + newest * WEEK, MONDAY + current * WEEK)


def test_strays_change_neither_the_current_samples_nor_the_export_and_the_unfinished_week_is_not_trained(
    home, tmp_path
):
    before, now = query(home, "from current_samples"), datetime.now(UTC)
    add(home, [fixes(9)[0], *(event | {"timestamp": now, "user_role": "review_page"} for event in fixes(0, 3, "r"))])
    cli("run", home=home)
    assert query(home, "from current_samples") == before
    assert before[0]["dataset_version"] in cli("export", "--output", tmp_path / "out", home=home)
    assert [week for week in home.events.weeks() if outcomes.read(home.tables, "sft_adapter", week)] == [WEEKS[-1]]
