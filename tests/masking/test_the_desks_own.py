"""Links, numbers and names that are the desk's stay readable. Those of one customer don't, however they arrive."""

import json

import pytest
from support import at, build, build_data, cli, edit, label, numbered, query, raw_frame, settings_of

from feedback_pipeline.audit.replies import ReplyReview
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.masking.prepare import prepare
from feedback_pipeline.schemas import RAW
from feedback_pipeline.service import replies

OLD, NEW = "https://help.shop.example/returns", "https://shop.example/help/returning"
ITEMS = ("lamp", "tent", "desk", "fan")


def masked(*events):
    return prepare(raw_frame(numbered(events)), RAW.empty().lazy(), settings_of(), b"key").to_dicts()


def prompted(system, request="Is it ready?"):
    return [{"role": "system", "content": system}, {"role": "user", "content": request}]


def test_what_a_source_or_the_system_prompt_says_stays():
    article = f"Visit the Okoye clinic at 3 Mill Lane, see {OLD}, or use the default PIN 0000."
    context = prompted("Our line is 020 7946 0958.", "I rang 020 7946 0958 from 07700 900456 about the Okoye clinic")
    [row] = masked({"context": context, "retrieved": [article], "original": f"See {OLD}."})
    assert (json.loads(row["retrieved"]), row["original"]) == ([article], f"See {OLD}.")
    assert json.loads(row["context"])[1]["content"] == "I rang 020 7946 0958 from [PHONE_1] about the Okoye clinic"


@pytest.mark.parametrize("is_one_user", [True, False])
@pytest.mark.parametrize(
    "prompt",
    [
        "Be brief. The user's e-mail is tove@example.org.",
        "Customer name: Tove Quist\nMail: tove@example.org",
        "You are talking to Tove Quist (tove@example.org).",
    ],
)
def test_a_system_prompt_that_is_written_for_one_customer_is_theirs(prompt, is_one_user):
    own = {"context": prompted(prompt), "original": "A copy goes to tove@example.org."}
    theirs = [own | {"session_id": n, "user_id": "u" if is_one_user else n} for n in "abcd"]
    others = [{"context": "Is it ready?", "original": "No.", "session_id": n} for n in "efghi"[: 5 - 2 * is_one_user]]
    assert "tove" not in json.dumps(masked(*theirs, *others), default=str).lower()


def test_an_assistants_own_name_stays():
    own = {"context": prompted("You are Nadia, and you escalate to Dan Brooks."), "original": "Hello, I'm Nadia."}
    rows = masked(*(own | {"session_id": item} for item in ITEMS))
    assert {(row["context"], row["original"]) for row in rows} == {(json.dumps(own["context"]), own["original"])}


def test_a_source_that_is_a_customers_record_is_theirs():
    record = ["Helen Marsh, 14 Birch Close, helen@example.org, since 2019"]
    rows = masked(*({"retrieved": record, "original": "Hi Helen.", "session_id": item} for item in ITEMS))
    assert {row["retrieved"] for row in rows} == {'["[NAME_1] [NAME_2], [ADDRESS_1], [EMAIL_1], since 2019"]'}


def test_a_customer_who_is_called_as_a_plan_is_goes_and_the_plan_stays():
    article = ["The Max plan has ten seats."]
    requests = ["How big is Max?", "Is Max yearly?", "Can I get Max?", "My name is Max. Any news?"]
    rows = masked(
        *({"context": text, "retrieved": article, "original": "Yes.", "session_id": text} for text in requests)
    )
    assert [json.loads(row["context"])[0]["content"] for row in rows] == [
        *requests[:3],
        "My name is [NAME_1]. Any news?",
    ]
    assert {row["retrieved"] for row in rows} == {json.dumps(article)}


@pytest.mark.parametrize(
    ("own", "stays"),
    [
        ({}, True),
        ({"user_id": "one editor"}, False),
        ({"Requester": "Tove Quist"}, False),
        ({"context": "I am on 07700 900456."}, False),
    ],
)
def test_a_number_stays_if_many_editors_send_it_to_many_customers(own, stays):
    rows = masked(*({"session_id": item, "original": "Ring 07700 900456."} | own for item in ITEMS))
    assert {row["original"] for row in rows} == {"Ring 07700 900456." if stays else "Ring [PHONE_1]."}


def test_a_first_name_that_many_customers_have_is_not_the_desks():
    rows = masked(*({"session_id": item, "original": "Hi John, it is ready."} for item in ITEMS))
    assert {row["original"] for row in rows} == {"Hi [NAME_1], it is ready."}


def moved_link():
    source = [{"id": "KB-1", "text": f"The guide is at {OLD}."}]
    return numbered(
        edit(
            f"The {item} guide is at {OLD}.",
            f"The {item} guide is at {NEW}.",
            f"{item}?",
            retrieved=source,
            session_id=item,
        )
        for item in ITEMS
    )


def test_a_changed_link_is_a_gap_an_alert_and_a_target_that_can_be_read(home):
    build(build_data(home, moved_link(), "edits"), "patterns", "knowledge_gaps")
    cli("run", "--until", "datasets", home=home)
    [gap] = query(home, "select says, should_say from knowledge_gaps")
    assert gap == {"says": f"The guide is at {OLD}.", "should_say": f"The guide is at {NEW}."}
    assert NEW in alerts_of(home).after(0)[0].message
    assert all(NEW in row["target"] for row in query(home, "select target from edits"))


def test_a_reviewer_may_add_the_desks_number_from_another_week_and_no_one_elses(home):
    known = {"timestamp": at(0), "context": "报修", "retrieved": ["报修请打400-820-7766。"], "original": "好的。"}
    asked = {"timestamp": at(200), "message_id": "m", "context": "电视坏了", "original": "请联系我们。"}
    build_data(home, [known, asked], "edits")
    [reply], unbuilt = query(home, "select content_hash from events where message_id = 'm'"), replies.UnbuiltEvents()
    seen = replies.find(home, unbuilt, reply["content_hash"]).revision
    replies.save(home, unbuilt, reply["content_hash"], "lin", ReplyReview("请打400-820-7766，或13800138000。"), seen)
    cli("run", "--until", "datasets", home=home)
    assert query(home, "select edited from events where edited is not null") == [
        {"edited": "请打400-820-7766，或[PHONE_1]。"}
    ]


def test_a_link_that_every_editor_changes_is_still_the_teams_change():
    source = [{"id": "KB-1", "text": f"The guide is at {OLD}."}]
    drafts = [f"The guide for item {n} is at {OLD}." for n in range(40)]
    rows = label(*(edit(text, text.replace(OLD, NEW), f"Item {n}?", retrieved=source) for n, text in enumerate(drafts)))
    assert {change["owner"] for row in rows for change in row["changes"]} == {"team"}
