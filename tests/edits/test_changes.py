import random

import pytest
from support import edit, label

from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.changes import applied
from feedback_pipeline.edits.context import Context
from feedback_pipeline.edits.cutting.split import changes_of
from feedback_pipeline.text.scripts import without_spaces

REPLY = "Your boiler service is booked. The visit takes 45 minutes, and someone must be at home."
FIXED = REPLY.replace("45", "90")
ASKED = "Is the boiler service booked, and how long does the visit take?"
REPLY_ZH = "您的洗衣机维修已经预约成功。上门检修大约需要45分钟，请留人在家。"


def owners(row):
    return {change["owner"] for change in row["changes"]}


def test_each_change_of_a_real_edit_has_its_own_label():
    original = "Hello,\n\nWe can resend the lamp! It takes 5 to 7 days.\n\n1. Pack it\n2. Post it\n\nRegards,\nThe Shop"
    sent = (
        "Hi Odile,\n\nWe can resend the lamp. It takes 3 to 5 days. Send us a photo of the damage first."
        "\n\n- Pack it\n- Post it\n\nRegards,\nWren"
    )
    [row] = label(edit(original, sent, retrieved="Customers first send a photo of the damage."))
    assert [(c["removed"], c["added"], c["signal"] or c["owner"]) for c in row["changes"]] == [
        ("Hello", "Hi", "personal"),
        ("", "[NAME_1]", "personal"),
        ("!", ".", "soft_preference"),
        ("5 to 7", "3 to 5", "hard_error"),
        ("", "Send us a photo of the damage first.", "coverage_gap"),
        ("1.", "-", "soft_preference"),
        ("The Shop", "[NAME_2]", "personal"),
    ]
    for change in row["changes"]:
        assert original[change["original_start"] : change["original_end"]] == change["removed"]
        assert row["edited"][change["edited_start"] : change["edited_end"]] == change["added"]
    assert row["target"] == sent.replace("Hi Odile", "Hello").replace("Wren", "The Shop")
    assert (row["signal"], row["team_changes"]) == ("hard_error", 4)
    assert row["edit_types"] == ["factual_correction", "elaboration", "style", "personal_preference"]


SENDERS = {
    "thread": lambda text: f"{text}\n\nOn 3 Mar 2026, at 10:02, Ivo Brandt <ivo@example.org> wrote:\n\n> {ASKED}",
    "outlook": lambda text: f"{text}\n\n________________\nFrom: Ivo Brandt\nSent: 3 March 2026\nSubject: Boiler\n\nHi",
    "qq": lambda text: f"{text}\n\n------------------ 原始邮件 ------------------\n发件人: 郭先生\n主题: 维修",
    "netease": lambda text: f"{text}\n\n在 2026-03-03 10:02:11，郭先生 写道：\n>什么时候上门？",
    "bare quote": lambda text: f"{text}\n\n> {ASKED}",
    "marker": lambda text: f"## Type your answer above this line ##\n\n{text}",
    "survey": lambda text: f"{text}\n\nWere you happy with our service? Tell us: https://example.org/s/81723",
    "picture": lambda text: f"{text}\n[cid:logo.png@01AB]",
    "reasoning": lambda text: text,
    "cut": lambda text: text[:-6],
}


@pytest.mark.parametrize("how", SENDERS)
def test_what_happens_on_sending_is_no_edit_and_hides_no_fix(how):
    original = "<think>Maybe 30 minutes? The rota says 45.</think>\n" * (how == "reasoning") + REPLY
    same, fixed = label(*(edit(original, SENDERS[how](text), ASKED) for text in (REPLY, FIXED)))
    assert (same["feedback_type"], same["signal"], same["reward"]) == ("accepted", None, 1)
    assert (owners(same), same["target"]) == ({"software"}, REPLY)
    assert (fixed["signal"], fixed["target"], fixed["drop_reason"]) == ("hard_error", FIXED, None)


@pytest.mark.parametrize(
    ("original", "sent"),
    [
        ('It\'s the "Home" tab.\n- Open it', "It’s the “Home” tab.\r\n• Open it"),
        ("Costs 4.50 (net) - see item_2.", "Costs 4\\.50 \\(net\\) \\- see item\\_2\\."),
        ("The café shuts at 6.", "\ufeffThe cafe\u0301 shuts\u200b at\u00a06."),
        ("共3件，已发货。", "共３件，已发货。"),
        ("Hi {{ticket.requester}}, it has shipped.", "Hi Ivo Brandt, it has shipped."),
        ("See [the rota](https://example.org/r) for times.", "See the rota (https://example.org/r) for times."),
        ("Pay at https://example.org/pay.", "Pay at https://example.org/pay?utm_source=desk&utm_medium=mail."),
        ("Pay at https://example.org/pay.", "Pay at https://safe.example.com/?url=https%3A%2F%2Fexample.org%2Fpay."),
        ("Nuts & bolts aren't included.", "Nuts&nbsp;&amp; bolts aren&#39;t included."),
        (REPLY, "La révision de la chaudière est réservée. La visite dure 45 minutes et vous devez être chez vous."),
        (REPLY, "您的锅炉保养已预约。上门需要45分钟，家里必须有人。"),
    ],
)
def test_software_teaches_nothing(original, sent):
    [row] = label(edit(original, sent))
    assert not row["team_changes"]
    assert row["target"] in (None, row["original"])
    assert row["reward"] > 0.8


def test_a_corrected_link_is_a_fix():
    [row] = label(edit("Pay at https://example.org/pay.", "Pay at https://example.org/billing."))
    assert row["signal"] == "hard_error"


@pytest.mark.parametrize(
    ("reply", "frame"),
    [
        (REPLY, "Morning Thandi,\n\n{}"),
        (REPLY, "{}\n\nStay warm,\nJoy\nHeating Desk, Alder Court\n+44 20 7946 0123"),
        (REPLY, "{} –Tobias"),
        (REPLY, "Imani, thank you for the photos. {}"),
        (REPLY, "Kwame from the heating desk here. {} 🙂"),
        (REPLY_ZH, "梁女士您好，{}"),
        (REPLY_ZH, "{}\n\n祝好\n维修部 蒋文"),
        (REPLY_ZH, "{}（客服小谭）"),
    ],
)
def test_a_greeting_or_signature_is_counted_and_never_taught(reply, frame):
    right = reply.replace("45", "90")
    alone, fixed = label(edit(reply, frame.format(reply)), edit(reply, frame.format(right)))
    assert (alone["signal"], alone["edit_types"], alone["reward"]) == (None, ["personal_preference"], 1)
    assert (owners(alone), alone["target"]) == ({"personal"}, reply)
    assert (fixed["signal"], fixed["target"]) == ("hard_error", right)


@pytest.mark.parametrize(
    ("original", "sent", "is_fix"),
    [
        ("It shuts at 16:30.", "It shuts at 4:30 pm.", False),
        ("16:30关门。", "下午四点半关门。", False),
        ("17:00关门。", "下午四点半关门。", True),
        ("It ships on 2026-05-20.", "It ships on May 20, 2026.", False),
        ("It ships on 2026-05-20.", "It ships on May 21, 2026.", True),
    ],
)
def test_a_figure_changes_only_when_its_value_does(original, sent, is_fix):
    [row] = label(edit(original, sent))
    assert (row["signal"] == "hard_error") == is_fix


def test_all_the_changes_together_give_the_sent_text():
    rng, roles = random.Random(0), classifier.load().roles
    pieces = ["We", "ship it", "today", "in 3 days", ",", ".", ". Then", "!", "\n", "\n\n", "\n1. Pack", "**"]
    pieces += ["Thanks", "Hi Ann", "可以", "退货", "。", "，", "30天"]

    def written(words):
        return "".join(word if word[0] in ",.!\n。，" or not word.isascii() else f" {word}" for word in words).strip()

    for _ in range(300):
        old = rng.choices(pieces, k=rng.randint(0, 14))
        new = [other for word in old for other in rng.choices([[word], [], rng.sample(pieces, 2)], [6, 1, 1])[0]]
        original, sent = written(old), written(new)
        changes = changes_of(original, sent, [], Context("", ""), roles)
        assert without_spaces(applied(original, changes)) == without_spaces(sent), (original, sent)
