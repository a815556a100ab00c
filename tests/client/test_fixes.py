import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from servers import free_port

from feedback_pipeline.client import Client, Release, ReleaseFile, Releases
from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.client.sentences import split
from feedback_pipeline.contract import release as contract
from feedback_pipeline.contract.fix import Add, Cut, Format, ListMarks, Replace

RETURNS = Replace(old=["30 days"], new="14 days", about=["return"])
RETURNS_ZH = Replace(old=["30天"], new="14天", about=["退货"])
OFFER = Cut(has=["let me know"], where="last_sentence")
BRING = Add(text="Bring your receipt.", when=["collect"], where="after_sentence")
CASES = [
    (Replace(old=["parcel"], new="order"), "Parcel: a parcel, not parcelled.", "Order: an order, not parcelled."),
    (Replace(old=["parcel"], new="box top", plurals=True), "Two parcels.", "Two box tops."),
    (Replace(old=["can"], new="may"), "You can, or you can't.", "You may, or you can't."),
    (Replace(old=["ID"], new="member ID"), "Your ID is a member ID.", "Your member ID is a member ID."),
    (Replace(old=["你"], new="您", unless_in=["迷你"]), "你要迷你款吗？", "您要迷你款吗？"),
    (Replace(old=["哈", "啦"], new="", where="clause_end"), "好啦，去哈尔滨哈。", "好，去哈尔滨。"),
    (Replace(old=["please note that"], new=""), "Hi. Please note that it is late.", "Hi. It is late."),
    (Replace(old=["sadly"], new="", where="sentence_start"), "Sadly, it is sadly gone.", "It is sadly gone."),
    (Replace(old=["really"], new=""), "A really old one, really.", "An old one."),
    (Replace(old=["; "], new=". "), "It is sent; it is late.", "It is sent. It is late."),
    (Replace(old=[","], new="，"), "共1,200元,含税。", "共1,200元，含税。"),
    (Replace(old=["${1}"], new="{1} USD"), "Pay $1,200.50 or $3.", "Pay 1,200.50 USD or 3 USD."),
    (Replace(old=["。"], new="", where="reply_end"), "好。再见。", "好。再见"),
    (RETURNS, "Returns take 30 days and repairs 30 days.", "Returns take 14 days and repairs 30 days."),
    (RETURNS, "If you return it, you have 30 days.", "If you return it, you have 14 days."),
    (RETURNS, "Returns take 130 days, 1.30 days or 20-30 days.", None),
    (RETURNS, "Your return flight must be within 30 days.", None),
    (Replace(old=["亲"], new="您"), "亲，请亲自交给父亲。", "您，请亲自交给父亲。"),
    (Replace(old=["line"], new="queue"), "Go on-line, or join the line.", "Go on-line, or join the queue."),
    (Replace(old=["march"], new="walk"), "March on 2 March.", "Walk on 2 March."),
    (Replace(old=["plain"], new="honest"), "It is a plain answer.", "It is an honest answer."),
    (Replace(old=["old"], new="used"), "It is an old lamp.", "It is a used lamp."),
    (Cut(starts=["bitte"]), "Fertig. Bitte kommen Sie am 9. Mai zu uns.", None),
    (Format(style="no_bold"), "户名是陈**，收件人是赵**。", None),
    (RETURNS, "Returns take 20 to 30 days.", None),
    (RETURNS_ZH, "30天内可退货，保修期是30天。", "14天内可退货，保修期是30天。"),
    (OFFER, "Let me know the size. It is sent.\n\nJust let me know!\n", "Let me know the size. It is sent.\n"),
    (OFFER, "Just let me know!", None),
    (OFFER, "Sent. Let me know at https://a.example/help.", None),
    (Cut(starts=["thanks"]), "Thanks, Dr. Li!\n\nIt is sent. Thanks again. Bye.", "It is sent. Bye."),
    (Cut(part="clause", has=["评分"]), "它在东城，评分是4.5分。", "它在东城。"),
    (Cut(part="clause", starts=["您看"], where="last_clause"), "您看，它在东城，您看行吗？", "您看，它在东城。"),
    (Cut(starts=["I regret"], instead="Sorry."), "I regret it. It is late. I regret that.", "Sorry. It is late."),
    (Replace(old=["pass"], new="card", exact_case=True), "Your pass. Type: Pass", "Your card. Type: Pass"),
    (Cut(part="brackets", starts=["e.g"]), "A code (e.g. A1) (six long).", "A code (six long)."),
    (BRING, "You can collect it. We close at 5.", "You can collect it. Bring your receipt. We close at 5."),
    (BRING, "You can collect it. Please bring the receipt.", None),
    (Add(text="您好！", where="reply_start"), "已发货。", "您好！已发货。"),
    (ListMarks(old="numbers", new="•"), "Do:\n1. This\n   - so\n2. That", "Do:\n• This\n   - so\n• That"),
    (ListMarks(old="bullets", new="1."), "- a\n  more\n- b\n\nThen:\n- c", "1. a\n  more\n2. b\n\nThen:\n1. c"),
    (Format(style="no_bold"), "**Done. Paid:** 2 ** 3, card ****1234", "Done. Paid: 2 ** 3, card ****1234"),
    (Format(style="no_italics"), "It is *not* 2*3*4.", "It is not 2*3*4."),
    (Format(style="no_headings"), "## Steps\nOrder #1", "Steps\nOrder #1"),
    (Format(style="no_emoji"), "Sent 📦 today! 😀", "Sent today!"),
    (Format(style="no_blank_lines"), "A.\n\nB.\n```\nx\n\ny\n```", "A.\nB.\n```\nx\n\ny\n```"),
    (Format(style="full_width_punctuation"), "评分4.5, 很好.", "评分4.5，很好。"),
    (Format(style="space_around_latin"), "用App付30元", "用 App 付 30 元"),
    (Format(style="no_space_around_latin"), "用 App 付", "用App付"),
]  # fmt: skip
EVERY_FIX = [(f"r{number}", fix) for number, (fix, _, _) in enumerate(CASES)]


def fixed(fixes, reply, request=""):
    return Fixer([("r1", fix) for fix in fixes], request).whole(reply)


@pytest.mark.parametrize(("fix", "reply", "wanted"), CASES)
def test_each_operation(fix, reply, wanted):
    result = fixed([fix], reply)
    assert (result.text, result.rule_ids) == ((wanted, ("r1",)) if wanted else (reply, ()))


def test_the_request_says_what_a_value_is_about_only_where_the_reply_does_not():
    assert fixed([RETURNS], "You have 30 days.", "Can I return it?") == "You have 14 days."
    assert fixed([RETURNS], "You have 30 days.", "How long is the warranty?") == "You have 30 days."
    assert fixed([RETURNS], "The warranty is 30 days.", "Can I return it?") == "The warranty is 30 days."
    assert fixed([RETURNS_ZH], "您有30天。", "能退货吗？") == "您有14天。"


@pytest.mark.parametrize(
    "kept",
    [
        "Run `send parcel!` now.",
        "```sh\n1. parcel! **x**\n\nparcel\n```",
        "~~~\nparcel\n~~~",
        "Run: ```\nparcel\n```",
        "Run:\n\n    parcel!",
        "See [the parcel!](https://a.example/parcel_(1)) or https://a.example/parcel?parcel=1.",
        "Write to parcel@a.example, or open a.example/parcel, parcel.pdf or /srv/parcel/new.",
        'See <a href="/parcel">parcel</a>.',
        '{"name": "track", "arguments": {"kind": "parcel"}}',
        '[\n{\n"a": "} parcel!",\n"b": "parcel"}\n]',
        '<tool_call>\n{"kind": 1}\nparcel\n</tool_call>',
        'Calling track(kind="parcel") with {"a": {"b": "parcel"}}.',
    ],
)
def test_code_links_and_tool_calls_are_left_alone(kept):
    fixes = [Replace(old=["parcel"], new="box"), Replace(old=["!"], new="."), Format(style="no_bold")]
    fixes.append(ListMarks(old="numbers", new="-"))
    assert fixed(fixes, f"{kept}\n\nYour parcel!") == f"{kept}\n\nYour box."


def test_nothing_is_added_to_a_reply_that_is_a_tool_call():
    assert fixed([Add(text="Goodbye.")], '{"name": "track"}') == '{"name": "track"}'


BITS = [
    *(reply for _, reply, _ in CASES),
    *" \n\n\t.!。`*{}[]()<>\ufffc\r",
    "```",
    "\n- ",
    "\n1. ",
    "<think>",
    "    ",
    "f(a=",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(BITS), max_size=10).map("".join), st.integers(1, 9))
def test_a_stream_ends_as_the_whole_reply_would(reply, size):
    sentences, ending = split(reply)
    assert "".join(map(str, sentences)) + ending == reply
    whole, fixer = Fixer(EVERY_FIX, "").whole(reply), Fixer(EVERY_FIX, "")
    assert "".join(fixer.feed(reply[at : at + size]) for at in range(0, len(reply), size)) + fixer.close() == whole


def test_a_stream_is_one_sentence_behind():
    fixer = Fixer([("r1", RETURNS), ("r2", OFFER)], "")
    pieces = ["Returns take 30 ", "days. ", "Let me", " know."]
    assert [*map(fixer.feed, pieces), fixer.close()] == ["", "", "Returns take 14 days.", "", ""]
    assert Fixer([], "").feed("Ret") == "Ret"


@pytest.mark.parametrize("fields", [{"old": [" "]}, {"old": ["a"], "new": "{1}"}, {"old": ["a\nb"]}, {"regex": "a+"}])
def test_a_fix_that_makes_no_sense_is_refused(fields):
    with pytest.raises(ValidationError):
        Replace(**{"old": ["a"], "new": "b"} | fields)


def test_phrases_are_literal():
    assert fixed([Replace(old=["a.+"], new=r"\1")], "abc a.+ x") == r"abc \1 x"


@pytest.fixture
def release_file(tmp_path):
    """Everyone is in the test of a fix, beside a live rule."""
    live = Release(release_id="old", rules=[contract.Rule(rule_id="r1", text="Be brief.")])
    rule = contract.Rule(rule_id="r2", text="Say 14 days.", fixes=[RETURNS], in_prompt=False)
    candidate = Release(release_id="new", rules=[*live.rules, rule])
    shares = {"candidate_share": 1, "control_share": 0}
    test = contract.Test(experiment="x", stage="trial", salt="s", unit="user", candidate=candidate, **shares)
    (tmp_path / "a.json").write_text(ReleaseFile(agent_id="a", live=live, test=test).model_dump_json())
    return tmp_path / "a.json"


@pytest.mark.parametrize("kind", ["plain", "stream", "async stream"])
def test_the_reply_as_shown_is_the_fixed_one(release_file, tmp_path, kind):
    client = Client(f"http://127.0.0.1:{free_port()}", "a", releases=release_file, spool=tmp_path / "spool")
    reply = "Returns take 30 days. Bye."

    async def pieces():
        for piece in (None, *reply):
            yield piece

    async def joined(stream):
        return "".join([piece async for piece in stream])

    @client.capture
    def answer(request, user_id):
        assert "14" not in client.inject(request, "Base.")
        if kind == "plain":
            return client.fix(request, reply)
        return client.fix_stream(request, iter(reply) if kind == "stream" else pieces())

    result = answer("Hi", "u1")
    shown = asyncio.run(joined(result)) if kind == "async stream" else "".join(result)
    client.close()
    [event] = [json.loads(line) for file in tmp_path.glob("spool/*.jsonl") for line in file.read_text().splitlines()]
    assert shown == event["original"] == "Returns take 14 days. Bye."
    assert (event["rule_ids"], event["arm"]) == (["r1", "r2"], "candidate")
    assert kind != "plain" or result.message_id == event["message_id"]


def test_only_the_users_own_release_fixes(release_file):
    releases, reply = Releases(release_file), "Returns take 30 days."
    assert releases.fix("Hi", reply).rule_ids == ()
    assert releases.fix([{"no": "role"}], reply, releases.assign("u1")).rule_ids == ("r2",)
    assert releases.fix("Hi", None, releases.assign("u1")) is None
