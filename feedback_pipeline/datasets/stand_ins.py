"""Made-up values in the place of placeholders, so that no model learns to write “[NAME_1]”.

Within a sample a placeholder has one value, and the next event has others. So a model can only learn to copy them.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import polars as pl

from feedback_pipeline.datasets.samples import TEXT_COLUMNS
from feedback_pipeline.frames import update_rows
from feedback_pipeline.masking import chinese_names, chinese_words, latin_names
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.text.scripts import simplified

if TYPE_CHECKING:
    from faker import Faker

_NAME = r"\[NAME_\d+\]"
_SURNAME = re.compile(
    rf"""(?:(?i:\b{latin_names.TITLE})\ ?(?!{_NAME}\ {_NAME})|{_NAME}[\ -]|{chinese_names.FAMILIAR}
           |last_name\W{{1,8}})({_NAME})
        |({_NAME})(?={_NAME}|{chinese_words.TITLE})""",
    re.VERBOSE,
)
_MAKERS: dict[str, Callable[["Faker"], object]] = {
    "NAME": lambda made: made.first_name(),
    "SURNAME": lambda made: made.last_name(),
    "ADDRESS": lambda made: (
        made.street_address() if made.locales == ["en_US"] else made.numerify(f"{made.street_name()}%#号%0%室")
    ),
    "EMAIL": lambda made: f"{made.user_name()}@mail.example",
    "URL": lambda made: f"https://{made.safe_domain_name()}/{made.lexify('????????').lower()}",
    "IP": lambda made: made.ipv4_private(),
    "PHONE": lambda made: made.numerify("%##-555-01##" if made.locales == ["en_US"] else "1%#0000####"),
    "CARD": lambda made: made.credit_card_number(),
    "CVV": lambda made: made.numerify("###"),
    "IBAN": lambda made: made.iban(),
    "SSN": lambda made: made.numerify("9##-##-####"),
    "ID": lambda made: made.bothify("?########").upper(),
    "ACCOUNT": lambda made: made.numerify("%#########"),
    "BIRTH": lambda made: made.numerify("19%#-0%-1#"),
    "CODE": lambda made: made.numerify("%#####"),
    "HANDLE": lambda made: made.user_name(),
    "PASSWORD": lambda made: made.password(special_chars=False),
    "KEY": lambda made: made.password(32, special_chars=False),
}
_TRIES = 20


@cache
def _faker(locale: str) -> "Faker":
    from faker import Faker

    return Faker(locale, use_weighting=False)


def _made_up(kind: str, made: "Faker") -> str:
    return str(_MAKERS[kind](made)) if kind in _MAKERS else made.numerify(f"{kind[0]}-######")  # a team's own pattern


def _fill(sample: dict[str, Any]) -> None:
    text = "\n".join(sample[name] or "" for name in TEXT_COLUMNS)
    plain = simplified(text)
    chinese = "zh_CN" if plain == text else "zh_TW"
    made = _faker(chinese if sample["language"] == "zh" else "en_US")
    made.seed_instance(sample["event_id"])
    surnames = {match[1] or match[2] for match in _SURNAME.finditer(plain)}
    values: dict[str, str] = {}
    for match in PLACEHOLDER.finditer(text):
        if match[0] not in values:
            kind = "SURNAME" if match[0] in surnames else match[1]
            offers = (_made_up(kind, made) for _ in range(_TRIES))
            values[match[0]] = next((offer for offer in offers if offer not in values.values()), _made_up(kind, made))
    for name in filter(sample.get, TEXT_COLUMNS):
        sample[name] = PLACEHOLDER.sub(lambda match: values[match[0]], sample[name])


def with_stand_ins(samples: pl.DataFrame) -> pl.DataFrame:
    has_one = pl.any_horizontal(pl.col(TEXT_COLUMNS).str.contains(PLACEHOLDER.pattern)).fill_null(False)
    return update_rows(samples, has_one, [*TEXT_COLUMNS, "event_id", "language"], _fill)
