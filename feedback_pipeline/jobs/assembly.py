"""Putting a home's assets together with their resources, jobs, schedules and sensors."""

import warnings

import dagster as dg

from feedback_pipeline.assets import gate, resources
from feedback_pipeline.assets.automation import Backlog, Scope, build_when_unsynced
from feedback_pipeline.assets.graph import specs_of
from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.assets.ingest import ingested_events_asset
from feedback_pipeline.assets.io_manager import ParquetIOManager
from feedback_pipeline.assets.patterns import rule_set_asset
from feedback_pipeline.assets.sources import source_specs
from feedback_pipeline.jobs import schedules, sensors, upkeep
from feedback_pipeline.jobs.scopes import DAEMON


def resources_of(home: HomeInfo) -> dict[str, object]:
    return {
        home.io_manager_key: ParquetIOManager(home=home.address),
        home.events.key: resources.EventLogResource(home=home.address),
        home.tables.key: resources.TablesResource(home=home.address),
        home.decisions.key: resources.DecisionsResource(home=home.address),
        home.models.key: resources.ModelStoreResource(home=home.address),
        home.alerts.key: resources.AlertsResource(home=home.address),
        home.deployment.key: resources.DeploymentResource(home=home.address),
    }


def assemble(home: HomeInfo, weekly_assets: list[dg.AssetsDefinition], scope: Scope) -> dg.Definitions:
    weekly = specs_of(weekly_assets)
    condition = build_when_unsynced(Backlog(home, weekly, scope))
    if scope is DAEMON:  # a command has waited for the lock instead
        condition &= ~dg.AutomationCondition.in_progress()
    automated = [
        asset.map_asset_specs(lambda spec: spec.replace_attributes(automation_condition=condition))
        for asset in weekly_assets
    ]
    if home.events_asset:
        automated.append(ingested_events_asset(home, home.events_asset))
    assets = [*automated, rule_set_asset(home), gate.live_release_asset(home)]

    external = [*source_specs(home), gate.alerts_spec(home)]
    if home.events_asset and home.events_asset in {spec.key for spec in (*specs_of(assets), *external)}:
        raise ValueError(f"{home.events_asset.to_user_string()} is also a key of the pipeline's. Pass a `key_prefix`.")

    jobs = schedules.asset_jobs(home, weekly)
    take_in_events, watch_feedback = upkeep.take_in_events_job(home, weekly), upkeep.watch_feedback_job(home)
    every_job = [*vars(jobs).values(), take_in_events, watch_feedback]
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # of arguments that Dagster itself passes
        every_sensor = [
            sensors.new_events_sensor(home, take_in_events),
            sensors.unsynced_weeks_sensor(home, [spec.key for spec in specs_of(automated)]),
            sensors.approved_rules_sensor(home, jobs.release_rules),
            sensors.release_outcomes_sensor(home, jobs.check_release),
            sensors.feedback_monitor_sensor(home, watch_feedback),
            sensors.failed_runs_sensor(home, {job.name for job in every_job}, {spec.key for spec in specs_of(assets)}),
        ]
    return dg.Definitions(
        assets=[*assets, *external],
        jobs=every_job,
        schedules=[
            schedules.weekly_schedule(home, jobs.weekly_run),
            schedules.daily_schedule(home, jobs.refresh_patterns),
        ],
        sensors=every_sensor,
        resources=resources_of(home),
    )
