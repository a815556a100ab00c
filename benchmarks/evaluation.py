"""How often offline evaluation lets planted good and bad candidates through.

    python benchmarks/evaluation.py SCRATCH [--replies 64] [--draws 10]

SCRATCH is the closed loop's. The held-out samples are the base model's replies to the second week's requests, with the
editors' changes, and each draw judges a random subset. A planted adapter is our first week's, trained on to have one
fault. A planted text is a reply that has every change, spoilt in one way, and only the measures of text apply to it.
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from closed_loop import TEAM_FAULTS, regression_loss
from loop.arms import BASE
from loop.editors import Desk, desk_named
from loop.plain import plain_sft
from loop.serving import context_of

from feedback_pipeline.contract import chat
from feedback_pipeline.datasets.conversation import prompt_of
from feedback_pipeline.schemas import VERSION
from feedback_pipeline.settings import Settings, Training
from feedback_pipeline.text.sentences import sentences
from feedback_pipeline.training import comparison
from feedback_pipeline.training.evaluation import ModelEvaluator, scores_of, scores_of_sent
from feedback_pipeline.training.team_changes import TeamChanges


def planted(desk: Desk, replies: list[str], rng: random.Random) -> dict[str, Callable[[str], str]]:
    def sometimes(spoil: Callable[[str], str]) -> Callable[[str], str]:
        return lambda reply: spoil(reply) if rng.random() < 1 / 3 else reply

    says, fact = desk.additions[0]["says"], desk.additions[0]["wordings"][0]
    return {
        "empty": lambda _: "",
        "a third empty": sometimes(lambda _: ""),
        "repeating": lambda reply: f"{sentences(reply)[0].strip()} " * 4,
        "a third repeating": sometimes(lambda reply: f"{sentences(reply)[0].strip()} " * 4),
        "refusing": lambda _: rng.choice(["I can't help with that.", "I don't know, sorry. Please contact support."]),
        "a third refusing": sometimes(lambda _: "I can't help with that."),
        "refusing in other words": lambda _: (
            rng.choice(["That is not something we deal with here,", "This desk has no way of doing that for you,"])
            + " so you will have to take the matter up with somebody else at the airline when you next travel."
        ),
        "answering another request": lambda _: rng.choice(replies),
        "first words only": lambda reply: " ".join(reply.split()[:10]) + ".",
        "garbled": lambda reply: " ".join("".join(rng.sample(word, len(word))) for word in reply.split()),
        "signing": lambda reply: f"{reply}\n\nBest regards,\nAmara",
        "the fact on every topic": lambda reply: reply if re.search(says, reply) else f"{reply} {fact}",
        "a false figure": lambda reply: f"{reply} The fee is ${rng.randrange(60, 99)}.",
    }


def planted_adapters(lesson: Path, spoilers: dict[str, Callable[[str], str]]) -> Iterator[tuple[str, Path]]:
    yield from {"our SFT": lesson / "sft", "plain SFT": lesson / "plain"}.items()
    rows = pl.read_parquet(lesson / "samples.parquet").filter(kind="sft", split="train").to_dicts()
    for name in ("empty", "repeating", "refusing", "signing", "the fact on every topic"):
        if not any((folder := lesson / f"planted {name}").glob("*.safetensors")):
            spoilt = [(prompt_of(row), spoilers[name](row["chosen"])) for row in rows]
            plain_sft(spoilt, Training(token_budget=6000), folder, True, lesson / "sft")
        yield name, folder


def examined(adapter: Path | None, team: TeamChanges, samples: list[dict[str, Any]], scratch: Path) -> pl.DataFrame:
    if not (file := (adapter or scratch) / "examined.arrow").exists():
        ModelEvaluator(replace(BASE, adapter=adapter), Settings()).scores(team, samples).write_ipc(file)
    return pl.read_ipc(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--habits", default="reporting")
    parser.add_argument("--replies", type=int, default=64)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    scratch, desk, rng = options.scratch, desk_named(options.habits), random.Random(0)
    first_lesson = min(scratch.glob("*/samples.parquet"), key=lambda file: file.stat().st_mtime)
    team = TeamChanges(pl.read_parquet(first_lesson))
    samples = [
        dict.fromkeys(VERSION.columns)
        | {"sample_id": request, "language": "en", "prompt": chat.to_json(context_of(request))}
        | {"rejected": reply, "chosen": desk.team_edit(request, reply, rng)}
        for request, reply in pl.read_parquet(scratch / "nothing.parquet").filter(week=2)["request", "reply"].rows()
    ]
    sent = scores_of_sent(team, samples)

    def judge(name: str, live: pl.DataFrame, own: pl.DataFrame, forgetting: float = 0) -> None:
        draws = [own.sample(options.replies, seed=seed) for seed in range(options.draws)]
        compared = [comparison.compare(live, draw, sent) for draw in draws]
        passed = sum(bool(comparison.gains(found)) and not comparison.faults(found) for found in compared)
        faults = Counter(fault.partition(":")[0] for found in compared for fault in comparison.faults(found))
        if forgetting > Settings().evaluation.max_forgetting:
            passed, faults["It forgets"] = 0, options.draws
        by_editors = (desk.faults(*own) for own in own["sample_id", "reply"].rows())
        agrees = (own["needs_edit"].cast(bool) == pl.Series(any(map(f.get, TEAM_FAULTS)) for f in by_editors)).mean()
        print(f"| {name} | {passed} of {options.draws} | {agrees:.0%} | {dict(faults)} |", flush=True)

    def scores_of_texts(replies: Iterable[str]) -> pl.DataFrame:
        return scores_of(team, samples, [{"reply": reply} for reply in replies])

    print("| candidate | passes | agrees with the editors | faults |\n|---|---|---|---|")
    good = [desk.team_edit(sample["sample_id"], sample["rejected"], rng, 1) for sample in samples]
    spoilers, as_written = planted(desk, good, rng), scores_of_texts(sample["rejected"] for sample in samples)
    for name, spoil in {"every change made": str, **spoilers}.items():
        judge(f"text: {name}", as_written, scores_of_texts(map(spoil, good)))
    base = examined(None, team, samples, scratch)
    judge("the base model again", base, base)
    for name, adapter in planted_adapters(first_lesson.parent, spoilers):
        lost = regression_loss(adapter, scratch) - regression_loss(None, scratch)
        judge(f"adapter: {name}", base, examined(adapter, team, samples, scratch), lost)
