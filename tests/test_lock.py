import re

from support import ROOT


def test_the_lock_names_versions_and_no_file_or_host():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
