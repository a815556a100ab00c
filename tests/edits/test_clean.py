import pytest
from support import at, build_data, edit, label, numbered, query

REPLY = "You can return it within 30 days."
LONG = (
    "Thank you very much for getting in touch with us about returns. We really value you as a customer, and we "
    "are always glad to help. You can return it within 14 days. Please let us know if there is anything else."
)


def days(count, **more):
    return edit(REPLY, REPLY.replace("30", str(count)), **more)


def reasons(*events, **sections):
    return [row["drop_reason"] for row in label(*events, **sections)]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (edit(REPLY, REPLY.replace(" ", "  ") + "\n"), "whitespace_only"),
        (days(14, submitted=False), "unsubmitted"),
        (edit(REPLY, REPLY, feedback_type="text_correction"), "no_change"),
        (edit(REPLY, "buy now " * 8), "spam"),
        (edit(REPLY, REPLY + " aaaaaaaaaa"), "spam"),
        (edit("30天内可以退货。", "哈哈哈哈哈哈哈哈哈哈", "多久能退？"), "spam"),
        (edit(REPLY, "Win big at our casino tonight http://spam.example/x"), "spam"),
        (edit(REPLY, "sdfkjh wqeoiu zxcmnb"), "noise"),
        (edit(LONG, ""), "lazy_cut"),
        (edit(LONG, "ok"), "lazy_cut"),
        (edit(LONG, "Thank you very much for getting"), "lazy_cut"),
        (edit(LONG, "Thank you very much for getting in touch with us."), "lazy_cut"),
        ({"message_id": "lost", "edited": "Hello."}, "missing_original"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rule_names_its_reason(event, reason):
    [row] = label(event)
    assert (row["drop_reason"], row["weight"]) == (reason, 0)


@pytest.mark.parametrize(
    "event",
    [
        edit(LONG, "You can return it within 14 days."),
        edit(LONG, "14 days."),
        edit(
            "非常感谢您的咨询，我们一直很重视每一位顾客的体验。关于您的问题，商品在14天内可以退货。如果还有其他疑问，欢迎随时联系我们。",
            "14天内可以退货。",
            "多久能退？",
        ),
    ],
)
def test_a_cut_that_still_answers_teaches_brevity(event):
    [row] = label(event)
    assert (row["drop_reason"], row["signal"], row["edit_types"]) == (None, "soft_preference", ["conciseness"])
    assert row["weight"] > 0


def test_a_user_repeating_themselves_is_a_duplicate_and_another_agreeing_is_not():
    again = days(14, user_id="a", context="how long do I have to return it")
    assert reasons(days(14, user_id="a"), days(14, user_id="a"), again, days(14)) == [
        None,
        "duplicate",
        "near_duplicate",
        None,
    ]


def test_different_corrections_of_one_prompt_are_all_kept():
    others = [
        edit(REPLY, text, user_id="a") for text in ("You may return it within 30 days.", REPLY + " Keep the receipt.")
    ]
    assert reasons(days(14, user_id="a"), *others) == [None, None, None]


def test_the_last_edit_and_the_last_vote_count():
    one = {"user_id": "a", "message_id": "m"}
    events = [
        days(7, **one),
        one | {"rating": "up"},
        days(14, **one),
        one | {"rating": "down"},
        days(1, submitted=False, **one),
    ]
    assert reasons(*events) == ["superseded", "superseded", None, None, "unsubmitted"]


def test_of_two_events_with_one_id_the_later_counts():
    assert reasons(days(14, event_id="x", timestamp=at(2)), days(7, event_id="x", timestamp=at(1))) == [
        None,
        "superseded",
    ]


def test_a_later_week_replaces_an_outcome_from_its_own_week_on(home):
    first = days(7, user_id="a", message_id="m")
    later = {"user_id": "a", "message_id": "m", "edited": "You can return it within 14 days!", "timestamp": at(24 * 8)}
    build_data(home, numbered([first, later]))
    assert query(home, "select original, drop_reason from edits order by timestamp") == [
        {"original": REPLY, "drop_reason": "superseded"},
        {"original": REPLY, "drop_reason": None},
    ]
    assert query(home, "select distinct week, event_id from samples order by week") == [
        {"week": "2026-09-07", "event_id": "e0"},
        {"week": "2026-09-14", "event_id": "e1"},
    ]


@pytest.mark.parametrize(
    "event",
    [
        edit("Our shop opens at nine every morning.", "You can return any item within two weeks of delivery."),
        edit("今天天气晴朗，适合出门散步。", "请在设置页面点击“重置密码”。", "怎么重置密码？"),
    ],
)
def test_an_answer_to_another_question_becomes_an_off_topic_sample(home, event):
    build_data(home, numbered([event | {"retrieved": "Returns: two weeks."}]))
    assert query(home, "select drop_reason from edits") == [{"drop_reason": "off_topic"}]
    assert query(home, "select kind from samples") == [{"kind": "off_topic"}]


def test_a_flood_is_capped_but_a_small_busy_team_is_not():
    def fixes(user, count):
        return [{"user_id": user, "context": f"Q{n}", "original": f"A{n}", "rating": "down"} for n in range(count)]

    assert reasons(*fixes("a", 70), *fixes("b", 2), *fixes("c", 1)).count("flood") == 20
    assert reasons(*fixes("a", 70), *fixes("b", 60)).count("flood") == 0


def test_contradictions_are_settled_by_a_vote_weighted_by_trust():
    events = [days(14), days(14), days(7, user_id="boss", user_role="expert")]
    assert reasons(*events) == [None, None, "outvoted"]
    assert reasons(*events, cleaning={"role_trust": {"expert": 3}}) == ["outvoted", "outvoted", None]
    assert reasons(*events, cleaning={"role_trust": {"expert": 3}, "user_trust": {"boss": 2}}) == ["tied_vote"] * 3


def test_opposite_edits_and_opposite_votes_contradict():
    back = edit(REPLY.replace("30", "14"), REPLY)
    votes = [{"context": "Hi", "original": "Hello.", "rating": vote} for vote in ("up", "down", "up")]
    assert reasons(days(14), back, *votes) == ["tied_vote", "tied_vote", None, "outvoted", None]


def test_repeating_an_edit_buys_no_votes_and_a_changed_fact_wins_in_time():
    assert reasons(days(14), days(14), *[days(99, user_id="a")] * 5)[:3] == [None, None, "outvoted"]
    assert reasons(*[days(14)] * 3, *[days(7, timestamp=at(24 * 8))] * 2) == ["outvoted"] * 3 + [None] * 2


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("May I swap my printer for another colour?", "We do offer exchanges."),
        ("When will my lamp arrive?", "It will arrive on Monday."),
        ("手表能换吗？", "我们支持换货。"),
    ],
)
def test_a_short_answer_written_in_place_of_a_ramble_is_kept(asked, answer):
    ramble = f"{asked} I'm sorry for the confusion, but as an AI, I don't have the ability to look that up for you."
    [row] = label(edit(ramble, answer, asked, retrieved=answer))
    assert (row["drop_reason"], "conciseness" in row["edit_types"]) == (None, True)


def test_a_cut_that_also_mends_a_fact_is_a_hard_error():
    [row] = label(edit(LONG.replace("14", "30"), "You can return it within 14 days."))
    assert (row["signal"], row["edit_types"]) == ("hard_error", ["factual_correction", "conciseness"])


def test_without_user_ids_the_majority_still_wins():
    assert reasons(*[days(14, user_id=None)] * 3, days(7, user_id=None)) == [None, "duplicate", "duplicate", "outvoted"]


def test_an_acceptance_is_settled_only_after_the_wait_for_an_edit(home):
    edited_in_an_hour = [
        {"message_id": "m", "original": REPLY, "timestamp": at(0)},
        days(14, message_id="m", timestamp=at(1)),
    ]
    accepted = [edit("Hello.", "Hello.", timestamp=at(hour)) for hour in (163, 165)]
    outcomes = "select drop_reason from edits where feedback_type = 'accepted' order by timestamp"
    build_data(home, numbered(edited_in_an_hour + accepted), "edits")
    assert query(home, outcomes) == [{"drop_reason": None}, {"drop_reason": "unsettled"}]
    build_data(home, [{"timestamp": at(200)}], "edits")
    assert query(home, outcomes) == [{"drop_reason": None}] * 2
