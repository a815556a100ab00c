"""What looks personal and isn't, what is and doesn't look it, and names that a column gives."""

import json

import pytest
from support import numbered, raw_frame, settings_of

from feedback_pipeline.errors import UserError
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.masking.prepare import prepare
from feedback_pipeline.schemas import RAW
from feedback_pipeline.settings import Masking

MASKER = Masker(Masking())
MASKED = {
    "Use 07700900456 after five.": "Use [PHONE_1] after five.",
    "It's now 2025550143": "It's now [PHONE_1]",
    "Try 612 345 678, or 555-0143.": "Try [PHONE_1], or [PHONE_2].",
    "Jo Smith, (0832)-345554, Leeds": "Jo Smith, [PHONE_1], Leeds",
    "新的是9469 9966": "新的是[PHONE_1]",
    "4111 1111 1111 1111, CVC: 123": "[CARD_1], CVC: [CVV_1]",
    "4111 1111 1111 1111 12/28 737": "[CARD_1] 12/28 [CVV_1]",
    "The security code on my card is 4821.": "The security code on my card is [CVV_1].",
    "安全码是737": "安全码是[CVV_1]",
    '{"cvv": 737}': '{"cvv": "[CVV_1]"}',
    r"a\*b jo\_ann\.lee\@example\.com and jo_ann.lee@example.com\.": r"a\*b [EMAIL_1] and [EMAIL_1]\.",
    r"\+44 20\-7946\-0958": "[PHONE_1]",
    "Blocked: 84.201.33.190. My IP is 8.2.1.7, on 10.0.0.7:80": "Blocked: [IP_1]. My IP is [IP_2], on [IP_3]:80",
}
UNTOUCHED = [
    "Install 4.12.0.3, then build 120.0.60.109",
    "请升级到11.2.60.41，见第4.2.1.3节",
    "Update your phone to 17.4.1.2024",
    "Open 127.0.0.1 or 192.168.0.1, with mask 255.255.255.0 and DNS 8.8.8.8",
    "Use icon@3x.webp and scan 2231-8842.pdf",
    "Call 0830-1730 or 09.00-17.00; 热线时间0900-2100",
    "The CVV has 3 digits, and costs 100.",
    "It takes 1200-1500 W, in sizes 36 38 40 42",
    "Booking number 8823 1907, error 4012-7731, 取件码8823-1907",
    "Use voucher 4471-9023. It weighs 450-1275 g.",
    "A population of 20 121 641 and ZIP 94103-4307",
    "2025550143",
    '{"conversation": 2025550143}',
]


@pytest.mark.parametrize(("text", "masked"), MASKED.items())
def test_details_are_masked(text, masked):
    assert MASKER.mask_one(text) == masked
    assert MASKER.mask_one(masked) == masked


@pytest.mark.parametrize("text", UNTOUCHED)
def test_other_numbers_are_not(text):
    assert MASKER.mask_one(text) == text


def test_bare_digits_are_a_phone_in_the_teams_regions():
    text = "Is 9812345678 still the one?"
    assert MASKER.mask_one(text) == text
    assert Masker(Masking(phone_regions=["in"])).mask_one(text) == "Is [PHONE_1] still the one?"
    with pytest.raises(UserError, match="two-letter code"):
        settings_of(masking={"phone_regions": ["India"]})


def masked(*events):
    settings = settings_of(masking={"name_columns": ["requester", "user_id"]})
    return prepare(raw_frame(numbered(events)), RAW.empty().lazy(), settings, b"key")


def test_a_columns_names_are_masked_in_every_event_of_the_reply():
    shown = {
        "message_id": "m",
        "Requester": "Jones, Will",
        "context": "Will it fit? WILL JONES",
        "original": "Hi Will.",
    }
    _, later = masked(shown, {"message_id": "m", "user_id": "lena.berg", "edited": "Mr Jones: yes.\nLena"}).to_dicts()
    assert json.loads(later["context"])[0]["content"] == "Will it fit? [NAME_1] [NAME_2]"
    assert (later["original"], later["edited"]) == ("Hi [NAME_1].", "Mr [NAME_2]: yes.\n[NAME_3]")


def test_chinese_names_are_masked_and_a_stand_in_for_a_name_is_not():
    rows = masked(
        {"requester": "王小明", "original": "王先生您好，小明的订单"}, {"requester": "Guest", "original": "Guest wifi"}
    )
    assert rows["original"].to_list() == ["[NAME_1]先生您好，[NAME_2]的订单", "Guest wifi"]
    assert "王" not in rows["extra"][0]


def test_a_name_inside_an_object_is_reached_with_dots():
    event = {"requester": {"name": "Ola Berg"}, "original": "Hi Ola."}
    settings = settings_of(masking={"name_columns": ["Requester.Name"]})
    assert prepare(raw_frame(numbered([event])), RAW.empty().lazy(), settings, b"key")["original"][0] == "Hi [NAME_1]."
