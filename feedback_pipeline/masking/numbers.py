"""Links, e-mail addresses, and the numbers of phones, cards and ids: what its form, or a word before it, gives away."""

import ipaddress
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from stdnum import iban, luhn
from stdnum.cn import ric

from feedback_pipeline.masking import phones
from feedback_pipeline.masking.finds import Find, before, blanked, regex

_START = r"(?<![a-z0-9_])"
_END = r"(?![a-z0-9_])(?!\.[0-9]{2}(?![0-9]))"  # cents make it a price
_URL_CHARS = r"[a-z0-9\-._~:/?\#@!$&*+,;=%()'\u00c0-\u024f]"

_SEVERAL_DIGITS = re.compile(r"[0-9](?:[ .():/-]{0,4}[0-9a-fA-F]){3}|::|[A-Za-z]{2}[0-9]{2}")

_URL = regex(
    rf"""(?:(?:https?|ftps?|wss?|postgres(?:ql)?|mysql|redis|mongodb(?:\+srv)?)://|(?<![a-z0-9.@-])www\.
        |(?<![a-z0-9.@/_-])(?:[a-z0-9-]{{1,63}}\.){{1,5}}
         (?:com|net|org|cn|io|ly|me|gov|edu|uk|de|[a-z0-9-]{{1,63}}\.[a-z]{{2,24}})(?=/[a-z0-9]))
        {_URL_CHARS}+"""
)
_EMAIL = regex(
    r"""(?:[a-z0-9\u00c0-\u024f_][a-z0-9\u00c0-\u024f._%+'-]{0,63}|(?<![a-z0-9])[\u4e00-\u9fff]{1,4})
        @(?:[a-z0-9\u00c0-\u024f-]{1,63}\.){1,8}[a-z]{2,24}(?![a-z])"""
)
_FILE_TYPE = regex(r".*\.(?:png|jpe?g|gif|svg|webp|avif|ico|bmp|tiff?|heic|pdf|s?css|jsx?|tsx?|json|html?|mp[34]|tgz)")
_CARD_CODE = regex(
    r"""(?:(?<![a-z])(?:cv[vcn]2?|csc|security[\ _-]?code|digits\ on\ the\ back(?:\ of\ (?:the|my)\ card)?)(?![a-z])
           (?:\ ?(?:code|number|no|on\ (?:the|my)\ (?:card|back)))?|安全码|背面(?:的|后|末)?[三3]位(?:数字?)?)
        (?:[\s"'():=\#*.是为码-]|is|are|was){0,6}([0-9]{3,8})(?![0-9a-z]|[.,:/-][0-9]|\ ?(?:digit|位))
      |\x00[\ ,;|]{1,3}(?:exp[a-z.:]{0,7}\ ?)?[01][0-9]/(?:20)?[0-9]{2}[\ ,;|]{1,3}
        ([0-9]{3,4})(?![0-9a-z]|[.,:/-][0-9])"""
)
_IBAN = regex(r"(?<![a-z0-9])[a-z]{2}[0-9]{2}(?:[\ -]?[a-z0-9]){11,30}")
_IPV4 = regex(r"(?<![a-z0-9])(?<![0-9]\.)(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?![a-z0-9]|\.[0-9])")
_IPV6 = regex(r"(?<![a-z0-9])(?:[0-9a-f]{1,4}|:)(?::[0-9a-f]{0,4}){2,7}(?![a-z0-9:])")
_RESIDENT_ID = regex(
    r"""(?<![0-9_])(?<![0-9][a-z.])[1-9][0-9]{5}[\ -]?(?:19|20)[0-9]{2}[\ -]?(?:0[1-9]|1[0-2])
        (?:0[1-9]|[12][0-9]|3[01])[\ -]?[0-9]{3}[0-9x](?![0-9])"""
)
_EIGHTEEN = regex(r"(?<![a-z0-9_.])[1-8][0-9]{16}[0-9x](?![a-z0-9])")
_SSN = regex(rf"{_START}(?<![0-9]-)(?!000|666)[0-9]{{3}}-(?!00)[0-9]{{2}}-(?!0000)[0-9]{{4}}(?!-[0-9]){_END}")
_CARD = regex(
    rf"""{_START}(?<![0-9][.-])(?:[0-9]{{12,19}}
         |[0-9]{{4}}([\ -])(?:[0-9]{{6}}\1[0-9]{{4,5}}|[0-9]{{4}}\1[0-9]{{4}}(?:\1[0-9]{{1,4}}){{1,2}})){_END}"""
)
_CARD_ISSUER = regex(
    r"4.{12}|(?:5[0678]|6[37]|0604).{8,11}|3[0689].{12}|(?:1800|2131).{11}|(?:2[2-7]|3.|4.|5.|6.).{13,17}"
)
_MAINLAND = regex(
    rf"""(?<!\+[0-9]{{2}}\ )(?:{_START}|(?<=tel)|(?<=vx)|(?<=wx))(?:\(?(?:\+|00)?86\)?[\ -]?)?
         (?:1[3-9][0-9][\ -]?[0-9]{{4}}[\ -]?[0-9]{{4}}
           |(?:\(0(?:10|2[0-9]|[3-9][0-9]{{2}})\)|0(?:10|2[0-9]|[3-9][0-9]{{2}}))[\ -]?[2-9][0-9]{{2,3}}[\ -]?[0-9]{{4}}
           |(?<!1-)[48]00-[0-9]{{3,4}}-[0-9]{{3,4}}){_END}"""
)
_NORTH_AMERICAN = regex(
    rf"""{_START}(?<![0-9]-)(?:(?:\+|00)?1[\ .-]?)?(?:\([0-9]{{3}}\)\ ?|[0-9]{{3}}[.-])[0-9]{{3}}[\ .-][0-9]{{4}}
         (?:\ ?(?:x|ext\.?\ ?)[0-9]{{1,5}})?(?!-[0-9]){_END}"""
)
_NUMBER = regex(
    rf"""{_START}(?<![0-9a-z]-)(?<![0-9]\.)\+?(?:\([0-9]{{1,5}}\)[\ .-]?)?[0-9]{{1,20}}
         (?:(?<![0-9]{{10}})(?:[\ .-]|\ ?\([0-9]{{1,4}}\)\ ?)[0-9]{{1,12}}){{0,6}}
         (?:x[0-9]{{0,5}})?{_END}(?![:/-][0-9])"""
)
UNIT_AFTER = regex(r"\ ?(?:[%元块万亿人件个米吨]|美元|公里|dollars?|euros?|usd|eur|rmb|yuan|km|people|units?)")
_CURRENCY_BEFORE = regex(r"(?:[$€£¥￥]|usd|eur|rmb)\ ?$")

# The word nearest before a number says what the number is.
NAMES_ANOTHER = regex(
    r"""\b(?:order|invoice|tracking|ticket|sku|serial|isbn|version|timestamp|price|total|amount
                      |transaction|ref|reference|parcel|case)(?:s|_id|_no|_number|id)?\b
                 |(?:订单|单|编|流水|发票|序列)号码?|订单|发票|货号|版本|时间戳|价格|金额"""
)
_CUES = regex(
    rf"""(?P<other>{NAMES_ANOTHER.pattern})
       |(?P<ID>身份证|证件|\bid[\ _]card|resident[\ _]id)
       |(?P<SSN>\bssn\b|social\ security)
       |(?P<CARD>(?<![a-z])(?:card|visa|mastercard|amex|cc)(?![a-z])|卡号|银行卡|信用卡|借记卡)
       |(?P<PHONE>phone|(?<![a-z])(?:tel|mobile|cell|fax|call(?:ed|ing)?|dial|ring|text|sms|whatsapp|hotline|contact
                    |reach|answering|messages?|voicemail|my\ number)(?![a-z])|(?:desk|office|home|work)\ ?:
                 |电话|手机|座机|传真|热线|拨打|致电|请打|联系|号码)"""
)
# A number that only looks like a phone's is none if something says what else it is.
NAMED_BEFORE = regex(
    r"""(?:\b(?:(?:account|booking|reservation|confirmation|policy|claim|member(?:ship)?|customer|part|model|item|product
                |article|flight|error|build|batch|lot|po|rma|receipt|shipment|package|return|licen[cs]e|routing|vat|tax
                |voucher|coupon|promo|reading|contract|quote|permit|subscription|registration)
               (?:\ (?:number|no|ref))?|(?:[a-z]+_)?(?:ids?|codes?)
               |pin|issn|ean|upc|iso|iec|astm|gb/t|pages?|pp|sections?|sizes?|suite|apt|unit|box)
        |(?:账|帐|型|批|学|工|证|快递|运单|合同|券)号|(?:验证|取件|错误|优惠|兑换|条形|编|代)码|快递|读数|第)(?:[\s"':=\#.是为]|is|was){0,5}$
       |[a-z0-9][:/=.]$|[0-9][,\ ]$|(?:\b(?:population|revenue|budget|sum|count|of)|人口|共计?|总计)\ ?$"""
)
NAMED_AFTER = regex(
    r"""\.[a-z][a-z0-9]{1,3}(?![a-z0-9])|-[a-z]|,[0-9]|\ ?(?:[年页章条号字克瓦]|毫[米升安]|厘米|公斤
        |(?:hours|hrs|px|[kmg]b|bytes|[kmg]?(?:g|w|wh|hz)|[cm]m|m[ls]|mah|rpm|lbs?|ft|miles|points|words|pages)\b)"""
)
_HOUSE_NUMBERS = re.compile(r"[1-9][0-9]{1,4} [0-9]{2,4} [A-Z][A-Za-z]")
_SAID = ("content: ", "text: ")
_ADDRESS_CUES = regex(
    r"""(?P<IP>\b(?:ip(?:v4)?|address(?:es)?|host|server|ping|dns|gateway|proxy|client|log(?:ged|s)?\ ?in)\b
              |ip_|_ip|地址|服务器)
       |(?:\b(?:v|ver|version|firmware|build|release|section|clause|chapter|paragraph|step
               |(?:up|down)(?:date|grade)d?\ to)
         |版本|固件|第|章节|条款|升级[到至]|更新[到至])(?:[\s"':=.是为号]|is|to){0,5}$"""
)
_PUBLIC_RESOLVERS = {"8.8.8.8", "8.8.4.4", "1.1.1.1", "1.0.0.1", "9.9.9.9", "114.114.114.114", "223.5.5.5"}
_LENGTHS = {"ID": range(15, 20), "SSN": range(9, 10), "CARD": range(12, 20), "PHONE": range(7, 16)}

Judge = Callable[[re.Match[str]], Find | None]


def _cue(match: re.Match[str]) -> str | None:
    earlier = before(match)
    cues = list(_CUES.finditer(earlier))
    if not cues:
        return None
    if cues[-1].lastgroup == "other":
        # It must name this very number: in "order shipped, ask 138..." it doesn't.
        direct = r"(?i)(?:[\s\"':#=.是为号码\[]|no|number|id|is|was|of)*"
        return "other" if re.fullmatch(direct, earlier[cues[-1].end() :]) else None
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


def _iban(match: re.Match[str]) -> Find | None:
    text = match[0]
    for end in [len(text), *reversed([space.start() for space in re.finditer("[ -]", text)])]:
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
    if cues := list(_ADDRESS_CUES.finditer(before(match))):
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
        return _found(match, kind, _cue(match) != "other" and not _CURRENCY_BEFORE.search(before(match)))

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
    return not NAMED_BEFORE.search(before(match)) and not NAMED_AFTER.match(match.string, match.end())


def _number(regions: Sequence[str], match: re.Match[str]) -> Find | None:
    """Any other run of digits: its shape, or the word before it, must say that it is personal."""
    text = match[0]
    length = len(re.sub(r"[^0-9]", "", text.lower().split("x")[0]))
    if length < 7:
        return None
    cue = _cue(match)
    is_amount = _CURRENCY_BEFORE.search(before(match)) or UNIT_AFTER.match(match.string, match.end())
    if (
        cue == "other"
        or re.search(r"(?<!phone )(?<!tel )#$", before(match).lower())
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
    is_named = NAMED_BEFORE.search(before(match))
    return _found(match, "PHONE", text.startswith("0") and not is_named and phones.is_national(text, regions))


_BY_FORM: list[tuple[re.Pattern[str], Judge]] = [
    (_IBAN, _iban),
    (_IPV4, _ip),
    (_IPV6, _ip),
    (_RESIDENT_ID, _unless_named_otherwise("ID")),
    (_EIGHTEEN, _mistyped_id),
    (_SSN, _unless_named_otherwise("SSN")),
    (_CARD, _card),
    (_MAINLAND, _unless_named_otherwise("PHONE")),
    (_NORTH_AMERICAN, _unless_named_otherwise("PHONE")),
]


def _judged(text: str, start: int, forms: list[tuple[re.Pattern[str], Judge]]) -> Iterator[Find]:
    for pattern, judge in forms:
        finds = [find for match in pattern.finditer(text, start) if (find := judge(match))]
        yield from finds
        text = blanked(text, [(find.start, find.end) for find in finds])


def links_and_mail(text: str) -> Iterator[Find]:
    forms: list[tuple[re.Pattern[str], Judge]] = [(_URL, _url)] if "/" in text or "www." in text.lower() else []
    return _judged(text, 0, [*forms, (_EMAIL, _email)] if "@" in text else forms)


def by_form(start: int, text: str) -> Iterator[Find]:
    """What stands before `start` is no part of the text, and only names it."""
    return _judged(text, start, _BY_FORM if _SEVERAL_DIGITS.search(text, start) else [])


def by_cue(start: int, regions: Sequence[str], text: str) -> Iterator[Find]:
    if re.search("[0-9]{2}", text):
        yield from _judged(text, start, [(_NUMBER, partial(_number, regions))])
        for match in _CARD_CODE.finditer(text):
            yield Find(*match.span(group := 1 if match[1] else 2), "CVV", match[group])
