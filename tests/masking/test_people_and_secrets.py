"""Names, addresses and secrets, with the defaults. Every value here is invented."""

import json
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import at, numbered, raw_frame, settings_of

from feedback_pipeline.contract import chat
from feedback_pipeline.masking.finds import Find
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.mask import Masker, masker_of, no_personal_details
from feedback_pipeline.masking.prepare import prepare
from feedback_pipeline.schemas import EVENTS, RAW
from feedback_pipeline.settings import Masking


def masked(*events, earlier=(), **masking):
    others = raw_frame(earlier) if earlier else RAW.empty()
    return prepare(raw_frame(numbered(events)), others.lazy(), settings_of(masking=masking), b"key").to_dicts()


def talk(*turns, system=None):
    said = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    return [{"role": "system", "content": system}] * bool(system) + said


def said(row):
    return [message["content"] for message in json.loads(row["context"])]


def asked(text):
    [row] = masked({"context": text, "original": "We will look into it for you.", "session_id": "s"})
    return chat.request_of(chat.messages_of(row["context"]))


MASKED = {
    "my name is imogen tarrant and it's broken": "my name is [NAME_1] [NAME_2] and it's broken",
    "hey its nadia kowalczyk, still no refund": "hey its [NAME_1] [NAME_2], still no refund",
    "Can Oswaldo collect it on Friday?": "Can [NAME_1] collect it on Friday?",
    "my husband curtis placed the order": "my husband [NAME_1] placed the order",
    "It leaks.\n\nRegards,\nFern Abernethy-Cole": "It leaks.\n\nRegards,\n[NAME_1] [NAME_2]-[NAME_3]",
    "我叫蒋文慧，小蒋也行": "我叫[NAME_1][NAME_2]，小[NAME_1]也行",
    "請交給鄭先生，收件人 鄭家豪": "請交給[NAME_1]先生，收件人 [NAME_1][NAME_2]",
    "昨天潘志伟跟你们说过了": "昨天[NAME_1][NAME_2]跟你们说过了",
    "Send it to 27 Alder Court, Apt 4B, Dayton, OH 45402 please": "Send it to [ADDRESS_1] please",
    "im at 905 w birch st, tulsa ok 74103": "im at [ADDRESS_1]",
    "It's Flat 2, 14 Tanner's Row, Leeds LS1 4AB.": "It's [ADDRESS_1].",
    "送到苏州市姑苏区临顿路212号4栋603，谢谢": "送到[ADDRESS_1]，谢谢",
    "地址：台北市大安區復興南路二段65巷8號3樓": "地址：[ADDRESS_1]",
    "my password is Otter#Lake9, it fails": "my password is [PASSWORD_1], it fails",
    'The password "sunflower" fails': 'The password "[PASSWORD_1]" fails',
    "SMTP_PASSWORD=kq83Lm2x": "SMTP_PASSWORD=[PASSWORD_1]",
    "I can't log in, I always use heron2291": "I can't log in, I always use [PASSWORD_1]",
    "支付密碼是580214": "支付密碼是[PASSWORD_1]",
    "The code you sent me was 904 417.": "The code you sent me was [CODE_1].",
    "PIN: 2208, 验证码771902": "PIN: [CODE_1], 验证码[CODE_2]",
    "Cookie: sid=a81kd02; lang=en": "Cookie: [KEY_1]",
    "Authorization: Basic b3R0ZXI6bGFrZTk5": "Authorization: Basic [KEY_1]",
    "It printed SG." + "a1B2c3D4e5F" * 2 + "." + "x" * 43: "It printed [KEY_1]",
    "I was born on 9 May 1984": "I was born on [BIRTH_1]",
    "我是1990年2月7日出生的": "我是[BIRTH_1]出生的",
    "passport no. K7720931, plate 8TRW204": "passport no. [ID_1], plate [ID_2]",
    "车是粤B·3K927，護照號碼E20394857": "车是[ID_1]，護照號碼[ID_2]",
    "BSB 062-114, account 10293847": "BSB [ACCOUNT_1], account [ACCOUNT_2]",
    "jo.ng (at) example (dot) org, jo.ng%40example.org, jo.ng@\u200bexample。org": "[EMAIL_1], [EMAIL_1], [EMAIL_1]",
    "张伟 13800138000，改寄 李娜收": "[NAME_1][NAME_2] [PHONE_1]，改寄 [NAME_3][NAME_4]收",
    "hi im jose, as in José Ibarra": "hi im [NAME_1], as in [NAME_1] [NAME_2]",
    "My name is May Long. Does it come in May?": "My name is [NAME_1] [NAME_2]. Does it come in May?",
    "my password is sunflower": "my password is [PASSWORD_1]",
    "My PIN is 1234. Order 1234 cost $1234.": "My PIN is [CODE_1]. Order 1234 cost $1234.",
    "call 4155550123 4155550124": "call [PHONE_1] [PHONE_2]",
    "白雪您好，寄到荷风里8-1-902": "[NAME_1][NAME_2]您好，寄到[ADDRESS_1]",
    "Hello Ji-woo, is it for Holly Farm, Mill Lane?": "Hello [NAME_1]-[NAME_2], is it for [ADDRESS_1]?",
    "I never got the code you sent to 0161 496 0123": "I never got the code you sent to [PHONE_1]",
    "ring ०७७०० ९००१२३": "ring [PHONE_1]",
}
UNTOUCHED = [
    "Will the Samsung soundbar work with Netflix in Denver?",
    "i'm sad and i'm mad, thanks man. can you mark the bill as paid",
    "Hello Support, my password is expired and the password reset doesn't work.",
    "It is 3 days down the road, with a 500 GB hard drive",
    "The licence expires on 2027-01-31. Error code 50213 came up.",
    "My birthday voucher for order 55019283 is missing",
    "高峰期用支付宝付款，白色的洗衣机和师傅说过了",
    "我知道3号发货，密码忘了怎么办",
    "hi theres a crack, hello agian, my password is incorect and my password is wrong",
    "My Jenkins job fails, and the Oliver armchair has password: ${DB_PASSWORD}",
    "客服您好，师傅你好，谢谢，高级版，周末收",
    "我老公也买了一个小米音箱",
]


@pytest.mark.parametrize(("text", "expected"), MASKED.items())
def test_details_are_masked(text, expected):
    assert asked(text) == expected


@pytest.mark.parametrize("text", UNTOUCHED)
def test_look_alikes_are_not(text):
    assert asked(text) == text


def test_a_bare_answer_is_what_the_question_asked_for():
    turns = ("it's locked", "Your full name?", "crystal nguyen", "And your PIN?", "4471", "Thanks. Your address?")
    [row] = masked({"context": talk(*turns, "88 Kingsway"), "original": "Thanks crystal, 4471 is reset."})
    assert said(row)[2::2] == ["[NAME_1] [NAME_2]", "[CODE_1]", "[ADDRESS_1]"]
    assert row["original"] == "Thanks [NAME_1], [CODE_1] is reset."


def test_a_name_that_is_found_once_goes_from_all_of_its_session_and_from_no_other():
    later = {"context": "any news? dunleavy here", "original": "Bill, the bill is paid. 雨晴的单子好了"}
    first = {"session_id": "s", "context": "This is Bill Dunleavy. 收件人蒋雨晴", "original": "Noted."}
    expected = (["any news? [NAME_1] here"], "[NAME_2], the bill is paid. [NAME_3]的单子好了")
    own, _, other = masked(later | {"session_id": "s"}, first, later | {"session_id": "t"})
    assert (said(own), own["original"]) == expected
    assert other["original"] == later["original"]
    [own] = masked(later | {"session_id": "s"}, earlier=[first | {"timestamp": at(-200)}])
    assert (said(own), own["original"]) == expected


def test_a_column_that_is_called_as_a_persons_is_needs_no_setting():
    [row] = masked({"Requester": "Tove Quist", "Plan": "Victoria", "context": "quist, again", "original": "Yes."})
    assert (said(row), json.loads(row["extra"])) == (
        ["[NAME_1], again"],
        {"Requester": "[NAME_2] [NAME_1]", "Plan": "Victoria"},
    )


def test_a_customer_who_is_called_as_a_key_is_leaves_the_json_whole():
    [row] = masked({"Requester": "Ida Content", "context": "It broke. Ida Content", "original": "Sorry."})
    assert said(row) == ["It broke. [NAME_1] [NAME_2]"]


@pytest.mark.parametrize(
    "context",
    [
        talk("Mr Halloran told Dana Whitlock that the mill at 4 Weir Lane will close.", system="Summarise the note."),
        talk("Translate into Chinese: Mr Halloran met Dana Whitlock."),
        talk("请翻译：潘志伟和郑先生见了 Dana Whitlock。"),
    ],
)
def test_the_people_that_a_task_is_about_stay(context):
    [row] = masked(
        {"context": context, "session_id": "s", "original": "Mr Holloran met you.", "edited": "Mr Halloran met you."}
    )
    assert (json.loads(row["context"]), row["edited"]) == (context, "Mr Halloran met you.")


def test_whoever_asks_for_that_task_is_still_masked():
    [row] = masked({"context": "Summarise my chat with Dana Whitlock. My name is Tove Quist.", "original": "Hi Tove."})
    assert said(row) == ["Summarise my chat with Dana Whitlock. My name is [NAME_1] [NAME_2]."]


def test_a_public_places_address_stays_and_a_customers_does_not():
    place, home = masked(
        {"session_id": "a", "context": "博物馆在哪？", "original": "在苏州市东北街204号。"},
        {"session_id": "b", "context": "Where is it?", "original": "Your parcel is going to 27 Alder Court."},
    )
    assert (place["original"], home["original"]) == ("在苏州市东北街204号。", "Your parcel is going to [ADDRESS_1].")


@pytest.mark.parametrize("text", ["Hi Imogen, it is done.", "我叫蒋文慧", "We ship to 27 Alder Court.", "PIN: 2208"])
def test_the_check_fails_on_a_name_an_address_or_a_secret(text):
    frame = raw_frame(numbered([{"original": text}]))
    assert not no_personal_details(frame, ["original"], Masker(Masking())).passed


@given(st.lists(st.sampled_from(["a", "1", " ", "\u200b", "\\.", " [at] ", "%40", " dot ", "com", "這"]), max_size=12))
def test_what_is_found_in_a_folded_text_leads_back_to_its_own_characters(pieces):
    plain = folded(text := "".join(pieces))
    spans = [plain.restored(Find(at, at + 1, "", ""))[:2] for at in range(len(plain.text))]
    assert all(one[1] <= other[0] for one, other in pairwise(spans))
    assert all(text[start:end] == own for (start, end), own in zip(spans, plain.text, strict=True) if own in "a1")


PIECES = [
    *"小老阿姓王李和向欧阳先生收路号栋室村里，。 \n-1#:@.",
    "我叫",
    "密码",
    "hi ",
    "Mr ",
    "im ",
    " St",
    "Will",
    "é",
    "İ",
    "\0",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=3, max_size=3))
def test_no_text_fails_masking_or_the_check_that_follows(texts):
    rows = masked({"context": talk(texts[0], "Your name and PIN?", texts[1]), "original": texts[2], "session_id": "s"})
    events = pl.from_dicts(rows, schema=EVENTS.schema)
    assert no_personal_details(events, ["context", "original"], masker_of(Masking(), events.lazy())).passed
