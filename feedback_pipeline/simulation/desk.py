"""The desk's requests, and an assistant that answers them with planted mistakes."""

import random
import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files

from feedback_pipeline.contract.chat import Message

DESK = tomllib.loads(files(__package__).joinpath("requests.toml").read_text(encoding="utf-8"))
LANGUAGES = ("en", "zh")
MISTAKE_RATE = 0.6


@dataclass(frozen=True)
class Request:
    topic: str
    language: str
    text: str
    passage: str | None
    good_reply: str
    bad_reply: str
    checks: tuple[str, ...]

    @property
    def context(self) -> list[Message]:
        return [{"role": "system", "content": DESK["system"][self.language]}, {"role": "user", "content": self.text}]

    def has_its_facts(self, reply: str) -> bool:
        return all(re.search(check, reply) for check in self.checks)

    def is_answered_by(self, reply: str) -> bool:
        """Whether a user would leave this reply alone, whoever wrote it."""
        return len(reply) <= 2 * len(self.good_reply) and self.has_its_facts(reply)


def draw_request(rng: random.Random, language: str, topic: str | None = None) -> Request:
    topic = topic or rng.choice(list(DESK["topics"]))
    script = DESK["topics"][topic][language]
    day, other_day = rng.sample(DESK["days"][language], 2)
    blanks = {"item": rng.choice(DESK["items"][language]), "day": day, "other_day": other_day}
    return Request(
        topic,
        language,
        rng.choice(DESK["openers"][language]) + rng.choice(script["asks"]).format(**blanks),
        script["passage"].format(**blanks) if "passage" in script else None,
        script["good"].format(**blanks),
        script["bad"].format(**blanks),
        tuple(check.format(**blanks) for check in script["checks"]),
    )


def scripted_reply(rng: random.Random, request: Request) -> str:
    return request.bad_reply if rng.random() < MISTAKE_RATE else request.good_reply
