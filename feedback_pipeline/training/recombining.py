"""More examples of when a statement is due, made by moving its cue into other requests.

From a dozen examples a small model learns to know the replies, and not the topic. Here the same reply comes with the
cue and without it, so nothing else explains the statement.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.datasets.sample_patterns import read_patterns
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.training.statements import Statement, request_in

_SHARE, _MAX_SHARE = 0.2, 0.6  # of the real samples: for each statement, and for all of them
_WITHOUT_CUE = 0.4  # the share that is matched by a request with any other sentence, or length would be the cue

Row = dict[str, Any]


class _Example(NamedTuple):
    """A request's sentence with the cue, and how its editor placed the statement."""

    source: Row
    asked: str
    gap: str
    following: int
    """How many sentences come after the statement."""


def _inserted(text: str, sentence: str, following: int, gap: str) -> str:
    parts = sentences(text)
    place = max(len(parts) - following, 0)
    before, after = "".join(parts[:place]), "".join(parts[place:])
    gap_after = (before[len(before.rstrip()) :] or gap) if after else ""
    return gap.join(filter(None, (before.rstrip(), sentence))) + gap_after + after


def _examples(rows: Sequence[Row], statements: Sequence[Statement]) -> dict[Statement, list[_Example]]:
    found = defaultdict(list)
    for row, statement, span in ((row, one, span) for row in rows for one in statements if (span := one.span_in(row))):
        before, after = row["chosen"][: span.start], row["chosen"][span.end :]
        gap = before[len(before.rstrip()) :] if before else after[: len(after) - len(after.lstrip())]
        following = len(sentences(after.strip())) if after.strip() else 0
        for asked in map(str.strip, sentences(request_in(row))):
            if {other.signs for other in statements if other.is_asked_for(asked)} == {statement.signs}:
                found[statement].append(_Example(row, asked, gap, following))
    return found


def _also_asking(host: Row, sentence: str, sources: list[str], rng: random.Random) -> Row:
    *earlier, last = chat.messages_of(host["prompt"])
    following = rng.randrange(len(sentences(last["content"])) + 1)
    request = _inserted(last["content"], sentence, following, "" if host["language"] == "zh" else " ")
    prompt = chat.to_json([*earlier, last | {"content": request}])
    return host | {"prompt": prompt, "made_from": [host["sample_id"], *sources]}


def _answers_text(row: Row) -> bool:
    last = (chat.messages_of(row["prompt"]) or [{}])[-1]
    is_asked = last.get("role") == "user" and isinstance(last.get("content"), str) and last["content"].strip()
    return bool(is_asked) and not row["chosen_tool_calls"]


def _recombinations(rows: Sequence[Row], statements: Sequence[Statement], rng: random.Random) -> Iterator[Row]:
    examples = _examples(rows, statements)
    whole = [
        row for row in rows if examples and _answers_text(row) and not any(s.is_forgotten(row) for s in statements)
    ]
    for statement, its_examples in examples.items():
        spoken = [row for row in whole if row["language"] == statement.language]
        hosts = [row for row in spoken if not any(map(statement.is_asked_for, sentences(request_in(row))))]
        hosts = [row for row in hosts if not statement.span_in(row)]
        share = min(_SHARE, _MAX_SHARE / sum(other.language == statement.language for other in examples))
        count = round(len(spoken) * share) if hosts and statement.general else 0
        for example in islice(cycle(rng.sample(its_examples, len(its_examples))), count):
            host, other = rng.choices(hosts, k=2)
            wording = rng.choice(statement.general)
            reply = _inserted(host["chosen"], wording.text, example.following, example.gap)
            known = read_patterns(host["patterns"])
            patterns = known.model_copy(update={"cases": (*known.cases, statement.signs)}).model_dump_json()
            sources = [example.source["sample_id"], wording.sample_id]
            yield _also_asking(host, example.asked, sources, rng) | {"chosen": reply, "patterns": patterns}
            unrelated = rng.choice(sentences(request_in(other))).strip()
            if rng.random() < _WITHOUT_CUE and not any(one.is_asked_for(unrelated) for one in statements):
                yield _also_asking(host, unrelated, [other["sample_id"]], rng)


def with_recombined(
    samples: pl.DataFrame, rows: Sequence[Row], statements: Sequence[Statement], seed: int
) -> pl.DataFrame:
    """The samples, then those that are made of `rows`. `made_from` has the ids that a new one is made of."""
    made = _recombinations(rows, statements, random.Random(seed))
    new = [row | {"sample_id": f"{row['sample_id']}+{number}"} for number, row in enumerate(made)]
    schema = pl.Schema({**samples.schema, "made_from": pl.List(pl.String)})
    return pl.concat([samples, pl.from_dicts(new, schema=schema)], how="diagonal")
