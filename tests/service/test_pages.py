"""What the pages show and refuse. test_flows.py works through them in a browser."""

import re

import pytest
from browsing import submit, text_of
from support import MONDAY, add, arm_events, at, build_data, build_rules, cli, edit, numbered, query

from feedback_pipeline.hashing import pseudonym
from feedback_pipeline.home.assembly import feedback_of
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import review, store
from feedback_pipeline.service import charts
from feedback_pipeline.service.pages.patterns import rules_for

PAGES = ("/", "/audit", "/replies", "/gaps", "/patterns", "/rules", "/releases", "/docs")
MARKUP = "</textarea><script>alert(1)</script>"


def test_pages_show_users_text_masked_and_as_text(home, served):
    events = [edit(f"Yes. {MARKUP}", "Yes.", f"<script> {n}? 电话13800138000", agent_id=MARKUP) for n in "abcdef"]
    api = served(build_rules(home, numbered(events)))
    cli("release", "add", "--model", "<b>m", home=home)
    release = re.search(r'href="(/release\?[^"]+)"', api.get("/releases").text)[1].replace("&amp;", "&")
    [row] = query(home, "select content_hash from edits limit 1")
    for path in ("/audit", "/replies", f"/replies/{row['content_hash']}", "/patterns", "/rules", "/rules/r1", release):
        page = api.get(path)
        assert (page.status_code, "<script>alert" in page.text, "13800138000" in page.text) == (200, False, False)
        assert "&lt;script&gt;" in page.text, path
    assert "0 replies" in text_of(api.get("/replies?q=13800138000"))


def test_an_empty_home_has_every_page(home, served):
    api = served(home)
    assert [api.get(path).status_code for path in PAGES] == [200] * len(PAGES)


def test_an_error_is_a_page_for_a_person_and_json_for_a_program(built_desk, served):
    api = served(built_desk)
    for path, status, said in (
        ("/rules/r99", 404, "no such rule"),
        ("/replies/nothing", 404, "no such reply"),
        ("/replies?since=yesterday", 400, "since in this address can't be read"),
        ("/audit?week=2020-01-01", 404, "isn't built"),
        ("/release?agent=default&name=none", 404, "no such release"),
    ):
        page = api.get(path)
        assert (page.status_code, page.headers["content-type"][:9]) == (status, "text/html")
        assert said in text_of(page)
    assert "no page at this address" in api.get("/nowhere", headers={"Accept": "text/html"}).text
    assert api.post("/feedback", content="{").json()["detail"].startswith("The body isn't JSON")


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://other.example"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "other.example"}]
)
def test_a_post_from_another_site_is_refused(built_desk, served, headers):
    assert served(built_desk).post("/rules/r1", data={"action": "approve"}, headers=headers).status_code == 403
    assert store.get(built_desk.decisions, "r1").status == "draft"


def test_the_overview_gives_the_live_releases_own_rate(home, served):
    cli("release", "add", "--model", "better", home=home)
    cli("release", "approve", "--override", "--reason", "To have it live.", home=home)
    name = log.read(home.decisions, "default").live.release.release_id
    before = arm_events("a", "control", users=25, edited=0.54, abandoned=0, hours=20)
    after = arm_events("a", "candidate", users=25, edited=0.08, abandoned=0, start=24, model_version=name)
    reviewed = [edit("Yes.", "No.", user_role="review_page", model_version=name, timestamp=at(n)) for n in range(20)]
    events = [event | {"experiment": None, "arm": None} for event in before + after]
    said = text_of(served(build_data(home, events + reviewed, "edits")).get("/"))
    assert "8.0% of drafts need a team change or aren't used, against 54% before any release." in said
    assert f"With the live release, over 50 replies of the week of {MONDAY}" in said
    assert f"{name} live" in said


def test_the_overview_lists_what_waits_for_a_person(desk, served):
    cli("release", "add", "--model", "better", home=desk)
    said = text_of(served(desk).get("/"))
    assert re.search(
        r"Start a test.*Mend 2 knowledge gaps.*KB-204 is out of date.*Review \d draft rules.*0 of 10 rows", said
    )


def test_replies_are_listed_once_and_each_filter_agrees_with_the_views(desk, served):
    fresh = {"message_id": "m1", "timestamp": at(60), "model_version": "v2"}
    add(desk, [fresh | {"context": "Where is my surfboard?", "original": "On its way."}])
    add(desk, [{"message_id": "m1", "timestamp": at(61), **more} for more in ({"edited": "Lost."}, {"rating": "down"})])
    api, [gap] = served(desk), query(desk, "from knowledge_gaps where source = 'KB-205'")

    def found(**filters):
        return int(re.search(r"(\d+) repl\w+, newest first", text_of(api.get("/replies", params=filters)))[1])

    def counted(rows):
        [row] = query(desk, f"select count(distinct content_hash) n from {rows}")
        assert 0 < row["n"] < 120
        return row["n"]

    assert found(since="", label="") == 121
    assert found(q="SURFBOARD lost") == found(release="v2") == found(q="m1") == 1
    assert found(q="退货") == counted("edits where original like '%退货%'")
    assert found(q="退货 ４５天") == found(gap=gap["gap_id"]) == gap["edits"]
    assert found(q="%") == found(q="role") == 0
    assert found(since="2026-09-08", until="2026-09-08") == 60
    assert found(editor="小林") == counted(f"edits where user_id = '{pseudonym(desk.events.pseudonym_key(), '小林')}'")
    assert found(label="factual") == counted("changes where kind = 'factual'")
    assert found(pattern="p1") == counted("pattern_members where pattern_id = 'p1'")
    assert found(topic="Delivery", label="team") == counted("edits where category = 'Delivery' and team_changes > 0")


def test_a_pattern_leads_to_the_rule_that_stands_for_it(desk, served):
    one, other = (store.get(desk.decisions, rule_id) for rule_id in ("r1", "r2"))

    def merge():
        return review.merge(desk.decisions, feedback_of(desk), desk.settings.rules, ["r1", "r2"], "ana", "Be right.")

    review.reject(desk.decisions, merge().rule_id, "ana", None)
    assert [rule.rule_id for rule in rules_for(one.pattern_id, store.read(desk.decisions))] == ["r1"]
    merged, page = merge(), served(desk).get("/patterns").text
    for pattern_id in (one.pattern_id, other.pattern_id):
        card = page.partition(f'id="{pattern_id}"')[2].partition("</article>")[0]
        assert re.findall(r'href="/rules/(r\d+)', card) == [merged.rule_id]


@pytest.mark.parametrize("action", ["reject", "merge"])
def test_no_action_is_taken_on_a_rule_that_has_changed_since_it_was_read(desk, served, action):
    api = served(desk)
    page = api.get("/rules/merge?rule=r1&rule=r2" if action == "merge" else "/rules/r1")
    cli("rules", "approve", "r1", "--text", "Returns take 45 days.", "--by", "bo", home=desk)
    before = store.read(desk.decisions)
    answer = submit(api, page, "text", rule=["r1", "r2"], action=action)
    assert (answer.status_code, "bo has changed r1" in text_of(answer)) == (409, True)
    assert store.read(desk.decisions) == before


def test_a_release_that_took_the_place_of_the_one_shown_isnt_approved(home, served):
    cli("release", "add", "--model", "one", home=home)
    api, name = served(home), log.read(home.decisions, "default").waiting.release.release_id
    page = api.get("/release", params={"agent": "default", "name": name})
    cli("release", "add", "--model", "two", home=home)
    assert submit(api, page, "seen", action="approve").status_code == 409
    assert log.read(home.decisions, "default").testing is None


@pytest.mark.parametrize("values", [[0], [84], [-31.5, 2], [-0.004, -0.001], [100, 100]])
def test_a_chart_holds_its_points_and_zero(values):
    drawn = charts.chart({"a": [charts.Point(n, y, "") for n, y in enumerate(values)]}, str, str)
    heights = [point.y for point in drawn.series["a"]]
    assert all(0 <= height <= 100 for height in [*heights, drawn.zero])
    assert [height > drawn.zero for height in heights] == [value < 0 for value in values]
    assert 2 <= len(drawn.rows) <= 7
