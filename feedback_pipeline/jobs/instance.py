"""The home's own Dagster instance, which `run`, `status` and `ui` use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import yaml

from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import Home
from feedback_pipeline.storage.files import write_text

_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "run_monitoring": {"enabled": True},
    # One weekly run at a time, however it was launched, since each uses every core. Release checks don't wait.
    "concurrency": {"pools": {"default_limit": 1, "granularity": "run"}},
}
_UNCAPTURED = {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}


def instance_folder(home: Home) -> Path:
    """Its settings gain what they lack, and keep what the team has set."""
    file = home.dagster_folder / "dagster.yaml"
    try:
        found = (yaml.safe_load(file.read_bytes()) if file.exists() else None) or {}
    except yaml.YAMLError as error:
        raise UserError(f"Can't read {file} as YAML. Put it right, or delete it for the defaults. {error}") from None
    wanted = found | {name: values | found.get(name, {}) for name, values in _SETTINGS.items()}
    if home.database:
        wanted["storage"] = {"postgres": {"postgres_url": str(home.database.url("_dagster"))}}
    if wanted != found:
        write_text(file, yaml.safe_dump(wanted))
    return file.parent


@contextmanager
def command_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    """A command's output goes to its terminal, and capturing it would start four processes for each run."""
    with home.lock("dagster"):  # the first instance makes the tables
        instance = dg.DagsterInstance.local_temp(str(instance_folder(home)), {"compute_logs": _UNCAPTURED})
    with instance:
        if home.database:  # or it connects afresh for each event
            instance.optimize_for_webserver(statement_timeout=0, pool_recycle=60, max_overflow=-1)
        yield instance
