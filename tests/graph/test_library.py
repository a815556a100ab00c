"""The definitions inside a deployment that has its own assets, IO manager, executor and names."""

import ast
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import MONDAY, QUIET, ROOT, add, at, build_data, edit, make_home, numbered, query, stored

from feedback_pipeline.definitions import build_definitions
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import locate, open_home
from feedback_pipeline.weeks import WEEK

[EXAMPLE] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "dagster.md").read_text(), re.DOTALL)
SOURCE = "You can return an item within 30 days of delivery."
TICKETS = numbered(
    [
        edit(
            f"You can return the {thing} within 30 days of delivery.",
            f"You can return the {thing} within 14 days of delivery.",
            f"How long do I have to return the {thing}?",
            retrieved=SOURCE,
            session_id=thing,
        )
        for thing in ("lamp", "desk", "chair", "rug", "kettle", "sofa")
    ]
)


def run(defs, instance, *keys, week=None):
    selection = [dg.AssetKey.from_user_string(key) for key in keys]
    job = defs.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(QUIET, instance, week and str(week), asset_selection=selection)


def test_the_pages_example_runs_beside_their_io_manager_executor_and_raw_events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sent_as_drafted = [edit(f"Order {n} is on its way.", f"Order {n} is on its way.") for n in range(2)]
    pl.DataFrame(numbered([*TICKETS, *sent_as_drafted])).write_parquet("tickets.parquet")
    exec(EXAMPLE, names := {})
    dg.Definitions.validate_loadable(defs := names["defs"])
    assert [path.name for path in tmp_path.iterdir()] == ["tickets.parquet"]

    instance = dg.DagsterInstance.ephemeral()
    run(defs, instance, "raw_events", "support/ingested_events")
    theirs = dg.AssetSelection.assets("articles_to_fix")
    before = dg.evaluate_automation_conditions(defs, instance, theirs)
    week = defs.resolve_job_def("support_refresh_patterns").execute_in_process(QUIET, instance, str(MONDAY))
    after = dg.evaluate_automation_conditions(defs, instance, theirs, cursor=before.cursor)
    assert (before.total_requested, after.total_requested) == (0, 1)
    run(defs, instance, "articles_to_fix")

    assert sorted(path.name for path in Path("warehouse").iterdir()) == ["articles_to_fix", "raw_events"]
    [gap] = pickle.loads(Path("warehouse/articles_to_fix").read_bytes()).to_dicts()
    assert (gap["kind"], "14 days" in gap["should_say"]) == ("outdated", True)
    figures = {
        event.asset_key.path[-1]: event.materialization.metadata for event in week.get_asset_materialization_events()
    }
    assert figures["weekly_report"]["team_edit_rate"] == dg.MetadataValue.float(0.75)
    assert figures["edits"]["by_signal/hard_error"] == dg.MetadataValue.int(6)
    assert all(any(isinstance(entry, dg.IntMetadataValue) for entry in shown.values()) for shown in figures.values())


@pytest.mark.slow
def test_the_pages_example_runs_with_a_process_for_each_step(tmp_path):
    pl.DataFrame(TICKETS).write_parquet(tmp_path / "tickets.parquet")
    (tmp_path / "theirs.py").write_text(EXAMPLE)
    command = [Path(sys.executable).with_name("dagster"), "asset", "materialize", "-f", "theirs.py", "--select"]
    for selection in (
        ["raw_events,support/ingested_events"],
        ["support/raw_events,support/masked_events,support/edit_labels,support/edits", "--partition", str(MONDAY)],
    ):
        subprocess.run(
            [*command, *selection], cwd=tmp_path, env=os.environ | {"DAGSTER_HOME": str(tmp_path)}, check=True
        )
    assert len(query(open_home(locate(tmp_path / "feedback-home")), "from edits")) == len(TICKETS)


def test_two_homes_stand_beside_a_team_that_uses_the_same_names(tmp_path):
    @dg.asset(name="edits", group_name="support_edits")
    def their_edits():
        return "theirs"

    job = dg.define_asset_job("weekly_run", [their_edits])
    theirs = dg.Definitions(
        assets=[their_edits],
        jobs=[job],
        schedules=[dg.ScheduleDefinition("weekly", job=job, cron_schedule="0 0 * * 1")],
        resources={"home": "theirs", "tables": "theirs"},
    )
    homes = {name: make_home(tmp_path / name) for name in ("support", "2nd-line")}
    add(homes["support"], TICKETS[:2])
    add(homes["2nd-line"], TICKETS[2:])
    defs = dg.Definitions.merge(
        theirs, *(build_definitions(home.address, key_prefix=name) for name, home in homes.items())
    )
    dg.Definitions.validate_loadable(defs)
    assert dg.AssetKey("edits") not in defs.resolve_job_def("support_weekly_run").asset_layer.selected_asset_keys
    stages = [f"{name}/{asset}" for name in homes for asset in ("raw_events", "masked_events")]
    run(defs, dg.DagsterInstance.ephemeral(), *stages, week=MONDAY)
    assert [len(query(home, "from events")) for home in homes.values()] == [2, 4]


def test_their_key_for_events_cannot_be_one_of_the_pipelines(tmp_path):
    with pytest.raises(ValueError, match="key_prefix"):
        build_definitions(tmp_path, events="raw_events")


@pytest.mark.parametrize(
    ("recipe", "assets"), [([], set()), (["sft"], {"sft_adapter", "offline_evaluation", "regression_set"})]
)
def test_the_graph_has_only_the_training_that_the_recipe_names(tmp_path, recipe, assets):
    graph = build_definitions(make_home(tmp_path / "home", training={"recipe": recipe})).resolve_asset_graph()
    names = {key.path[-1] for key in graph.get_all_asset_keys()}
    assert {name for name in names if re.search("adapter|reward|evaluation|regression", name)} == assets


FRAME = pl.DataFrame(TICKETS)
TABLES = {
    "pandas, with an index": lambda: FRAME.to_pandas().set_index(pd.Index([9, 3, 5, 1, 8, 2])),
    "Arrow": FRAME.to_arrow,
    "lazy": FRAME.lazy,
    "partitions": lambda: {"a": FRAME[:2].drop("retrieved").clear(), "b": FRAME[:4], "c": FRAME[4:].to_pandas()},
}


def ingested(home, value):
    theirs = dg.Definitions([dg.asset(lambda: value, name="tickets")], resources={"io_manager": dg.InMemoryIOManager()})
    result = run(
        dg.Definitions.merge(theirs, build_definitions(home, events="tickets")), None, "tickets", "ingested_events"
    )
    return {
        name: entry.value
        for name, entry in result.asset_materializations_for_node("ingested_events")[0].metadata.items()
    }


@pytest.mark.parametrize("kind", TABLES)
def test_any_kind_of_table_gives_the_events_of_a_file(home, kind):
    assert ingested(home, TABLES[kind]())["accepted"] == len(TICKETS)
    assert add(home, TICKETS).duplicate == stored(home).height == len(TICKETS)


def test_a_table_that_is_there_already_with_some_of_its_partitions_is_ingested_once_for_each_change(home, tmp_path):
    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["0", "1", "2"]))
    def tickets(context):
        return FRAME.slice(2 * int(context.partition_key), 2)

    theirs = dg.Definitions(
        [tickets], resources={"io_manager": dg.FilesystemIOManager(base_dir=str(tmp_path / "theirs"))}
    )
    defs = dg.Definitions.merge(theirs, build_definitions(home, events="tickets"))
    instance, cursor, seen = dg.DagsterInstance.ephemeral(), None, []
    for partition in ("0", None, "2", None):
        if partition:
            run(defs, instance, "tickets", week=partition)
        asked = dg.evaluate_automation_conditions(
            defs, instance, dg.AssetSelection.assets("ingested_events"), cursor=cursor
        )
        if asked.total_requested:
            run(defs, instance, "ingested_events")
        cursor = asked.cursor
        seen.append((asked.total_requested, stored(home).height))
    assert seen == [(1, 2), (0, 2), (1, 4), (0, 4)]


def test_a_table_is_read_with_the_saved_map_and_what_is_no_table_is_named(tmp_path):
    home = make_home(tmp_path / "home", imports={"tickets": {"map": ["sent_text=edited"]}})
    assert ingested(home, FRAME.rename({"edited": "sent_text"}))["accepted"] == stored(home)["edited"].count()
    assert ingested(home, FRAME.clear()) == {"accepted": 0}
    with pytest.raises(UserError, match="tickets must give a polars, pandas or Arrow table, and gave a list"):
        ingested(home, TICKETS)
    with pytest.raises(UserError, match="column context") as caught:
        ingested(home, pd.DataFrame({"context": [1.5, "ana@example.org"]}))
    assert "ana@" not in str(caught.value)


def test_their_assets_get_the_views_rows_as_the_frame_that_they_ask_for(home):
    build_data(home, [*TICKETS[:4], *(event | {"timestamp": at(170)} for event in TICKETS[4:])], until="edits")
    ours = build_definitions(home)
    weeks, got = ours.resolve_assets_def("edits").partitions_def, {}

    def taking(name, kind, asset="edits", **options):
        def take(rows: kind):
            got[name] = rows

        return dg.asset(take, name=name, ins={"rows": dg.AssetIn(asset)}, **options)

    kinds = {"polars": pl.DataFrame, "lazy": pl.LazyFrame, "pandas": pd.DataFrame, "arrow": pa.Table | None}
    theirs = [taking(name, kind) for name, kind in kinds.items()] + [
        taking("one_week", pl.DataFrame, partitions_def=weeks),
        taking("unmasked", pl.DataFrame, "raw_events"),
        taking("unbuilt", pl.DataFrame, "knowledge_gaps"),
    ]
    defs = dg.Definitions.merge(ours, dg.Definitions(theirs))
    run(defs, None, *kinds)
    run(defs, None, "one_week", week=MONDAY + WEEK)
    assert all(isinstance(got[name], kind) for name, kind in kinds.items())
    assert (got["polars"].columns, got["polars"].height) == (list(query(home, "from edits")[0]), 6)
    assert sorted(got["one_week"]["event_id"]) == ["e4", "e5"]
    for name, message in {"unmasked": "no table to load", "unbuilt": "needs knowledge_gaps"}.items():
        with pytest.raises(UserError, match=message):
            run(defs, None, name)


def test_no_source_file_imports_a_private_module_of_dagster_or_dvc():
    imported = set()
    for file in (ROOT / "feedback_pipeline").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {f"{getattr(node, 'module', None) or ''}.{name.name}".lstrip(".") for name in node.names}
    assert "dagster" in imported
    assert [name for name in imported if re.match(r"(dagster|dvc).*\._", name)] == []
