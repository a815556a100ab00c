"""Dataset versions: named by their content, and kept by DVC."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import orjson
import polars as pl

from feedback_pipeline.datasets import remote
from feedback_pipeline.datasets.repository import GitRepository
from feedback_pipeline.datasets.samples import TEXT_COLUMNS
from feedback_pipeline.datasets.shared_repository import SharedRepository, object_id
from feedback_pipeline.datasets.stand_ins import with_stand_ins
from feedback_pipeline.errors import UserError
from feedback_pipeline.events.log import require_no_unfinished_erasure
from feedback_pipeline.masking.mask import Masker, no_personal_details
from feedback_pipeline.model_store import ModelStore, slug
from feedback_pipeline.schemas import VERSION, VERSION_MEMBERS
from feedback_pipeline.sql.records import ReplacedVersion
from feedback_pipeline.storage import parquet


def _repository(models: ModelStore) -> GitRepository | SharedRepository:
    return SharedRepository(models) if models.database else GitRepository(models)


def version_id(samples: pl.DataFrame) -> str:
    """A hash of the sorted rows. Parquet's bytes change with its writer, so they can't name a version."""
    rows = samples.select(*VERSION.columns).sort("sample_id").with_columns(pl.col("timestamp").dt.epoch("us"))
    content = hashlib.sha256()
    for row in rows.iter_rows():
        content.update(orjson.dumps(row[:-1] if row[-1] is None else row))  # 0.3.0's rows end before `patterns`
    return f"ds-{content.hexdigest()[:16]}"


def known_versions(models: ModelStore) -> dict[str, str]:
    """Each version's id, with its agent's folder."""
    return _repository(models).known()


def publish(models: ModelStore, agent: str, samples: pl.DataFrame) -> str:
    """Store the rows as a version, unless that version exists, and push it if there is a remote. Returns its id."""
    version = version_id(samples)
    with models.lock:
        if version not in known_versions(models):
            models.lineage.write(VERSION_MEMBERS, samples.with_columns(dataset_version=pl.lit(version)), version)
            rows = samples.select(*VERSION.columns).sort("timestamp", "sample_id")
            _repository(models).add(version, slug(agent), partial(parquet.sink, rows))
        if models.remote_url:
            transfer(models, [version], upload=True)
    return version


def copy_all(source: ModelStore, target: ModelStore) -> None:
    """Byte for byte, since a remote knows a version by its file's checksum."""
    with source.lock, target.lock:
        for version, folder in known_versions(source).items():
            data = _repository(source).read(version, folder)
            _repository(target).add(version, folder, partial(Path.write_bytes, data=data))


def _folder_of(models: ModelStore, version: str) -> str:
    if (folder := known_versions(models).get(version)) is None:
        if (successor := surviving(models, version)) != version:
            raise UserError(
                f"{version} was destroyed by `forget` or `versions remask`. Its replacement is {successor}."
            )
        raise UserError(f"The home has no dataset version {version}. `feedback-pipeline versions list` has them.")
    return folder


def _object_id(models: ModelStore, version: str) -> str:
    return object_id(_repository(models).pointer(version, _folder_of(models, version)))


def transfer(models: ModelStore, names: list[str], upload: bool) -> int:
    """Push or pull versions. Returns how many weren't there already."""
    with models.lock:
        folders = {name: _folder_of(models, name) for name in names}
        return sum(_repository(models).transfer(name, folder, upload) for name, folder in folders.items())


def open_version(models: ModelStore, version: str) -> pl.DataFrame:
    """Any version's rows, from the home or else its remote. They are hashed again, so damage can't pass."""
    with models.lock:
        data = _repository(models).read(version, _folder_of(models, version))
    with suppress(pl.exceptions.PolarsError):
        if version_id(samples := pl.concat([VERSION.empty(), pl.read_parquet(data)], how="diagonal")) == version:
            return samples
    raise UserError(f"The stored rows of {version} no longer match its id. Restore {models.repository}.")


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


@contextmanager
def unless_replaced(models: ModelStore, version: str) -> Iterator[None]:
    """For storing what was made of a version. The making holds no lock, so `forget` may have come between."""
    with models.lock:
        require_no_unfinished_erasure(models.place)
        if surviving(models, version) != version:
            raise UserError(f"{version} was replaced meanwhile, by `forget` or `versions remask`. Run this again.")
        yield


def replace(models: ModelStore, version: str, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
    """Publish the rows as changed, and destroy the version if they differ. If cut short, it can be done again."""
    with models.lock:
        key = _object_id(models, version)
        if surviving(models, version) == version:
            samples = open_version(models, version)
            if version_id(changed := change(samples)) == version:
                return
            # The patterns' terms were mined from the text that goes.
            new = publish(models, samples["agent_id"][0], changed.with_columns(patterns=pl.lit(None, pl.String)))
            older = [row.old for row in models.decisions.read(ReplacedVersion, new=version)]
            models.decisions.save(*(ReplacedVersion(old, new) for old in (*older, version)))
        if models.remote_url:
            with remote.reporting_failure(models), _repository(models).dvc() as dvc:
                remote.delete(dvc, key)
        _repository(models).remove(version, _folder_of(models, version))


def sweep(models: ModelStore) -> None:
    """Delete every stored row that no version holds: the working copies, and what a crash or `replace` left."""
    with models.lock:
        known = known_versions(models)
        _repository(models).keep_only({_object_id(models, version) for version in known})
        for file in models.lineage.files(VERSION_MEMBERS):
            if file.stem not in known:
                models.place.remove(file)
