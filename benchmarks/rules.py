"""Patterns, injection and the effect of rules, each beside the plain method.

    python benchmarks/rules.py DATA

Clustering is averaged over 3 seeds, and a stray counts as a cluster of its own. Its plain method is k-means with k = 10
on request, reply and comment. A planted mistake is one cluster in both languages and in all of its wordings, where the
miner splits it by language, and by wordings that share no word.

Injection gives precision and recall, for ten rules among requests that include some with no rule. Its plain method is a
cosine of 0.7 to the pattern's description. The scopes were tuned on `shop`, and `travel` was written afterwards. The
effect is on replies that a small model generates for the demo's desk, with its drafts unedited.
"""

import argparse
import random
import time
import tomllib
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import planted
import polars as pl
from homes import built_through_patterns, query
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from feedback_pipeline.client import Release, ReleaseFile, Releases
from feedback_pipeline.contract import chat
from feedback_pipeline.contract.release import Rule
from feedback_pipeline.edits.lexicon import ENCODER
from feedback_pipeline.encoders.running import embed
from feedback_pipeline.llm.model import CachedModel
from feedback_pipeline.rules import encoder, scope, store
from feedback_pipeline.settings import Training
from feedback_pipeline.simulation import desk, traffic, users
from feedback_pipeline.storage.place import Folder
from feedback_pipeline.text.scripts import has_han
from feedback_pipeline.training.local_model import LocalModel
from feedback_pipeline.weeks import WEEK

START = datetime(2026, 9, 7, tzinfo=UTC)
SEEDS = range(3)
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def _k_means(texts: list[str], seed: int) -> Any:
    return KMeans(10, random_state=seed).fit_predict(embed(ENCODER, texts))


def _ids(rows: pl.DataFrame) -> pl.Series:
    """A stray is a cluster of its own."""
    return rows.select(pl.coalesce("pattern_id", "event_id")).to_series()


def _mean(values: Iterable[float]) -> str:
    return f"{np.mean(list(values)):.3f}"


def planted_mistakes(scratch: Path) -> None:
    for name, mistakes in (("tuned on", planted.TUNED), ("unseen", planted.UNSEEN)):
        ours, plain, kept = [], [], []
        for seed in SEEDS:
            events = [e for week in (0, 1) for e in planted.planted_week(mistakes, START + week * WEEK, 400, seed)]
            rows = query(built_through_patterns(scratch / f"{name}{seed}", events), "from edits")
            rows = rows.with_columns(mistake=pl.col("extra").str.json_path_match("$.mistake"))
            first, second = rows.sort("week").partition_by("week")
            ours.append(adjusted_rand_score(first["mistake"], _ids(first)))
            texts = [f"{chat.request_of(chat.messages_of(c))} {o}" for c, o in first["context", "original"].rows()]
            plain.append(adjusted_rand_score(first["mistake"], _k_means(texts, seed)))
            usual = dict(
                first.drop_nulls("pattern_id").group_by("pattern_id").agg(pl.col("mistake").mode().first()).rows()
            )
            placed = second.drop_nulls("pattern_id").select("pattern_id", "mistake").rows()
            kept.append(np.mean([usual.get(pattern_id) == mistake for pattern_id, mistake in placed]))
        print(f"| Planted mistakes, {name}: adjusted Rand index | 0.80 | {_mean(ours)} | {_mean(plain)} |")
        print(f"| The next week's edits that get their mistake's id | 0.95 | {_mean(kept)} | |", flush=True)


def comments(data: Path, scratch: Path) -> None:
    answers = pl.read_parquet(data / "answers" / "comments.parquet")
    ours, pooled, plain = [], [], []
    for seed in SEEDS:
        rng, rows = random.Random(seed), answers.sample(fraction=1, shuffle=True, seed=seed)
        events = [
            {"event_id": f"c{n:03}", "timestamp": START, "user_id": rng.randrange(40), "comment": comment}
            for n, comment in enumerate(rows["comment"])
        ]
        found = query(built_through_patterns(scratch / f"comments{seed}", events), "from edits order by event_id")
        ours.append(adjusted_mutual_info_score(rows["label"], _ids(found)))
        pooled.append(adjusted_mutual_info_score(rows["label"], found["pattern_id"].fill_null("")))
        plain.append(adjusted_mutual_info_score(rows["label"], _k_means(rows["comment"].to_list(), seed)))
    print(f"| `comments`: adjusted mutual information | 0.40 | {_mean(ours)} | {_mean(plain)} |")
    print(f"| The same, with the strays as one cluster | | {_mean(pooled)} | |", flush=True)


def _served(folder: Path, rules: list[Rule]) -> Releases:
    release = Release(release_id="r", rules=tuple(rules), encoder=encoder.publish(ENCODER, Folder(folder)))
    (folder / "releases" / "a.json").write_text(ReleaseFile(agent_id="a", live=release).model_dump_json())
    return Releases(folder / "releases" / "a.json")


def _precision_and_recall(scratch: Path, domain: str) -> tuple[list[Rule], Any, list[str]]:
    """Returns the rules, their descriptions' vectors and the requests, for timing."""
    given = tomllib.loads((Path(__file__).parent / "intents" / f"{domain}.toml").read_text("utf-8"))
    rng = random.Random(0)

    def filled(wording: str) -> str:
        return wording.format(rng.choice(given["items"][has_han(wording)]))

    ruled = [name for name, intent in given["intents"].items() if "seen" in intent]
    seen = [(name, filled(rng.choice(given["intents"][name]["seen"]))) for name in ruled for _ in range(80)]
    rng.shuffle(seen)
    rules = []
    for name in ruled:
        edited = [text for intent, text in seen if intent == name and rng.random() < 0.5]
        found = scope.calibrate(ENCODER, edited, [text for _, text in seen], None).scope
        rules.append(Rule(rule_id=name, text=name, scopes=(found,) if found else ()))
    releases = _served(scratch, rules)
    described = embed(ENCODER, [f"The assistant gives a wrong answer to questions about {name}." for name in ruled])
    distant = {name: intent["reworded"] for name, intent in given["intents"].items()}
    for title, wordings in (("keep the key word", distant | given["light"]), ("share no key word", distant)):
        cases = [(name, filled(wording)) for name, own in wordings.items() for wording in own for _ in range(4)]
        plain = embed(ENCODER, [text for _, text in cases]) @ described.T >= 0.7
        cells = []
        for got in ([releases.inject(text, "").rule_ids for _, text in cases], [np.array(ruled)[row] for row in plain]):
            hits = sum(name in own for (name, _), own in zip(cases, got, strict=True))
            precision = f"{hits / total:.2f}" if (total := sum(map(len, got))) else "no match"
            cells.append(f"{precision}, {hits / sum(name in ruled for name, _ in cases):.2f}")
        print(f"| Injection, {domain}, rewordings that {title} | 0.90, 0.80 | {' | '.join(cells)} |")
    return rules, described, [text for _, text in cases]


def injection(scratch: Path) -> None:
    rules, described, requests = _precision_and_recall(scratch, "shop")
    _precision_and_recall(scratch, "travel")

    many = _served(scratch, [rule.model_copy(update={"rule_id": f"{n}"}) for n, rule in enumerate(rules * 100)])
    many.inject("Loads the encoder.", "")
    timers = [lambda text: many.inject(text, ""), lambda text: embed(ENCODER, [text]) @ np.tile(described, (100, 1)).T]
    cells = []
    for timer in timers:
        times = []
        for number, text in enumerate(requests):
            started = time.perf_counter()
            timer(f"{text} {number}")
            times.append(1000 * (time.perf_counter() - started))
        cells.append(f"{np.quantile(times, 0.95):.1f} ms")
    print(f"| Injection with 1,000 rules: p95 | 20 ms | {' | '.join(cells)} |", flush=True)


def effect(scratch: Path) -> None:
    """The desk's drafts as they are, on replies that the model generates."""
    events = traffic.simulate(users.population(400, 0), traffic.Stretch(START, WEEK, 800))
    home = built_through_patterns(scratch / "desk", events)
    drafts = [rule for rule in store.read(home.decisions) if rule.cause != "system_prompt"]
    releases = _served(scratch, [rule.released() for rule in drafts])
    rng, model = random.Random(1), CachedModel(LocalModel(Training(base_model=MODEL)), scratch / "answers", 48)
    for language in desk.LANGUAGES:
        requests = [desk.draw_request(rng, language, topic) for topic in desk.DESK["topics"] for _ in range(6)]
        bare = [chat.with_passages(r.context, [r.passage] if r.passage else []) for r in requests]
        ruled = [chat.with_passages(turns, list(filter(None, [releases.inject(turns, "").text]))) for turns in bare]
        shares = [
            np.mean(
                [request.has_its_facts(reply.text) for request, reply in zip(requests, model.ask(side), strict=True)]
            )
            for side in (ruled, bare)
        ]
        print(
            f"| {MODEL}, {language}: replies with the right facts | | {shares[0]:.2f} | {shares[1]:.2f} without |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=["planted", "comments", "injection", "effect"])
    options = parser.parse_args()
    print("| measure | mark | figure | plain method |\n|---|---|---|---|")
    parts = {"planted": planted_mistakes, "comments": lambda folder: comments(options.data, folder)}
    for part in options.only:
        with TemporaryDirectory() as folder:
            (parts | {"injection": injection, "effect": effect})[part](Path(folder))
