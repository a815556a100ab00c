"""Dataset versions: named by their content, and kept by DVC in a git repository of the home's own.

Each version is a git tag on a commit in which `AGENT/samples.parquet` holds its rows, so plain
`dvc get HOME/datasets AGENT/samples.parquet --rev VERSION` opens it too.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import closing, nullcontext

import orjson
import polars as pl
import yaml

from feedback_pipeline.datasets import repository
from feedback_pipeline.datasets.repository import git
from feedback_pipeline.datasets.samples import TEXT_COLUMNS
from feedback_pipeline.datasets.stand_ins import with_stand_ins
from feedback_pipeline.errors import UserError
from feedback_pipeline.masking.mask import Masker, no_personal_details
from feedback_pipeline.model_store import ModelStore, slug
from feedback_pipeline.schemas import VERSION, VERSION_MEMBERS
from feedback_pipeline.sql.records import ReplacedVersion
from feedback_pipeline.storage import tables
from feedback_pipeline.storage.files import remove
from feedback_pipeline.storage.sharing import mirror_of

FILE = "samples.parquet"


def version_id(samples: pl.DataFrame) -> str:
    """A hash of the sorted rows. Parquet's bytes change with its writer, so they can't name a version."""
    rows = samples.select(*VERSION.columns).sort("sample_id").with_columns(pl.col("timestamp").dt.epoch("us"))
    content = hashlib.sha256()
    for row in rows.iter_rows():
        content.update(orjson.dumps(row))
    return f"ds-{content.hexdigest()[:16]}"


def known_versions(models: ModelStore) -> dict[str, str]:
    """Each version's id, with its agent's folder."""
    with models.lock if mirror_of(models.root) else nullcontext():  # the lock brings the repository to this host
        listing = "tag", "--list", "--format=%(refname:short) %(contents:subject)"
        lines = git(models, *listing).splitlines() if repository.exists(models) else []
    return dict(line.split(" ", 1) for line in lines if re.match(r"ds-\w+ ", line))


def publish(models: ModelStore, agent: str, samples: pl.DataFrame) -> str:
    """Store the rows as a version, unless that version exists, and push it if there is a remote. Returns its id."""
    version, folder = version_id(samples), slug(agent)
    with models.lock:
        repository.prepare(models)
        if version not in known_versions(models):
            path = models.repository / folder / FILE
            tables.write_parquet(samples.select(*VERSION.columns).sort("timestamp", "sample_id"), path)
            with repository.dvc(models) as dvc:
                dvc.add(str(path))
            members = samples.with_columns(dataset_version=pl.lit(version))
            models.lineage.write(VERSION_MEMBERS, members, version)
            git(models, "add", "--all")
            git(models, "commit", "--quiet", "--allow-empty", "--message", f"Add {version} for {folder}")
            git(models, "tag", "--annotate", version, "--message", folder)
        if models.remote_url:
            transfer(models, [version], upload=True)
    return version


def _folder_of(models: ModelStore, version: str) -> str:
    if (folder := known_versions(models).get(version)) is None:
        if (successor := surviving(models, version)) != version:
            raise UserError(
                f"{version} was destroyed by `forget` or `versions remask`. Its replacement is {successor}."
            )
        raise UserError(f"The home has no dataset version {version}. `feedback-pipeline versions list` has them.")
    return folder


def _object_id(models: ModelStore, version: str) -> str:
    return str(
        yaml.safe_load(git(models, "show", f"{version}:{_folder_of(models, version)}/{FILE}.dvc"))["outs"][0]["md5"]
    )


def transfer(models: ModelStore, names: list[str], upload: bool) -> int:
    """Push or pull versions. Returns how many weren't there already."""
    with models.lock:
        targets = {name: f"{_folder_of(models, name)}/{FILE}.dvc" for name in names}
        with repository.with_remote(models) as dvc:
            move = dvc.push if upload else dvc.fetch
            return sum(move(target, revs=[name], workspace=False) for name, target in targets.items())


def open_version(models: ModelStore, version: str) -> pl.DataFrame:
    """Any version's rows, from DVC's cache or else its remote. They are hashed again, so damage can't pass."""
    from dvc.api import DVCFileSystem

    with models.lock:
        path = f"{_folder_of(models, version)}/{FILE}"
        try:
            files = DVCFileSystem(str(models.repository), rev=version, config=repository.config(models))
            with closing(files), files.open(path, cache=True) as file:
                samples = pl.read_parquet(file.read())
        except Exception as error:  # polars, DVC and each kind of remote have their own
            raise UserError(f"Can't read {version} from {models.repository} or storage.remote: {error}") from None
    if version_id(samples) != version:
        raise UserError(f"The stored rows of {version} no longer match its id. Restore {models.repository}.")
    return samples


def checked(models: ModelStore, version: str, masker: Masker) -> pl.DataFrame:
    """A version's rows, if they pass today's masking."""
    samples = open_version(models, version)
    if not (check := no_personal_details(samples, TEXT_COLUMNS, masker)).passed:
        raise UserError(f"{version} fails {check.name}: {check.detail}. Run `feedback-pipeline versions remask`.")
    return samples


def verified(models: ModelStore, version: str, masker: Masker) -> pl.DataFrame:
    """For whatever sends a version's rows further. With stand-ins they don't hash to its id, so that is a column."""
    return with_stand_ins(checked(models, version, masker)).with_columns(dataset_version=pl.lit(version))


def replacements(models: ModelStore) -> dict[str, str]:
    """Each version that an erasure removed, with the one that stands for it now."""
    return {row.old: row.new for row in models.decisions.read(ReplacedVersion)}


def surviving(models: ModelStore, version: str) -> str:
    return replacements(models).get(version, version)


def replace(models: ModelStore, version: str, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
    """Publish the rows as changed, and destroy the version if they differ. If cut short, it can be done again."""
    with models.lock:
        key = _object_id(models, version)
        if surviving(models, version) == version:
            samples = open_version(models, version)
            new = publish(models, samples["agent_id"][0], change(samples))
            if new == version:
                return
            older = [row.old for row in models.decisions.read(ReplacedVersion, new=version)]
            models.decisions.save(*(ReplacedVersion(old, new) for old in (*older, version)))
        if models.remote_url:
            repository.delete_from_remote(models, key)
        git(models, "tag", "--delete", version)


def sweep(models: ModelStore) -> None:
    """Delete every stored row that no version holds: the working copies, and what a crash or `replace` left."""
    with models.lock:
        known, root = known_versions(models), models.repository
        wanted = {_object_id(models, version) for version in known}
        cached = (file for file in root.glob(".dvc/cache/**/*") if file.parent.name + file.name not in wanted)
        indexes = (file for file in models.lineage.files(VERSION_MEMBERS) if file.stem not in known)
        for file in [*cached, *indexes, *root.glob(f"*/{FILE}")]:
            if file.is_file():
                remove(file)
