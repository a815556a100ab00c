"""Dataset versions: named by their content, and kept by DVC in a git repository of the home's own.

Each version is a git tag on a commit in which `AGENT/samples.parquet` holds its rows, so plain
`dvc get HOME/datasets AGENT/samples.parquet --rev VERSION` opens it too.
"""

import hashlib
import io
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from feedback_pipeline.errors import UserError
from feedback_pipeline.home import tables
from feedback_pipeline.home.folder import Home, slug
from feedback_pipeline.home.schemas import VERSION

FILE = "samples.parquet"


def version_id(samples: pl.DataFrame) -> str:
    """A hash of the sorted rows. Parquet's bytes change with its writer, so they can't name a version."""
    rows = samples.select(*VERSION.columns).sort("sample_id").with_columns(pl.col("timestamp").dt.epoch("us"))
    content = hashlib.sha256()
    for row in rows.iter_rows():
        content.update(orjson.dumps(row))
    return f"ds-{content.hexdigest()[:16]}"


def repository(home: Home) -> Path:
    return home.root / "datasets"


def _git(home: Home, *arguments: str) -> str:
    # The user's git settings, hooks and GIT_DIR are for their own repositories.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=feedback-pipeline", "-c", "user.email=feedback-pipeline@localhost"]
    command = ["git", "--git-dir=.git", *identity, *arguments]
    try:
        done = subprocess.run(command, cwd=repository(home), env=environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise UserError("Dataset versions need git. Install it, and run this again.") from None
    if done.returncode:
        raise UserError(f"git {arguments[0]} failed in {repository(home)}: {done.stderr.strip()}")
    return done.stdout


def _dvc(home: Home, **options: Any) -> Any:
    from dvc.repo import Repo

    config = {"core": {"analytics": "false", "check_update": False, "site_cache_dir": str(home.root / "cache" / "dvc")}}
    return Repo(str(repository(home)), config=config, **options)


def _ensure_repository(home: Home) -> None:
    root = repository(home)
    if not (root / ".dvc" / "config").exists():
        (root / ".dvc").mkdir(parents=True, exist_ok=True)
        _git(home, "init", "--quiet", "--initial-branch=main")
        (root / ".dvc" / ".gitignore").write_text("/config.local\n/tmp\n/cache\n")
        (root / ".dvc" / "config").write_text("[core]\n    analytics = false\n    check_update = false\n")


def known_versions(home: Home) -> dict[str, str]:
    """Each version's id, with its agent's folder."""
    if not (repository(home) / ".git").exists():
        return {}
    lines = _git(home, "tag", "--list", "--format=%(refname:short) %(contents:subject)").splitlines()
    return dict(line.split(" ", 1) for line in lines if re.match(r"ds-\w+ ", line))


def publish(home: Home, agent: str, samples: pl.DataFrame) -> str:
    """Store the rows as a version, unless that version exists. Returns its id."""
    version, folder = version_id(samples), slug(agent)
    with home.lock("datasets"):
        _ensure_repository(home)
        if version not in known_versions(home):
            path = repository(home) / folder / FILE
            tables.write_parquet(samples.select(*VERSION.columns).sort("timestamp", "sample_id"), path)
            with _dvc(home) as dvc:
                dvc.scm_context.quiet = True
                dvc.add(str(path))
            _git(home, "add", "--all")
            _git(home, "commit", "--quiet", "--allow-empty", "--message", f"Add {version} for {folder}")
            _git(home, "tag", "--annotate", version, "--message", folder)
    return version


def open_version(home: Home, version: str) -> pl.DataFrame:
    """Any version's rows, from DVC. They are hashed again, so a damaged cache can't pass for the version."""
    from dvc.exceptions import DvcException

    with home.lock("datasets"):
        folder = known_versions(home).get(version)
        if folder is None:
            raise UserError(f"{home.root} has no dataset version {version}. `feedback-pipeline status` lists them.")
        try:
            with _dvc(home, rev=version) as dvc, dvc.dvcfs.open(f"/{folder}/{FILE}", "rb") as file:
                samples = pl.read_parquet(io.BytesIO(file.read()))
        except (DvcException, OSError, pl.exceptions.PolarsError) as error:
            raise UserError(f"Can't read {version} from {repository(home)}: {error}") from None
    if version_id(samples) != version:
        raise UserError(f"The stored rows of {version} no longer match its id. Restore {repository(home)}.")
    return samples
