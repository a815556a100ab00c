"""Putting right what the home's own Dagster instance shows of earlier runs."""

from collections.abc import Iterator

import dagster as dg

from feedback_pipeline.assets.metadata import run_links
from feedback_pipeline.assets.provenance import Provenance
from feedback_pipeline.assets.training import EVALUATION
from feedback_pipeline.home.folder import Home
from feedback_pipeline.jobs.instance import command_instance
from feedback_pipeline.sql.vacuum import vacuum_file
from feedback_pipeline.training.summaries import ASSETS
from feedback_pipeline.training.tracking import ui_url

_COLUMN_LIST = "extra_columns"
_PAGE = 1000


def _materialisations(instance: dg.DagsterInstance, key: dg.AssetKey) -> Iterator[dg.EventLogRecord]:
    page = instance.fetch_materializations(key, _PAGE)
    yield from page.records
    while page.has_more:
        page = instance.fetch_materializations(key, _PAGE, page.cursor)
        yield from page.records


def relink_runs(home: Home, instance: dg.DagsterInstance) -> None:
    """Dagster's metadata can't be changed, so each week is reported again if its links lead to where MLflow was."""
    provenance = Provenance(instance, weeks := home.events.weeks())
    for key in map(dg.AssetKey, [*ASSETS.values(), EVALUATION]):
        latest = {provenance.latest(key, week).timestamp for week in weeks}
        for record in [record for record in _materialisations(instance, key) if record.timestamp in latest]:
            shown = record.asset_materialization
            assert shown
            links = run_links({name: entry.value for name, entry in shown.metadata.items()}, ui_url(home.models))
            if any(shown.metadata.get(name) != link for name, link in links.items()):
                metadata = {**shown.metadata, **links}
                again = dg.AssetMaterialization(key, metadata=metadata, partition=shown.partition, tags=shown.tags)
                instance.report_runless_asset_event(again)


def erase_column_lists(home: Home) -> None:
    """Delete the runs in which release 0.2.0 listed a week's own columns, since a name may be one person's alone."""
    history, key = home.dagster_folder / "history" / "runs", dg.AssetKey("masked_events")
    if not any(_COLUMN_LIST.encode() in file.read_bytes() for file in history.glob("index.db*")):
        return
    with command_instance(home) as instance:
        for record in list(_materialisations(instance, key)):
            if record.asset_materialization and _COLUMN_LIST in record.asset_materialization.metadata:
                instance.delete_run(record.run_id)
        instance.wipe_assets([key])
    for file in history.glob("*.db"):
        vacuum_file(file)
