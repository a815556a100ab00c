"""The tables that only copy the decisions for the views, and that no asset builds."""

from feedback_pipeline.audit import reviews
from feedback_pipeline.home.folder import Home
from feedback_pipeline.patterns import triage
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store
from feedback_pipeline.schemas import DECISIONS, RELEASES, REVIEWS, RULES
from feedback_pipeline.schemas.patterns import TRIAGE
from feedback_pipeline.schemas.table import CURRENT_WEEK, Table


def restore_snapshots(home: Home) -> None:
    """Write those again that are damaged or missing."""

    def is_whole(table: Table) -> bool:
        return home.tables.is_whole(home.tables.file(table, "all"))

    if not is_whole(RULES):
        store.save(home.decisions)
    if not is_whole(REVIEWS):
        reviews.snapshot(home.decisions)
    if not (is_whole(DECISIONS) and is_whole(RELEASES)):
        log.snapshot(home.decisions)
    if not is_whole(TRIAGE):
        triage.snapshot(home.decisions)
    if not is_whole(CURRENT_WEEK):
        home.place.remove(home.tables.file(CURRENT_WEEK, "all"))  # publishing the views writes it
