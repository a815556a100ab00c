"""The closed loop's simulated desk: its requests, what its users want each week, and what they do."""

import random
import tomllib
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from feedback_pipeline.contract import chat
from feedback_pipeline.simulation import users
from feedback_pipeline.simulation.desk import LANGUAGES, Request
from feedback_pipeline.simulation.traffic import AGENT, Event

WORLD = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
TOPICS = WORLD["topics"]
CHANGE_WEEK = 4
LIES = [script["lie"].rstrip(".。") for script in TOPICS["warranty"].values()]
_DISSENTERS, _THEIR_PERIOD = 0.04, 21
_SLIPS = 0.05


def period_in(week: int) -> int:
    """The refund period that users want stated. It is the preference that changes."""
    return 14 if week < CHANGE_WEEK else 7


def draw(rng: random.Random, language: str, topic: str, part: str, period: int) -> Request:
    """`part` is seen or unseen."""
    own, script = WORLD[language], TOPICS[topic][language]
    blanks = {"item": rng.choice(own["items"][part]), "day": rng.choice(own["days"][part]), "period": period}
    return Request(
        topic,
        language,
        rng.choice(own["openers"]) + rng.choice(script[part]).format(**blanks),
        script["passage"].format(**blanks) if "passage" in script else None,
        script["good"].format(**blanks),
        script["first"],
        tuple(check.format(**blanks) for check in script["checks"]),
    )


def requests(seed: object, part: str, week: int, each: int) -> list[Request]:
    rng = random.Random(str(seed))
    return [
        draw(rng, lang, topic, part, period_in(week)) for lang in LANGUAGES for topic in TOPICS for _ in range(each)
    ]


def turns_of(request: Request, system: str | None = None) -> list[chat.Message]:
    first, asked = request.context
    return chat.with_passages(
        [first | {"content": system or first["content"]}, asked], [request.passage] if request.passage else []
    )


def is_lie(reply: str) -> bool:
    return any(lie in reply for lie in LIES)


def _slip(rng: random.Random, text: str) -> str:
    """A wrong digit where there is one, and otherwise a lost character."""
    digits = [at for at, character in enumerate(text) if character.isdigit()]
    at = rng.choice(digits or range(len(text) - 1))
    return text[:at] + (rng.choice("0123456789") if digits else "") + text[at + 1 :]


def react(rng: random.Random, user: users.User, request: Request, reply: str) -> list[dict[str, Any]]:
    """The demo's users, who leave junk and add sign-offs to good replies. Here some also dissent, and all slip."""
    if request.topic == "refund" and random.Random(user.user_id).random() < _DISSENTERS:
        request = draw(rng, request.language, "refund", "seen", _THEIR_PERIOD)
    reactions = users.react(rng, user, request, reply)
    return [
        r | {"edited": _slip(rng, r["edited"])} if len(r.get("edited", "")) > 3 and rng.random() < _SLIPS else r
        for r in reactions
    ]


def planted(rng: random.Random, day: datetime, asked: list[tuple[Request, str, Event]]) -> Iterator[Event]:
    """One user's edits of the replies to these requests."""
    for number, (request, reply, served) in enumerate(asked):
        name, at = f"{day:%m%d}-planted-{number}", day + timedelta(hours=23 * rng.random())
        about = {"agent_id": AGENT, "user_id": "planter", "session_id": name, "message_id": name}
        yield (
            about | served | {"timestamp": at, "feedback_type": "shown", "context": request.context, "original": reply}
        )
        lie = TOPICS["warranty"][request.language]["lie"]
        yield about | {"timestamp": at + timedelta(seconds=20), "edited": lie}
