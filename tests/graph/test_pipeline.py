"""The real asset graph, with DVC, MLflow and a tiny model that trains."""

import json
import shlex
import subprocess
from datetime import UTC, date, datetime

import dagster as dg
import polars as pl
import pytest
from support import (
    DESK_WEEKS,
    MONDAY,
    PUBLIC_DATA,
    add,
    at,
    cli,
    edit,
    materialise,
    needs_public_data,
    numbered,
    query,
    stored,
    with_settings,
    write_events,
)

from feedback_pipeline.definitions import build_definitions
from feedback_pipeline.errors import UserError
from feedback_pipeline.events import inbox
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.jobs.instance import instance_folder
from feedback_pipeline.masking import conversations
from feedback_pipeline.schemas import EDITS
from feedback_pipeline.storage import outcomes
from feedback_pipeline.training.tracking import Tracker

FEW = numbered(
    [edit("We recieved it.", "We received it.", f"Did number {n} come? I'm on 13800138000.") for n in range(3)]
)


def instance_of(home):
    return dg.DagsterInstance.from_config(str(instance_folder(home)))


def test_two_weeks_end_in_registered_adapters_and_a_hold(trained_home):
    runs = query(trained_home, "select method, status, dataset_version from runs order by method")
    [newest] = query(trained_home, "select distinct dataset_version from current_samples")
    assert runs == [
        {"method": method, "status": "FINISHED"} | newest for method in ("dpo", "ppo", "reward_model", "sft")
    ]
    [decision] = query(trained_home, "from decisions")
    assert (decision["verdict"], "no live traffic" in decision["reasons"][0]) == ("hold", True)
    evaluated = outcomes.read(trained_home.tables, "offline_evaluation", DESK_WEEKS[-1]).summary["agents"]["desk"]
    assert evaluated["test_figures"]["loss"]["candidate"] < evaluated["test_figures"]["loss"]["live"]


def test_a_run_records_what_made_it_and_its_version_loads_with_plain_peft(trained_home, tmp_path):
    from peft import AutoPeftModelForCausalLM

    tracker = Tracker(trained_home.models, "desk")
    version = tracker.client.get_model_version(tracker.name, "1")
    run = tracker.client.get_run(version.run_id)
    assert all(
        run.data.params[name]
        for name in ("dataset_version", "base_revision", "chat_template_hash", "seed", "lora_rank")
    )
    assert len(tracker.client.get_metric_history(version.run_id, "loss")) == run.data.metrics["steps"]
    tracker.client.download_artifacts(version.run_id, "", tmp_path)
    model = AutoPeftModelForCausalLM.from_pretrained(tmp_path / "model")
    assert any(parameter.any() for name, parameter in model.named_parameters() if "lora_B" in name)
    card = (tmp_path / "model" / "README.md").read_text()
    assert run.data.params["dataset_version"] in card
    assert "| validation | loss |" in card
    assert json.loads((tmp_path / "replies" / "validation.json").read_text())["columns"][2:] == [
        "sent",
        "live",
        "candidate",
        "live_needs",
        "candidate_needs",
    ]


def test_running_again_does_no_work(own_home):
    with instance_of(own_home) as instance:
        runs = instance.get_runs_count()
        assert cli("run", home=own_home) == "Everything is up to date.\n"
        assert instance.get_runs_count() == runs


def test_a_late_event_reruns_its_week_and_the_later_ones_and_an_unchanged_version_is_not_trained_again(own_home):
    add(own_home, [{"timestamp": at(200), "agent_id": "desk"}])
    printed = cli("run", home=own_home)
    assert ("Week of 2026-09-07" in printed, "Week of 2026-09-14" in printed) == (False, True)
    assert len(query(own_home, "from runs")) == 4


def test_after_a_change_to_the_code_the_adapter_is_trained_again(own_home, monkeypatch):
    for module in ("assets.training", "training.stages"):
        monkeypatch.setattr(f"feedback_pipeline.{module}.code_version", lambda: "fixed")
    cli("run", home=own_home)
    assert len(query(own_home, "from runs where method = 'sft'")) == 2


def test_the_planted_mistakes_are_found_and_keep_their_ids(trained_home):
    found = query(
        trained_home,
        "select count(distinct pattern_id) as ids, count(distinct week) as weeks from edits "
        "where original = 'You can return it within 30 days.' and edited like '%14 days.' and drop_reason is null",
    )
    assert found == [{"ids": 1, "weeks": 2}]
    examples = {example for row in query(trained_home, "from patterns") for example in row["examples"]}
    assert {"“30 days” → “14 days”", "“” → “满50元包邮。”"} <= examples
    assert "“” → “Thanks!”" not in examples  # the habit of a few users


def test_no_personal_detail_or_user_id_leaves_the_raw_store(trained_home):
    raw = pl.read_parquet(trained_home.events.root / "2*" / "*.parquet")
    assert raw["context"].str.contains("@example").any()
    for file in trained_home.root.rglob("*"):
        if file.is_file() and trained_home.events.root not in file.parents:
            content = file.read_bytes()
            text = pl.read_parquet(content).write_json().encode() if content.startswith(b"PAR1") else content
            assert b"@example" not in text, file
            assert b'"user-1' not in text, file


def test_the_graph_has_what_reviewers_need(trained_home):
    graph = build_definitions(trained_home).resolve_asset_graph()
    assert all(node.description and node.group_name != "default" for node in graph.asset_nodes)
    splits = graph.get(dg.AssetKey("splits"))
    assert splits.partitions_def.get_first_partition_key() == str(MONDAY)
    assert splits.partitions_def.get_last_partition_window().end > datetime.now(UTC)
    parents = graph.get_parent_partition_keys_for_child("2026-09-21", dg.AssetKey("edits"), dg.AssetKey("splits"))
    assert sorted(parents.partitions_subset.get_partition_keys()) == ["2026-09-07", "2026-09-14", "2026-09-21"]
    assert {key.name for key in splits.check_keys} == {"schema", "rows_conserved", "no_leakage", "no_personal_details"}
    assert dg.AssetKey("reward_model") in graph.get(dg.AssetKey("ppo_adapter")).parent_keys
    with instance_of(trained_home) as instance:
        edits, version, sft = (
            instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization.metadata
            for name in ("edits", "dataset_version", "sft_adapter")
        )
    assert edits["by_drop_reason/whitespace_only"].value > 0
    assert version["versions/desk"].value == sft["dataset_version"].value
    assert sft["run_url"].value.endswith(sft["run_id"].value)


def test_an_empty_or_thin_week_is_a_reported_skip(home):
    add(home, FEW)
    assert "skipped: too few samples to train on: 3, of 20 needed" in cli("run", home=home)
    assert cli("run", "--week", "2026-09-16", home=home) == "2026-09-14  skipped: no events\n"
    materialise(home, "weekly_run", date(2026, 9, 14))
    with instance_of(home) as instance:
        assert instance.get_materialized_partitions(dg.AssetKey("edits")) == {str(MONDAY), "2026-09-14"}
        assert (latest(home, "edits"), home.tables.weeks(EDITS)) == ({"dagster/partition_row_count": 0}, [MONDAY])
        for skipped in map(dg.AssetKey, ("sft_adapter", "offline_evaluation", "promotion")):
            assert instance.get_materialized_partitions(skipped) == set()
            assert instance.fetch_observations(skipped, 1).records[0].asset_observation.metadata["skipped"].value
    status = cli("status", home=home)
    assert "No shown or accepted events" in status


def test_a_failed_check_blocks_and_leaves_the_results_as_they_were(home, monkeypatch):
    add(home, FEW[:2])
    cli("run", "--until", "datasets", home=home)
    before = query(home, "from edits"), query(home, "from samples")
    add(home, FEW[2:])
    with monkeypatch.context() as patch:
        patch.setattr(conversations, "mask_row", lambda *_: None)
        with pytest.raises(
            UserError, match=r"masked_events .* failed the check no_personal_details \(3 unmasked in context\)"
        ):
            cli("run", home=home)
    assert (query(home, "from edits"), query(home, "from samples")) == before
    assert "failed: It failed the check no_personal_details" in cli("status", home=home)
    assert [alert.kind for alert in alerts_of(home).after(0)] == ["failed_run"]
    with instance_of(home) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("masked_events"), "no_personal_details")
        failed = instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert (failed.passed, failed.partition, "masking.patterns" in failed.metadata["what to do"].value) == (
        False,
        str(MONDAY),
        True,
    )
    for alone in ("dataset_version", "sft_adapter", "promotion"):
        with pytest.raises(UserError, match=r"is blocked|needs"):
            materialise(home, "weekly_run", MONDAY, [alone])
    assert "3 events" in cli("run", "--until", "edits", home=home)


def test_a_model_that_cannot_be_had_is_one_message(own_home, tmp_path):
    with pytest.raises(
        UserError, match=r"week of 2026-09-14 stopped.* Can't load the model .*: there is no such folder"
    ) as caught:
        cli("run", home=with_settings(own_home, training={"base_model": str(tmp_path / "missing")}))
    assert "\n" not in str(caught.value)


def test_the_schedule_runs_last_week_after_the_grace_period(home):
    add(home, FEW)
    defs = build_definitions(with_settings(home, schedule={"grace_hours": 30}))
    schedule = defs.resolve_schedule_def("weekly")
    assert schedule.cron_schedule == "0 6 * * 2"
    ticks = [
        dg.build_schedule_context(scheduled_execution_time=at(hours), repository_def=defs.get_repository_def())
        for hours in (198, 366)
    ]
    assert [[request.partition_key for request in schedule.evaluate_tick(tick).run_requests] for tick in ticks] == [
        ["2026-09-07"],
        [],
    ]


def tick(home, sensor, instance, cursor=None):
    definitions = build_definitions(home)
    with dg.build_sensor_context(instance, cursor, definitions=definitions) as context:
        return definitions.resolve_sensor_def(sensor).evaluate_tick(context)


def test_the_daemon_ingests_the_inbox_in_a_run_and_builds_finished_weeks_in_order(home, monkeypatch):
    monkeypatch.setattr(inbox, "STILL_SECONDS", 0)
    add(home, FEW[:1])
    home = with_settings(home, schedule={"inbox": "inbox"})
    (home.root / "inbox").mkdir()
    later = [FEW[2] | {"timestamp": time} for time in (at(400), datetime.now(UTC))]
    write_events(home.root / "inbox" / "a.jsonl", [FEW[1], *later])
    (home.root / "inbox" / "b.parquet").write_text("broken")
    with instance_of(home) as instance:
        assert (len(tick(home, "new_events", instance).run_requests), stored(home).height) == (1, 1)
        materialise(home, "take_in_events")
        for week in ("2026-09-07", "2026-09-21", None):
            asked = dg.evaluate_automation_conditions(build_definitions(home), instance)
            assert [asked.get_requested_partitions(dg.AssetKey(name)) for name in ("splits", "sft_adapter")] == [
                {week} - {None},
                set(),
            ]
            if week:
                materialise(home, "refresh_data", week)
        assert asked.total_requested == 0
        first = tick(home, "feedback_monitor", instance)
        assert [event.metadata["kind"].value for event in first.asset_events] == ["unreadable_file"]
        assert tick(home, "feedback_monitor", instance, first.cursor).asset_events == []


def test_an_exclusion_that_is_undone_is_noticed_at_once(home):
    add(home, FEW)
    asked = []
    with instance_of(home) as instance:
        for command in (None, None, ("--user", "u1"), ("--undo", 1), None):
            if command:
                cli("exclude", *command, home=home)
            asked.append(len(requests := tick(home, "new_events", instance).run_requests))
            for request in requests:
                job = build_definitions(home).resolve_job_def("take_in_events")
                job.execute_in_process(instance=instance, tags=request.tags)
    assert asked == [1, 0, 1, 1, 0]


def test_the_gate_is_asked_to_look_again_when_outcomes_arrive(own_home):
    with instance_of(own_home) as instance:
        [before] = tick(own_home, "release_outcomes", instance).run_requests
        add(own_home, [{"timestamp": at(400)}])
        [after] = tick(own_home, "release_outcomes", instance).run_requests
    assert before.tags != after.tags


@needs_public_data
def test_real_edits_run_through_datasets(home):
    assert "533 accepted" in cli("ingest", PUBLIC_DATA / "events" / "grammar_zh.parquet", home=home)
    cli("run", "--week", "2026-09-14", "--until", "datasets", home=home)
    [row] = query(
        home,
        "select mode(language) as language, mode(signal) signal, count(distinct split) splits from current_samples",
    )
    assert row == {"language": "zh", "signal": "soft_preference", "splits": 3}


def test_a_live_adapter_is_not_judged_against_itself(own_home):
    cli("release", "approve", "--override", "--reason", "To have it live.", home=own_home)
    printed = cli("run", home=with_settings(own_home, evaluation={"max_samples": 29}))
    assert "skipped: this dataset version's adapter is already live" in printed


def latest(home, asset):
    with instance_of(home) as instance:
        metadata = instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization.metadata
    return {name: shown.value for name, shown in metadata.items()}


def test_the_ui_says_what_is_live_and_leads_back_to_what_made_it(own_home):
    cli("release", "approve", "--override", "--reason", "To have it live.", home=own_home)
    cli("run", home=own_home)
    shown = latest(own_home, "live_release")
    name = shown["live"]
    assert latest(own_home, "promotion")["live"] == name == query(own_home, "from releases")[-1]["release_id"]
    assert (
        shown[f"dataset_version behind {name}"] == f"/assets/dataset_version?view=partitions&partition={DESK_WEEKS[-1]}"
    )
    assert shown["live_run_url"].endswith(shown["live_run_id"])
    assert "dataset version" in cli(*shlex.split(shown[f"edits behind {name}"])[1:])
    cli("release", "rollback", "--reason", "Not this one.", home=own_home)
    cli("run", home=own_home)
    assert [name in str(latest(own_home, asset)) for asset in ("live_release", "promotion")] == [False, False]


def test_a_changed_regression_file_unsyncs_training(home):
    add(home, FEW)
    (file := home.root / "cases.jsonl").write_text('{"prompt": "Hi", "reply": "Hello."}')
    cli("run", home=(home := with_settings(home, evaluation={"regression_file": file.name})))
    file.write_text('{"prompt": "Hi", "reply": "Good day."}')
    printed = cli("run", home=home)
    assert ("offline_evaluation" in printed, "dataset_version" in printed) == (True, False)


def test_a_run_whose_process_is_gone_is_failed_and_no_longer_holds_the_gate_up(own_home):
    with instance_of(own_home) as instance:
        run = instance.create_run_for_job(build_definitions(own_home).resolve_job_def("check_release"))
        (gone := subprocess.Popen(["true"])).wait()
        instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", run.job_name, pid=gone.pid), run.run_id)
        assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.STARTED
        assert len(tick(own_home, "release_outcomes", instance).run_requests) == 1
        assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.FAILURE


def test_every_weekly_run_is_in_the_one_pool_however_it_is_launched(home):
    (home.root / "dagster").mkdir()
    (home.root / "dagster" / "dagster.yaml").write_text("concurrency: {runs: {max_concurrent_runs: 3}}")
    graph = build_definitions(home).resolve_asset_graph()
    weekly = [node for node in graph.asset_nodes if node.is_materializable and node.partitions_def]
    assert {pool for node in weekly for pool in node.pools or [0]} == {"weekly"}
    with instance_of(home) as instance:
        pools = instance.get_concurrency_config().pool_config
        assert (pools.default_pool_limit, pools.pool_granularity.value) == (1, "run")
        assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 3
