"""Fitting the model that tells a greeting, a signature, a courtesy and a footer from what answers."""

import json
import random
import re
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from feedback_pipeline.edits.roles import MAX_CHARS, ROLES, Roles, quick_features, role_features
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.text.sentences import sentences

_FILLINGS, _JOINED = 3, 240  # copies of each line with other names; lines joined, as editors do
_PAIRS = [("greeting", "greeting"), ("greeting", "courtesy"), ("greeting", "courtesy")]
_PUBLIC_LINES, _PUBLIC_WEIGHT = 2400, 0.3  # public content, which mustn't drown the few greetings


def _written(rng: random.Random) -> list[tuple[str, str]]:
    stored = json.loads(Path(__file__).with_name("roles.json").read_text(encoding="utf-8"))

    def filled(text: str) -> str:
        text = text.replace("{full}", "{name} {last}")
        return re.sub(r"\{(\w+)\}", lambda match: rng.choice(stored["fillers"][match[1]]), text)

    lines = [(filled(text), role) for role in ROLES for text in stored["roles"][role] for _ in range(_FILLINGS)]
    joined = []
    # People run a greeting, a name and a courtesy together.
    for _ in range(_JOINED):
        han = rng.random() < 0.5
        first, second = (
            rng.choice([t for t, r in lines if r == role and has_han(t) == han]) for role in rng.choice(_PAIRS)
        )
        second = second if han or second.startswith("I") else second[0].lower() + second[1:]
        joined.append((first.rstrip(",.!，。！～~：:") + ("，" if han else ", ") + second, "greeting"))
    return list(dict.fromkeys(lines + joined))


def fit_roles(answers: list[str]) -> Roles:
    """`answers` are texts that neither greet nor sign. Their sentences and first clauses are all content."""
    rng = random.Random(0)
    whole = [line.strip() for text in answers for line in sentences(text)[:3] if 4 < len(line.strip()) <= MAX_CHARS]
    clauses = [match[0] for line in whole if (match := re.match(r"[^,，]{2,40}[,，]", line)) and not match[0].istitle()]
    public = [line for pool in (whole, clauses) for line in rng.sample(pool, min(len(pool), _PUBLIC_LINES // 2))]
    texts, roles = zip(*_written(rng), *((line, "content") for line in public), strict=True)
    weights = [1.0] * (len(texts) - len(public)) + [_PUBLIC_WEIGHT] * len(public)
    model = LogisticRegression(C=60, fit_intercept=False, max_iter=2000)
    model.fit(role_features(list(texts)), [ROLES.index(role) for role in roles], sample_weight=weights)
    quick = LogisticRegression(C=10, fit_intercept=False, max_iter=2000, class_weight="balanced")
    quick.fit(quick_features(list(texts)), [role != "content" for role in roles])
    return Roles(np.vstack([model.coef_, quick.coef_]).T.astype(np.float64))
