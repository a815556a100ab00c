"""Invented personal details, written into requests the ways that people write them."""

import random

from stdnum import luhn
from stdnum.cn import ric

_FRAMES = {
    "zh": {
        "phone": ["请打{}找我。", "我的电话是{}。", "有事联系{}，谢谢", "{}这个号能找到我", "手机：{}"],
        "id": ["身份证号{}。", "我的证件是{}请核对", "实名信息{}已提交"],
        "email": ["邮箱{}谢谢", "请发到{}。", "发票寄给{}就行"],
        "card": ["卡号{}已绑定。"],
    },
    "en": {
        "phone": ["Call me on {}.", "My phone is {}."],
        "email": ["Write to {}.", "My address is {}."],
        "card": ["I paid with card {}."],
    },
}


def _digits(rng: random.Random, count: int) -> str:
    return "".join(rng.choices("0123456789", k=count))


def _phone(rng: random.Random, language: str) -> str:
    if language == "en":
        return rng.choice(["+44 7700 900{}", "(202) 555-0{}", "202-555-0{}"]).format(_digits(rng, 3))
    gap = rng.choice(["", "", " ", "-"])
    mobile = gap.join([f"1{rng.randint(30, 99)}", _digits(rng, 4), _digits(rng, 4)])
    landline = f"{rng.choice(['010', '021', '0755', '0571'])}{gap}{rng.randint(2, 8)}{_digits(rng, 7)}"
    wide = mobile.translate({code: code + 0xFEE0 for code in range(0x30, 0x3A)})
    return rng.choice([mobile, mobile, mobile, f"+86{gap}{mobile}", landline, wide])


def _resident_id(rng: random.Random) -> str:
    born = f"{rng.randint(1950, 2005)}{rng.randint(1, 12):02}{rng.randint(1, 28):02}"
    number = f"{rng.choice(['110105', '310104', '440305', '510107'])}{born}{_digits(rng, 3)}"
    number += str(ric.calc_check_digit(number + "0"))
    if rng.random() < 0.3:  # mistyped, anywhere
        at = rng.randrange(1, 18)
        number = number[:at] + _digits(rng, 1) + number[at + 1 :]
    return number


def personal_detail(rng: random.Random, language: str) -> str:
    """A short sentence with one invented phone number, resident id, e-mail address or card."""
    kind = rng.choice(list(_FRAMES[language]))
    if kind == "phone":
        value = _phone(rng, language)
    elif kind == "id":
        value = _resident_id(rng)
    elif kind == "email":
        value = f"{rng.choice(['user', 'buyer.', 'a_'])}{_digits(rng, 4)}@example.{rng.choice(['com', 'org'])}"
    else:
        value = f"4{_digits(rng, 14)}"
        value += luhn.calc_check_digit(value)
    return rng.choice(_FRAMES[language][kind]).format(value)
