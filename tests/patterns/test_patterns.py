import itertools
from dataclasses import replace

import pytest
from support import at, build, build_rules, edit, make_home, numbered, query, with_settings

from feedback_pipeline.errors import UserError
from feedback_pipeline.patterns.trend import Tally, trend
from feedback_pipeline.rules import review, store
from feedback_pipeline.schemas import SPLITS
from feedback_pipeline.sql.records import PatternId

TOPICS = [
    ("How do I reset the router?", "Hold the power button down."),
    ("Is the tent in stock?", "The tent is at our main store."),
    ("Where is my invoice?", "It is in your account."),
    ("相机怎么清洁？", "用干布擦拭即可。"),
    ("能租音箱吗？", "可以按周租用。"),
    ("平板有保修吗？", "购买后即有保修。"),
]
ITEMS = ["lamp", "kettle", "jacket", "chair", "blender", "tent"]
ENGLISH = [*TOPICS[:3], *((f"Is the {item} sent?", f"The {item} left today.") for item in ITEMS[:3])]
SORRY = [edit(f"Sorry for the trouble. {a}", a, q) for q, a in ENGLISH]
BOLD = [edit(f"**{a}**", a, q) for q, a in TOPICS]


def in_week(week, events, replies=0):
    events = [*events, *({"feedback_type": "shown"} for _ in range(replies))]
    return [
        e | {"event_id": f"{week}-{n}", "timestamp": at(168 * week + n / 10)} for n, e in enumerate(numbered(events))
    ]


def groups(home, week=0):
    text = f"select list(event_id order by timestamp) as ids from edits where event_id like '{week}-%'"
    return sorted(row["ids"] for row in query(home, f"{text} and pattern_id is not null group by pattern_id"))


def test_one_mistake_on_many_topics_is_one_pattern_and_two_on_one_topic_are_two(home):
    build_rules(home, in_week(0, SORRY + BOLD))
    assert groups(home) == [[f"0-{n}" for n in range(6)], [f"0-{n}" for n in range(6, 12)]]


def test_a_pattern_needs_five_records_from_three_users_and_strays_wait(home):
    two_users = [event | {"user_id": f"v{n % 2}"} for n, event in enumerate(SORRY)]
    build_rules(home, in_week(0, BOLD[:4] + two_users))
    assert query(home, "from patterns") == []
    build_rules(home, in_week(1, BOLD[4:]))
    assert query(home, "select name, size, status from patterns") == [{"name": "Uses bold", "size": 6, "status": "new"}]


def test_an_id_stays_while_its_pattern_fades_and_comes_back(home):
    weeks = [BOLD, SORRY, SORRY[:1], [e | {"user_id": f"w{n}"} for n, e in enumerate(BOLD * 2)]]
    build_rules(home, itertools.chain(*(in_week(n, events, 30) for n, events in enumerate(weeks))))
    found = query(home, "select pattern_id, list(status order by week) as trend from patterns group by all order by 1")
    assert found[0] == {"pattern_id": "p1", "trend": ["new", "fading", "gone", "back_again"]}
    assert [row["pattern_id"] for row in found] == ["p1", "p2"]


@pytest.mark.parametrize(
    ("now", "expected"), [((90, 1000), "growing"), ((55, 1000), "steady"), ((7, 140), "steady"), ((9, 1000), "fading")]
)
def test_a_trend_compares_rates_so_an_unfinished_week_is_not_fading(now, expected):
    assert trend([Tally(50, 1000)], Tally(*now), 5) == expected


def test_a_week_that_has_just_begun_changes_no_trend(home):
    build_rules(home, in_week(0, BOLD, 30) + in_week(1, [], 3))
    assert [row["status"] for row in query(home, "from patterns order by week")] == ["new", "steady"]


def test_repeats_within_a_conversation_are_less_evidence_of_a_trend():
    assert [trend([Tally(40, 200)], Tally(20, 200), 5, bunching=n) for n in (1, 4)] == ["fading", "steady"]


def test_each_team_change_of_an_edit_has_its_own_pattern_and_a_signature_has_none(home):
    shown, sent = (
        "The {} is at the **main** depot for 30 days.",
        "The {} is at the main locker for 14 days.\n\nBest,\n{}",
    )
    names = ["Ann", "Raj", "Tom", "Eva", "Ian", "Zoe"]
    build_rules(
        home, numbered([edit(shown.format(i), sent.format(i, n), i) for i, n in zip(ITEMS, names, strict=True)])
    )
    found = query(home, "select owner, count(*) n, min(removed) removed from changes group by owner, pattern_id")
    assert sorted(tuple(row.values()) for row in found) == [
        ("personal", 6, ""),
        *(("team", 6, removed) for removed in ("**", "30", "depot")),
    ]
    assert len(query(home, "from changes where pattern_id is null")) == 6
    assert query(home, "select count(*) n, sum(is_main::int) main from pattern_members") == [{"n": 18, "main": 6}]


def test_a_change_waits_for_others_though_its_edit_is_in_a_pattern(home):
    both = [edit(f"The **{item}** is at the depot.", f"The {item} is at the locker.", item) for item in ITEMS]
    build_rules(home, in_week(0, BOLD + both[:3]) + in_week(1, both[3:]))
    assert query(home, "select size, rate from patterns where name like '%depot%'") == [{"size": 6, "rate": 1}]
    assert query(home, "from changes where pattern_id is null") == []


def test_a_pattern_without_a_draft_says_why(tmp_path):
    home = make_home(tmp_path / "home", rules={"max_drafts": 0})
    calls = "1380013800{} is the number to call about it. "  # which is masked, so no draft may quote it
    padded = [edit(f"{calls.format(n)}The {i} is sent.", f"The {i} is sent.", i) for n, i in enumerate(ITEMS)]
    build_rules(home, numbered(BOLD + padded))
    reasons = "select why_no_draft from patterns order by name"
    moved, bold = (row["why_no_draft"] for row in query(home, reasons))
    assert ("rules.drafter" in moved or "rules add" in moved, "rules.max_drafts" in bold) == (True, True)
    build_rules(with_settings(home, rules={"max_drafts": 10}))
    assert [row["why_no_draft"] for row in query(home, reasons)] == [moved, None]


def test_an_untouched_draft_learns_from_later_weeks(home):
    def renamed(place):
        return [edit(f"The {item} is at the depot.", f"The {item} is at the {place}.", item) for item in ITEMS]

    build_rules(home, in_week(0, renamed("locker")))
    seen = store.get(home.decisions, "r1").revision
    build_rules(home, in_week(1, renamed("collection point")))
    with pytest.raises(UserError, match="A run has redrafted r1"):
        review.require_seen(store.get(home.decisions, "r1"), seen)
    [rule] = query(home, "from rules where status = 'draft'")
    assert (rule["rule_id"], "“locker” or “collection point”" in rule["text"]) == ("r1", True)


def test_a_draft_is_withdrawn_when_its_change_turns_out_to_be_a_quirk_of_a_few(home):
    shown = "We will assist you with the {}."
    quirks = [edit(shown.format(i), shown.format(i).replace("assist", "help"), i) for i in ITEMS]
    build_rules(home, in_week(0, [event | {"user_id": f"q{n % 3}"} for n, event in enumerate(quirks)]))
    assert query(home, "select status from rules") == [{"status": "draft"}]
    build_rules(home, in_week(1, [edit(shown.format(i), shown.format(i), f"{i} {n}") for i in ITEMS for n in "abc"]))
    assert query(home, "select distinct owner, pattern_id from changes") == [{"owner": "personal", "pattern_id": None}]
    assert query(home, "select status from rules") == [{"status": "retired"}]


def test_a_pattern_keeps_its_id_where_it_is_known_by_its_edits_alone(home):
    build_rules(home, in_week(0, BOLD + SORRY))
    before = query(home, "select pattern_id, name from patterns order by 1")
    home.decisions.save(*(replace(row, key="an earlier one") for row in home.decisions.read(PatternId)))
    build_rules(home, [event | {"event_id": "late"} for event in in_week(0, [], 1)])
    assert (query(home, "select pattern_id, name from patterns order by 1"), len(before)) == (before, 2)


def test_a_full_stop_is_found_beside_whatever_else_was_changed(home):
    texts = [("他去了学校", "她去了学校"), ("天气很好", "天气不错"), ("会议结束", "会议结束"), ("我们赢了", "我们获胜")]
    texts += [("河水很深", "河水很深"), ("价格上涨", "物价上涨")]
    build_rules(home, numbered([edit(f"{old}.", f"{new}。", f"Translate {n}") for n, (old, new) in enumerate(texts)]))
    assert query(home, "select text from rules") == [{"text": "标点一律用全角（，。；：！？），不要用半角（,.;:!?）。"}]


def call(name):
    return {"tool_name": name, "parameters": {"order": "A1"}}


TOOLS = {"original_tool_calls": [call("find"), call("track")], "corrected_tool_calls": [call("find"), call("cancel")]}
CAUSES = {
    "tool_use": lambda n: {"context": f"Cancel A1, item {n}."} | TOOLS,
    "retrieval": lambda n: edit("Shipping is $5.", "Shipping is $5. It is free on orders over $50.", f"Fee for {n}?"),
    "misread_context": lambda n: edit(
        "It comes on Friday.", "It comes on Monday.", f"When {n}?", retrieved="Due: Monday."
    ),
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
    build(home, "splits")
    splits = home.tables.file(SPLITS, home.events.weeks()[0])
    rewrites = query(home, f"select chosen from '{splits}' where kind = 'prompt_rewrite' and split = 'train'")
    assert rewrites == [{"chosen": "Returns take 14 days."}] * (cause == "system_prompt")
