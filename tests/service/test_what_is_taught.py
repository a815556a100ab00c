"""In Chromium: a page shows the text that will be taught, and the next run teaches that."""

import pytest
from browsing import click, expect, off_thread, press
from servers import needs_chromium
from support import MONDAY, add, at, build_data, build_rules, edit, numbered, query, stored, with_settings

from feedback_pipeline.home.assembly import audit_of
from feedback_pipeline.schemas import SPLITS

pytestmark = needs_chromium

DRAFT = "You can return it within 30 days."
LATER = [edit("We recieved it.", "We received it.", f"Did parcel {n} come?", timestamp=at(n + 5)) for n in range(12)]
LAMP = {"context": "Can I return my lamp?", "session_id": "lamp", "original": DRAFT}
ARTICLE = [{"id": "KB-1", "text": "Items can be returned within 30 days."}]
AGAINST_THE_ARTICLE = LAMP | {"edited": DRAFT.replace("30", "14"), "retrieved": ARTICLE}


def with_row(home, *events):
    """The first is `e0`. Others come later, so that it isn't held out."""
    return off_thread(build_data, home, numbered([*events, *LATER]), "edits")


def key_of(home):
    return stored(home).filter(event_id="e0")["content_hash"].item()


def samples(home):
    """Those about `e0`'s reply after a run, as the `chosen` text of each kind."""
    rows = off_thread(build_data, home, until="splits").tables.scan(SPLITS).filter(split="train").collect()
    return dict(rows.filter(rows["prompt"].str.contains("lamp|台灯"))["kind", "chosen"].rows())


def taught(page):
    expect(page.locator("#taught")).not_to_have_attribute("aria-busy", "true")
    return page.locator("#taught p")


def test_a_row_that_is_relabelled_and_left_set_aside_teaches_nothing(home, pages):
    home = with_row(home, AGAINST_THE_ARTICLE)
    page = pages(home, address := f"/audit/{MONDAY}/{key_of(home)}")
    expect(page.get_by_label("Learn from it?")).to_have_value("drop")
    page.locator("select[data-row]").select_option("factual")
    expect(taught(page)).to_have_text("Nothing will be taught: a reviewer sets it aside.")
    press(page, "Enter")
    assert samples(home) == {}
    page.goto(address)
    expect(page.get_by_label("Learn from it?")).to_have_value("drop")
    expect(page.locator("select[data-row]")).to_have_value("factual")


@pytest.mark.parametrize(
    ("asked", "draft", "sent", "key"),
    [
        (LAMP["context"], DRAFT, "Glass items go back by courier, so please book a collection on our site.", "x"),
        (
            "台灯能退吗？",
            "商品签收后30天内可以退货，请保留原包装。",
            "收到。玻璃制品要走上门取件，请在小程序里预约快递员。",
            "w",
        ),
    ],
    ids=["keep", "keep all that the editor wrote"],
)
def test_keeping_a_complete_rewrite_teaches_the_editors_reply(home, pages, asked, draft, sent, key):
    home = with_row(home, LAMP | {"context": asked, "original": draft, "edited": sent})
    page = pages(home, address := f"/audit/{MONDAY}/{key_of(home)}")
    expect(taught(page)).not_to_have_text(sent)
    page.keyboard.press(key)
    expect(taught(page)).to_have_text(sent)
    press(page, "Enter")
    assert samples(home)["sft"] == sent
    page.goto(address)
    expect(taught(page)).to_have_text(sent)


def test_agreeing_with_what_was_granted_to_one_customer_teaches_nothing(home, pages):
    home = with_row(home, LAMP | {"edited": f"{DRAFT} I have credited your account with 25 euros."})
    page = pages(home, f"/audit/{MONDAY}/{key_of(home)}")
    expect(taught(page)).to_have_text("Nothing will be taught: what the editor wrote concerns this customer alone.")
    press(page, "Enter")
    assert (samples(home), audit_of(home).standing(MONDAY).agreement) == ({}, 1)


def test_a_correction_is_taught_word_for_word_unless_the_page_says_why_not(home, pages):
    draft = f"Hi there,\n\nThanks for reaching out! {DRAFT} I hope this helps!\n\nBest regards,\nSupport"
    home = with_row(home, LAMP | {"original": draft, "edited": draft.replace("30", "45")})
    page = pages(home, f"/replies/{key_of(home)}")
    page.get_by_label("The reply as it should be").fill("Call Ms Zhang on 13800138000.")
    expect(taught(page)).to_have_text("Nothing will be taught: it has a personal detail that the conversation lacks.")
    page.get_by_label("The reply as it should be").fill(right := "You have 60 days.\nI will send a label.")
    expect(taught(page)).to_have_text(right)
    press(page, "Control+Enter")
    assert samples(home) == {"sft": right, "preference": right}


def test_an_accepted_reply_that_is_flagged_counts_as_bad_alone(home, pages):
    home = with_row(home, LAMP | {"feedback_type": "accepted"})
    assert samples(home) == {"anchor": DRAFT}
    page = pages(home, f"/replies/{key_of(home)}")
    expect(taught(page)).to_have_text(DRAFT)
    page.get_by_label("Flag as bad").check()
    expect(taught(page)).to_contain_text("counts as a bad reply")
    press(page, "Control+Enter")
    assert samples(home) == {"unpaired": None}


def test_correcting_one_reply_changes_no_other_and_no_figure(home, pages):
    """Two editors aren't enough for a pattern, and three are. A reviewer makes none, and breaks none."""
    returns = [
        edit(DRAFT, DRAFT.replace("30", "45"), f"Can I return rug {n}?", retrieved=ARTICLE, user_id=f"r{n % 2}")
        for n in range(5)
    ]
    fees = [edit("It ships free.", "It ships free. Islands pay a surcharge.", f"Do you ship {n}?") for n in range(3)]
    events = [event | {"session_id": f"s{n}"} for n, event in enumerate(returns + fees)]
    home = with_row(home, *events)

    def state():
        off_thread(build_rules, home)
        others = (
            "select event_id, changes, target, drop_reason, reward from edits where event_id like 'e%' order by all"
        )
        rows = [row for row in query(home, others) if row["event_id"] not in ("e0", "e5")]
        return rows, query(home, "from weekly_totals"), query(home, "select name, edits from patterns order by all")

    before, page = state(), pages(home)
    assert any("surcharge" in pattern["name"] for pattern in before[2])
    for event_id, text in (("e0", "You can return it within 45 days, unused."), ("e5", "It ships free everywhere.")):
        page.goto(f"/replies/{stored(home).filter(event_id=event_id)['content_hash'].item()}")
        page.get_by_label("The reply as it should be").fill(text)
        press(page, "Control+Enter")
    assert state() == before
    assert len(query(home, "from edits where user_role = 'review_page' and drop_reason is null")) == 2


def test_a_judgement_that_is_undone_after_a_run_leaves_the_pipelines_proposal(home, pages):
    home = with_row(home, AGAINST_THE_ARTICLE)
    proposed = query(home, "from edits where event_id = 'e0'")
    page = pages(home, f"/audit/{MONDAY}/{key_of(home)}")
    label = page.locator("select[data-row]").input_value()
    page.locator("select[data-row]").select_option("factual")
    page.get_by_label("Learn from it?").select_option("keep")
    page.get_by_label("score").fill("0.5")
    press(page, "Enter")
    assert "sft" in samples(home)
    page.reload()
    press(page, "u")
    expect(page.locator("select[data-row]")).to_have_value(label)
    expect(page.get_by_label("Learn from it?")).to_have_value("drop")
    expect(page.get_by_label("score")).to_have_attribute("placeholder", f"{proposed[0]['reward']:.2f}")
    expect(page.get_by_role("button", name="Agree")).to_be_visible()
    press(page, "Enter")
    assert (samples(home), query(home, "from edits where event_id = 'e0'")) == ({}, proposed)


def test_agreement_is_that_of_the_rows_drawn_at_random(home, pages):
    nouns = ["depot", "warehouse", "store", "shop", "outlet", "branch", "office", "counter", "centre", "hub"]
    doubtful = [edit(f"It is at the {a}.", f"It is at the {b}.", f"{a}?", user_id="one") for a in nouns for b in nouns]
    typos = [edit("We recieved it.", "We received it.", f"Did box {n} come?") for n in range(30)]
    home = with_row(with_settings(home, audit={"sample_size": 200}), *doubtful, *typos)
    first = len(audit_of(home).most_uncertain(MONDAY))
    page = pages(home, "/audit?queue=unsure")
    for _ in range(first):
        press(page, "Enter")
    click(page, "Next: Random sample", "link")
    for row in range(20):
        if row < 3:
            page.get_by_label("score").fill("0.123")
        press(page, "Enter")
    assert (first + 17) / (first + 20) > 0.9
    banner = page.get_by_label("Training is blocked")
    expect(banner).to_contain_text("with 85.0% agreement in the 20 that were drawn at random. It needs 90%.")


def test_a_row_that_is_agreed_with_teaches_what_was_shown_though_its_pattern_needs_a_held_out_edit(home, pages):
    added = [
        edit(DRAFT, f"{DRAFT} Glass goes back by courier.", f"Can I return {thing}?") for thing in ("a lamp", "a vase")
    ]
    last = edit(DRAFT, f"{DRAFT} Glass goes back by courier.", "Can I return a jar?", timestamp=at(40))
    home = with_row(home, *(event | {"session_id": f"s{n}"} for n, event in enumerate([*added, last])))
    assert samples(home) == {}
    page = pages(home, f"/audit/{MONDAY}/{key_of(home)}")
    expect(taught(page)).to_have_text(last["edited"])
    press(page, "Enter")
    assert samples(home)["sft"] == last["edited"]


def test_a_row_that_is_agreed_to_be_the_cases_stays_untaught_when_a_pattern_forms(home, pages):
    def added(thing):
        return edit(DRAFT, f"{DRAFT} Glass goes back by courier.", f"Can I return a {thing}?", session_id=thing)

    home = with_row(home, added("lamp"))
    press(pages(home, f"/audit/{MONDAY}/{key_of(home)}"), "Enter")
    add(home, [added(thing) | {"user_id": thing, "timestamp": at(1)} for thing in ("vase", "jar", "bowl")])
    assert samples(home) == {}
    assert len(query(home, "from edits where target like '%courier%'")) == 3
