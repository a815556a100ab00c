"""The docs' `sh`, `sql`, `python` and `json` blocks are run. A `text` block needs more than a test has."""

import re
import shlex

import pytest
from support import ROOT, cli, query

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("text", blocks("sql"), ids=lambda text: text[:40])
def test_each_query_finds_rows(trained_home, text):
    assert query(trained_home, text)


def test_the_commands_run_in_the_order_shown(own_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.jsonl").write_text("".join(blocks("json")).replace('"m1"', '"m1", "agent_id": "desk"'))
    lines = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("feedback-pipeline ")]
    commands = [shlex.split(line, comments=True)[1:] for line in lines]
    assert len(commands) >= 10
    for command in commands:
        assert command == ["ui"] or cli(*command, home=own_home)


def test_the_python_examples_run(own_home, monkeypatch):
    import mlflow

    cli("release", "approve", "--override", "--reason", "To have something live.", home=own_home)
    names = {}
    for block in blocks("python"):
        exec(block.replace("feedback-demo", str(own_home.root)), names)
    mlflow.set_tracking_uri(None)
    assert names["adapter"].sha256
    assert names["model"].peft_config


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)$", path.read_text())
                assert anchor in {heading.lower().replace(" ", "-") for heading in headings}, (page.name, anchor)
