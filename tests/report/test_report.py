"""A manager's numbers, on a small desk whose right answers can be counted by hand."""

import polars as pl
import pytest
from servers import browser_page, needs_chromium
from support import MONDAY, at, build_data, cli, make_home, query

from feedback_pipeline.contract.release import Release
from feedback_pipeline.contract.release import Test as Stage
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import traffic_in
from feedback_pipeline.report import savings
from feedback_pipeline.report.stages import report_path
from feedback_pipeline.rollout.log import Candidate, ReleaseChange
from feedback_pipeline.schemas.report import RELEASE_SAVINGS
from feedback_pipeline.settings import Rollout
from feedback_pipeline.weeks import WEEK

MARKUP = "<img src=x onerror=alert(1)>退货"
OLD, NEW = "You can return it within 30 days.", "You can return it within 14 days."


def reply(n, hours, category, is_fixed, **more):
    event = {"timestamp": at(hours + n), "message_id": f"{category}-{hours}-{n}", "user_id": f"u{n % 8}"}
    event |= {"context": "How long do I have?", "original": OLD, "edited": NEW if is_fixed else OLD}
    return event | {"Category": category, "cost": 0.01, "edit_seconds": 60 if is_fixed else 6} | more


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    home = make_home(tmp_path_factory.mktemp("desk") / "home")
    events = [reply(n, 0, MARKUP, n < 2) for n in range(20)] + [reply(n, 0, "Billing", False) for n in range(20)]
    events += [reply(n, 168, MARKUP, n < 16) for n in range(20)] + [reply(n, 168, "billing", False) for n in range(20)]
    build_data(home, events, "edits")
    assert "16 of 40 drafts had a team change or weren't used (40%)" in cli("run", "--until", "patterns", home=home)
    return home


def test_the_views_count_replies_time_and_cost_by_week_and_topic(desk):
    weeks = query(desk, "select team_edit_rate, edit_seconds, round(cost, 2) cost from weekly_totals order by week")
    assert [tuple(row.values()) for row in weeks] == [(0.05, 348, 0.4), (0.4, 1104, 0.4)]
    topics = query(desk, "select topic, sum(replies), sum(team_edited) from topic_totals group by all order by all")
    assert [tuple(row.values()) for row in topics] == [(MARKUP, 40, 18), ("billing", 40, 0)]


def test_the_report_says_what_moved_and_what_did_not(desk, tmp_path):
    printed = cli("report", "--output", tmp_path / "week.html", home=desk)
    assert "Drafts changed or not used: up from 5.0% to 40%." in printed
    assert f"“{MARKUP}” that were changed or not used: up from 10% to 80%." in printed
    assert ("billing" in printed, "cost" in printed, "up from 9 s to 28 s" in printed) == (False, False, True)
    assert (tmp_path / "week.html").read_bytes() == (desk.root / report_path(MONDAY + WEEK)).read_bytes()
    assert "2 of 40" in cli("report", "--week", "2026-09-09", home=desk)
    with pytest.raises(UserError, match="has no events"):
        cli("report", "--week", "2026-01-01", home=desk)


@needs_chromium
def test_the_page_shows_its_plots_and_users_text_as_text_on_a_phone_too(desk):
    with browser_page(width=390) as page:
        page.set_content((desk.root / report_path(MONDAY + WEEK)).read_text(encoding="utf-8"))
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
        assert page.locator("td").first.inner_text() == MARKUP
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_reply_counts_once_in_its_first_week_by_its_last_outcome(home):
    def event(name, hours, **more):
        return {"message_id": name, "timestamp": at(hours), "original": OLD, "user_id": "u"} | more

    events = [event("late", 167, cost=1, Queue="VIP"), event("late", 169, edited=NEW, edit_seconds=9)]
    events += [event("undone", 1, edited=NEW), event("undone", 2, edited=OLD)]
    events += [event("unsent", 3, edited=NEW, submitted=False)]
    events += [event("judged", 4), event("judged", 5, edited=NEW, source="judge")]
    events += [event("signed", 6, edited=f"{OLD}\n\nBest regards,\nLena")]
    build_data(home, events, "edits")
    assert query(home, "select count(*) n, max(week) as week from replies") == [{"n": 5, "week": str(MONDAY)}]
    rows = query(home, "select reply_id, cost, edit_seconds, queue from replies where team_edited")
    assert [tuple(row.values()) for row in rows] == [("late", 1, 9, "VIP")]


def test_a_log_of_edits_alone_has_no_rate(home):
    build_data(home, [reply(n, 0, "Billing", True) for n in range(3)], "edits")
    assert query(home, "select team_edited, team_edit_rate as r from weekly_totals") == [{"team_edited": 3, "r": None}]
    with pytest.raises(UserError, match="No week is built yet"):
        cli("report", home=home)


def test_a_release_saves_its_tests_difference_on_every_reply_that_it_served():
    def change(name, stage):
        release = Release(release_id=name)
        shares = {"salt": "s", "unit": "user", "candidate_share": 0.5, "control_share": 0.5}
        test = (
            Stage(experiment=f"{name}-{stage}", stage=stage, candidate=release, **shares) if stage != "live" else None
        )
        return ReleaseChange(stage=stage, candidate=Candidate(release=release, week=MONDAY), test=test, reasons=[])

    def served(count, edited, version, experiment=None, arm=None):
        about = {"model_version": version, "experiment": experiment, "arm": arm, "session_id": None, "user_id": None}
        return [about | {"team_edited": n < edited, "edit_seconds": 50.0 if n < edited else None} for n in range(count)]

    rows = served(900, 90, None, "a-canary", "control") + served(100, 90, "a", "a-canary", "candidate")
    rows += served(1000, 400, None, "a-trial", "control") + served(1000, 300, "a", "a-trial", "candidate")
    rows += served(900, 0, "a") + served(50, 0, "forced")
    replies = pl.from_dicts(rows, infer_schema_length=None).with_columns(reply_id=pl.row_index().cast(pl.String))
    changes = [change("a", "canary"), change("a", "trial"), change("forced", "live"), change("unused", "live")]
    first = savings.release_savings(replies.with_columns(week=MONDAY), RELEASE_SAVINGS.empty(), changes, Rollout())
    tested, forced = first.to_dicts()
    assert (tested["replies"], tested["edits_saved"], tested["seconds_saved"]) == pytest.approx((2000, 200, 10_000))
    assert 0 < tested["edits_saved_low"] < 200 < tested["edits_saved_high"]
    assert (forced["replies"], forced["edits_saved"]) == (50, None)
    later = replies.tail(950).head(500).with_columns(week=MONDAY + 20 * WEEK)
    tested, _ = savings.release_savings(later, first.with_columns(week=MONDAY), changes, Rollout()).to_dicts()
    assert (tested["replies"], tested["edits_saved"]) == pytest.approx((2500, 250))  # its test has left the window


def test_the_views_the_rewards_and_the_gate_agree_on_each_outcome(home):
    look_up = "I checked your order 5512, and I have refunded $31.50 to your card."
    later = {
        "accepted": [{"edited": OLD}, {"edited": f"{OLD}\n\nBest regards,\nLena"}, {"edited": f"{OLD} {look_up}"}],
        "edited": [{"edited": NEW}],
        "rewritten": [{"edited": look_up}],
        "discarded": [{"edited": " "}, {"feedback_type": "abandoned"}],
        "regenerated": [{"feedback_type": "regenerated"}],
        "failed": [{"feedback_type": "failed", "original": None}, {"original": "\n"}],
        None: [{}, {"edited": NEW, "submitted": False}],
    }
    cases = [(outcome, event) for outcome, events in later.items() for event in events]
    asked = {"context": "How long do I have to return my order?", "original": OLD}
    build_data(home, [asked | {"timestamp": at(n), "session_id": n} | own for n, (_, own) in enumerate(cases)], "edits")
    rows = query(home, "select outcome, reward from replies join edits using (reply_id) order by timestamp")
    gated = traffic_in(home)("default", "team_edit_rate", WEEK).replies["outcome"].to_list()
    assert [row["outcome"] for row in rows] == gated == [outcome for outcome, _ in cases]
    assert [row["reward"] for row in rows[2:3] + rows[5:10]] == [None, -0.5, -0.5, -0.75, -1, -1]
    assert query(home, "select replies, known, team_edit_rate from weekly_totals") == [
        {"replies": 12, "known": 10, "team_edit_rate": 0.7}
    ]
