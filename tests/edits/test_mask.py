import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import edit, label

from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.settings import Masking
from feedback_pipeline.simulation.details import personal_detail

MASKER = Masker(Masking())
MASKED = {
    "请打13800138000找我": "请打[PHONE_1]找我",
    "卡号4111111111111111已绑定": "卡号[CARD_1]已绑定",
    "１３８００１３８０００是我的": "[PHONE_1]是我的",
    "13800138000 13900139000": "[PHONE_1] [PHONE_2]",
    "13800138000,13900139000": "[PHONE_1],[PHONE_2]",
    "座机010-62345678转": "座机[PHONE_1]转",
    "订单已发货，有事打13800138000": "订单已发货，有事打[PHONE_1]",
    "1.13800138000 2.13900139000": "1.[PHONE_1] 2.[PHONE_2]",
    "张三,1001,13800138000,3点前打": "张三,1001,[PHONE_1],3点前打",
    ",".join(f"138001380{n}" for n in range(10, 40)): ",".join(f"[PHONE_{n}]" for n in range(1, 31)),
    "SSN 219-09-9999, 4111111111111111,123": "SSN [SSN_1], [CARD_1],123",
    "Ring +44 20 7946 0958.": "Ring [PHONE_1].",
    "(202) 555-0143 x12": "[PHONE_1]",
    "Phone:\n555 0143": "Phone:\n[PHONE_1]",
    "邮箱是ann.lee@example.com谢谢": "邮箱是[EMAIL_1]谢谢",
    "发给123456@qq.com。": "发给[EMAIL_1]。",
    "见https://example.com/a?b=1，谢谢": "见[URL_1]，谢谢",
    "[docs](https://example.com/a_(b)).": "[docs]([URL_1]).",
    "from 192.168.1.20:80 and 2001:db8::8a2e:370:7334": "from [IP_1]:80 and [IP_2]",
    "4111 1111 1111 1111 12/28": "[CARD_1] 12/28",
    "IBAN DE89 3704 0044 0532 0130 00 is mine": "IBAN [IBAN_1] is mine",
    "我是11010519491231002X。": "我是[ID_1]。",
    "我是110105194912310021。": "我是[ID_1]。",
    "身份证号11010519491331002": "身份证号[ID_1]",
    "It is 219-09-9999.": "It is [SSN_1].",
    "用sk-" + "a1B2" * 8 + "试试": "用[KEY_1]试试",
    "api_key = " + "9f8e7d6c" * 4: "api_key = [KEY_1]",
}
UNTOUCHED = [
    "订单号13800138000已发货",
    "Order #4111111111111111 has shipped",
    "订单 202609071234567890",
    "Parcel 7712345678 costs $1,299.00, or ¥12345678",
    "价格是13800138000元",
    "2026-09-07 10:30:00, 07.09.2026 and 2026年9月7日",
    "订单号码：88231907",
    "Please contact us about #88231907",
    "Call on 2026-09-07",
    "at 1790000060000 ms",
    "1939-1945, 12 000 000 people, pi = 3.14159265358979, p = 0.4111111111111111",
    "550e8400-e29b-41d4-a716-446655440000",
    "version 10.2.3.4 and x[1::2], std::vector, @mention",
    "ISBN 978-3-16-148410-0",
]


@pytest.mark.parametrize(("text", "masked"), MASKED.items())
def test_details_are_masked(text, masked):
    assert MASKER.mask_one(text) == masked


@pytest.mark.parametrize("text", UNTOUCHED)
def test_other_numbers_are_not(text):
    assert MASKER.mask_one(text) == text


def test_one_value_has_one_placeholder_wherever_and_however_it_is_written():
    texts = ["Phone: 555 0143 or +86 138 0013 8000", "Use 13800138000 or 555-0143", "Use 13900139000, [PHONE_1]"]
    assert MASKER.mask(texts) == [
        "Phone: [PHONE_2] or [PHONE_3]",
        "Use [PHONE_3] or [PHONE_2]",
        "Use [PHONE_4], [PHONE_1]",
    ]


def test_masking_neither_invents_nor_hides_an_edit():
    same, other = label(
        edit("Call 13800138000 todya.", "Call 13800138000 today.", "I'm on 13900139000"),
        edit("Call 13800138000 today.", "Call 13900139000 today.", "I'm on 13900139000"),
    )
    assert [(s["removed"], s["added"]) for s in same["spans"]] == [("todya", "today")]
    assert [(s["removed"], s["added"]) for s in other["spans"]] == [("[PHONE_2]", "[PHONE_1]")]
    assert other["signal"] == "hard_error"


def test_json_stays_valid_and_keeps_its_spelling():
    inner = json.dumps({"phone": 5550143, "note": "a\n13800138000"})
    text = '{"ann@example.com":  1.50, "arguments": ' + json.dumps(inner) + ', "mail": "bo\\u0040example.com"}'
    masked = MASKER.mask_one(text)
    assert masked.startswith('{"[EMAIL_1]":  1.50, ')
    assert json.loads(json.loads(masked)["arguments"]) == {"phone": "[PHONE_1]", "note": "a\n[PHONE_2]"}
    assert json.loads(masked)["mail"] == "[EMAIL_2]"


def test_a_team_adds_patterns_and_allows_its_own_links_and_numbers():
    masker = Masker(Masking(allow=["shop.example", "400-820-8820"], patterns={"member": r"M-\d{4}"}))
    own = "https://help.shop.example/returns 热线400-820-8820"
    assert masker.mask_one(f"{own} M-1234") == f"{own} [MEMBER_1]"
    for link in (
        "https://shop.example.evil.test/a",
        "https://shop.example/u?mail=ann%40example.com",
        "https://a:b@x.shop.example",
    ):
        assert masker.mask_one(link) == "[URL_1]"


def test_names_are_masked_by_a_model_of_the_teams_own():
    event = edit(
        "Dear Sarah Connor, it ships todya.", "Dear Sarah Connor, it ships today.", "I am Sarah Connor, from Berlin."
    )
    [row] = label(event, masking={"names_model": "dslim/bert-base-NER"})
    assert row["edited"] == "Dear [NAME_1] [NAME_2], it ships today."
    assert json.loads(row["context"])[0]["content"] == "I am [NAME_1] [NAME_2], from [ADDRESS_1]."


def test_ids_that_are_details_are_replaced_too():
    [row] = label(
        {"event_id": "ann@example.com", "session_id": "13800138000", "user_id": "ann", "tags": ["13800138000"]}
    )
    assert not {"ann@example.com", "13800138000", "ann"} & {row["event_id"], row["session_id"], row["user_id"]}
    assert row["tags"] == ["[PHONE_1]"]


PIECES = st.sampled_from([*MASKED, *UNTOUCHED, "[PHONE_1]", "phone ", "订单号", " ", "-", "+", "5550143"]) | st.text(
    max_size=4
)


@given(st.lists(st.lists(PIECES, max_size=5).map("".join), max_size=3))
def test_masking_is_idempotent(texts):
    masked = MASKER.mask(texts)
    assert MASKER.mask(masked) == masked
    assert [MASKER.mask_one(text) for text in masked] == masked


@given(
    st.recursive(
        PIECES | st.integers(0, 10**12), lambda inner: st.lists(inner) | st.dictionaries(PIECES, inner), max_leaves=6
    )
)
def test_any_json_stays_json(value):
    assert len(json.loads(MASKER.mask_one(json.dumps([value, value])))) == 2


@pytest.mark.parametrize("language", ["zh", "en"])
def test_every_simulated_detail_is_masked(language):
    rng = random.Random(1)
    assert all("_1]" in MASKER.mask_one(personal_detail(rng, language)) for _ in range(300))
