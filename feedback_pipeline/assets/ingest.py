"""Taking events in from an asset of the team's. The logic is in `feedback_pipeline.events`."""

from typing import Any

import dagster as dg

from feedback_pipeline.assets.home_info import HomeInfo
from feedback_pipeline.events import inbox, store
from feedback_pipeline.events.saved import table_source
from feedback_pipeline.events.warehouse import arrow_table
from feedback_pipeline.masking.mask import Masker


def _when_the_table_has_news() -> dg.AutomationCondition[dg.AssetOrCheckKey]:
    """`eager` would pass over a table that is there already, and wait for every partition of one."""
    condition = dg.AutomationCondition
    has_news = (condition.initial_evaluation() | condition.any_deps_updated()).since(condition.newly_requested())
    is_there = condition.any_deps_match(~condition.missing())
    return has_news & is_there & ~condition.any_deps_in_progress() & ~condition.in_progress()


def ingested_events_asset(home: HomeInfo, events: dg.AssetKey) -> dg.AssetsDefinition:
    @dg.asset(
        key=home.key("ingested_events"),
        group_name=home.name("sources"),
        kinds={"parquet"},
        ins={"table": dg.AssetIn(events, metadata={"allow_missing_partitions": True})},
        automation_condition=_when_the_table_has_news(),
        io_manager_key=home.io_manager_key,
        required_resource_keys={home.events.key, home.alerts.key},
    )
    def ingested_events(context: dg.AssetExecutionContext, table: Any) -> dg.MaterializeResult[None]:
        """Adds the rows of the team's table to the event log, as `ingest` would. Rows that it has are passed over."""
        if not (rows := arrow_table(table, events.to_user_string())).num_rows:
            return dg.MaterializeResult(metadata={"accepted": 0})
        log, mask = home.events.get(context), Masker(home.settings.masking).mask_one
        source = table_source(events.path[-1], rows, home.settings)
        done = store.ingest_source(log, source, mask)
        for trouble in inbox.troubles_of(log, source, done, mask):
            home.alerts.get(context).announce(trouble.kind, trouble.subject, trouble.message)
        counts = {"accepted": done.accepted, "duplicate": done.duplicate, "withheld": done.withheld}
        return dg.MaterializeResult(metadata=counts | {"rejected": len(done.rejections)})

    return ingested_events
