"""A shared home's dataset versions, in its DVC remote and as release 0.3.0 left them."""

import json
import os
import shutil
import subprocess
import sys

import polars as pl
import pytest
from support import build_data, cli, edit, make_home, numbered, query, unpacked

from feedback_pipeline.datasets import versions
from feedback_pipeline.datasets.repository import git
from feedback_pipeline.home.folder import MARKER, open_home
from feedback_pipeline.storage.bucket import Bucket

EVENTS = numbered([edit(f"We recieved {n}.", f"We received {n}.", f"Did {n} come?") for n in range(3)])


def rows_of(home):
    return {name: versions.open_version(home.models, name).rows() for name in versions.known_versions(home.models)}


def datasets_in(bucket, hosts):
    return [name for name in bucket.objects(hosts.address) if name.startswith("datasets/")]


def test_dvc_alone_pulls_a_version(hosts, bucket, tmp_path):
    home = build_data(make_home(hosts.fresh()), EVENTS)
    [version] = versions.known_versions(home.models)
    assert len(datasets_in(bucket, hosts)) == 2
    (project := tmp_path / "project").mkdir()
    (project / "version.dvc").write_bytes(bucket.objects(hosts.address)[f"datasets/default/{version}.parquet.dvc"])
    offline = os.environ | {"DVC_TEST": "1"}  # or it looks for a newer release
    for command in ("init --no-scm", f"remote add --default home {hosts.address}/datasets", "pull"):
        subprocess.run([sys.executable, "-m", "dvc", *command.split()], cwd=project, env=offline, check=True)
    assert versions.version_id(pl.read_parquet(project / f"{version}.parquet")) == version


def test_a_second_remote_is_pushed_to_pulled_from_and_erased(hosts, tmp_path):
    home = build_data(make_home(hosts.fresh(), storage={"remote": str(remote := tmp_path / "remote")}), EVENTS)
    [old] = remote.glob("files/md5/*/*")
    assert cli("versions", "push", home=home) == "0 pushed, 1 there already.\n"
    home.place.remove(home.models.repository / "files")
    assert [cli("versions", "pull", home=home)[0] for _ in range(2)] == ["1", "0"]

    cli("forget", "u0", "--yes", home=home)
    home.place.remove(home.models.repository / "files")
    [new] = versions.known_versions(home.models)
    assert set(versions.open_version(hosts.home().models, new)["event_id"]) == {"e1", "e2"}
    assert (len(list(remote.glob("files/md5/*/*"))), old.exists()) == (1, False)


def as_release_0_3_shared_it(hosts, folder):
    """That release mirrored a folder's repository in the bucket, and the bucket on each host."""
    cli("copy", unpacked("home-2", folder / "source"), hosts.address)
    home = hosts.home()
    home.place.remove(home.models.repository)
    for file in (folder / "home" / "datasets").rglob("*"):
        if file.is_file() and file.name != "samples.parquet":
            (home.root / file.relative_to(folder / "home").as_posix()).write_bytes(file.read_bytes())
    (home.root / MARKER).write_text(json.dumps({"format_version": 2, "timezone": "UTC", "root": home.address}))
    shutil.copytree(folder / "home", home.local, dirs_exist_ok=True)
    return home


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_home_of_release_0_3_opens_whole_though_that_is_cut_short(hosts, bucket, tmp_path, monkeypatch, is_packed):
    expected = open_home(unpacked("home-2", tmp_path / "expected"))
    released = unpacked("home-2", tmp_path)
    if is_packed:
        git(released / "datasets", "gc", "--quiet")
    old = as_release_0_3_shared_it(hosts, tmp_path)

    remove = Bucket.remove
    for last in (".dvc/config", ".git/config"):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(Bucket, "remove", lambda s, p, last=last: 1 / 0 if p.match(last) else remove(s, p))
            open_home(old.root)
    assert not list(old.local.glob("raw/2*")) + list(old.local.glob("tables/*"))

    home = hosts.home()
    assert rows_of(home) == rows_of(expected)
    assert len(datasets_in(bucket, hosts)) == 2 * len(rows_of(expected)) >= 4
    assert query(home, "from version_members order by all") == query(expected, "from version_members order by all")
    cli("copy", hosts.address, tmp_path / "back")
    assert rows_of(open_home(tmp_path / "back")) == rows_of(expected)
