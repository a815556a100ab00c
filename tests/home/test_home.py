import json
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from support import MONDAY, add, at, cli, make_home, query, settings_of

from feedback_pipeline import settings_file
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import exists, locate, open_home, settings_at, weeks_at
from feedback_pipeline.model_store import slug
from feedback_pipeline.schemas.table import CURRENT_WEEK
from feedback_pipeline.storage.files import replacing
from feedback_pipeline.weeks import WEEK

VIEWS = [
    "events",
    "rejected",
    "edits",
    "samples",
    "current_samples",
    "patterns",
    "rules",
    "runs",
    "decisions",
    "releases",
]


def test_the_settings_file_reads_back_as_it_was_written(tmp_path):
    settings = settings_of(masking={"patterns": {"member": r"M-\d{6}"}}, reward={"agent_values": {"a b": {"style": 1}}})
    (tmp_path / "s.toml").write_text("\ufeff" + settings_file.render(settings), encoding="utf-8")
    assert settings_file.read(tmp_path / "s.toml") == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezone = 'Mars'", "timezone: 'Mars' is not a time zone"),
        ("[training]\nlearning_rat = 1", "training.learning_rat: no such setting"),
        ("[training]\nrecipe = ['ppo']", "ppo needs sft"),
        ("[masking.patterns]\nx = '('", "not a regular expression"),
        ("[datasets]\ntest_share = 0.9", "less than 1"),
        ("[oops", "Can't read .* as TOML"),
    ],
)
def test_a_bad_setting_is_named(home, text, message):
    (home.root / "settings.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        cli("status", home=home)


def test_a_home_from_a_newer_release_is_refused(home):
    (home.root / "home.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        open_home(home.root)


def test_the_time_zone_is_fixed_once_there_are_events(home):
    add(home, [{"timestamp": at(1)}])
    (home.root / "settings.toml").write_text("timezone = 'Asia/Shanghai'")
    with pytest.raises(UserError, match="filed by weeks in UTC"):
        open_home(home.root)


def test_init_records_its_options_and_never_overwrites(tmp_path):
    cli("init", "--home", tmp_path / "h", "--timezone", "Asia/Shanghai", "--base-model", "some/model")
    settings = open_home(tmp_path / "h").settings
    assert (settings.timezone, settings.training.base_model) == ("Asia/Shanghai", "some/model")
    with pytest.raises(UserError, match="already has settings"):
        cli("init", "--home", tmp_path / "h")


def test_every_view_works_when_empty(tmp_path):
    home = make_home(tmp_path / "it's [a] home")
    assert [query(home, f"from {view}") for view in VIEWS] == [[]] * len(VIEWS)
    add(home, [{"timestamp": at(1)}, {"timestamp": "soon"}])
    assert query(home, "select row from rejected") == [{"row": 2}]


def test_the_database_is_replaced_while_an_analyst_holds_it(home):
    home.publish_views()
    with duckdb.connect(home.root / "feedback.duckdb") as analyst:
        subprocess.run(
            [sys.executable, "-m", "feedback_pipeline.cli", "sql", "select 1", "--home", home.root], check=True
        )
        home.publish_views()
        assert analyst.sql("select count(*) from edits").fetchall() == [(0,)]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "f") as scratch:
        scratch.write_text("half")
        _ = 1 / 0
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


def test_looking_at_a_home_creates_nothing(tmp_path):
    root = locate(tmp_path / "none")
    assert (exists(root), settings_at(root), weeks_at(root), list(tmp_path.iterdir())) == (False, settings_of(), [], [])
    add(home := make_home(root, timezone="Asia/Shanghai"), [{"timestamp": at(1)}])
    assert (settings_at(root), weeks_at(root)) == (home.settings, [MONDAY])


def test_stored_tables_are_found_when_they_are_scanned(home):
    stored = home.tables.stored([CURRENT_WEEK.name], [MONDAY, MONDAY + WEEK])
    of_monday = stored.of(MONDAY)
    for week in (MONDAY - WEEK, MONDAY, MONDAY + WEEK):
        home.tables.write(CURRENT_WEEK, pl.DataFrame({"week": [week]}), week)
    assert stored.scan(CURRENT_WEEK).collect().rows() == [(MONDAY,), (MONDAY + WEEK,)]
    assert of_monday.scan(CURRENT_WEEK).collect().rows() == [(MONDAY,)]


def test_a_further_lock_holds_up_no_store(home):
    with home.lock("training"), open_home(home.root).lock("training"):
        assert (home.is_locked("training"), home.is_locked("tables")) == (True, False)
    assert not home.is_locked("training")


def test_agents_get_safe_distinct_names():
    names = [slug(agent) for agent in ("../x", "X", "x", "客服", "售后", "a' OR 1")]
    assert len(set(names)) == 6
    assert all(name.replace("-", "").isalnum() and name.isascii() for name in names)


@pytest.mark.parametrize("arguments", [["--help"], ["sql", "select 1"]])
def test_light_commands_and_the_client_load_nothing_heavy(home, arguments):
    script = (
        "import sys, feedback_pipeline.client\nfrom feedback_pipeline.cli import main\n"
        "try: main()\nfinally: print({'torch', 'mlflow', 'dagster'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], env={"FEEDBACK_HOME": home.root}, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")


def test_a_users_mistake_is_one_message_and_no_traceback(home):
    command = [sys.executable, "-m", "feedback_pipeline.cli", "sql", "from nowhere", "--home", home.root]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("Error: ")
    assert "Traceback" not in done.stderr
