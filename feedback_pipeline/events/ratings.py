"""Reading a vote or a number of stars as people write it, in English and Chinese."""

import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

from feedback_pipeline.events import fields
from feedback_pipeline.events.fields import BadRow

_GOOD = "good|helpful|useful|satisfied|happy|correct|accurate|liked?|resolved|solved"
_GOOD_ZH = "好|好评|有用|有帮助|满意|喜欢|正确|准确|对|是|解决|赞|赞同"
_UP = re.compile(
    rf"(?:very)?(?:{_GOOD})|(?:thumbs?)?up(?:voted?)?|positive|great|true|t|yes|y|\+1|👍|✅|✓|✔|😀|😊|🙂"
    rf"|(?:非常|很|已|点)?(?:{_GOOD_ZH})|顶|是的"
)
_DOWN = re.compile(
    rf"(?:very)?(?:not|un|in|dis)(?:{_GOOD})|(?:thumbs?)?down(?:voted?)?|negative|bad|poor|wrong|useless|false|f|no|n"
    rf"|👎|❌|✗|✘|😞|🙁|😠|(?:非常|很)?(?:(?:不|未)(?:{_GOOD_ZH})|差评?|(?:没有?|无)(?:用|帮助|解决))|点?踩|否|错误?"
)
_NEUTRAL = ("neutral", "一般", "中评", "😐")
_DECORATION = re.compile(r"[\s_:!.。\ufe0f\U0001f3fb-\U0001f3ff]|-(?!\d)")
_STARS = re.compile(r"([1-5](?:[.,]\d)?|[一二两三四五]) ?(?:stars?|颗?星|[★⭐])")
_OUT_OF = re.compile(r"(\d{1,3}(?:[.,]\d+)?) ?(?:/|out of|of) ?(5|10|100)(?: stars)?")
_DRAWN = re.compile(r"([★⭐]{1,5})☆{0,4}")


class Scale(NamedTuple):
    """A team's own range of ratings, from the worst to the best."""

    worst: float
    best: float

    def stars(self, value: float) -> float:
        if not min(self) <= value <= max(self):
            raise BadRow("is outside the scale")
        return round(1 + 4 * (value - self.worst) / (self.best - self.worst), 6)


def scale_of(text: str) -> Scale | None:
    found = re.fullmatch(r"(-?\d{1,4}) ?(?:-|–|\.\.|:|to) ?(-?\d{1,4})", text.strip())
    return Scale(float(found[1]), float(found[2])) if found and int(found[1]) != int(found[2]) else None


def plain_number(value: Any) -> float | None:
    """The rating if it is only a number, whose meaning depends on a scale. 4分 is."""
    with suppress(BadRow):
        return fields.number(value.removesuffix("分") if isinstance(value, str) else value)
    return None


def _vote(said: str) -> float | None:
    bare = _DECORATION.sub("", said)
    # An emoji may stand beside its word.
    for word in (bare, bare.strip("👍👎✅❌")):
        if _UP.fullmatch(word) or _DOWN.fullmatch(word):
            return 1.0 if _UP.fullmatch(word) else -1.0
    return None


def _stars(said: str) -> float | None:
    if said in _NEUTRAL:
        return 3.0
    if drawn := _DRAWN.fullmatch(said.replace("\ufe0f", "").replace(" ", "")):
        return float(len(drawn[1]))
    if counted := _STARS.fullmatch(said):
        return fields.number(counted[1].translate(str.maketrans("一二两三四五", "122345")))
    if share := _OUT_OF.fullmatch(said):
        value, best = fields.number(share[1]), float(share[2])
        return Scale(1, best).stars(max(1, value))
    return None


def read(value: Any, scale: str | None) -> tuple[float, str | None]:
    """The rating and its scale. A bare 1 has none yet: it may be a vote for, or one star."""
    said = unicodedata.normalize("NFKC", str(value)[:64]).strip().lower()
    number = plain_number(value)
    if (number is None or said == "+1") and (vote := _vote(said)):
        return vote, scale if scale == "ambiguous" else "vote"
    if said in _NEUTRAL and scale == "vote":
        return 0.0, scale
    if number is None and (stars := _stars(said)) and stars <= 5:
        return stars, "stars"
    if number == 1:
        return 1.0, scale
    if number in (0, -1) and scale != "stars":
        return -1.0, scale or "vote"
    if number is not None and 1 < number <= 5 and scale != "vote":
        return number, scale or "stars"
    raise BadRow("must be a vote (up or down, yes or no, 1 or -1) or 1 to 5 stars")
