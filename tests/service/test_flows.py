"""Each of a reviewer's tasks, in Chromium."""

import os
import re

from browsing import expect, press
from fastapi import FastAPI, Request
from servers import eventually, example, free_port, needs_chromium, running, serving
from support import MONDAY, add, arm_events, cli, query, stored, with_settings

from feedback_pipeline.audit import reviews
from feedback_pipeline.home.assembly import audit_of
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store
from feedback_pipeline.service.access import Access
from feedback_pipeline.service.app import create_app

pytestmark = needs_chromium


def test_two_reviewers_audit_different_rows_by_keyboard_with_undo(desk, url, visitor):
    one, other = (visitor(f"{url}/audit?queue=random") for _ in range(2))
    first = one.url
    assert first != other.url
    press(other, "Enter")
    assert other.url != first
    expect(other.locator("#standing")).to_contain_text("1 of 10 rows judged, with 100.0% agreement")

    last = one.locator("select[data-row]").count() - 1
    expect(one.locator(".reply .tag").last).to_have_text("personal")  # the signature
    expect(one.locator("select[data-row]").first).to_be_focused()
    one.keyboard.type("j" * last + "2")
    expect(one.locator(".reply .chosen .tag")).to_have_text("team · addition")
    expect(one.get_by_role("button", name="Save the correction")).to_be_visible()
    press(one, "Enter")
    assert one.url not in (first, other.url)
    expect(one.locator("#standing")).to_contain_text("2 of 10 rows judged, with 50.0% agreement")

    one.goto(first)
    expect(one.locator(".reply .tag").last).to_have_text("team · addition")
    press(one, "Enter")
    standing = audit_of(desk).standing(MONDAY)
    assert (standing.judged, standing.agreed) == (2, 1)
    press(one, "u")
    assert (one.url, reviews.read(desk.decisions).height) == (first, 1)
    expect(one.locator(".reply .tag").last).to_have_text("personal")
    one.keyboard.press("x")
    press(one, "Enter")
    assert reviews.read(desk.decisions)["keep"].drop_nulls().to_list() == [False]


def test_a_reply_is_found_corrected_reopened_and_marked_as_an_exemplar(desk, url, visitor):
    page = visitor(f"{url}/replies")
    page.keyboard.press("/")
    page.keyboard.type("保修")
    page.get_by_label("Topic").select_option("Warranty")
    press(page, "Enter")
    listing, right = page.url, "保修3年。请把照片发给我们。"
    page.keyboard.type("jj")
    press(page, "Enter")
    assert "客服" not in page.get_by_label("The reply as it should be").input_value()  # no signature is offered
    page.get_by_label("The reply as it should be").fill(right)
    page.get_by_label("Tags").fill("过时，outdated, Outdated")
    press(page, "Enter")
    assert page.url.partition("#")[0] == listing
    expect(page.locator(":target .badge")).to_have_text(["corrected", "过时", "Outdated"])

    expect(page.locator(":target a")).to_be_focused()
    press(page, "Enter")
    expect(page.get_by_label("The reply as it should be")).to_have_value(right)
    page.get_by_label("Exemplar").check()
    press(page, "Control+Enter")
    expect(page.locator(":target .badge")).to_have_text(["corrected", "exemplar", "过时", "Outdated"])
    saved = stored(desk).filter(user_role="review_page").sort("timestamp").unique("event_id", keep="last")
    assert sorted(saved["feedback_type", "edited", "tags"].rows()) == [
        ("exemplar", right, None),
        ("text_correction", right, ["过时", "Outdated"]),
    ]


def test_a_rule_that_was_reworded_meanwhile_isnt_overwritten(desk, url, visitor):
    fixing = next(rule.rule_id for rule in store.read(desk.decisions) if rule.fixes)
    stale, other = (visitor(f"{url}/rules/{fixing}") for _ in range(2))
    expect(stale.locator("#backtest")).to_be_in_viewport()
    expect(stale.get_by_text("With this rule's fixes").first).to_be_in_viewport()
    other.get_by_label("Wording", exact=False).first.fill("Returns take 45 days.")
    other.get_by_role("button", name="Approve").click()
    expect(other.get_by_role("status")).to_have_text(f"{fixing} is approved.")

    stale.get_by_role("button", name="Approve").click()
    expect(stale.get_by_role("alert")).to_contain_text("It says: Returns take 45 days.")
    expect(stale.locator("textarea")).to_have_value("Returns take 45 days.")
    approvals = [step.text for step in store.get(desk.decisions, fixing).history if step.status == "approved"]
    assert approvals == ["Returns take 45 days."]


def test_chosen_rules_are_merged_and_the_list_is_as_it_was_left(desk, url, visitor):
    page = visitor(f"{url}/rules?show=draft")
    for rule_id in ("r1", "r3"):
        page.get_by_label(f"Choose {rule_id}").check()
    page.get_by_role("button", name="Merge").click()
    page.get_by_label("Wording").fill("Be brief, and say 45 days.")
    page.get_by_role("button", name="Merge into one draft").click()
    expect(page.get_by_role("status")).to_contain_text("Merged")
    merged = store.read(desk.decisions)[-1]
    assert (merged.text, merged.replaces) == ("Be brief, and say 45 days.", ["r1", "r3"])
    page.get_by_label("Reason").fill("Two things at once.")
    press(page, "Enter")
    assert store.get(desk.decisions, merged.rule_id).history[-1].reason == "Two things at once."
    press(page, "b")
    assert page.url == f"{url}/rules?show=draft"


def test_a_release_is_approved_watched_and_rolled_back_by_name_and_the_webhook_hears(home, visitor):
    heard, receiver = [], FastAPI()

    @receiver.post("/hook")
    async def hook(request: Request):
        heard.append(await request.json())

    with serving(receiver) as hooks, serving(create_app(home, Access({}))) as url:
        home = with_settings(home, monitor={"webhook": f"{hooks}/hook"}, rollout={"canary_share": 0.5, "unit": "user"})
        cli("release", "add", "--model", "better", home=home)
        page = visitor(url)
        page.get_by_text("Change name").click()
        page.get_by_label("Your name").fill("小林")
        press(page, "Enter")
        page.get_by_text("Start a test").click()
        page.get_by_role("button", name="Start the test").click()
        expect(page.locator("h1 .badge")).to_have_text("canary")
        name = log.read(home.decisions, "default").testing.experiment
        for looks, start in enumerate((0, 10), 1):
            arms = (("control", 0.5), ("candidate", 0.1))
            add(home, [e for arm, share in arms for e in arm_events(name, arm, 60, share, start=start, hours=8)])
            page.get_by_role("button", name="Have the gate look now").click()
            expect(page.get_by_role("img", name="Change in team edit rate").locator(".interval")).to_have_count(looks)
        page.get_by_label("Why it must go").fill("Wrong prices.")
        press(page, "Enter")
        expect(page.locator("#history li").first).to_contain_text(re.compile(r"rolled back by 小林\s+Wrong prices."))
        [alert] = eventually(lambda: heard)
    assert (alert["kind"], "by 小林. Wrong prices." in alert["message"]) == ("rollback", True)
    actors = query(home, "select stage, actor from releases where stage != 'waiting' order by changed_at")
    assert actors == [{"stage": "canary", "actor": "小林"}, {"stage": "rolled_back", "actor": "小林"}]


def test_every_page_fits_a_phone_and_a_gap_leads_to_its_edits(desk, url, visitor):
    cli("release", "add", "--model", "a-model-with-a-very-long-name" * 3, home=desk)
    page = visitor(f"{url}/gaps", width=360)
    expect(page.locator("article").first).to_contain_text("Items can be returned within 45 days of delivery.")
    for step in ("text=See the edits", "a.whole", "/", "/audit", "/patterns", "/rules", "a.whole", "/releases", "h3 a"):
        assert page.evaluate("document.documentElement.scrollWidth") == 360, page.url
        with page.expect_navigation() as arrival:
            page.goto(step) if step[0] == "/" else page.locator(step).first.click()
        assert arrival.value.ok
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_signing_in_and_out_on_another_host_loses_nothing_that_was_typed(desk, visitor):
    token, port = cli("reviewers", "add", "Ana", home=desk).split()[-1], free_port()
    options = ["--home", desk.root, "--host", "0.0.0.0", "--port", port]
    environment = os.environ | {"FEEDBACK_WRITE_TOKEN": "w" * 16}
    with running("feedback-pipeline", "serve", *options, ready=[f"http://127.0.0.1:{port}/health"], env=environment):
        page = visitor(f"http://desk.test:{port}/rules/r1")
        for given in ("w" * 16, token):
            expect(page.locator("h1")).to_have_text("Sign in")
            page.get_by_label("Token").fill(given)
            press(page, "Enter")
        page.locator("textarea").fill("Returns take 45 days.")

        (tab := page.context.new_page()).goto("/rules")
        tab.get_by_role("button", name="Sign out").click()
        expect(tab.locator("h1")).to_have_text("Sign in")
        page.get_by_role("button", name="Approve").click()
        page.get_by_label("Token").fill(token)
        assert store.get(desk.decisions, "r1").status == "draft"
        press(page, "Enter")
        expect(page.get_by_role("status")).to_have_text("r1 is approved.")
    rule = store.get(desk.decisions, "r1")
    assert (rule.text, rule.reviewer) == ("Returns take 45 days.", "Ana")


def test_the_example_assistant_keeps_a_failed_question_and_says_whether_feedback_arrived(home, visitor):
    port = free_port()
    with serving(example("assistant").create_app(f"http://127.0.0.1:{port}", None, None)) as assistant:
        page = visitor(assistant)
        page.get_by_label("Question").fill("台灯多久内能退？")
        page.route("**/ask", lambda route: route.fulfill(status=500), times=1)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("didn't answer")
        expect(page.get_by_label("Question")).to_have_value("台灯多久内能退？")
        page.keyboard.press("Enter")
        page.get_by_label("Reply").fill("14天内可以退货。")
        page.get_by_text("Save edit").click()
        expect(page.get_by_role("status")).to_contain_text("Not saved yet")
        with serving(create_app(home, Access({})), port):
            page.get_by_text("Outdated").dblclick()
            expect(page.get_by_role("status")).to_have_text("Saved")
    assert stored(home)["edited"].drop_nulls().to_list() == ["14天内可以退货。"]
    assert stored(home)["tags"].drop_nulls().to_list() == [["outdated"]]
