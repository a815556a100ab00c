"""The Jinja environment of the pages or the report, in one language. Every value is escaped."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from feedback_pipeline.gaps.wording import counted
from feedback_pipeline.presentation.terms import ACTORS, TERMS
from feedback_pipeline.presentation.translation import Language, translator
from feedback_pipeline.presentation.units import amount, duration, percent


def _with_code(message: str) -> Markup:
    """Messages name commands between backticks, for a terminal."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def environment(package: str, language: Language) -> Environment:
    """`_` is for a template's own words, `said` for sentences from the code, and `term` for a stored value."""
    words = translator(language)

    def phrase(english: str, **values: object) -> Markup:
        return _with_code(words.phrase(english)).format(**values)

    def term(value: str | None, family: str = "") -> str:
        return words.phrase(TERMS.get(family, {}).get(value or "") or (value or "").replace("_", " "))

    made = Environment(
        loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    made.globals |= {"_": phrase, "language": language}
    made.filters |= {
        "said": lambda message: _with_code(words.sentences(message)),
        "term": term,
        "actor": lambda name: words.phrase(ACTORS[name]) if name in ACTORS else name,
        "counted": lambda number, noun: words.sentences(counted(number, noun)),
        "duration": lambda seconds: "–" if seconds is None else words.sentences(duration(seconds)),
        "percent": lambda share: "–" if share is None else percent(share),
        "amount": lambda cost: "–" if cost is None else amount(cost),
        "count": lambda number: f"{round(number):,}",
    }
    return made
