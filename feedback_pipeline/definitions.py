"""A home's Dagster definitions: to merge into a team's own, or as a code location by themselves."""

import os
from collections.abc import Sequence

import dagster as dg

from feedback_pipeline.assets.graph import weekly_assets
from feedback_pipeline.assets.home_info import load_home_info
from feedback_pipeline.home.folder import Home
from feedback_pipeline.jobs.assembly import assemble
from feedback_pipeline.jobs.scopes import DAEMON


def build_definitions(
    home: str | os.PathLike[str] | Home,
    *,
    key_prefix: str | Sequence[str] | None = None,
    events: dg.AssetKey | str | Sequence[str] | None = None,
) -> dg.Definitions:
    """The assets, checks, resources, jobs, schedules and sensors of a home, for `Definitions.merge`.

    They set no default IO manager or executor, and loading them writes nothing.

    Args:
        home: Its folder, or its `s3://` address. The first run creates it if need be.
        key_prefix: Goes before each asset key, and each name of a group, job, schedule, sensor, pool or resource.
        events: The key of an asset of yours whose value is a polars, pandas or Arrow table of events.
            The asset `ingested_events` takes it in.
    """
    info = load_home_info(
        home.address if isinstance(home, Home) else str(home),
        key_prefix=(key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix or ()),
        events_asset=None if events is None else dg.AssetKey.from_coercible(events),
    )
    return assemble(info, weekly_assets(info), DAEMON)


@dg.definitions
def defs() -> dg.Definitions:
    """The code location that `ui` serves, for the home that FEEDBACK_HOME names."""
    home = os.environ.get("FEEDBACK_HOME", "")
    return dg.Definitions.merge(build_definitions(home), dg.Definitions(executor=dg.in_process_executor))
