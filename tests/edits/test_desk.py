import json

import pytest
from support import MONDAY, at, build_data, edit, label, numbered, query

from feedback_pipeline.audit import reviews

THINGS = ["lamp", "rug", "kettle", "desk", "mirror", "shelf", "vase", "stool"]
PASSAGE = [{"id": "kb-7", "text": "Gift wrap is extra. Items can be returned within 30 days."}]


def desk(editors, change, rounds=4, reply="Hello,\n\nYour {} will be dispatched today."):
    """Every editor handles a few replies, and sends what `change` makes of each."""
    cases = [(editor, f"{THINGS[(editor + n) % 8]} no. {n}") for n in range(rounds) for editor in range(editors)]
    return [
        edit(reply.format(thing), change(editor, reply.format(thing)), f"Where is my {thing}?", user_id=f"u{editor}")
        for editor, thing in cases
    ]


def owners(events):
    return {change["owner"] for row in label(*events) for change in row["changes"] or []}


@pytest.mark.parametrize(("makers", "owner"), [(1, "personal"), (7, "team")])
def test_a_habit_is_a_quirk_until_the_rest_share_it(makers, owner):
    assert owners(desk(8, lambda n, text: text.replace("dispatched", "sent") if n < makers else text)) == {owner}


def test_one_editor_s_fix_of_a_fact_is_no_quirk():
    assert owners(desk(8, lambda n, text: text.replace("today", "tomorrow") if n == 0 else text)) == {"team"}


@pytest.mark.parametrize(("makers", "greeting"), [(2, "Hello,"), (8, "Hi,")])
def test_a_greeting_that_the_desk_rewords_is_taught_without_the_name(makers, greeting):
    rows = label(*desk(8, lambda n, text: text.replace("Hello", f"Hi {'AB'[n % 2]}ella") if n < makers else text))
    assert {row["target"].split("\n")[0] for row in rows if row["target"]} == {greeting}


def test_names_that_masking_made_alike_are_still_each_editor_s_own():
    names = ["Lena", "Omar", "Dana", "Raj", "Pete", "Grace", "Ivo", "Mei"]
    events = desk(
        8, lambda n, text: text.replace("Support Team", names[n]), reply="Your {} is late.\n\nBest,\nSupport Team"
    )
    rows = label(*(e | {"Editor": names[int(e["user_id"][1:])]} for e in events), masking={"name_columns": ["Editor"]})
    assert {row["edited"].split("\n")[-1] for row in rows} == {"[NAME_1]"}
    assert {change["owner"] for row in rows for change in row["changes"]} == {"personal"}


@pytest.mark.parametrize(("senders", "owner"), [(8, "software"), (5, "team")])
def test_a_block_that_nearly_every_reply_gains_is_the_software_s(senders, owner):
    block = "\n\nOur winter sale starts on Friday in all stores."
    assert owners(desk(8, lambda n, text: text + block * (n < senders))) == {owner}


def returns(days, n, **more):
    said = f"You can return the {THINGS[n % 8]} within 30 days."
    return edit(said, said.replace("30", str(days)), f"Can I send the {THINGS[n % 8]} back?", retrieved=PASSAGE, **more)


def verdict(row):
    return row["signal"], row["drop_reason"], row["reward"] < 0, row["changes"][0]["source_verdict"]


KEPT, DROPPED = ("hard_error", None, True, "outdated"), ("noise", "introduced_error", False, "upheld")


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([14, 14, 14, 30, 30], KEPT),
        ([14, 14, 14], KEPT),
        ([14, 14], DROPPED),
        ([14, 30, 30], DROPPED),
        ([14, 14, 30, 30, 30], DROPPED),
        ([14, 7, 9], DROPPED),
    ],
)
def test_a_source_is_out_of_date_when_editors_agree(days, expected):
    assert verdict(label(*(returns(value, n) for n, value in enumerate(days)))[0]) == expected


def test_one_trusted_role_is_enough_and_one_editor_s_repeats_are_not():
    others = [returns(30, n) for n in (1, 2)]
    assert verdict(label(returns(14, 0, user_role="lead"), *others, cleaning={"role_trust": {"lead": 2}})[0]) == KEPT
    assert verdict(label(*(returns(14, n, user_id="one") for n in range(4)), *others)[0]) == DROPPED


@pytest.mark.parametrize("comment", ["这篇文章过时了", "The article is out of date"])
def test_no_comment_decides_that_a_source_is_out_of_date(comment):
    assert verdict(label(returns(14, 0, comment=comment))[0]) == DROPPED


@pytest.mark.parametrize(
    ("turn", "source"),
    [
        ({"role": "system", "content": "Be brief.\nReturns are accepted within 30 days."}, "system_prompt"),
        ({"role": "tool", "name": "policy", "content": '{"fee": 0, "return_days": 30}'}, "policy"),
    ],
)
def test_the_change_names_its_source(turn, source):
    events = [
        returns(14, n) | {"retrieved": None, "context": [{"role": "user", "content": f"{n}?"}, turn]} for n in range(3)
    ]
    [change] = label(*events)[0]["changes"]
    assert (change["source"], change["source_verdict"]) == (source, "outdated")
    assert change["source_should_say"] == change["source_says"].replace("30", "14") != change["source_says"]


def test_later_agreement_rescues_a_fix_and_its_sample_corrects_the_passage(home):
    first = "select signal, drop_reason, reward < 0 as blamed, target from edits where event_id = 'first'"
    build_data(home, [returns(14, 0, event_id="first", user_id="first", timestamp=at(1))])
    assert query(home, first)[0]["drop_reason"] == "introduced_error"
    build_data(
        home,
        [event | {"timestamp": at(170 + n)} for n, event in enumerate(numbered([returns(14, n) for n in range(1, 8)]))],
    )
    target = "You can return the lamp within 14 days."
    assert query(home, first) == [{"signal": "hard_error", "drop_reason": None, "blamed": True, "target": target}]
    assert query(home, "select distinct source, source_verdict from changes") == [
        {"source": "kb-7", "source_verdict": "outdated"}
    ]
    [sample] = query(home, "select prompt, chosen from current_samples where event_id = 'first' and kind = 'sft'")
    assert sample["chosen"] == target
    assert "returned within 14 days" in json.loads(sample["prompt"])[0]["content"]


def test_a_later_week_takes_back_a_quirk(home):
    def week(makers, hours):
        events = desk(8, lambda n, text: text.replace("dispatched", "sent") if n < makers else text)
        return [event | {"timestamp": at(hours + n / 10), "context": f"{hours}-{n}"} for n, event in enumerate(events)]

    owner = f"select distinct owner from changes where week = '{MONDAY}'"
    assert query(build_data(home, week(1, 0), "edits"), owner) == [{"owner": "personal"}]
    assert query(build_data(home, week(8, 170), "edits"), owner) == [{"owner": "team"}]


@pytest.mark.parametrize(
    ("days", "kind", "signal"), [([14, 30, 30], "factual", "hard_error"), ([14] * 4, "introduced_error", "noise")]
)
def test_a_reviewer_outranks_the_desk(home, days, kind, signal):
    build_data(home, numbered([returns(value, n) for n, value in enumerate(days)]), "edits")
    [change] = query(home, "select content_hash, change_key from changes where event_id = 'e0'")
    reviews.record(home.decisions, MONDAY, change["content_hash"], "ana", changes={change["change_key"]: kind})
    found = query(build_data(home, until="edits"), "select signal, labelled_by from changes where event_id = 'e0'")
    assert found == [{"signal": signal, "labelled_by": "reviewer"}]


def test_no_sample_has_a_signature(home):
    events = desk(6, lambda n, text: f"{text.replace('today', 'tomorrow') if n % 2 else text}\n\nWarm regards,\nWren")
    rows = query(build_data(home, numbered(events)), "select kind, chosen from samples")
    assert {"sft", "preference"} <= {row["kind"] for row in rows}
    assert not [row for row in rows if "Wren" in row["chosen"]]
