"""The tutorial's commands are run in order, and must print what it shows."""

import contextlib
import io
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomlkit
from servers import example, free_port
from support import ROOT, cli, query

from feedback_pipeline.home.folder import open_home
from feedback_pipeline.rollout import promotion


def steps(port):
    """Each command, with the lines of its output that the page shows. A block of settings is the command `edit`."""
    page = (ROOT / "docs" / "tutorial.md").read_text().replace("8401", str(port)).replace("\\\n", "")
    for language, block in re.findall(r"(?s)```(console|toml)\n(.*?)```", page):
        if language == "toml":
            yield ["edit", block], []
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, *shown = step.splitlines()
            yield shlex.split(command), [line for line in shown if line.strip() not in ("", "…")]


def output_of(command, jobs):
    """`jobs` has what runs in the background."""
    match command:
        case ["feedback-pipeline", *arguments]:
            return cli(*arguments)
        case ["python", script, *arguments, "&"]:
            jobs.append(
                subprocess.Popen([sys.executable, ROOT / script, *arguments], stdout=subprocess.PIPE, text=True)
            )
            return jobs[-1].stdout.readline()
        case ["python", script, *arguments]:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                example(Path(script).stem).main(arguments)
            return output.getvalue()
        case ["kill", "%1"]:
            jobs[0].kill()
            jobs[0].wait()
        case ["echo", *words, ">", file]:
            Path(file).write_text(" ".join(words) + "\n")
        case ["edit", block]:
            settings = tomlkit.parse((file := Path("feedback-home/settings.toml")).read_text())
            settings["rules"]["assistant"].update(tomllib.loads(block)["rules"]["assistant"])
            file.write_text(tomlkit.dumps(settings))
        case _:
            pytest.fail(f"This test can't run {command}.")
    return ""


@pytest.fixture
def jobs():
    yield (started := [])
    for job in started:
        job.kill()
        job.communicate()


def in_outline(text):
    """A model's last digits differ between processors, and with them some counts and hashes."""
    return " ".join(re.sub(r"(?<=prompt-)[0-9a-f]+|[0-9a-f]{8,}|\d+(?:[.,]\d+)*", "#", text).split())


@pytest.mark.slow
def test_the_tutorial_leads_from_two_logs_to_a_mended_article_and_a_won_test(tmp_path, monkeypatch, jobs):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FEEDBACK_HOME")
    monkeypatch.setattr(promotion, "secrets", SimpleNamespace(token_hex=lambda _: "tutorial"))  # the arms' salt
    missing = []
    for command, shown in steps(free_port()):
        printed = output_of(command, jobs).replace(str(tmp_path), "…")
        print(f"$ {shlex.join(command)}\n{printed}")  # what to paste, when the page is out of date
        missing += [line for line in shown if in_outline(line) not in in_outline(printed)]
    assert missing == []

    home = open_home(tmp_path / "feedback-home")
    stale = "knowledge_gaps where kind = 'outdated'"
    gaps = query(home, f"select should_say, list(status order by week) s from {stale} group by all order by all")
    assert gaps == [
        {"should_say": "Items can be returned within 45 days of delivery.", "s": ["open", "closed"]},
        {"should_say": "商品签收后45天内可以退货。", "s": ["open", "closed"]},
    ]
    assert query(home, "select actor, verdict from releases where stage = 'live'") == [
        {"actor": "gate", "verdict": "advance"}
    ]
    if shutil.which("chromium"):
        runpy.run_path(str(ROOT / "docs" / "screenshots.py"))["main"]([str(home.root), "--output", "pictures"])
        kept = {file.name for file in (ROOT / "docs" / "screenshots").iterdir()}
        assert {file.name for file in (tmp_path / "pictures").iterdir()} == kept
