"""How well edits are masked, classified and rewarded, on rows that the model wasn't fitted on.

    python benchmarks/labels.py DATA            the shipped model, on its held-out fold
    python benchmarks/labels.py DATA --refit    also each labelled set, by a model fitted without it

Every figure goes through the same code as `feedback-pipeline label`, with comments withheld. The edits
planted here are made by other code than those that the model was fitted on.

Rows are split into five folds by document, and the shipped model never saw the first. In `revisions`, an added fact
counts as factual too. Chinese is weaker because the entailment model doesn't know it, and `prose` because its writers
do change what a sentence says.
"""

import argparse
import json
import random
import re
from pathlib import Path

import numpy as np
import polars as pl
from fitting import corpus, fit
from scipy.stats import spearmanr
from sklearn.metrics import f1_score

from feedback_pipeline.edits import classifier
from feedback_pipeline.edits.stages import label_alone
from feedback_pipeline.events.load import load_events
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.masking.prepare import prepare
from feedback_pipeline.schemas import RAW
from feedback_pipeline.settings import Masking, Settings
from feedback_pipeline.simulation.details import personal_detail
from feedback_pipeline.text.scripts import has_han

PLANTED_PER_FOLD = 60
LABELLED = [name for name in corpus.SETS if not name.startswith(("translation", "expert"))]


def slip(text: str, rng: random.Random) -> str:
    """The text with a typo, a lost article or lost punctuation."""
    pattern, replacement = rng.choice(
        [
            (r"(?<=\b[a-z]{2})([a-z])([a-z])(?=[a-z]+\b)", r"\2\1"),
            (r"(?<=\b[a-z]{3})[a-z](?=[a-z]{2})", ""),
            (r"(?<= )(?:the|an?) ", ""),
            (r"\ba\b", "an"),
            (r",(?= )|\.$", ""),
        ]
    )
    return substitute(text, pattern, replacement, rng)


def falsify(text: str, rng: random.Random) -> str:
    """The text with another number or name, or with a negation."""
    if has_han(text):
        name = (r"中国|美国|英国|法国|德国|日本|北京|上海|伦敦|纽约|台湾|香港", rng.choice(["巴西", "成都", "埃及"]))
        negation = (r"(?<![不但还于可就])(?=是|可以|能够|需要|喜欢|支持|属于)", "不")
    else:
        name = (r"(?<=[a-z] )[A-Z][a-z]{3,}", rng.choice(["Okafor", "Lindqvist", "Toronto", "Martin", "Kenya"]))
        negation = (r"\b(is|was|are|were|will|has|can)\b(?! not|')", r"\1 not")
    return substitute(text, *rng.choice([(r"\d+", str(rng.randint(2, 990))), name, negation]), rng)


def substitute(text: str, pattern: str, replacement: str, rng: random.Random) -> str:
    if not (matches := list(re.finditer(pattern, text))):
        return text
    match = rng.choice(matches)
    return text[: match.start()] + match.expand(replacement) + text[match.end() :]


def rows_to_label(folder: Path, name: str) -> pl.DataFrame:
    """A set's own rows, and edits planted in its texts. `part` says which is which."""
    rows = corpus.read_set(folder, name).drop("comment", strict=False)
    parts = [rows.with_columns(part=pl.lit("real"))]
    plans = [("facts", falsify, rows)]
    if name == "summaries":
        plans.append(("slips", slip, rows.filter(pl.col("original") == pl.col("edited"))))
    rng = random.Random(1)
    for part, plant, texts in plans:
        planted = texts.with_columns(original=pl.Series([plant(text, rng) for text in texts["edited"]]))
        planted = planted.filter(pl.col("original") != pl.col("edited"))
        planted = planted.filter(pl.int_range(pl.len()).over("fold") < PLANTED_PER_FOLD)
        parts.append(planted.with_columns(part=pl.lit(part), event_id=part + pl.col("event_id")))
    return pl.concat(parts).with_columns(set=pl.lit(name))


def labelled(rows: pl.DataFrame, model: classifier.Classifier) -> pl.DataFrame:
    events = rows.select("event_id", "timestamp", "user_id", "context", "original", "edited", content_hash="event_id")
    edits = label_alone(pl.concat([RAW.empty(), events], how="diagonal"), Settings(), model)
    return rows.join(edits.select("event_id", "signal", "edit_types", "reward", "confidence"), on="event_id")


def figures(rows: pl.DataFrame) -> dict[str, tuple[float, int]]:
    """Each measure, with the number of rows behind it."""
    rows = rows.with_columns(hard=pl.col("signal").eq_missing("hard_error"), types=pl.col("edit_types").fill_null([]))

    def real(name: str) -> pl.DataFrame:
        return rows.filter(pl.col("signal").is_not_null(), set=name, part="real")

    def share(frame: pl.DataFrame, where: pl.Expr) -> tuple[float, int]:
        return frame.select(where.mean()).item(), frame.height

    def f1(label: str, predicted: pl.Expr) -> tuple[float, int]:
        frame = real("revisions").select(pl.col("label") == label, predicted)
        return f1_score(*frame.get_columns()), frame.height

    def spearman(name: str) -> tuple[float, int]:
        frame = rows.filter(set=name, part="real").select(pl.col("reward").fill_null(0), pl.col("quality").cast(float))
        return spearmanr(*frame.get_columns()).statistic, frame.height

    hard, types = pl.col("hard"), pl.col("types").list
    facts, grammar = share(real("facts_zh"), hard), share(real("grammar_zh"), ~hard)
    planted = rows.filter(part="facts")
    return {
        "`revisions`: F1 of `grammar_fix` for fluency | 0.84": f1("fluency", types.contains("grammar_fix")),
        "`revisions`: F1 of `hard_error` or `coverage_gap` for meaning-changed | 0.70": f1(
            "meaning-changed", pl.col("signal").is_in(["hard_error", "coverage_gap"])
        ),
        "`summaries`: edits with `factual_correction` | 0.80": share(
            real("summaries"), types.contains("factual_correction")
        ),
        "`prose`: edits that are not `hard_error` | 0.85": share(real("prose"), ~hard),
        "Slips planted in unedited `summaries`: not `hard_error` | 0.90": share(rows.filter(part="slips"), ~hard),
        "Numbers, names and negations planted in every set: `hard_error` | 0.90": share(planted, hard),
        "The same, in the worst set | ": min(share(part, hard) for part in planted.partition_by("set")),
        "`facts_zh` against `grammar_zh`: balanced accuracy | 0.80": (
            (facts[0] + grammar[0]) / 2,
            facts[1] + grammar[1],
        ),
        "Spearman of `reward` with quality, en-zh | 0.34": spearman("translation_en_zh"),
        "Spearman of `reward` with quality, ro-en | 0.65": spearman("translation_ro_en"),
    }


def transfer_figures(rows: pl.DataFrame) -> dict[str, tuple[float, int]]:
    """`revisions` doesn't tell a corrected fact from an added one, so there either label finds a changed meaning."""
    rows = rows.filter(pl.col("original") != pl.col("edited"), part="real")
    signal, label = pl.col("signal").fill_null(""), pl.col("label")
    is_fix, is_meaning = label.is_in(["factual", "meaning-changed"]), label == "meaning-changed"
    is_found = (signal == "hard_error") | (is_meaning & (signal == "coverage_gap"))
    measures = {
        "factual fixes found | 0.75": (is_fix, is_found),
        "rewordings not called factual | 0.85": (
            ~is_fix & ~label.is_in(["coverage", "others"]),
            signal != "hard_error",
        ),
    }
    found = {}
    for measure, (among, holds) in measures.items():
        for (name,), own in rows.filter(among).group_by("set", maintain_order=True):
            found[f"`{name}`: {measure}"] = own.select(holds.mean()).item(), own.height
    revisions = rows.filter(set="revisions").select(is_meaning, signal.is_in(["hard_error", "coverage_gap"]))
    return found | {
        "`revisions`: F1 for meaning-changed | 0.65": (f1_score(*revisions.get_columns()), revisions.height)
    }


def masking_figures(folder: Path) -> dict[str, tuple[float, int]]:
    masker = Masker(Masking())
    found = [
        (kind, value not in masker.mask_one(text))
        for text, details in corpus.read_set(folder, "personal_en").select("original", "personal").iter_rows()
        for kind, value in json.loads(details)
    ]
    strict = ("EMAIL_ADDRESS", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "IP_ADDRESS")
    rng = random.Random(0)
    chinese = [personal_detail(rng, "zh") for _ in range(3000)]
    touched = []
    for name in corpus.SETS[:2]:
        raw, _ = load_events(folder / "events" / f"{name}.parquet", "UTC")
        events = prepare(raw, RAW.empty().lazy(), Settings(), b"key")
        touched += (
            events.select(pl.concat_str("context", "original", "edited").str.contains(PLACEHOLDER.pattern))
            .to_series()
            .to_list()
        )
    results = {
        "`personal_en`: e-mail, card, IBAN, SSN, IP masked | 0.97": [ok for kind, ok in found if kind in strict],
        "`personal_en`: phones masked | 0.90": [ok for kind, ok in found if kind == "PHONE_NUMBER"],
        "Simulated Chinese phones, ids and e-mail masked | 0.99": [
            not re.search(r"\d{3}|@", masker.mask_one(text)) for text in chinese
        ],
        "Translations touched by masking | under 0.01": touched,
    }
    return {name: (float(np.mean(values)), len(values)) for name, values in results.items()}


def show(columns: dict[str, dict[str, tuple[float, int]]]) -> None:
    print(f"\n| measure | mark | {' | '.join(columns)} |\n|---|---|{'---|' * len(columns)}")
    for measure in next(iter(columns.values())):
        cells = ("{:.3f} ({:,})".format(*column[measure]) if measure in column else "" for column in columns.values())
        print(f"| {measure} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--refit", action="store_true")
    options = parser.parse_args()
    rows = pl.concat((rows_to_label(options.data, name) for name in corpus.SETS), how="diagonal_relaxed")
    shipped = classifier.load()
    unseen = labelled(rows.filter(fold=corpus.HELD_OUT_FOLD), shipped)
    show({"shipped model, held-out fold": figures(unseen)})
    columns = {"shipped model, held-out fold": transfer_figures(unseen.filter(pl.col("set").is_in(LABELLED)))}
    if options.refit:
        examples = corpus.build(options.data, shipped.roles)

        def without(name: str) -> pl.DataFrame:
            kept = [example for example in examples if example.source != name]
            model = fit.fit(kept, shipped.comment_weights, shipped.roles, shipped.temperature)
            return labelled(rows.filter(set=name, part="real"), model)

        left_out = transfer_figures(pl.concat(map(without, LABELLED)))
        columns = {"set left out": left_out, **columns}
    show(columns)
    show({"figure": masking_figures(options.data)})


if __name__ == "__main__":
    main()
