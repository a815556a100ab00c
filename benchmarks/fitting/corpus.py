"""The examples that the shipped classifier is fitted on: the changes of public edits, and of planted ones."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from feedback_pipeline.edits import facts
from feedback_pipeline.edits.context import Context, read_context
from feedback_pipeline.edits.cutting.split import changes_of
from feedback_pipeline.edits.features import EditFeatures, Features, read_edit
from feedback_pipeline.edits.interpret import IsolatedChange
from feedback_pipeline.edits.roles import Roles
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.progress import track
from feedback_pipeline.text.scripts import has_han
from fitting.planting import PLANTS, Planter

SETS = (
    *("translation_en_zh", "translation_ro_en", "summaries", "expert_answers", "prose", "revisions", "grammar_zh"),
    *("facts_zh", "simplifications", "sourced_summaries", "news_errors", "copy_edits"),
)
FOLDS = 5
HELD_OUT_FOLD = 0
"""The shipped model never sees this fold. The benchmark measures it there."""

_PLANTS_PER_TEXT = 10
_PLANTS_PER_SET = {False: 800, True: 2500}  # Chinese has few labelled edits
_WRITTEN = re.compile(r"\[([^\[\]>]*)>([^\[\]]*)\]")


@dataclass(frozen=True)
class Example:
    """One edit. Its label is for the whole: a factual edit has a factual change, among others that needn't be."""

    source: str
    fold: int
    kind: str | None
    changes: list[EditFeatures]
    """Those that no rule settles."""
    settled: list[str] = field(default_factory=list)
    """The kinds of the team's other changes."""
    weight: float = 1
    is_planted: bool = False
    badness: float | None = None
    """The share of its set's originals that people rated higher."""
    whole: EditFeatures | None = None

    @cached_property
    def evidence(self) -> list[tuple[Features, Features]]:
        """For each change, as `facts` sees it at a glance, and after a close reading."""
        return [(quick := facts.evidence(one), quick | facts.close_reading(one)) for one in self.changes]


def read_changes(original: str, edited: str, context: Context, roles: Roles) -> tuple[list[EditFeatures], list[str]]:
    team = [change for change in changes_of(original, edited, [], context, roles) if change["owner"] == "team"]
    readings = [IsolatedChange(change, original, context).reading for change in team if not change["labelled_by"]]
    return readings, [change["kind"] for change in team if change["kind"]]


def read_set(folder: Path, name: str) -> pl.DataFrame:
    """A set's events with their answers and folds. Rows from one document share a fold."""
    files = [folder / part / f"{name}.parquet" for part in ("events", "answers")]
    if missing := [file for file in files if not file.exists()]:
        raise UserError(f"{missing[0]} is missing. docs/labels.md describes the folder.")
    rows = pl.read_parquet(files[0]).join(pl.read_parquet(files[1]), on="event_id", maintain_order="left")
    groups = rows["group" if "group" in rows else "original"]
    return rows.with_columns(fold=pl.Series([int(digest(group), 16) % FOLDS for group in groups]))


def _kind(source: str, label: str | None, features: Features) -> str | None:
    """Our class for a publisher's label."""
    if source == "prose":
        return "grammar" if label in ("tense inconsistency", "punctuation") else "wording"
    if label == "meaning-changed":
        return "coverage" if features["added_mass"] > 2 * features["removed_mass"] + 1 else "factual"
    known = {"fluency": "grammar", "grammar": "grammar", "factual": "factual", "coverage": "coverage"}
    return known.get(label or "", "wording" if label in ("clarity", "coherence", "style", "wording", "cut") else None)


_WEIGHTS = {"grammar_zh": 2, "revisions": 1.5}


def _real(name: str, rows: pl.DataFrame, roles: Roles) -> Iterator[Example]:
    if "quality" in rows:
        rows = rows.with_columns(badness=pl.col("quality").cast(pl.Float64).rank(descending=True) / pl.len())
    for row in rows.filter(pl.col("original") != pl.col("edited")).iter_rows(named=True):
        texts = row["original"], row["edited"], read_context(row["context"])
        whole = read_edit(*texts)
        if (badness := row.get("badness")) is not None:
            yield Example(name, row["fold"], None, [], badness=badness, whole=whole)
        elif kind := _kind(name, row["label"], whole.features):
            yield Example(name, row["fold"], kind, *read_changes(*texts, roles), _WEIGHTS.get(name, 1))


def written(roles: Roles) -> Iterator[Example]:
    """Changes to support replies, which no public set has. Each is read both ways, bar what adds or cuts."""
    stored = json.loads(Path(__file__).with_name("support.json").read_text(encoding="utf-8"))["changes"]
    for kind, texts in stored.items():
        for text in texts:
            old, new, fold = _WRITTEN.sub(r"\1", text), _WRITTEN.sub(r"\2", text), int(digest(text), 16) % FOLDS
            for pair in [(old, new), (new, old)][: 1 if kind == "coverage" else 2]:
                yield Example("support", fold, kind, *read_changes(*pair, Context("", ""), roles), weight=4)


def _planted(name: str, sets: dict[str, pl.DataFrame], rng: random.Random, roles: Roles) -> list[Example]:
    examples: list[Example] = []
    for fold in range(FOLDS):
        rows = sets[name].filter(pl.col("edited").str.len_chars() > 10, fold=fold)
        texts = rows["edited"].to_list()
        elsewhere = [
            text
            for other in sorted(sets.keys() - {name})
            for text in sets[other].filter(fold=fold)["edited"].head(200)
            if len(text) > 10 and has_han(text) == has_han(texts[0])
        ]
        planter = Planter(rng, texts, elsewhere)
        wanted = len(examples) + min(_PLANTS_PER_SET[has_han(texts[0])] // FOLDS, _PLANTS_PER_TEXT * len(texts))
        while len(examples) < wanted:
            row = rows.row(rng.randrange(rows.height), named=True)
            plant, kind, _ = rng.choices(PLANTS, [share for *_, share in PLANTS])[0]
            if (pair := plant(planter, row["edited"])) and pair[0] != pair[1]:
                # Half have no context, so that the model can do without.
                context = read_context(row["context"]) if rng.random() < 0.5 else Context("", "")
                examples.append(Example(name, fold, kind, *read_changes(*pair, context, roles), 0.5, True))
    return examples


def answers(folder: Path) -> list[str]:
    """Texts that neither greet nor sign."""
    names = ("translation_en_zh", "translation_ro_en", "summaries", "expert_answers", "revisions", "grammar_zh")
    folds = (read_set(folder, name).filter(pl.col("fold") != HELD_OUT_FOLD) for name in names)
    return [text for rows in folds for text in rows["original"].head(700)]


def build(folder: Path, roles: Roles) -> list[Example]:
    sets = {name: read_set(folder, name) for name in SETS}
    return [*written(roles)] + [
        example
        for name in track(SETS, "Measuring edits")
        for example in (*_real(name, sets[name], roles), *_planted(name, sets, random.Random(name), roles))
    ]
