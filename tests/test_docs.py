"""The docs' `sh`, `sql`, `python` and `json` blocks are run. A `text` block needs more than a test has."""

import random
import re
import shlex
import shutil

import polars as pl
import pytest
from servers import collector
from support import ROOT, at, cli, copy_home, query, stored

from feedback_pipeline import schemas
from feedback_pipeline.assets import report
from feedback_pipeline.assets.graph import weekly_assets
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.jobs import in_process
from feedback_pipeline.settings import Settings
from feedback_pipeline.simulation.desk import draw_request
from feedback_pipeline.stage import Result

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ARCHITECTURE = ROOT / "docs" / "architecture.md"
RUN_ELSEWHERE = ("architecture.md", "dagster.md")  # below, and in graph/test_library.py


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def commands(pages):
    lines = [line for block in blocks("sh", pages) for line in block.splitlines()]
    found = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("feedback-pipeline ")]
    assert len(found) > 5
    return [command for command in found if command not in (["ui"], ["serve"])]  # test_servers.py starts those


@pytest.fixture(scope="module")
def live_home(trained_home, tmp_path_factory):
    home = copy_home(trained_home, tmp_path_factory.mktemp("live") / "home")
    cli("release", "approve", "--override", "--reason", "To have something live.", home=home)
    return home


@pytest.mark.parametrize("text", blocks("sql"), ids=lambda text: text[:40])
def test_each_query_finds_rows(live_home, text):
    assert query(live_home, text)


@pytest.mark.slow
def test_the_readme_leads_from_a_csv_and_a_model_folder_to_an_adapter(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FEEDBACK_HOME")
    shutil.copytree(tiny_model, "my-model")
    rng, rows = random.Random(0), []
    for number in range(300):
        request = draw_request(rng, rng.choice(["en", "zh"]))
        row = {"time": f"{at(number / 2):%Y/%m/%d %H:%M}", "user": f"{number % 60:03}", "question": request.text}
        rows.append(row | {"reply": request.bad_reply, "fixed": request.good_reply})
    pl.DataFrame(rows).write_csv("edits.csv", include_bom=True)

    for command in commands(PAGES[:1]):
        assert cli(*command)
    home = open_home(tmp_path / "feedback-home")
    assert query(home, "select method, status from runs") == [{"method": "sft", "status": "FINISHED"}]
    assert query(home, "from rules where status = 'draft'")


def test_the_manuals_commands_run_in_the_order_shown(own_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.jsonl").write_text("".join(blocks("json")).replace('"m1"', '"m1", "agent_id": "desk"'))
    for command in commands(PAGES[1:]):
        assert cli(*command, home=own_home)


def test_the_python_examples_run(live_home):
    import mlflow

    names = {}
    with collector(live_home) as (url, _):
        for block in blocks("python", [page for page in PAGES if page.name not in RUN_ELSEWHERE]):
            exec(block.replace("feedback-demo", str(live_home.root)).replace("http://127.0.0.1:8400", url), names)
    assert stored(live_home).filter(message_id=names["reply"].message_id).height == 2
    mlflow.set_tracking_uri(None)
    assert names["adapter"].sha256
    assert names["model"].peft_config


def test_a_stage_is_added_as_the_architecture_page_shows(own_home, monkeypatch):
    names = vars(schemas.table) | vars(schemas.erasing) | vars(report) | {"pl": pl, "Result": Result}
    exec("\n".join(blocks("python", [ARCHITECTURE])), names)
    monkeypatch.setattr(
        in_process, "weekly_assets", lambda home: [*weekly_assets(home), names["languages_asset"](home)]
    )
    cli("run", "--until", "patterns", home=own_home)
    counted = pl.read_parquet(own_home.root / "tables" / "languages")
    assert {"en", "zh"} <= set(counted["language"])
    assert sorted(set(counted["week"])) == own_home.events.weeks()


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)$", path.read_text())
                slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
                assert anchor in slugs, (page.name, anchor)


def test_the_settings_page_has_a_row_for_each_section_and_no_other():
    rows = re.findall(r"(?m)^\| (`[a-z].*?) \|", (ROOT / "docs" / "settings.md").read_text())
    assert {name for row in rows for name in re.findall(r"`(\w+)`", row)} == set(Settings.model_fields) - {"timezone"}
