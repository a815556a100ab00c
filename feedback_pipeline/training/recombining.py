"""More examples of when a statement is due, made by moving its cue into other requests.

From a dozen examples a small model learns to know the replies, and not the topic. Here the same reply comes with the
cue and without it, so nothing else explains the statement.
"""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any, NamedTuple

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.training.team_changes import TeamChanges, newest_replies, request_in

_SHARE, _MAX_SHARE = 0.2, 0.6  # of the real samples: for each statement, and for all of them
_WITH_ANOTHER = 0.25  # the share that goes to replies with another statement, which the model would stop after
_WITHOUT_CUE = 0.4  # the share that is matched by a request with any other sentence, or length would be the cue

Row = dict[str, Any]


class _Example(NamedTuple):
    """A request's sentence with the cue, and how its editor placed the statement."""

    source: Row
    asked: str
    gap: str
    place: int | None
    """How many sentences come before the statement. None at the end of the reply."""


def _inserted(text: str, sentence: str, place: int | None, gap: str) -> str:
    parts = sentences(text)
    before, after = "".join(parts[:place]).rstrip(), "" if place is None else "".join(parts[place:]).lstrip()
    return gap.join(filter(None, (before, sentence, after)))


def _examples(rows: list[Row], team: TeamChanges) -> dict[tuple[int, str], list[_Example]]:
    """For each statement and language."""
    found = defaultdict(list)
    for row in rows:
        for start, end, number in team.statements_in(row["chosen"]):
            before, after = row["chosen"][:start], row["chosen"][end:]
            gap = before[len(before.rstrip()) :] if before else after[: len(after) - len(after.lstrip())]
            place = len(sentences(before)) if after.strip() else None
            cued = (part.strip() for part in sentences(request_in(row)) if team.cued(part) == {number})
            for asked in cued:
                found[number, row["language"]].append(_Example(row, asked, gap, place))
    return found


def _also_asking(host: Row, sentence: str, source: Row, rng: random.Random) -> Row:
    *earlier, last = chat.messages_of(host["prompt"])
    place = rng.randrange(len(sentences(last["content"])) + 1)
    request = _inserted(last["content"], sentence, place, "" if host["language"] == "zh" else " ")
    prompt = chat.to_json([*earlier, last | {"content": request}])
    return host | {"prompt": prompt, "made_from": [host["sample_id"], source["sample_id"]]}


def _answers_text(row: Row) -> bool:
    last = (chat.messages_of(row["prompt"]) or [{}])[-1]
    is_asked = last.get("role") == "user" and isinstance(last.get("content"), str) and last["content"].strip()
    return bool(is_asked) and not row["chosen_tool_calls"]


def _recombinations(rows: list[Row], team: TeamChanges, rng: random.Random) -> Iterator[Row]:
    examples = _examples(rows, team)
    hosts = [
        (row, {number for *_, number in team.statements_in(row["chosen"])})
        for row in rows
        if examples and _answers_text(row) and not team.forgotten(row)
    ]
    for (number, language), its_examples in examples.items():
        plain = [row for row, stated in hosts if row["language"] == language and not stated]
        stating = [row for row, stated in hosts if row["language"] == language and stated and number not in stated]
        spoken = sum(row["language"] == language for row in rows)
        count = round(spoken * min(_SHARE, _MAX_SHARE / sum(other == language for _, other in examples)))
        wording = next(w for w in team.statements[number].taught if any(w in e.source["chosen"] for e in its_examples))
        for example in islice(cycle(rng.sample(its_examples, len(its_examples))), count if plain else 0):
            host = rng.choice(stating if stating and rng.random() < _WITH_ANOTHER else plain)
            reply = _inserted(host["chosen"], wording, example.place, example.gap)
            yield _also_asking(host, example.asked, example.source, rng) | {"chosen": reply}
            if rng.random() < _WITHOUT_CUE:
                other = rng.choice(plain)
                yield _also_asking(host, rng.choice(sentences(request_in(other))).strip(), other, rng)


def with_recombined(samples: pl.DataFrame, team: TeamChanges, seed: int) -> pl.DataFrame:
    """The samples, then the new ones. `made_from` has the ids of those that a new one is made of."""
    made = _recombinations(newest_replies(samples), team, random.Random(seed))
    rows = [row | {"sample_id": f"{row['sample_id']}+{number}"} for number, row in enumerate(made)]
    schema = pl.Schema({**samples.schema, "made_from": pl.List(pl.String)})
    return pl.concat([samples, pl.from_dicts(rows, schema=schema)], how="diagonal")
