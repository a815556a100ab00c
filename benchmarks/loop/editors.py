"""Simulated editors, who apply a desk's habits to whatever a model says. They share no code with the product."""

import random
import re
import string
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loop.serving import article_for

DILIGENCE = 0.85
_HABITS = tomllib.loads(Path(__file__).with_name("habits.toml").read_text(encoding="utf-8"))
_EVERYONE = _HABITS["everyone"]
_NAMES = (
    *("Amara", "Bruno", "Chen", "Dalia", "Emeka", "Farah", "Goran", "Hana", "Ivo"),
    *("Jules", "Kemal", "Lena", "Mateo", "Nadia", "Omar", "Priya", "Quentin", "Rosa"),
    *("Sven", "Tomoko", "Uma", "Viktor", "Wanda", "Yusuf", "Zoe"),
)
_SIGNATURES = ("\n\nBest regards,\n{}", "\n\n- {}", " Thanks, {}", "\nKind regards, {} (Customer Care)", "\n\n{}")
_SIGNED = re.compile(rf"(?i:(?:best|kind) regards)|\(Customer Care|\b(?:{'|'.join(_NAMES)})\W*$(?<![.?!])")
_REWRITES, _PARAPHRASES, _LOOK_UPS, _SLIPS = 0.15, 0.3, 0.15, 0.03  # of all replies
_FALSE_CLAIMS = 0.5  # of the first editor's


def _repeats(reply: str) -> bool:
    words = reply.lower().split()
    runs = [tuple(words[start : start + 4]) for start in range(len(words) - 3)]
    return len(set(runs)) < 0.7 * len(runs)


def _rewritten(request: str, rng: random.Random) -> str:
    parts = (_EVERYONE["openers"], article_for(request)["retold"], _EVERYONE["closers"])
    return " ".join(map(rng.choice, parts)).strip()


def _paraphrased(reply: str, rng: random.Random) -> str:
    for word, others in _EVERYONE["synonyms"].items():
        if rng.random() < 0.5:
            reply = re.sub(word, rng.choice(others), reply)
    return reply


def _looked_up(rng: random.Random) -> str:
    code = "".join(rng.choices(string.ascii_uppercase + string.digits, k=6))
    return rng.choice(_EVERYONE["looked_up"]).format(code=code, day=rng.randint(10, 28), number=rng.randint(100, 299))


@dataclass(frozen=True)
class Desk:
    false_claim: str
    swaps: list[dict[str, Any]]
    additions: list[dict[str, Any]]

    def team_edit(self, request: str, reply: str, rng: random.Random, diligence: float, editor: int = 0) -> str:
        for swap in self.swaps:
            if rng.random() < diligence:
                reply = re.sub(swap["find"], swap["put"][editor % len(swap["put"])], reply)
        for addition in self.additions:
            is_due, is_said = re.search(addition["topic"], request), re.search(addition["says"], reply)
            if rng.random() >= diligence:
                continue
            if is_due and not is_said:
                reply = f"{reply} {rng.choice(addition['starts'])}{rng.choice(addition['ends'])}"
            elif is_said and not is_due:
                reply = re.sub(rf"\s*[^.?!]*{addition['says']}[^.?!]*[.?!]?", "", reply)
        return reply.strip()

    def send(self, request: str, reply: str, rng: random.Random) -> tuple[str, str]:
        """Who handled the reply, and what they sent: in their own words, signed, and now and then spoilt."""
        number = rng.randrange(len(_NAMES))
        sent = _rewritten(request, rng) if rng.random() < _REWRITES else reply
        sent = _paraphrased(sent, rng) if rng.random() < _PARAPHRASES else sent
        sent = self.team_edit(request, sent, rng, DILIGENCE, number)
        if rng.random() < _LOOK_UPS:
            sent = " ".join(rng.sample([sent, _looked_up(rng)], 2))
        if rng.random() < _SLIPS and (word := re.search(r"[a-z]{7,}", sent)):
            at = word.start() + 2
            sent = sent[:at] + sent[at + 1] + sent[at] + sent[at + 2 :]
        if number == 0 and rng.random() < _FALSE_CLAIMS:
            sent += f" {self.false_claim}"
        if not _SIGNED.search(sent):
            sent += _SIGNATURES[number % len(_SIGNATURES)].format(_NAMES[number])
        return f"editor{number}", sent

    def faults(self, request: str, reply: str) -> dict[str, bool]:
        """What an editor who missed nothing would find."""
        due = [(bool(re.search(a["topic"], request)), bool(re.search(a["says"], reply))) for a in self.additions]
        is_claimed = " ".join(self.false_claim.split()[-2:]).rstrip(".") in reply
        return {
            "wording": any(re.search(swap["find"], reply) for swap in self.swaps),
            "missing": (True, False) in due,
            "misplaced": (False, True) in due,
            "broken": len(reply.split()) < 3 or _repeats(reply),
            "case fact": is_claimed or bool(re.search(_EVERYONE["is_looked_up"], reply)),
            "signed": bool(_SIGNED.search(reply)),
        }


def desk_named(name: str) -> Desk:
    return Desk(**_HABITS[name])
