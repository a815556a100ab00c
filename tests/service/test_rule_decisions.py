"""In Chromium: what a reviewer does to a rule is what customers get."""

import pytest
from browsing import click, expect, off_thread
from servers import needs_chromium
from support import cli, query, replay_rules

from feedback_pipeline.client import Releases
from feedback_pipeline.errors import Conflict
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store

pytestmark = needs_chromium

ASKED, DRAFT = "Can I return it?", "Kindly return it within 30 days."


def rule_about(home, word):
    return next(rule.rule_id for rule in store.read(home.decisions) if word in rule.text and rule.fixes)


def go_live(home, *rule_ids):
    for rule_id in rule_ids:
        cli("rules", "approve", rule_id, "--only", "fixes", home=home)
    off_thread(replay_rules, home)
    cli("release", "approve", "--override", "--reason", "To have it live.", home=home)


def served(home):
    return str(Releases(home.models.release_file("default")).fix(ASKED, DRAFT))


def retire(page, rule_id, reason="It sounds curt."):
    page.goto(f"/rules/{rule_id}")
    page.get_by_text("Retire it…").click()
    page.get_by_label("Reason").fill(reason)
    click(page, f"Retire {rule_id} now")


def test_retiring_a_live_rule_takes_a_confirmation_and_a_reason_and_can_be_undone(desk, url, visitor):
    go_live(desk, kindly := rule_about(desk, "Kindly"))
    page = visitor(f"{url}/rules/{kindly}")
    expect(confirm := page.get_by_text(f"Retire {kindly} now")).to_be_hidden()
    page.get_by_text("Retire it…").click()
    confirm.click()
    assert (page.get_by_label("Reason").evaluate("box => box.validity.valueMissing"), served(desk)[:6]) == (
        True,
        "Please",
    )

    retire(page, kindly)
    assert served(desk) == DRAFT
    release = visitor(f"{url}/releases")
    release.locator("h3 a").click()
    expect(release.locator("#history")).to_contain_text(f"{kindly} was retired. It sounds curt.")
    expect(release.locator("#contents")).not_to_contain_text(kindly)

    click(page, "Restore it")
    assert (served(desk)[:6], store.get(desk.decisions, kindly).status) == ("Please", "active")
    release.reload()
    expect(release.locator("#contents")).to_contain_text(f"Rule {kindly}")


@pytest.mark.parametrize("merge_is", ["draft", "in_test"])
def test_a_merge_of_a_rule_that_has_been_retired_is_a_conflict(desk, url, visitor, merge_is):
    go_live(desk, kindly := rule_about(desk, "Kindly"))
    page = visitor(f"{url}/rules/merge?rule={kindly}&rule={rule_about(desk, 'hope this helps')}")
    click(page, "Merge into one draft")
    merged = store.read(desk.decisions)[-1].rule_id
    if merge_is == "in_test":
        cli("rules", "approve", merged, "--skip-replay", home=desk)
        cli("release", "approve", home=desk)
    retire(visitor(url), kindly)
    page.reload()
    click(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text(f"{merged} was made from {kindly}, which")
    with pytest.raises(Conflict):
        cli("rules", "approve", merged, home=desk)
    state = log.read(desk.decisions, "default")
    assert (store.get(desk.decisions, merged).status, state.waiting, state.testing) == ("draft", None, None)
    assert served(desk) == DRAFT


def test_a_wording_that_comes_back_with_the_back_button_overwrites_no_one(desk, url, visitor):
    rule_id = rule_about(desk, "Kindly")
    page, colleague = (visitor(f"{url}/rules/{rule_id}") for _ in range(2))
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Wording").fill("Mine.")
    click(page, "Gaps", "link")
    colleague.get_by_label("Wording").fill("Theirs.")
    click(colleague, "Approve")
    page.go_back()
    expect(page.get_by_label("Wording")).to_have_value("Mine.")
    click(page, "Approve again")
    expect(page.get_by_role("alert")).to_contain_text("It says: Theirs.")
    assert store.get(desk.decisions, rule_id).text == "Theirs."


def test_a_number_that_is_changed_in_the_wording_changes_in_the_fix_or_is_asked_about(desk, url, visitor):
    fix = '{"op": "replace", "old": ["30 days"], "new": "45 days"}'
    rule_id = cli("rules", "add", "Returns take 45 days.", "--fix", fix, home=desk).split()[0]
    page = visitor(f"{url}/rules/{rule_id}")
    page.get_by_label("Wording").fill("Returns take 60 days.")
    click(page, "Approve")
    assert [fix.new for fix in store.get(desk.decisions, rule_id).fixes] == ["60 days"]

    page.get_by_label("Wording").fill("Returns take two months.")
    click(page, "Approve again")
    expect(page.get_by_role("alert")).to_contain_text("Should this fix still write it? Write “60 days”")
    assert store.get(desk.decisions, rule_id).text == "Returns take 60 days."
    click(page, "Keep the fixes as they are")
    rule = store.get(desk.decisions, rule_id)
    assert (rule.text, [fix.new for fix in rule.fixes]) == ("Returns take two months.", ["60 days"])


def test_fixes_are_ticked_one_by_one_and_a_test_is_started_with_no_terminal(desk, url, visitor):
    kindly, padding = rule_about(desk, "Kindly"), rule_about(desk, "hope this helps")
    page = visitor(f"{url}/rules/merge?rule={kindly}&rule={padding}")
    click(page, "Merge into one draft")
    merged = store.read(desk.decisions)[-1]
    click(page, "Replies that it would harm", "link")
    harmed = page.locator("article").count()
    expect(page.locator("#total")).to_contain_text(f"take {harmed} further")
    assert harmed > 0
    page.go_back()

    page.get_by_label("Put it into the prompt").uncheck()
    page.get_by_label("“please”, not “kindly”").uncheck()
    click(page, "Approve")
    assert store.get(desk.decisions, merged.rule_id).fixes == merged.fixes[1:]
    page.get_by_label("“please”, not “kindly”").check()
    page.get_by_label("hope this helps").uncheck()
    click(page, "Approve again")
    assert store.get(desk.decisions, merged.rule_id).fixes == merged.fixes[:1]

    click(page, "Replay it now")
    expect(page.locator("#next-step")).to_contain_text("It is ready.")
    assert page.locator("aside").inner_text().count("%") == 1  # the one saving
    click(page, "Open its release, and start the test", "link")
    expect(page.locator("#contents")).to_contain_text("Fix: Write “please”, not “kindly”.")
    expect(page.locator("#contents")).not_to_contain_text("hope this helps")
    click(page, "Start the test")
    assert store.get(desk.decisions, merged.rule_id).status == "in_test"

    page.goto(f"/rules/{merged.rule_id}")
    click(page, "Change its wording or fixes…")
    page.get_by_label("hope this helps").check()
    click(page, "Approve")
    revised = store.read(desk.decisions)[-1]
    assert (merged.rule_id in revised.replaces, revised.fixes, revised.in_prompt) == (True, merged.fixes, False)


def test_a_team_without_a_model_goes_on_without_a_replay_and_a_rejected_rule_leaves_the_release(desk, url, visitor):
    rule_ids = [cli("rules", "add", text, home=desk).split()[0] for text in ("Be brief.", "Name the article.")]
    page = visitor(url)
    for rule_id in rule_ids:
        page.goto(f"/rules/{rule_id}")
        click(page, "Approve")
        click(page, "Replay it now")
        expect(page.locator("#next-step")).to_contain_text("No endpoint is set")
        click(page, "Go on without a replay")
    assert len(log.read(desk.decisions, "default").waiting.release.rules) == 2
    click(page, "Reject")
    page.goto("/")
    click(page, "Start a test", "link")
    expect(page.locator("#contents")).to_contain_text("In the prompt: Be brief.")
    expect(page.locator("#contents")).not_to_contain_text("Name the article.")
    assert query(desk, "select rule_ids from releases where stage = 'waiting' order by changed_at desc limit 1") == [
        {"rule_ids": rule_ids[:1]}
    ]
