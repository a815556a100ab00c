"""The settings files that releases 0.2.0 and 0.3.0 wrote."""

import pytest

from feedback_pipeline import settings_file
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import MARKER, SETTINGS, open_home, settings_at

AS_0_2_WROTE_IT = """timezone = "UTC"

[storage]
# remote =

[storage.remote_options]
# DVC's options for that remote.
# Raw events are deleted this many weeks after their week ends. Its tables stay. When absent, they are kept.
# raw_retention_weeks =

[rules]
max_worse = 0.1
max_drafts = 7  # Ours.
"""


def as_released(home, text, format_version=2):
    (home.root / SETTINGS).write_text(text)
    (home.root / MARKER).write_text(f'{{"format_version": {format_version}, "timezone": "UTC"}}')


@pytest.mark.parametrize("weeks", ["4", "'4'"])
def test_retention_is_moved_in_the_file_and_holds_before_that(home, weeks):
    as_released(home, text := AS_0_2_WROTE_IT.replace("# raw_retention_weeks =", f"raw_retention_weeks = {weeks}"))
    before = settings_at(home.root)
    assert (home.root / SETTINGS).read_text() == text
    assert (before.storage.raw_retention_weeks, before.storage.remote_options, before.rules.max_drafts) == (4, {}, 7)
    assert open_home(home.root).settings == settings_file.read(home.root / SETTINGS) == before
    assert "max_drafts = 7  # Ours." in (home.root / SETTINGS).read_text()


def test_the_commented_line_sets_retention_once_it_is_uncommented(home):
    as_released(home, AS_0_2_WROTE_IT)
    open_home(home.root)
    file = home.root / SETTINGS
    file.write_text(file.read_text().replace("# raw_retention_weeks =", "raw_retention_weeks = 4"))
    assert open_home(home.root).settings.storage.raw_retention_weeks == 4


def test_a_migrated_home_refuses_the_old_settings(home):
    (home.root / SETTINGS).write_text(AS_0_2_WROTE_IT)
    with pytest.raises(UserError, match=r"rules\.max_worse: no such setting"):
        open_home(home.root)


def test_a_file_that_names_no_metric_gets_the_default(home):
    as_released(home, AS_0_2_WROTE_IT, format_version=1)
    assert open_home(home.root).settings.rollout.metric == "team_edit_rate"


def test_a_limit_that_was_only_the_default_goes_and_a_chosen_one_stays(home):
    as_released(home, "[training]\nmax_length = 1024\nbatch_size = 8\n[evaluation]\nmax_new_tokens = 128\n")
    settings = open_home(home.root).settings
    assert (settings.training.max_length, settings.training.batch_size, settings.evaluation.max_new_tokens) == (
        None,
        8,
        None,
    )
