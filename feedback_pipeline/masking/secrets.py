"""Keys, which their form gives away, and the values that a label does: passwords, codes, birth dates and papers."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from feedback_pipeline.masking import phones
from feedback_pipeline.masking.finds import Find, before, regex
from feedback_pipeline.masking.numbers import NAMED_BEFORE, NAMES_ANOTHER, UNIT_AFTER
from feedback_pipeline.masking.vocabulary import in_dictionary, is_everyday, is_noun, is_slip
from feedback_pipeline.text.scripts import has_han

_LONG_TOKEN = regex(r"(?<![a-z0-9_+/-])[a-z0-9_+/-][a-z0-9_+/.:-]{14,4000}[a-z0-9_+/-]={0,2}")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z ]{1,20}PRIVATE KEY-----[A-Za-z0-9+/=\s]*(?:-----END[A-Z ]{1,20}PRIVATE KEY-----)?"
)
# detect-secrets has the keys of these services. The rest of its plugins read source code, or a key's label.
_SERVICES = (
    "AWSKeyDetector DiscordBotTokenDetector GitHubTokenDetector GitLabTokenDetector JwtTokenDetector MailchimpDetector "
    "PypiTokenDetector SendGridDetector SlackDetector SquareOAuthDetector StripeDetector TelegramBotTokenDetector "
    "TwilioKeyDetector"
)
_OTHER_SERVICES = re.compile(
    r"(?<![A-Za-z0-9_-])(?:[spr]k[-_](?=[A-Za-z_-]{0,200}[0-9A-Z])|LTAI|AKID|AIza|(?:hf|npm|gsk|github_pat)_)[\w-]{12}"
)

LABELS = regex(
    r"""(?P<PASSWORD>pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd?|pass(?=\ ?[:=]|\ is))(?![a-z])|密码|卡密|口令
           |(?<=\ -u\ )[\w.@-]{1,64}(?=:))
       |(?P<CODE>(?<![a-z])(?:pin|otp|2fa|mfa|combination)(?![a-z])|(?:验证|校验|动态|认证|门禁|短信)码
           |\b(?:verification|one[\ -]time|auth[a-z]*|log-?in|sign[\ -]in|reset|recovery|backup|access|door|gate|alarm
                |lockbox|entry|sms|text|digit|epp|the|my|a|that|this)[\ _]codes?\b)
       |(?P<KEY>(?:api|access|secret|licen[cs]e)[\ _-]?key|token|secret(?!_)
           |bearer|authorization:\ basic|sess(?:ion)?id|密钥|令牌)
       |(?P<COOKIE>cookie(?=:))
       |(?P<BIRTH>birth(?:[\ _]?da(?:te|y))?|(?<![a-z])(?:born|d\.?o\.?b|b-?day)(?![a-z])
           |生日|出生(?:日期|年月日?)?|生于)
       |(?P<ID>passport|licen[cs]e|national\ insurance|tax\ file
           |(?<![a-z])(?:plates?|rego?|registration|nino?|nhs|medicare|hkid)(?![a-z])
           |(?:national|state|photo)\ id|(?:身[份分]|驾驶|行驶|居留|通行|台胞)证|护照|驾照|车牌|[社医健]保卡)
       |(?P<ACCOUNT>(?<![a-z])(?:account(?:_n[a-z]+|(?!\ id))|acct|routing|sort\ code|bsb|checking|savings)(?![a-z_])
           |[账帐][号户]|户口|银行)
       |(?P<HANDLE>user\ ?name|(?:account|user|member)\ id|login(?=:)
           |wechat|微信号?|(?<![a-z])(?:qq|line\ id)(?![a-z])|用户名)"""
)
# Between a label and its value there is next to nothing, or a few words that end in “is”.
_DIRECTLY = regex(
    r"""(?:[\s"'“「():=\#*.,，字号码是为系于-]|(?:numbers?|no|code|id|is|was|on|it's|its)(?![a-z])){0,9}"""
)
_WORDS_THEN_IS = regex(
    r"""[^.!?,;，。！？；\n0-9\x00]{1,40}?(?:(?:\b(?:is|was|to|as|says)\b|[是为系成])[\ :]{0,2}|[:=]\ ?)["'“「]?"""
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY, _YEAR = r"[0-3]?[0-9](?:st|nd|rd|th)?", r"(?:,?\ '?(?:19|20)?[0-9]{2})?"
_DATE = rf"""(?:[0-9]{{1,4}}[/.\ -][0-9]{{1,2}}[/.\ -][0-9]{{2,4}}|[0-9]{{4}}[/.-][0-9]{{1,2}}[/.-][0-9]
             |[0-9]{{6}}(?:[0-9]{{2}})?
             |(?:the\ )?{_DAY}[\ -](?:of\ )?{_MONTH}{_YEAR}|{_MONTH}\ {_DAY}{_YEAR}
             |(?:民国)?(?:[0-9]{{2,4}}\ ?年\ ?)?[0-9]{{1,2}}\ ?月\ ?[0-9]{{1,2}}\ ?[日号]?)"""
_ENDS = r"(?![a-z0-9]|[.,:/-][0-9]|-[a-z])"
_VALUES = {
    "PASSWORD": regex(r"""(?!\$\{|<|\{\{)[!#-&(-~][!-~]{2,127}(?<![.,;:)"'])"""),
    "CODE": regex(rf"(?:[0-9]{{3}}[\ -][0-9]{{3}}|(?=[a-z-]{{0,12}}[0-9])[a-z0-9][a-z0-9-]{{3,19}})\#?{_ENDS}"),
    "KEY": regex(r"[a-z0-9_+/-][a-z0-9_+/.-]{6,4000}[a-z0-9_+/-]={0,2}"),
    "COOKIE": regex(r"[\w.-]{1,80}=[^\s;'\"]*(?:;\ ?[\w.-]{1,80}=[^\s;'\"]*)*"),
    "BIRTH": regex(rf"{_DATE}(?![0-9])"),
    "ID": regex(
        rf"""[\u4e00-\u9fff]?(?:[a-z]{{1,4}}[\ ·-]?)?[0-9][a-z0-9]{{0,17}}
            (?:[\ -](?:[a-z]?[0-9]{{1,8}}|(?-i:[A-Z]{{1,3}})|[a-z]{{3}}$)
             (?![a-z0-9])){{0,5}}(?:\([0-9a]\))?{_ENDS}|[a-z]{{5}}[0-9]{{6}}[a-z0-9]{{5}}"""
    ),
    "ACCOUNT": regex(rf"[0-9]{{2,24}}(?:[\ -][0-9]{{1,12}}){{0,5}}{_ENDS}"),
    "HANDLE": regex(r"[a-z0-9][a-z0-9_.-]{3,38}[a-z0-9]"),
}
_FEWEST = {"ID": 5, "ACCOUNT": 6}  # letters and digits
_QUOTES = {"'": "'", '"': '"', "“": "”", "「": "」"}
_MY_PASSWORD = regex(r"\b(?:my|our|the)\ (?:[a-z]+\ )?password\ is\ $")
_CLAUSE_ENDS = regex(r"\ ?(?:$|[.,;!\n]|and\b|but\b)")
_HOST = re.compile(r"(?:[a-z0-9-]+\.)+[a-z]{2,24}")
_BORN_THEN = regex(rf"(?<![0-9]){_DATE}(?=的?(?:出生|生(?![产效成])))")
# What looks like such a value, wherever the conversation speaks of one.
_TOPICS = regex(
    rf"""{LABELS.pattern}|(?P<LOGIN>\blog(?:ged|ging)?[\ -]?in\b|\bsign[\ -]in\b|登[录入陆])
        |(?P<TEXTED>\b(?:text(?:ed)?|sms|codes?|gate|keypad)\b|短信|简讯|门[锁禁])"""
)
_TOPIC_KINDS = {"LOGIN": "PASSWORD", "TEXTED": "CODE"}
_BARE = r"(?<![a-z0-9$£€¥\#/:_.-])"
_LOOK_ALIKES = {
    "PASSWORD": regex(
        rf"{_BARE}(?=[!-~]{{0,40}}?(?-i:[a-z]{{3}}))(?=[!-~]{{0,40}}?[0-9])[a-z][\w!@\#$%&*]{{6,40}}{_ENDS}(?!\.[a-z]|/)"
    ),
    "CODE": regex(rf"{_BARE}(?:[0-9]{{3}}[\ -][0-9]{{3}}|[0-9]{{6}}|[0-9]{{4,6}}(?=\#)){_ENDS}"),
    "BIRTH": regex(
        rf"{_BARE}(?=[^,\n]{{0,20}}?(?:19[0-9]{{2}}|20[01][0-9]|/[3-9][0-9])(?![0-9]))(?![0-9]{{6}}){_DATE}(?![0-9])"
    ),
    "ID": regex(rf"{_BARE}(?-i:(?=[A-Z]{{1,5}}[0-9]{{5}})[A-Z0-9]{{8,18}}){_ENDS}"),
    "ACCOUNT": regex(rf"{_BARE}[0-9]{{12,20}}{_ENDS}"),
}
# Papers that need no label: Taiwan's and Hong Kong's ids, a British insurance number, and plates.
_PAPERS = re.compile(
    r"""(?<![A-Za-z0-9])(?:[A-Z][12][0-9]{8}|[A-Z]{1,2}[0-9]{6}\([0-9A]\)|[A-Z]{2}(?:\ [0-9]{2}){3}\ [A-D]
                       |[A-Z]{2}[0-9]{2}\ [A-Z]{3})
        (?![A-Za-z0-9])
       |[京津沪渝冀豫云辽黑湘皖鲁新苏浙赣鄂桂甘晋蒙陕吉闽贵粤青藏川宁琼][A-Z][·\ ]?
        (?=[A-Z]{0,2}[0-9])[A-Z0-9]{5,6}(?![A-Za-z0-9])""",
    re.VERBOSE,
)


@cache
def _key_forms() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins = [
        plugin() for plugin in get_mapping_from_secret_type_to_class().values() if plugin.__name__ in _SERVICES.split()
    ]
    return [_OTHER_SERVICES, *(form for plugin in plugins for form in plugin.denylist)]


def keys(text: str) -> Iterator[Find]:
    if "PRIVATE KEY" in text:
        yield from (Find(*match.span(), "KEY", match[0].lower()) for match in _PRIVATE_KEY.finditer(text))
    for token in _LONG_TOKEN.finditer(text):
        if any(form.search(token[0]) for form in _key_forms()):
            yield Find(*token.span(), "KEY", token[0].lower())


def _is_made_up(value: str) -> bool:
    """It is no word, such as “expired” or “case-sensitive”, no figure with one, such as “12-character”, and no host."""
    if value.isdecimal():
        return len(value) > 3
    parts = re.split("[-/']", value.rstrip("!?"))
    is_prose = all((part.isdecimal() and len(part) < 3) or is_everyday(part) or in_dictionary(part) for part in parts)
    return not is_prose and not _HOST.fullmatch(value) and not (value.isalpha() and is_slip(value))


def _is_stated(value: re.Match[str], between: str) -> bool:
    """A word in quotes is a password too, and a made-up word isn't where the sentence only goes on with it."""
    if between[-1:] in _QUOTES:
        return value.string[value.end() : value.end() + 1] == _QUOTES[between[-1]]
    follows_is = between.rstrip().endswith((":", "=", "is", "was", "是", "为"))
    is_suffix = not between.strip("-") and value.string[value.start() - len(between) - 1].isascii()
    if between == " is " and value[0].isalpha() and is_noun(value[0]) and _MY_PASSWORD.search(before(value)):
        return _CLAUSE_ENDS.match(value.string, value.end()) is not None
    return between.endswith("=") or (_is_made_up(value[0]) and (follows_is or not value[0].isalpha()) and not is_suffix)


def _fits(kind: str, value: re.Match[str], between: str) -> bool:
    if UNIT_AFTER.match(value.string, value.end()) or NAMES_ANOTHER.search(between):
        return False
    if kind == "CODE" and re.match(" [0-9]{2}", value.string[value.end() : value.end() + 3]):
        return False  # the start of a longer number, as in “the code that you sent to 020 7946 0958”
    if kind in _FEWEST:
        is_date = phones.is_something_else(value[0]) and not _DIRECTLY.fullmatch(between)
        return sum(map(str.isalnum, value[0])) >= _FEWEST[kind] and not is_date
    return kind not in ("PASSWORD", "KEY", "HANDLE") or _is_stated(value, between)


def labelled(text: str) -> Iterator[Find]:
    for label in LABELS.finditer(text):
        kind = str(label.lastgroup)
        gaps = (gap.match(text, label.end()) for gap in (_DIRECTLY, _WORDS_THEN_IS))
        for value in (_VALUES[kind].match(text, gap.end()) for gap in gaps if gap):
            if value and _fits(kind, value, text[label.end() : value.start()]):
                yield Find(*value.span(), "KEY" if kind == "COOKIE" else kind, value[0].lower())
                break
    if "生" in text:
        yield from (Find(*match.span(), "BIRTH", match[0]) for match in _BORN_THEN.finditer(text))
    for match in _PAPERS.finditer(text):
        if match[0][1:].isdecimal() and not has_han(text):
            continue  # far more often an order's than Taiwan's
        yield Find(*match.span(), "ID", match[0].lower(), sure=not NAMES_ANOTHER.search(before(match)[-12:]))


@lru_cache(maxsize=4096)
def topics(text: str) -> set[str]:
    """The kinds of value that it speaks of."""
    return {_TOPIC_KINDS.get(str(match.lastgroup), str(match.lastgroup)) for match in _TOPICS.finditer(text)}


def look_alikes(text: str, kinds: set[str]) -> Iterator[Find]:
    """In a customer's words: “I always use Teapot1958”, where the talk is of logging in."""
    for kind in sorted(kinds & _LOOK_ALIKES.keys()):
        for match in _LOOK_ALIKES[kind].finditer(text):
            is_named = NAMED_BEFORE.search(before(match)) or NAMES_ANOTHER.search(before(match)[-16:])
            if not is_named and not UNIT_AFTER.match(text, match.end()):
                yield Find(*match.span(), kind, match[0].lower())
