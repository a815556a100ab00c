"""In Chromium: a manager's gaps, patterns, tries and report, in either language."""

import re

import pytest
from browsing import click, expect, off_thread, press
from servers import needs_chromium
from support import MONDAY, add, arm_events, at, cli, edit, query, with_settings

from feedback_pipeline.errors import UserError
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store

pytestmark = needs_chromium


def run_again(home):
    """A late edit, so that the week is built again."""
    add(home, [edit("Ok.", "OK.", "Fine?", timestamp=at(30))])
    off_thread(cli, "run", "--until", "patterns", home=home)


def gaps(home):
    return {row["source"]: row for row in query(home, "from knowledge_gaps")}


def test_what_is_decided_of_a_gap_outlives_a_rerun_and_overwrites_no_one(desk, url, visitor):
    ids = {source: row["gap_id"] for source, row in gaps(desk).items()}
    page, stale = visitor(f"{url}/gaps"), visitor(f"{url}/gaps")
    card = page.locator(f"#{ids['KB-204']}")
    card.get_by_text("Reword it").click()
    card.get_by_label("Should say").fill("Returns are taken for 45 days.")
    with page.expect_navigation():
        card.get_by_role("button", name="Save").click()
    with page.expect_navigation():
        card.get_by_role("button", name="Mark as handled").click()
    stale.locator(f"#{ids['KB-204']}").get_by_role("button", name="Dismiss").click()
    expect(stale.get_by_role("alert")).to_contain_text("has decided on this since you opened it")
    cli("gaps", "dismiss", ids["KB-205"], "--reason", "It is being withdrawn.", "--by", "ana", home=desk)

    run_again(desk)
    assert {source: (row["status"], row["should_say"]) for source, row in gaps(desk).items()} == {
        "KB-204": ("handled", "Returns are taken for 45 days."),
        "KB-205": ("dismissed", "商品签收后45天内可以退货。"),
    }
    assert "KB-20" not in (desk.root / "reports" / f"{MONDAY}.html").read_text().partition("Topics that")[0]
    assert ("[handled]" in (listed := cli("gaps", home=desk)), "KB-205" in listed) == (True, False)
    page.goto("/gaps?status=dismissed")
    expect(page.locator("article")).to_contain_text(re.compile("Decided by ana.*It is being withdrawn."))
    click(page, "Reopen")
    cli("gaps", "reword", ids["KB-204"], "", home=desk)
    assert (gaps(desk)["KB-205"]["status"], gaps(desk)["KB-204"]["should_say"][:5]) == ("open", "Items")
    with pytest.raises(UserError, match="There is no gap g0"):
        cli("gaps", "handled", "g0", home=desk)


def test_a_dismissed_pattern_gets_no_draft_or_gap_until_it_is_reopened(desk, url, visitor):
    pattern_id = gaps(desk)["KB-204"]["pattern_id"]

    def drafts():
        return [rule for rule in store.read(desk.decisions) if (rule.pattern_id, rule.status) == (pattern_id, "draft")]

    assert drafts()
    page = visitor(f"{url}/patterns")
    with page.expect_navigation():
        page.locator(f"#{pattern_id}").get_by_role("button", name="Dismiss").click()
    expect(page.locator(f"#{pattern_id}")).to_have_count(0)
    run_again(desk)
    assert (drafts(), gaps(desk)["KB-204"]["status"]) == ([], "dismissed")
    assert re.search(f"{pattern_id} +dismissed", cli("patterns", home=desk))
    assert f"only={pattern_id}" not in (desk.root / "reports" / f"{MONDAY}.html").read_text()
    cli("patterns", "reopen", pattern_id, home=desk)
    off_thread(cli, "run", "--until", "patterns", home=desk)
    assert (len(drafts()), gaps(desk)["KB-204"]["status"]) == (1, "open")


@pytest.fixture
def busy_desk(desk, endpoint):
    """Two models have been tried, one is in test, and a rule is approved."""
    drafts = {
        row["asked"]: row["original"]
        for row in query(desk, "select context ->> '$[0].content' asked, original from edits")
    }
    models = {"m": str, "again": str, "polite": lambda draft: draft.replace("Kindly", "Please")}
    endpoint.answer_request = lambda asked: models[asked["model"]](drafts[asked["messages"][-1]["content"]])
    home = with_settings(desk, rules={"assistant": endpoint.settings}, rollout={"canary_share": 0.5})
    cli("release", "try", "--model", "again", "--model", "polite", home=home)
    cli("release", "add", "--model", "polite", home=home)
    cli("release", "approve", home=home)
    name = log.read(home.decisions, "default").testing.experiment
    arms = (("control", 0.5), ("candidate", 0.1))
    add(home, [event for arm, share in arms for event in arm_events(name, arm, 20, share, 0, start=48, hours=8)])
    cli("release", "check", home=home)
    cli("rules", "approve", "r1", home=home)
    off_thread(cli, "run", "--until", "patterns", home=home)
    return home


def test_tries_stand_side_by_side_and_the_report_says_what_to_do_and_keeps_arms_apart(busy_desk, url, visitor):
    page = visitor(f"{url}/tries")
    row = page.get_by_role("row").filter(has_text="“Kindly”")
    assert [cell.count("→ 0%") for cell in sorted(row.locator("td").all_inner_texts()[1:])] == [1, 0]
    expect(row.get_by_text("better")).to_have_count(1)
    row.get_by_text("→ 0%").click()
    expect(page.locator("article").first.locator(".pair .text")).to_contain_text(["Kindly", "Please"])

    page.goto("/reports")
    click(page, "Show")
    expect(page.locator("#arms tr")).to_contain_text(
        ["Test", re.compile(r"Without it40\s*50%"), re.compile(r"With it40\s*10%")]
    )
    expect(page.locator("#parts")).to_contain_text(re.compile("English.*Chinese", re.DOTALL))
    expect(page.locator("#tasks")).to_contain_text(
        re.compile(r"Mend 2 knowledge gaps.*Review \d draft rules", re.DOTALL)
    )
    page.locator("#tasks").get_by_text("draft rules").click()
    expect(page.locator("h1")).to_have_text("Rules")
    page.goto("/reports")
    page.get_by_label("Split by").select_option("category")
    click(page, "Show")
    expect(page.locator("#parts")).to_contain_text("Warranty")
    assert 'href="http://127.0.0.1:8400/gaps"' in (busy_desk.root / "reports" / f"{MONDAY}.html").read_text()
    with pytest.raises(UserError, match=r"can't be split by 'colour'.*category"):
        cli("report", "--by", "colour", home=busy_desk)


def test_every_page_is_in_chinese_for_a_chinese_browser_and_none_has_a_raw_term(busy_desk, url, visitor):
    chinese, english = visitor(url, locale="zh-CN"), visitor(url)
    [row], [tried] = query(busy_desk, "from edits limit 1"), query(busy_desk, "from tries limit 1")
    release = log.read(busy_desk.decisions, "default").testing.candidate.release.release_id
    paths = [
        *("/", "/reports", f"/report?week={MONDAY}", f"/audit/{MONDAY}/{row['content_hash']}", "/replies", "/gaps"),
        *(
            f"/replies/{row['content_hash']}",
            "/patterns",
            "/rules",
            "/rules/r1",
            "/rules/r1/fixes/0",
            "/rules/r3",
            "/tries",
        ),
        *(f"/tries/{tried['try_id']}", "/releases", f"/release?agent=default&name={release}", "/rules/r99"),
    ]
    said = query(busy_desk, "select concat_ws(' ', context, retrieved, original, edited, extra) as text from edits")
    said += query(busy_desk, "select name as text from patterns union select text from rules")
    theirs = set(re.findall("[a-z]+", " ".join(row["text"] for row in said).lower()))
    common = {"the", "of", "is", "it", "and", "to", "in", "a", "for"}  # which prove nothing
    ours = {
        "feedback",
        "pipeline",
        "english",
        "dagster",
        "enter",
        "ctrl",
        "model",
        "canary",
        "default",
        "again",
        "polite",
        "root",
    }
    for path in paths:
        chinese.goto(path)
        chinese.evaluate("document.querySelectorAll('code, .who, del, ins').forEach((part) => part.replaceWith(' '))")
        text = chinese.locator("body").text_content()
        assert set(re.findall(r"(?<![\w-])[a-z]{2,}(?![\w-])", text.lower())) - theirs - ours - common == set(), path
        english.goto(path)
        raw = re.findall(r"[a-z]+_[a-z]+|cosine|\bt[0-9a-f]{10}\b", english.locator("main").inner_text())
        assert raw == [], path
    click(chinese, "概览", "link")
    click(chinese, "English", "link")
    expect(chinese.get_by_role("link", name="Overview")).to_be_visible()
    cli("report", "--language", "zh", home=busy_desk)
    assert "本周待办" in (busy_desk.root / "reports" / f"{MONDAY}.html").read_text()


def test_editors_are_named_only_where_the_team_allows_and_search_takes_phrases(desk, url, visitor):
    add(desk, [edit("We can’t send\nit today.", None, "When?", timestamp=at(50), user_id="Mei Ling", session_id="T-9")])
    add(desk, [edit("We send it, but can't today.", None, "Soon?", timestamp=at(51))])
    page = visitor(f"{url}/replies")
    assert "Mei Ling" not in page.content()
    for words, found in (
        ("CAN'T send", "2 replies"),
        ("“can't SEND it”", "1 reply"),
        ('"can’t today"', "1 reply"),
        ("t-9", "1 reply"),
    ):
        page.get_by_label("Search").fill(words)
        press(page, "Enter")
        expect(page.locator("#total")).to_contain_text(found)
    with_settings(desk, pages={"editor_names": True})
    page.goto("/replies?editor=mei+ling")
    expect(page.locator(".rows li")).to_contain_text(["Mei Ling · T-9"])
