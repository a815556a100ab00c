"""What a failure stops, what it says, and what puts it right."""

import os
import threading

import dagster as dg
import polars as pl
import pytest
from support import MONDAY, QUIET, add, at, cli, copy_home, edit, make_home, materialise, query, with_settings

from feedback_pipeline.assets import edits as edit_assets
from feedback_pipeline.assets import report as report_assets
from feedback_pipeline.assets.failures import failures_of
from feedback_pipeline.definitions import build_definitions
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.jobs.instance import command_instance
from feedback_pipeline.schemas import AMENDMENTS, EDITS, EVENTS, PATTERN_MEMBERS, SPLITS
from feedback_pipeline.weeks import WEEK

WEEKS = [MONDAY, MONDAY + WEEK]
VERSIONS = "select distinct week, dataset_version from samples order by week"


def fixes(week, name=""):
    return [
        edit(f"We recieved {name}{n}.", f"We received {name}{n}.", f"Did {week}{name}{n} come?", user_id=f"u{n}")
        | {"timestamp": at(168 * week + n)}
        for n in range(4)
    ]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = make_home(tmp_path_factory.mktemp("built") / "home", training={"recipe": []})
    add(home, fixes(0) + fixes(1))
    cli("run", home=home)
    return home


@pytest.fixture
def home(built, tmp_path):
    return copy_home(built, tmp_path / "home")


def broken(*_):
    raise ZeroDivisionError("a bug")


def test_a_failure_blocks_only_what_reads_it_and_status_says_so(home, monkeypatch):
    add(home, fixes(0, "late") + fixes(1, "late"))
    before = query(home, VERSIONS)
    with monkeypatch.context() as patch, pytest.raises(UserError) as caught:
        patch.setattr(report_assets, "topics_week", broken)
        cli("run", home=home)
    with command_instance(home) as instance:
        [run] = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
    assert str(caught.value) == (
        "topics for the week of 2026-09-07 stopped, and earlier results stand. An unexpected error: "
        f"ZeroDivisionError: a bug. Its full log is in the Dagster UI, at /runs/{run.run_id}."
    )
    assert [new != old for new, old in zip(query(home, VERSIONS), before, strict=True)] == [True, True]
    status = cli("status", home=home)
    assert "topics              failed: An unexpected error: ZeroDivisionError" in status
    assert "Held up until what failed is put right: topics, weekly_report." in status
    assert "feedback-pipeline run" not in status
    assert "weekly_report" in cli("run", home=home)
    assert "failed:" not in cli("status", home=home)


def test_the_daemon_passes_over_a_failure_until_an_input_changes(home, monkeypatch):
    def requested(*changed):
        materialise(home, "take_in_events")
        for week in changed:
            materialise(home, "refresh_data", week, ["raw_events"])
        with command_instance(home) as instance:
            asked = dg.evaluate_automation_conditions(build_definitions(home), instance)
        return asked.get_requested_partitions(dg.AssetKey("masked_events"))

    add(home, fixes(0, "late"))
    monkeypatch.setattr(edit_assets, "mask_week", broken)
    with pytest.raises(UserError):
        cli("run", home=home)
    assert requested() == set()
    add(home, fixes(1, "late"))
    assert requested(WEEKS[1]) == {"2026-09-14"}
    add(home, fixes(0, "later"))
    assert requested(WEEKS[0]) == {"2026-09-07"}


def test_definitions_that_are_older_than_the_settings_ask_to_be_reloaded(home):
    definitions = build_definitions(home)
    with_settings(home, judge={"below": 0.5})
    with pytest.raises(Exception, match="while evaluating") as caught:
        dg.evaluate_automation_conditions(definitions, dg.DagsterInstance.ephemeral())
    assert "Reload its code location" in str(caught.value.__cause__)


def test_truncated_tables_are_built_again_in_a_restored_home_too(home, tmp_path):
    before = query(home, "from edits order by content_hash"), query(home, "from patterns")
    for table in (EVENTS, EDITS, PATTERN_MEMBERS):
        os.truncate(home.tables.file(table, MONDAY), 100)
    home = copy_home(home, tmp_path / "restored")
    assert "Its data isn't up to date" in cli("status", home=home)
    assert "Week of 2026-09-07" in cli("run", home=home)
    assert (query(home, "from edits order by content_hash"), query(home, "from patterns")) == before


@pytest.mark.parametrize("name", ["history/runs.db", "history/runs/index.db", "schedules/schedules.db"])
def test_a_damaged_database_of_dagsters_is_named_with_its_cure(home, name):
    (file := home.root / "dagster" / name).write_bytes(b"not a database" * 500)
    with pytest.raises(UserError, match=rf"{file} is damaged\. Stop `ui`, and move dagster/ away"):
        cli("run", home=home)


@pytest.mark.parametrize("name", ["dagster/dagster.yaml", f"tables/outcomes/edits/{MONDAY}.json"])
def test_a_damaged_file_that_the_graph_reads_is_named(home, name):
    (home.root / name).write_text('{"summary": [')
    with pytest.raises(UserError, match=rf"(?i){name}.*delete it"):
        cli("run", home=home)


def checks_alone(home, asset):
    job = dg.define_asset_job("checks", dg.AssetSelection.checks_for_assets(asset))
    definitions = dg.Definitions.merge(build_definitions(home), dg.Definitions(jobs=[job]))
    result = definitions.resolve_job_def("checks").execute_in_process(
        QUIET, tags={"dagster/partition": str(MONDAY)}, raise_on_error=False
    )
    assert not result.get_asset_materialization_events()
    return {check.check_name: check.passed for check in result.get_asset_check_evaluations()}


TAMPERING = {
    "no_personal_details": (
        "masked_events",
        EVENTS,
        lambda rows: rows.with_columns(edited=pl.lit("Call 13800138000.")),
    ),
    "rows_conserved": ("splits", SPLITS, lambda rows: rows.head(-1)),
    "schema": ("edits", AMENDMENTS, lambda rows: rows.drop("week")),
}


@pytest.mark.parametrize("check", TAMPERING)
def test_a_check_that_is_run_alone_reads_what_is_stored_and_the_next_run_mends_it(home, check):
    asset, table, tamper = TAMPERING[check]
    assert set(checks_alone(home, asset).values()) == {True}
    tamper(pl.read_parquet(file := str(home.tables.file(table, MONDAY)))).write_parquet(file)
    assert [name for name, passed in checks_alone(home, asset).items() if not passed] == [check]
    cli("run", home=home)
    assert set(checks_alone(home, asset).values()) == {True}


def test_every_asset_with_a_table_has_its_schema_checked(home):
    graph = build_definitions(home).resolve_asset_graph()
    with_tables = [node for node in graph.asset_nodes if node.metadata.get("tables")]
    assert len(with_tables) == 9
    assert all("schema" in {key.name for key in node.check_keys} for node in with_tables)


def test_forget_does_not_wait_for_training_and_nothing_that_learned_from_them_is_kept(
    tmp_path, tiny_model, monkeypatch
):
    from feedback_pipeline.training import worker

    training = {"base_model": str(tiny_model), "token_budget": 500}
    home = make_home(tmp_path / "training", training=training, datasets={"min_train_samples": 2})
    add(home, fixes(0) + fixes(0, "more"))
    train = worker.run

    def train_while_someone_is_forgotten(job, samples):
        metrics = train(job, samples)
        (erasure := threading.Thread(target=cli, args=("forget", "u0", "--yes"), kwargs={"home": home})).start()
        erasure.join(120)
        assert not erasure.is_alive()
        return metrics

    monkeypatch.setattr(worker, "run", train_while_someone_is_forgotten)
    with pytest.raises(UserError, match="was replaced meanwhile, by `forget`"):
        cli("run", "--until", "training", home=home)
    assert [row["model_version"] for row in query(home, "from runs")] == [None]
    assert not [*home.root.glob("models/*/*"), *home.root.glob("cache/training/*/*")]
    assert "failed_run" in [alert.kind for alert in alerts_of(home).after(0)]


def test_a_run_that_ends_with_no_step_to_blame_is_named_by_its_assets(home):
    job = build_definitions(home).resolve_implicit_global_asset_job_def()
    job = job.get_subset(asset_selection={dg.AssetKey("topics")})
    with dg.DagsterInstance.ephemeral() as instance:
        run = job.execute_in_process(QUIET, instance, str(MONDAY)).dagster_run
        instance.report_run_failed(run, "Its process was killed.")
        [failure] = failures_of(instance, run)
    assert str(failure).startswith("The build of topics for the week of 2026-09-07 stopped")
