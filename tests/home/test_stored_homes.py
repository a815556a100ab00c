"""A simulated home of each format version, as the release of that time wrote it."""

import tarfile

import pytest
from support import ROOT, cli, query

from feedback_pipeline.client import Releases
from feedback_pipeline.datasets import versions
from feedback_pipeline.home.folder import FORMAT_VERSION, open_home


@pytest.mark.parametrize("number", range(1, FORMAT_VERSION + 1))
def test_it_opens_whole_and_goes_on(number, tmp_path):
    with tarfile.open(ROOT / "tests" / "fixtures" / f"home-{number}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    home = open_home(tmp_path / "home")
    assert all(versions.open_version(home, name).height for name in versions.known_versions(home))
    assert (len(versions.known_versions(home)) >= 2, len(versions.replacements(home)) >= 1) == (True, True)
    assert Releases(home.root / "releases" / "desk.json").inject("Hi", "").text.endswith("- Be brief. 请简短。")
    assert "live rules" in cli("status", home=home)
    before = query(home, "select event_id, user_id from edits order by 1")
    cli("run", "--until", "datasets", home=home)
    assert query(home, "select event_id, user_id from edits where event_id != 'buffered' order by 1") == before
    assert len(query(home, "from edits")) == len(before) + 1
    assert {"reviewer", "excluded"} <= {row["drop_reason"] for row in query(home, "from edits")}
