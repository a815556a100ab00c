"""Finding personal details in one plain text.

Chinese has no spaces, and `\\b` counts its characters as letters, so every boundary here is spelled in
ASCII. Every repeat is bounded, or can't start again inside its own match, so time grows with length alone.
"""

import ipaddress
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stdnum import iban, luhn
from stdnum.cn import ric

from feedback_pipeline.masking import phones
from feedback_pipeline.text.scripts import simplified

PLACEHOLDER = re.compile(r"\[([A-Z][A-Z_]{0,30})_(\d{1,6})\]")

# Full-width forms and other dashes and spaces, one for one, so that offsets hold.
_FOLD = (
    {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) not in "，；！？"}
    | dict.fromkeys(map(ord, "‐‑‒–"), ord("-"))
    | dict.fromkeys(map(ord, "\u00a0\u202f\u3000"), ord(" "))
)
_BLANK = "\x00"
_CUE_CHARS = 40


class Find(NamedTuple):
    start: int
    end: int
    kind: str
    value: str
    """The same however it is spaced or cased."""
    sure: bool = True
    """An unsure find is masked only if the same value is a sure one elsewhere in the event."""


def _regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII | re.IGNORECASE | re.VERBOSE)


_START = r"(?<![a-z0-9_])"
_END = r"(?![a-z0-9_])(?!\.[0-9]{2}(?![0-9]))"  # cents make it a price
_URL_CHARS = r"[a-z0-9\-._~:/?\#@!$&*+,;=%()'\u00c0-\u024f]"

# Text that can't match anything else doesn't match this. Both Python and polars read it.
WORTH_A_LOOK = (
    r"(?i)\d(?:[\s.()（）/\\\-‐‑‒–－．]{0,4}\d){6}|[@＠]|[:：][/／]|www\.|\.[a-z]{2,3}/|\d\.\d{1,3}\.\d{1,3}\.\d"
    r"|::|:[0-9a-f]{1,4}:[0-9a-f]{1,4}:|[a-z0-9_\-]{16}|[a-z]{2}\d\d [a-z0-9]{4} |\\u|PRIVATE KEY"
    r"|key|token|secret|passw|密钥|密码|令牌|bearer"
    r"|\\[._-]|cv[vcn]|csc|cid|security|digits|安全码|[三3]位|/\d{2,4}[ ,;|]+\d{3}"
)
_WORTH_A_LOOK = re.compile(WORTH_A_LOOK)

_URL = _regex(
    rf"""(?:(?:https?|ftps?|wss?|postgres(?:ql)?|mysql|redis|mongodb(?:\+srv)?)://|(?<![a-z0-9.@-])www\.
        |(?<![a-z0-9.@/_-])(?:[a-z0-9-]{{1,63}}\.){{1,5}}(?:com|net|org|cn|io|ly|me|gov|edu|uk|de)(?=/[a-z0-9]))
        {_URL_CHARS}+"""
)
_EMAIL = _regex(
    r"""(?:[a-z0-9\u00c0-\u024f_][a-z0-9\u00c0-\u024f._%+'-]{0,63}|(?<![a-z0-9])[\u4e00-\u9fff]{1,4})
        @(?:[a-z0-9\u00c0-\u024f-]{1,63}\.){1,8}[a-z]{2,24}(?![a-z])"""
)
_KEY = re.compile(
    r"""-----BEGIN[A-Z ]{1,20}PRIVATE\ KEY-----[A-Za-z0-9+/=\s]*(?:-----END[A-Z ]{1,20}PRIVATE\ KEY-----)?
      |(?<![A-Za-z0-9_-])(?:
        (?:sk|pk|rk)[-_](?=[A-Za-z_-]{0,200}[0-9A-Z])[A-Za-z0-9_-]{16,}
        |(?:AKIA|ASIA|LTAI|AKID)[A-Za-z0-9]{12,}|AIza[A-Za-z0-9_-]{30,}
        |(?:gh[pousr]|hf|npm|gsk)_[A-Za-z0-9]{20,}|github_pat_\w{20,}|(?:glpat|xox[abprs])-[A-Za-z0-9_-]{10,}
        |eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,})""",
    re.ASCII | re.VERBOSE,
)
_SECRET = _regex(r"(?<![a-z0-9_+/-])[a-z0-9_+/-]{16,}={0,2}")
_SECRET_CUE = _regex(r"""(?:api[\ _-]?key|access[\ _-]?key|token|secret(?:[\ _-]?key)?|password|bearer|密钥|密码|令牌)
                         [\s"':=是为]{0,6}(?:is\ )?$""")
_FILE_TYPE = _regex(r".*\.(?:png|jpe?g|gif|svg|webp|avif|ico|bmp|tiff?|heic|pdf|s?css|jsx?|tsx?|json|html?|mp[34]|tgz)")
_CARD_CODE = _regex(
    r"""(?:(?<![a-z])(?:cv[vcn]2?|csc|security[\ _-]?code|digits\ on\ the\ back(?:\ of\ (?:the|my)\ card)?)(?![a-z])
           (?:\ ?(?:code|number|no|on\ (?:the|my)\ (?:card|back)))?|安全码|背面(?:的|后|末)?[三3]位(?:数字?)?)
        (?:[\s"'():=\#*.是为码-]|is|are|was){0,6}([0-9]{3,8})(?![0-9a-z]|[.,:/-][0-9]|\ ?(?:digit|位))
      |\x00[\ ,;|]{1,3}(?:exp[a-z.:]{0,7}\ ?)?[01][0-9]/(?:20)?[0-9]{2}[\ ,;|]{1,3}
        ([0-9]{3,4})(?![0-9a-z]|[.,:/-][0-9])"""
)
_IBAN = _regex(r"(?<![a-z0-9])[a-z]{2}[0-9]{2}(?:\ ?[a-z0-9]){11,30}")
_IPV4 = _regex(r"(?<![a-z0-9])(?<![0-9]\.)(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?![a-z0-9]|\.[0-9])")
_IPV6 = _regex(r"(?<![a-z0-9])(?:[0-9a-f]{1,4}|:)(?::[0-9a-f]{0,4}){2,7}(?![a-z0-9:])")
_RESIDENT_ID = _regex(
    r"""(?<![0-9_])(?<![0-9][a-z.])[1-9][0-9]{5}[\ -]?(?:19|20)[0-9]{2}[\ -]?(?:0[1-9]|1[0-2])
        (?:0[1-9]|[12][0-9]|3[01])[\ -]?[0-9]{3}[0-9x](?![0-9])"""
)
_EIGHTEEN = _regex(r"(?<![a-z0-9_.])[1-8][0-9]{16}[0-9x](?![a-z0-9])")
_SSN = _regex(rf"{_START}(?<![0-9]-)(?!000|666)[0-9]{{3}}-(?!00)[0-9]{{2}}-(?!0000)[0-9]{{4}}(?!-[0-9]){_END}")
_CARD = _regex(
    rf"""{_START}(?<![0-9][.-])(?:[0-9]{{12,19}}
         |[0-9]{{4}}([\ -])(?:[0-9]{{6}}\1[0-9]{{4,5}}|[0-9]{{4}}\1[0-9]{{4}}(?:\1[0-9]{{1,4}}){{1,2}})){_END}"""
)
_CARD_ISSUER = _regex(
    r"4.{12}|(?:5[0678]|6[37]|0604).{8,11}|3[0689].{12}|(?:1800|2131).{11}|(?:2[2-7]|3.|4.|5.|6.).{13,17}"
)
_MAINLAND = _regex(
    rf"""(?<!\+[0-9]{{2}}\ )(?:{_START}|(?<=tel)|(?<=vx)|(?<=wx))(?:\(?(?:\+|00)?86\)?[\ -]?)?
         (?:1[3-9][0-9][\ -]?[0-9]{{4}}[\ -]?[0-9]{{4}}
           |(?:\(0(?:10|2[0-9]|[3-9][0-9]{{2}})\)|0(?:10|2[0-9]|[3-9][0-9]{{2}}))[\ -]?[2-9][0-9]{{2,3}}[\ -]?[0-9]{{4}}
           |[48]00-[0-9]{{3,4}}-[0-9]{{3,4}}){_END}"""
)
_NORTH_AMERICAN = _regex(
    rf"""{_START}(?<![0-9]-)(?:(?:\+|00)?1[\ .-]?)?(?:\([0-9]{{3}}\)\ ?|[0-9]{{3}}[.-])[0-9]{{3}}[\ .-][0-9]{{4}}
         (?:\ ?(?:x|ext\.?\ ?)[0-9]{{1,5}})?(?!-[0-9]){_END}"""
)
_NUMBER = _regex(
    rf"""{_START}(?<![0-9a-z]-)(?<![0-9]\.)\+?(?:\([0-9]{{1,5}}\)[\ .-]?)?[0-9]{{1,20}}
         (?:(?:[\ .-]|\ ?\([0-9]{{1,4}}\)\ ?)[0-9]{{1,12}}){{0,6}}
         (?:x[0-9]{{0,5}})?{_END}(?![:/-][0-9])"""
)
_UNIT_AFTER = _regex(r"\ ?(?:[%元块万亿人件个米吨]|美元|公里|dollars?|euros?|usd|eur|rmb|yuan|km|people|units?)")
_CURRENCY_BEFORE = _regex(r"(?:[$€£¥￥]|usd|eur|rmb)\ ?$")

# The word nearest before a number says what the number is.
_CUES = _regex(
    r"""(?P<other>\b(?:order|invoice|tracking|ticket|sku|serial|isbn|version|timestamp|price|total|amount
                      |transaction|ref|reference|parcel|case)(?:s|_id|_no|_number|id)?\b
                 |(?:订单|单|编|流水|发票|序列)号码?|订单|发票|货号|版本|时间戳|价格|金额)
       |(?P<ID>身份证|证件|\bid[\ _]card|resident[\ _]id)
       |(?P<SSN>\bssn\b|social\ security)
       |(?P<CARD>(?<![a-z])(?:card|visa|mastercard|amex|cc)(?![a-z])|卡号|银行卡|信用卡|借记卡)
       |(?P<PHONE>phone|(?<![a-z])(?:tel|mobile|cell|fax|call(?:ed|ing)?|dial|ring|text|sms|whatsapp|hotline|contact
                    |reach|answering|messages?|voicemail|my\ number)(?![a-z])|(?:desk|office|home|work)\ ?:
                 |电话|手机|座机|传真|热线|拨打|致电|请打|联系|号码)"""
)
# A number that only looks like a phone's is none if something says what else it is.
_NAMED_BEFORE = _regex(
    r"""(?:\b(?:(?:account|booking|reservation|confirmation|policy|claim|member(?:ship)?|customer|part|model|item|product
                |article|flight|error|build|batch|lot|po|rma|receipt|shipment|package|return|licen[cs]e|routing|vat|tax
                |voucher|coupon|promo|reading|contract|quote|permit|subscription|registration)
               (?:\ (?:number|no|ref))?|(?:[a-z]+_)?(?:ids?|codes?)
               |pin|issn|ean|upc|iso|iec|astm|gb/t|pages?|pp|sections?|sizes?|suite|apt|unit|box)
        |(?:账|帐|型|批|学|工|证|快递|运单|合同|券)号|(?:验证|取件|错误|优惠|兑换|条形|编|代)码|快递|读数|第)(?:[\s"':=\#.是为]|is|was){0,5}$
       |[a-z0-9][:/=.]$|[0-9][,\ ]$|(?:\b(?:population|revenue|budget|sum|count|of)|人口|共计?|总计)\ ?$"""
)
_NAMED_AFTER = _regex(
    r"""\.[a-z][a-z0-9]{1,3}(?![a-z0-9])|-[a-z]|,[0-9]|\ ?(?:[年页章条号字克瓦]|毫[米升安]|厘米|公斤
        |(?:hours|hrs|px|[kmg]b|bytes|[kmg]?(?:g|w|wh|hz)|[cm]m|m[ls]|mah|rpm|lbs?|ft|miles|points|words|pages)\b)"""
)
_HOUSE_NUMBERS = re.compile(r"[1-9][0-9]{1,4} [0-9]{2,4} [A-Z][A-Za-z]")
_SAID = ("content: ", "text: ")
_ADDRESS_CUES = _regex(
    r"""(?P<IP>\b(?:ip(?:v4)?|address(?:es)?|host|server|ping|dns|gateway|proxy|client|log(?:ged|s)?\ ?in)\b
              |ip_|_ip|地址|服务器)
       |(?:\b(?:v|ver|version|firmware|build|release|section|clause|chapter|paragraph|step
               |(?:up|down)(?:date|grade)d?\ to)
         |版本|固件|第|章节|条款|升级[到至]|更新[到至])(?:[\s"':=.是为号]|is|to){0,5}$"""
)
_PUBLIC_RESOLVERS = {"8.8.8.8", "8.8.4.4", "1.1.1.1", "1.0.0.1", "9.9.9.9", "114.114.114.114", "223.5.5.5"}
_ESCAPE = re.compile(r"\\(?=[_*.@+()#~-])")
_LENGTHS = {"ID": range(15, 20), "SSN": range(9, 10), "CARD": range(12, 20), "PHONE": range(7, 16)}

Judge = Callable[[re.Match[str]], Find | None]
Detector = tuple[str, re.Pattern[str], Judge]


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - _CUE_CHARS) : match.start()]


def _cue(match: re.Match[str]) -> str | None:
    before = _before(match)
    cues = list(_CUES.finditer(before))
    if not cues:
        return None
    if cues[-1].lastgroup == "other":
        # It must name this very number: in "order shipped, ask 138..." it doesn't.
        direct = r"(?i)(?:[\s\"':#=.是为号码\[]|no|number|id|is|was|of)*"
        return "other" if re.fullmatch(direct, before[cues[-1].end() :]) else None
    return cues[-1].lastgroup


def digits_of(text: str) -> str:
    """A number's identity: its digits, without a mainland or North American calling code."""
    national = re.sub(r"^(?:\(?(?:\+|00)?86\)?[ -]?(?=1[3-9])|(?:\+|00)1|1(?=[ .(-]+\d{3}\D))", "", text)
    return re.sub(r"[^0-9x]", "", national.lower())


def _found(match: re.Match[str], kind: str, sure: bool = True) -> Find:
    return Find(*match.span(), kind, digits_of(match[0]), sure)


def _url(match: re.Match[str]) -> Find:
    url = match[0]
    unopened = url.count(")") - url.count("(")
    end = len(url)
    while url[end - 1] in ".,;:!?*'_~(" or (url[end - 1] == ")" and unopened > 0):
        unopened -= url[end - 1] == ")"
        end -= 1
    return Find(match.start(), match.start() + end, "URL", url[:end].rstrip("/"))


def _secret(match: re.Match[str]) -> Find | None:
    if not (re.search(r"[0-9]", match[0]) and re.search(r"[A-Za-z]", match[0])):
        return None
    return Find(*match.span(), "KEY", match[0], bool(_SECRET_CUE.search(_before(match))))


def _iban(match: re.Match[str]) -> Find | None:
    text = match[0]
    for end in [len(text), *reversed([space.start() for space in re.finditer(" ", text)])]:
        if end >= 15 and iban.is_valid(text[:end], check_country=False):
            return Find(match.start(), match.start() + end, "IBAN", iban.compact(text[:end]))
    return None


def _email(match: re.Match[str]) -> Find | None:
    return None if _FILE_TYPE.fullmatch(match[0]) else Find(*match.span(), "EMAIL", match[0].lower())


def _is_someones(match: re.Match[str], address: ipaddress.IPv4Address) -> bool:
    """Not an address that every network has, nor a version or a section: their parts are small, an address's random."""
    parts = address.packed
    is_everyones = parts[0] in (0, 127, 255) or (address.is_private and parts[3] in (0, 1, 254))
    if is_everyones or match[0] in _PUBLIC_RESOLVERS:
        return False
    if cues := list(_ADDRESS_CUES.finditer(_before(match))):
        return cues[-1].lastgroup == "IP"
    is_small = max(parts) < 32 or sum(part < 10 for part in parts[1:]) >= 2 or (parts[0] < 10 and parts[1] < 20)
    return not is_small or parts[0] in (172, 192) or bool(re.match(r":[0-9]", match.string[match.end() :][:2]))


def _ip(match: re.Match[str]) -> Find | None:
    with suppress(ValueError):
        address = ipaddress.ip_address(match[0])
        if isinstance(address, ipaddress.IPv4Address):
            return Find(*match.span(), "IP", str(address), _cue(match) != "other" and _is_someones(match, address))
        is_code = len(re.findall(r"[0-9a-fA-F]", match[0])) < 5  # such as a[1::2]
        if not is_code and re.search(r"[0-9]", match[0]) and _cue(match) != "other":
            return Find(*match.span(), "IP", str(address))
    return None


def _card(match: re.Match[str]) -> Find | None:
    groups = re.split("[ -]", match[0])
    for count in (5, 4):  # a fifth group may be the expiry date
        digits = "".join(groups[:count])
        if _CARD_ISSUER.fullmatch(digits) and luhn.is_valid(digits) and _cue(match) != "other":
            return Find(match.start(), match.start() + len(" ".join(groups[:count])), "CARD", digits)
    return None


def _unless_named_otherwise(kind: str) -> Judge:
    def judge(match: re.Match[str]) -> Find:
        return _found(match, kind, _cue(match) != "other" and not _CURRENCY_BEFORE.search(_before(match)))

    return judge


def _mistyped_id(match: re.Match[str]) -> Find | None:
    """A resident id with a wrong digit in its date of birth: mending one digit gives a real date that fits
    the check digit. Few other numbers of this length pass."""
    number = match[0].upper()
    mended = (number[:at] + digit + number[at + 1 :] for at in range(6, 14) for digit in "0123456789")
    if any(_RESIDENT_ID.fullmatch(other) and ric.calc_check_digit(other) == other[-1] for other in mended):
        return _unless_named_otherwise("ID")(match)
    return None


def _stands_in_prose(match: re.Match[str]) -> bool:
    """A number that is all of a cell or a JSON value is some record's id."""
    is_all = match.start() == match.pos and match.end() == len(match.string)
    if is_all and not match.string.startswith(_SAID):
        return False
    if _HOUSE_NUMBERS.match(match.string, match.start()):
        return False
    return not _NAMED_BEFORE.search(_before(match)) and not _NAMED_AFTER.match(match.string, match.end())


def _number(regions: Sequence[str], match: re.Match[str]) -> Find | None:
    """Any other run of digits: its shape, or the word before it, must say that it is personal."""
    text = match[0]
    length = len(re.sub(r"[^0-9]", "", text.lower().split("x")[0]))
    if length < 7:
        return None
    cue = _cue(match)
    is_amount = _CURRENCY_BEFORE.search(_before(match)) or _UNIT_AFTER.match(match.string, match.end())
    if (
        cue == "other"
        or re.search(r"(?<!phone )(?<!tel )#$", _before(match).lower())
        or is_amount
        or phones.is_something_else(text)
    ):
        return _found(match, "PHONE", sure=False)
    if cue and length in _LENGTHS[cue]:
        return _found(match, cue)
    if phones.is_dialled(text, length):
        return _found(match, "PHONE")
    if _stands_in_prose(match):
        return _found(
            match,
            "PHONE",
            phones.is_grouped(text) or phones.has_trunk_prefix(text) or phones.is_national(text, regions),
        )
    is_named = _NAMED_BEFORE.search(_before(match))
    return _found(match, "PHONE", text.startswith("0") and not is_named and phones.is_national(text, regions))


# In order: each sees the text with what the earlier ones found blanked out. The first item is a character
# without which there is nothing to find.
_DETECTORS: list[Detector] = [
    ("", _URL, _url),
    ("@", _EMAIL, _email),
    ("", _KEY, lambda match: Find(*match.span(), "KEY", match[0])),
    ("", _IBAN, _iban),
    (".", _IPV4, _ip),
    (":", _IPV6, _ip),
    ("", _RESIDENT_ID, _unless_named_otherwise("ID")),
    ("", _EIGHTEEN, _mistyped_id),
    ("-", _SSN, _unless_named_otherwise("SSN")),
    ("", _CARD, _card),
    ("", _MAINLAND, _unless_named_otherwise("PHONE")),
    ("", _NORTH_AMERICAN, _unless_named_otherwise("PHONE")),
]


def blanked(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], _BLANK * (end - start)]
        position = end
    return "".join(pieces) + text[position:]


def worth_a_look(text: str) -> bool:
    return _WORTH_A_LOOK.search(text) is not None


def _built_in(text: str, start: int, regions: Sequence[str]) -> Iterator[Find]:
    last: list[Detector] = [("", _NUMBER, partial(_number, regions)), ("", _SECRET, _secret)]
    for needed, pattern, judge in _DETECTORS + last:
        if needed in text:
            finds = [find for match in pattern.finditer(text, start) if (find := judge(match))]
            yield from finds
            text = blanked(text, [(find.start, find.end) for find in finds])
    for match in _CARD_CODE.finditer(text):
        if match.start(group := 1 if match[1] else 2) >= start:
            yield Find(*match.span(group), "CVV", match[group])


def find_details(
    text: str, team_patterns: list[tuple[str, re.Pattern[str]]], cue: str = "", regions: Sequence[str] = ()
) -> Iterator[Find]:
    """Every candidate in `text`, none overlapping. `cue` is what names it, such as its JSON key."""
    text = blanked(text, [match.span() for match in PLACEHOLDER.finditer(text)])
    for kind, pattern in team_patterns:
        matches = [match for match in pattern.finditer(text) if match[0] and _BLANK not in match[0]]
        yield from (Find(*match.span(), kind, match[0]) for match in matches)
        text = blanked(text, [match.span() for match in matches])
    prefix = f"{cue[-_CUE_CHARS:]}: " if cue else ""
    if not worth_a_look(prefix + text):
        return
    # Markdown's backslashes come out, and each find is widened by those that stood before and in it.
    escapes = [match.start() - count for count, match in enumerate(_ESCAPE.finditer(text))]
    for find in _built_in(simplified(prefix + _ESCAPE.sub("", text)).translate(_FOLD), len(prefix), regions):
        start, end = find.start - len(prefix), find.end - len(prefix)
        yield find._replace(start=start + bisect_left(escapes, start), end=end + bisect_left(escapes, end))
