import itertools

import pytest
from support import at, build_rules, edit, numbered, query

from feedback_pipeline.datasets.stages import split_week
from feedback_pipeline.patterns.trend import Tally, trend

TOPICS = [
    ("How do I reset the router?", "Hold the power button down."),
    ("Is the tent in stock?", "The tent is at our main store."),
    ("Where is my invoice?", "It is in your account."),
    ("相机怎么清洁？", "用干布擦拭即可。"),
    ("能租音箱吗？", "可以按周租用。"),
    ("平板有保修吗？", "购买后即有保修。"),
]
SORRY = [edit(f"{'Sorry for the trouble. ' if a.isascii() else '很抱歉给您添麻烦了。'}{a}", a, q) for q, a in TOPICS]
EMOJI = [edit(f"{a}😊", a, q) for q, a in TOPICS]


def in_week(week, events, replies=0):
    events = [*events, *({"feedback_type": "shown"} for _ in range(replies))]
    return [
        e | {"event_id": f"{week}-{n}", "timestamp": at(168 * week + n / 10)} for n, e in enumerate(numbered(events))
    ]


def groups(home, week=0):
    text = f"select list(event_id order by timestamp) as ids from edits where event_id like '{week}-%'"
    return sorted(row["ids"] for row in query(home, f"{text} and pattern_id is not null group by pattern_id"))


def test_one_mistake_on_many_topics_is_one_pattern_and_two_on_one_topic_are_two(home):
    build_rules(home, in_week(0, SORRY + EMOJI))
    assert groups(home) == [[f"0-{n}" for n in range(6)], [f"0-{n}" for n in range(6, 12)]]


def test_a_pattern_needs_five_records_from_three_users_and_strays_wait(home):
    two_users = [event | {"user_id": f"v{n % 2}"} for n, event in enumerate(SORRY)]
    build_rules(home, in_week(0, EMOJI[:4] + two_users))
    assert query(home, "from patterns") == []
    build_rules(home, in_week(1, EMOJI[4:]))
    assert query(home, "select name, size, status from patterns") == [
        {"name": "Uses emoji", "size": 6, "status": "new"}
    ]


def test_an_id_stays_while_its_pattern_fades_and_comes_back(home):
    weeks = [EMOJI, SORRY, SORRY[:1], [e | {"user_id": f"w{n}"} for n, e in enumerate(EMOJI * 2)]]
    build_rules(home, itertools.chain(*(in_week(n, events, 30) for n, events in enumerate(weeks))))
    found = query(home, "select pattern_id, list(status order by week) as trend from patterns group by all order by 1")
    assert found[0] == {"pattern_id": "p1", "trend": ["new", "fading", "gone", "back_again"]}
    assert [row["pattern_id"] for row in found] == ["p1", "p2"]


@pytest.mark.parametrize(
    ("now", "expected"), [((90, 1000), "growing"), ((55, 1000), "steady"), ((7, 140), "steady"), ((9, 1000), "fading")]
)
def test_a_trend_compares_rates_so_an_unfinished_week_is_not_fading(now, expected):
    assert trend([Tally(50, 1000)], Tally(*now), 5) == expected


def test_a_full_stop_is_found_beside_whatever_else_was_changed(home):
    texts = [("他去了学校", "她去了学校"), ("天气很好", "天气不错"), ("会议结束", "会议结束"), ("我们赢了", "我们获胜")]
    texts += [("河水很深", "河水很深"), ("价格上涨", "物价上涨")]
    build_rules(home, numbered([edit(f"{old}.", f"{new}。", f"Translate {n}") for n, (old, new) in enumerate(texts)]))
    assert query(home, "select text from rules") == [{"text": "In Chinese text, write “。”, not “.”."}]


def call(name):
    return {"tool_name": name, "parameters": {"order": "A1"}}


TOOLS = {"original_tool_calls": [call("find"), call("track")], "corrected_tool_calls": [call("find"), call("cancel")]}
CAUSES = {
    "tool_use": lambda n: {"context": f"Cancel A1, item {n}."} | TOOLS,
    "retrieval": lambda n: edit("Shipping is $5.", "Shipping is $5. It is free on orders over $50.", f"Fee for {n}?"),
    "misread_context": lambda n: edit(
        "It comes on Friday.", "It comes on Monday.", f"When {n}?", retrieved="Due: Monday."
    ),
    "reasoning": lambda n: edit("That makes 61 in all.", "That makes 63 in all.", f"Box {n}: what is 7 times 9?"),
    "system_prompt": lambda n: edit(
        "You have 30 days.",
        "You have 14 days.",
        [{"role": "system", "content": "Returns take 30 days."}, {"role": "user", "content": f"Return item {n}?"}],
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_likely_cause_is_named(home, cause):
    build_rules(home, numbered([CAUSES[cause](letter) for letter in "abcdefgh"]))
    [pattern] = query(home, "from patterns")
    assert (pattern["cause"], pattern["tool_step"]) == (cause, "step 2: track" if cause == "tool_use" else None)
    split_week(home, home.weeks()[0])
    splits = home.table_file("splits", home.weeks()[0])
    rewrites = query(home, f"select chosen from '{splits}' where kind = 'prompt_rewrite'")
    assert rewrites == [{"chosen": "Returns take 14 days."}] * (cause == "system_prompt")
