"""Real processes that are killed, run out of space, or run at once."""

import gzip
import json
import signal
import subprocess
import sys

import dagster as dg
import duckdb
import polars as pl
import pytest
import victims
from support import (
    DESK_WEEKS,
    MONDAY,
    at,
    build_data,
    cli,
    desk_events,
    edit,
    label,
    make_home,
    numbered,
    query,
    stored,
    unbuilt,
    write_events,
)

from feedback_pipeline.errors import UserError
from feedback_pipeline.jobs.instance import instance_folder
from feedback_pipeline.weeks import WEEK


def finish(processes, *jobs):
    """Runs them at once, and returns their exit codes."""
    started = [processes.Process(target=target, args=arguments) for target, *arguments in jobs]
    for process in started:
        process.start()
    for process in started:
        process.join()
    return [process.exitcode for process in started]


def versions_of(home):
    return query(home, "select distinct week, dataset_version from samples order by week")


def assert_whole(home):
    for file in [*home.root.glob("tables/*/*.parquet"), *home.events.root.glob("2*/*.parquet")]:
        pl.read_parquet(file)
    assert query(home, "select count(*) from edits")


@pytest.mark.slow
def test_sigkill_at_each_stage_shows_no_half_table_and_reruns_to_the_same_versions(processes, trained_home, tmp_path):
    home = make_home(tmp_path / "home", **trained_home.settings.sections("training", "evaluation"))
    file, last = desk_events(tmp_path / "desk.jsonl", DESK_WEEKS), DESK_WEEKS[-1]
    kill = victims.killed_while_writing
    steps = [(kill, home, "raw/imports/*", "ingest", file), (victims.command, home, "ingest", file)]
    steps += [
        (kill, home, f"tables/{name}/*", "run") for name in ("events", "labels", "edits", "patterns", "rules", "splits")
    ]
    steps += [(victims.killed_inside_git, home, "run"), (kill, home, "tables/samples/*", "run")]
    steps += [
        (kill, home, target, "run")
        for target in ("trained_samples/*", f"offline_evaluation/{last}.json", "decisions/*", "releases/desk.json")
    ]
    for step in steps:
        assert finish(processes, step) == [0 if step[0] is victims.command else -signal.SIGKILL], step[2]
        assert_whole(home)
    cli("run", home=home)
    assert versions_of(home) == versions_of(trained_home)
    runs = "select method, status, dataset_version from runs order by all"
    assert query(home, runs) == query(trained_home, runs)
    assert [row["stage"] for row in query(home, "from releases")] == ["waiting"]
    with dg.DagsterInstance.from_config(str(instance_folder(home))) as instance:
        assert all(run.is_finished for run in instance.get_runs())


@pytest.mark.slow
def test_a_full_disk_at_each_stage_is_one_message_and_spoils_nothing(processes, home, tmp_path):
    file, messages = desk_events(tmp_path / "desk.jsonl", [MONDAY], sessions=80), processes.SimpleQueue()
    run = ("run", "--until", "datasets")
    for table, arguments in [
        ("staging", ("ingest", file)),
        *((name, run) for name in ("events", "labels", "edits", "splits", "datasets", "samples")),
    ]:
        assert finish(processes, (victims.out_of_space, home, table, messages, *arguments)) == [0]
        message = messages.get()
        assert ("File too large" in message, "\n" in message) == (True, False), message
        assert_whole(home)
        assert not list(home.root.rglob("*.part"))
        cli("ingest", file, home=home)
    cli(*run, home=home)
    cli("ingest", file, home=(calm := make_home(tmp_path / "calm")))
    assert versions_of(home) == versions_of(build_data(calm))


@pytest.mark.slow
def test_runs_and_a_backfill_go_at_once_while_an_analyst_holds_the_database(processes, home, tmp_path):
    weeks = [MONDAY + number * WEEK for number in range(3)]
    file, calm = desk_events(tmp_path / "desk.jsonl", weeks, sessions=60), make_home(tmp_path / "calm")
    for each in (home, calm):
        cli("ingest", file, home=each)
    unbuilt(home)  # makes Dagster's tables, as `ui` does
    run = victims.command, home, "run", "--until", "datasets"
    with duckdb.connect(home.root / "feedback.duckdb") as analyst:
        assert finish(processes, run, run, (victims.backfill, home, MONDAY)) == [0] * 3
        assert analyst.sql("select count(*) from rejected").fetchall() == [(0,)]
    assert versions_of(home) == versions_of(build_data(calm))
    assert (
        query(home, "select count(*) n from patterns where name like '%30%14%' group by pattern_id") == [{"n": 3}] * 2
    )
    with duckdb.connect(home.root / "feedback.duckdb", read_only=True) as analyst:
        assert analyst.sql("select count(distinct week) from samples").fetchall() == [(3,)]


def test_two_ingests_at_once_into_a_new_home_store_each_event_once(tmp_path):
    events = [{"timestamp": at(n / 10), "event_id": n} for n in range(6000)]
    files = [write_events(tmp_path / f"{n}.jsonl", part) for n, part in enumerate((events[:4000], events[2000:]))]
    command = [sys.executable, "-m", "feedback_pipeline.cli", "ingest", "--home", tmp_path / "new"]
    assert [process.wait() for process in [subprocess.Popen([*command, file]) for file in files]] == [0, 0]
    assert sorted(stored(make_home(tmp_path / "new"))["event_id"].cast(int)) == list(range(6000))


def test_a_truncated_file_and_a_text_of_50_mb_are_refused_by_name_and_spoil_nothing(home, tmp_path):
    rows = [{"timestamp": at(1), "original": "x" * 50_000_000}, {"timestamp": at(2), "original": "Fine."}]
    (folder := tmp_path / "files").mkdir()
    pl.DataFrame(rows).write_parquet(folder / "huge.parquet")
    pl.DataFrame(rows).write_csv(folder / "huge.csv")
    write_events(folder / "huge.jsonl", rows)
    (folder / "cut.parquet").write_bytes((folder / "huge.parquet").read_bytes()[:-20])
    (folder / "cut.jsonl.gz").write_bytes(gzip.compress(b'{"timestamp": "2026-09-08"}\n' * 9)[:-9])
    with pytest.raises(
        UserError, match=r"(?s)cut\.jsonl\.gz, which may be cut short.*cut\.parquet, which may be cut short"
    ) as caught:
        cli("ingest", folder, home=home)
    assert stored(home)["original"].to_list() == ["Fine."]
    said = str(caught.value) + json.dumps(query(home, "from rejected where reason like '%longer than%'"))
    assert all(f"huge.{kind}" in said for kind in ("parquet", "csv", "jsonl"))


@pytest.mark.parametrize(
    "unit", ["1", "1 ", "a.", "a@", "1-", ":", "(", "www.", "<b>", "`", "好", "一", "A b. ", '{"a":', "\\"]
)
def test_a_hostile_text_at_the_limit_is_labelled(unit):
    text = unit * (99_000 // len(unit))
    [row] = label(edit(text, text[::-1] + " 2", context=f"Hi {text}"))
    assert row["signal"]


def test_a_home_from_a_newer_release_is_refused_untouched(home, tmp_path):
    build_data(home, numbered([edit("In 30 days.", "In 14 days.")]))
    (home.root / "home.json").write_text(json.dumps({"format_version": 99, "layout": "another"}))

    def files():
        return {path: path.stat().st_mtime_ns for path in home.root.rglob("*")}

    before = files()
    for command in (
        ["run"],
        ["status"],
        ["ingest", tmp_path / "events.jsonl"],
        ["sql", "select 1"],
        ["forget", "u0", "--yes"],
        ["serve"],
        ["ui"],
    ):
        with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
            cli(*command, home=home)
    assert files() == before
