"""Simulated users: how active each is, what they like, and what they do about a reply."""

import random
from dataclasses import dataclass
from typing import Any

from feedback_pipeline.simulation.desk import DESK, LANGUAGES, Request

Reaction = dict[str, Any]


@dataclass(frozen=True)
class User:
    user_id: str
    language: str
    activity: float
    diligence: float
    """The chance that they fix a bad reply, if they don't give up on it."""
    likes_sign_offs: bool


def population(size: int, seed: int) -> list[User]:
    rng = random.Random(seed)
    return [
        User(
            f"user-{number}",
            rng.choice(LANGUAGES),
            rng.lognormvariate(0, 1),
            rng.betavariate(8, 2),
            rng.random() < 0.05,
        )
        for number in range(size)
    ]


def _edit(rng: random.Random, text: str, **more: Any) -> Reaction:
    return {"feedback_type": "text_correction", "edited": text, "dwell_ms": round(rng.lognormvariate(8.3, 0.8)), **more}


def _junk(rng: random.Random, request: Request, reply: str) -> Reaction:
    return rng.choice(
        [
            _edit(rng, reply + " "),
            _edit(rng, "asdfgh jklkjh"),
            _edit(rng, reply[:2]),
            _edit(rng, request.good_reply + "…", submitted=False),
        ]
    )


def react(rng: random.Random, user: User, request: Request, reply: str) -> list[Reaction]:
    """What the user does, in order. An empty list is silence."""
    if rng.random() < 0.02:
        return [_junk(rng, request, reply)]
    if request.is_answered_by(reply):
        if user.likes_sign_offs and rng.random() < 0.5:
            return [_edit(rng, reply + DESK["sign_offs"][request.language])]
        outcome = rng.choices(["accepted", "abandoned", None], [0.8, 0.03, 0.17])[0]
        vote = [{"rating": "up"}] if outcome == "accepted" and rng.random() < 0.04 else []
        return [{"feedback_type": outcome}, *vote] if outcome else []
    if rng.random() < 0.12:
        return [{"feedback_type": "abandoned"}, *([{"feedback_type": "complaint"}] if rng.random() < 0.1 else [])]
    if rng.random() < user.diligence:
        return [_edit(rng, request.good_reply)]
    return rng.choice([[{"feedback_type": "follow_up"}], [{"rating": "down"}], []])
