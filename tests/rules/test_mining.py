"""Simulated editors with one habit each time. The fixes are tried on replies that the miner hasn't seen."""

import random
import re

import pytest
from support import build_rules, edit, make_home, numbered

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.rules import store

ITEMS = ["lamp", "kettle", "jacket", "chair", "blender", "tent", "watch", "printer", "sofa"]
ITEMS_ZH = ["台灯", "水壶", "夹克", "椅子", "帐篷", "手表", "沙发"]
ASIDES = ["red", "boxed", "new", "spare", "large", "small", "used", "gift", "rare", "blue", "last", "heavy"]
PLAIN = ["The {} is in stock.", "We ship the {} today. It is insured.", "{z}有货，今天发出。", "这款{z}可以开发票。"]


def desk(templates, habit, editors=range(12), count=150, applied=0.85):
    rng, events = random.Random(0), []
    for number in range(count):
        template = rng.choice(templates if number % 5 < 2 else PLAIN)
        original = template.format(rng.choice(ITEMS), z=rng.choice(ITEMS_ZH), n=rng.randrange(10, 99))
        editor = number // 5 % 12
        sent = habit(original) if editor in editors and rng.random() < applied else original
        asked = f"Order {number}?" if original.isascii() else f"订单{number}？"
        events.append(edit(original, sent, asked, user_id=f"u{editor}"))
    return events


def swap(pattern, *news):
    rng = random.Random(1)
    return lambda text: re.sub(pattern, rng.choice(news), text)


HABITS = {
    "a word": (
        ["Your parcel has the {}.", "Two parcels hold the {}.", "We lost a parcel, and the {}."],
        swap("parcel", "package"),
        {"Sign for both parcels.": "Sign for both packages."},
        "Write “package”, not “parcel”.",
    ),
    "a value, for its own subject": (
        ["You can return the {} within 30 days.", "Returns are open for 30 days. The {} warranty lasts 30 days."],
        swap(r"30 days(?=\. The|\.$)(?<!lasts 30 days)", "14 days"),
        {"Return it in 30 days.": "Return it in 14 days.", "Delivery takes 30 days.": None},
        "“14 days”, not “30 days”",
    ),
    "a value that was only ever seen with one subject": (
        ["{z}的退货期限是30天。", "30天内都可以退货，{z}也一样。"],
        swap("30天", "14天"),
        {"退货请在30天内申请。": "退货请在14天内申请。", "保修期是30天。": None},
        "涉及“退货”",
    ),
    "a unit, whatever the number": (
        ["{z}卖{n}元。", "运费{n}元，{z}包邮。"],
        swap(r"(\d)元", r"\1块"),
        {"元旦一共1234元。": "元旦一共1234块。"},
        "请写“块”，不要写“元”",
    ),
    "a lead-in": (
        ["Please note that the {} is late.", "It is paid. Please note that we ship the {} later."],
        lambda text: re.sub(r"Please note that (\w)", lambda found: found[1].upper(), text),
        {"Please note that fees apply.": "Fees apply."},
        "Don't write “Please note that”",
    ),
    "a closing offer in varying words": (
        [f"The {{}} is sent. If you have any {rest}" for rest in ("questions, ask!", "doubts, write.", "more, call.")],
        swap(r" If you have any.*", ""),
        {"Done. If you have any other needs, say so.": "Done.", "Done. If you cancel, we refund.": None},
        "“If you have any”",
    ),
    "a stock sentence for sentences of one kind": (
        ["I regret that the {} is late. It ships today.", "I regret the wait for your {}. We have it now."],
        swap(r"I regret[^.]*\.", "Our apologies."),
        {"I regret any trouble. It is paid.": "Our apologies. It is paid."},
        "“Our apologies.”",
    ),
    "particles": (
        ["{z}有货哦。", "{z}明天到呢，请留意。", "这件是呢子的，{z}也有呢。"],
        swap("[哦呢](?=[，。])", ""),
        {"很快呢，已经退款了哦。": "很快，已经退款了。", "呢子大衣有货。": None},
        "语气词",
    ),
    "an added sentence in varying words": (
        ["You can collect the {} today.", "Come and collect it. The {} is here."],
        swap(r"(?s)(.*collect.*)", r"\1 Bring the receipt.", *[r"\1 You'll need a receipt."] * 2),
        {"Collect it at five.": "Collect it at five. You'll need a receipt.", "It is sent.": None},
        "“collect”",
    ),
    "a closing clause in varying words": (
        [f"{{z}}现在有货，明天就能送到，您可以{one}{other}。" for one in "买租借换看拿挑订" for other in ITEMS_ZH],
        swap("，您可以.*(?=。)", ""),
        {"已经退款，您可以查一下账户。": "已经退款。"},
        "以“您可以”开头的分句",
    ),
    "emoji, though none is common": (
        [f"The {{}} is sent {chr(code)}" for code in range(0x1F600, 0x1F628)],
        swap(r" \W$", ""),
        {"Well done 🎉": "Well done"},
        "emoji",
    ),
    "bold": (["The **{}** is sent.", "**Price:** {n}"], swap(r"\*\*", ""), {"**Yes**, now.": "Yes, now."}, "bold"),
    "list marks": (
        ["Steps:\n1. Pack the {}\n2. Post it"],
        swap(r"(?m)^\d\.", "•"),
        {"1. A\n2. B\n3. C": "• A\n• B\n• C"},
        "a bullet (“•”)",
    ),
    "a mark": (["The {} is sent!", "Yes! Enjoy the {}."], swap("!", "."), {"Done!": "Done."}, "exclamation"),
    "a sentence split in two": (
        ["The {} is sent; it is late.", "We have the {}; you pay later."],
        lambda text: re.sub(r"; (\w)", lambda found: f". {found[1].upper()}", text),
        {"Paid; thanks.": "Paid. Thanks."},
        "semicolon",
    ),
    "asides": (
        [f"The {{}} ({aside}) is sent." for aside in ASIDES],
        swap(r" \(.*?\)", ""),
        {"Come early (at six).": "Come early."},
        "brackets",
    ),
}


PARCELS, REWORD = HABITS["a word"][:2]
OFFER, CUT = HABITS["a closing offer in varying words"][:2]
SIGNATURE = "\n\nKind regards,\nThe customer care team of Example Outdoor Goods"
NO_FIX = {
    "one editor's": desk(PARCELS, REWORD, range(1)),
    "a third of the editors'": desk(PARCELS, REWORD, range(4)),
    "two editors', though nobody else saw such a reply": [
        event
        for event in desk(PARCELS, REWORD)
        if event["user_id"] in ("u0", "u1") or "parcel" not in event["original"]
    ],
    "one customer's": [event | {"session_id": "one"} for event in desk(PARCELS, REWORD)],
    "accepted as often as not": desk(PARCELS, REWORD, applied=0.4),
    "died out": desk(PARCELS, REWORD, applied=1)[:110] + desk(PARCELS, REWORD, editors=())[110:],
}
DESKS = {name: desk(*habit[:2]) for name, habit in HABITS.items()} | NO_FIX
DESKS["signed"] = [event | {"edited": event["edited"] + SIGNATURE} for event in desk(OFFER, CUT)]


@pytest.fixture(scope="module")
def drafts(tmp_path_factory):
    """Each desk has an agent of its own."""
    events = [event | {"agent_id": f"a{n}"} for n, own in enumerate(DESKS.values()) for event in own]
    rules = store.read(build_rules(make_home(tmp_path_factory.mktemp("fixes") / "home"), numbered(events)).decisions)
    return {name: [rule for rule in rules if rule.agent_id == f"a{n}"] for n, name in enumerate(DESKS)}


def fixed(rules, reply):
    return Fixer([("r", fix) for rule in rules for fix in rule.fixes], "").whole(reply).text


@pytest.mark.parametrize("name", HABITS)
def test_each_kind_of_habit_gets_a_fix_and_is_put_in_words(drafts, name):
    *_, unseen, said = HABITS[name]
    assert {reply: fixed(drafts[name], reply) for reply in unseen} == {r: new or r for r, new in unseen.items()}
    assert said in " ".join(rule.text for rule in drafts[name])
    assert all(3 * rule.backtest.agreed >= 2 * rule.backtest.fired > 0 for rule in drafts[name])


@pytest.mark.parametrize("name", NO_FIX)
def test_what_is_not_the_desk_s_way_is_no_fix(drafts, name):
    assert [fix for rule in drafts[name] for fix in rule.fixes] == []


def test_a_signature_is_not_added_and_hides_no_cut(drafts):
    assert [fix.op for rule in drafts["signed"] for fix in rule.fixes] == ["cut"]
