"""A help centre over three weeks: articles go stale, editors answer what none covers, and someone mends them."""

import json

import pytest
import support
from support import MONDAY, at, build_data, cli, make_home, query

from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.weeks import WEEK

RETURNS = "Items can be returned within {} days of delivery, and postage costs ${}."
SHIPPING = "订单满{}元即可免运费。"
ROUTER, STEP = "Hold the reset button for ten seconds.", "You will then have to set a new Wi-Fi password in the app."
INVOICE, DEADLINE = "发票可以在订单页面申请。", "电子发票会在7个工作日内发送到您的邮箱。"
WARRANTY = "The warranty lasts {} months from the date of purchase."
HOURS = "Our phone lines close at {} pm on weekdays."
DAYS = ("Monday", "Tuesday", "Friday")


def replies(week, users, request, original, edited=None, source=None, text=None, **more):
    passage = {"id": source, "text": text or original} if source else text
    event = {"context": request, "original": original, "edited": edited or original, "edit_seconds": 30}
    event |= {"retrieved": [passage] if passage else None} | more
    return [event | {"user_id": user, "timestamp": at(168 * week + n)} for n, user in enumerate(users)]


def first_week():
    old, system = RETURNS.format(30, 5), {"role": "system", "content": f"Be brief. {HOURS.format(6)}"}
    calling = [system, {"role": "user", "content": "When can I call?"}]
    arriving = [("When will it come?", "It has shipped.", f"It has shipped. It will arrive on {day}.") for day in DAYS]
    return [
        *replies(0, "abcde", "Can I return it?", old, RETURNS.format(45, 5), "KB-1"),
        *replies(0, "fgh", "Is a return free?", old, RETURNS.format(30, 8), "KB-1"),
        *replies(0, "abcd", "多少钱包邮？", SHIPPING.format(99), SHIPPING.format(129), text=SHIPPING.format(99)),
        *replies(0, "abc", calling, HOURS.format(6), HOURS.format(8)),
        *replies(0, "abcdef", "How do I reset the router?", ROUTER, f"{ROUTER} {STEP}", "KB-2"),
        *replies(0, "abcde", "怎么开发票？", INVOICE, INVOICE + DEADLINE),
        *replies(0, "abc", "能换货吗？", "我们不支持换货。", "我们支持换货。"),
        *replies(0, "a", "Abroad?", "We ship daily.", "We ship daily. We deliver to Canada and Mexico."),
        *replies(0, "b", "Abroad?", "We ship daily.", "We ship daily. We do not deliver to Canada and Mexico."),
        *replies(0, "c", "Store?", "Come by.", "Come by. Our flagship store is in the centre of Lisbon."),
        *replies(0, "d", "Store?", "Come by.", "Come by. Our flagship store is in the centre of Madrid."),
        # One editor's beliefs, a fact that the assistant overlooked, and one that differs from case to case.
        *replies(0, "zzzz", "Is there a warranty?", WARRANTY.format(12), WARRANTY.format(24), "KB-3"),
        *replies(0, "abc", "How long is the warranty?", WARRANTY.format(12), source="KB-3"),
        *replies(0, "zzzz", "Any discounts?", "Not today.", "Not today. Students always get 35% off with their card."),
        *replies(
            0,
            "abc",
            "Cover?",
            "Yes, it is covered.",
            f"Yes, it is covered. {WARRANTY.format(12)}",
            "KB-3",
            WARRANTY.format(12),
        ),
        *(event for texts in arriving for event in replies(0, "abc", *texts)),
    ]


def later_weeks():
    mended, still = RETURNS.format(45, 8), (SHIPPING.format(99), SHIPPING.format(129))
    return [
        *replies(1, "abc", "Can I return it?", mended, source="KB-1"),
        *replies(1, "abc", "How do I reset it?", f"{ROUTER} {STEP}", source="KB-2"),
        *replies(1, "abcd", "多少钱免邮？", *still, text=SHIPPING.format(129)),
        *replies(2, "abc", "多少钱免邮？", SHIPPING.format(129), text=SHIPPING.format(129)),
        *replies(2, "ab", "Reset?", ROUTER, f"{ROUTER} {STEP}", "KB-2"),
    ]


def build(home, events):
    build_data(home, [event | {"event_id": f"{event['timestamp']}-{n}"} for n, event in enumerate(events)], "edits")
    return support.build(home, "patterns", "knowledge_gaps")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return build(build(make_home(tmp_path_factory.mktemp("gaps") / "home"), first_week()), later_weeks())


def test_agreed_gaps_are_ranked_by_their_edits_and_nothing_else_is_there(desk):
    columns = "kind, source, says, should_say, users, edits"
    found = query(desk, f"select {columns} from knowledge_gaps where week = '{MONDAY}' order by rank")
    assert [tuple(row.values()) for row in found] == [
        ("outdated", "KB-1", RETURNS.format(30, 5), RETURNS.format(45, 8), 8, 8),
        ("missing", "KB-2", None, STEP, 6, 6),
        ("missing", None, None, DEADLINE, 5, 5),
        ("outdated", SHIPPING.format(99), SHIPPING.format(99), SHIPPING.format(129), 4, 4),
        ("outdated", "system_prompt", HOURS.format(6), HOURS.format(8), 3, 3),
        ("missing", None, None, "我们支持换货。", 3, 3),
    ]


def test_a_gap_closes_once_its_source_has_changed_and_the_edits_have_stopped_and_can_open_again(desk):
    text = "select any_value(should_say) as fact, list(status order by week) from knowledge_gaps group by gap_id"
    assert dict(tuple(row.values()) for row in query(desk, text)) == {
        RETURNS.format(45, 8): ["open", "closed", "closed"],
        STEP: ["open", "closed", "open"],
        SHIPPING.format(129): ["open", "open", "closed"],
        "我们支持换货。": ["open", "open", "open"],
        DEADLINE: ["open", "open", "open"],
        HOURS.format(8): ["open", "open", "open"],
    }


def test_each_opening_alerts_once_however_often_the_week_is_built(desk):
    said = [alert.message for alert in alerts_of(desk).after(0)]
    assert (len(said), sum(STEP in message for message in said)) == (7, 2)
    assert said[5].startswith("1 more knowledge gap opened")
    assert said[0].startswith(f"KB-1 is out of date (8 editors, 8 edits). It says “{RETURNS.format(30, 5)}”")


def test_the_command_and_the_report_list_them(desk, tmp_path):
    printed = cli("gaps", "--week", MONDAY + WEEK, home=desk)
    assert ("but editors still make the fix" in printed, "KB-1 is out of date  [closed]" in printed) == (True, True)
    assert [len(json.loads(cli("gaps", "--json", *more, home=desk))) for more in ([], ["--all"])] == [5, 6]
    support.build(desk, "topics", "release_savings", weeks=[MONDAY])
    cli("report", "--output", tmp_path / "a.html", home=desk)
    assert "within <ins>45</ins> days" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_forgotten_persons_words_leave_the_gaps_and_their_alerts(home):
    theirs = replies(0, "xyaaa", "Reset the zanzibarquux?", ROUTER, f"{ROUTER} {STEP}")[2:]
    theirs = [
        event | {"session_id": f"s{n}", "original": f"{n + 1}. {ROUTER}", "edited": f"{n + 1}. {ROUTER} {STEP}"}
        for n, event in enumerate(theirs)
    ]
    build(home, [*replies(0, "bc", "Reset?", ROUTER, f"{ROUTER} {STEP}"), *theirs])

    def quoted():
        return ["zanzibarquux" in str(rows) for rows in (query(home, "from knowledge_gaps"), alerts_of(home).after(0))]

    assert quoted() == [True, False]
    cli("forget", "a", "--yes", home=home)
    assert quoted() == [False, False]
    assert query(support.build(home, "patterns", "knowledge_gaps"), "from knowledge_gaps") == []
