"""A real model answers real requests, simulated editors fix its replies, it learns, and it answers new requests.

    python benchmarks/closed_loop.py DATA SCRATCH [--weeks 4] [--lessons 3] [--arms ARM ...]

The first week has 330 requests and each later one 100. An arm learns from its own replies after each of the first
`--lessons` weeks. Our SFT's adapter is replaced only by one that passes offline evaluation, and an arm whose name
starts with + goes on from that adapter, with its samples. Whatever SCRATCH has already isn't made again.
See docs/benchmarks.md.
"""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from loop import arms, week
from loop.editors import Desk, desk_named
from loop.serving import context_of, replies_of, requests_in
from scipy.stats import binomtest

from feedback_pipeline.contract import chat
from feedback_pipeline.hashing import digest
from feedback_pipeline.settings import Settings
from feedback_pipeline.training import reward_model
from feedback_pipeline.training.evaluation import ModelEvaluator
from feedback_pipeline.training.regression import regression_cases

FIRST_WEEK, LATER_WEEKS = 330, 100
TEAM_FAULTS = ("wording", "missing", "off topic", "broken", "false claim")


def regression_loss(adapter: Path | None, scratch: Path) -> float:
    if not (file := (adapter or scratch) / "regression.json").exists():
        file.write_text(
            json.dumps(ModelEvaluator(replace(arms.BASE, adapter=adapter), Settings()).loss(regression_cases(None)))
        )
    return json.loads(file.read_text())


def run_arm(arm: str, weeks: list[list[str]], desk: Desk, options: argparse.Namespace) -> pl.DataFrame:
    """A row for each reply after the first week."""
    scratch, events, rows = options.scratch, [], []
    lesson, adapter, author = None, None, None
    for number, requests in enumerate(weeks):
        is_fixed = lesson and arm == "fixes"
        replies = lesson.fixed(requests, scratch) if is_fixed else replies_of(adapter, requests, scratch)
        forgetting = regression_loss(adapter, scratch) - regression_loss(None, scratch) if adapter else 0.0
        rows += [
            {"week": number + 1, "request": request, "reply": reply, "forgetting": forgetting}
            | desk.faults(request, reply)
            for request, reply in zip(requests, replies, strict=True)
        ]
        if arm != "nothing" and number < min(options.lessons, len(weeks) - 1):
            edited = replies_of(author, requests, scratch) if arm.startswith("+") else replies
            events += week.events_of(number, requests, edited, desk, options.seed)
            lesson = arms.Lesson(list(events), scratch / digest(events), options.later_stage_share)
            is_judged = arm == "our SFT" or arm.startswith("+")
            if is_judged and not lesson.passes(lesson.sft(), author):
                continue
            author = lesson.sft() if is_judged else None
            adapter = arms.ADAPTERS[arm](lesson) if arm in arms.ADAPTERS else None
    return pl.DataFrame(rows).filter(pl.col("week") > 1).with_columns(needs_edit=pl.any_horizontal(TEAM_FAULTS))


def reward_reach(folder: Path, results: pl.DataFrame, desk: Desk) -> str:
    """How often the reward model ranks a reply above the same reply with one kind of fault."""
    model, rng = reward_model.load(folder), random.Random(0)
    cases: dict[str, list[tuple[str, str, str]]] = {"wording": [], "missing": [], "off topic": []}
    for request, reply in results.select("request", "reply").iter_rows():
        good, worded = desk.team_edit(request, reply, rng, 1), desk.team_edit("", reply, rng, 1)
        stray = f"{good} {rng.choice(rng.choice(desk.additions)['wordings'])}"
        for kind, better, worse in (("wording", worded, reply), ("missing", good, worded), ("off topic", good, stray)):
            if better != worse and desk.faults(request, worse)[kind]:
                cases[kind].append((chat.to_json(context_of(request)), better, worse))
    wins = {kind: [np.subtract(*model.score([p, p], sides)) > 0 for p, *sides in own] for kind, own in cases.items()}
    return ", ".join(f"{kind} {sum(own)} of {len(own)}" for kind, own in wins.items())


def length_and_variety(replies: list[str]) -> np.ndarray:
    """Words a reply, and the share of all three-word runs that are distinct."""
    words = [reply.lower().split() for reply in replies]
    runs = [tuple(own[start : start + 3]) for own in words for start in range(len(own) - 2)]
    return np.array([np.mean([len(own) for own in words]), len(set(runs)) / max(len(runs), 1)])


def difference(own: pl.DataFrame, other: pl.DataFrame | None) -> str:
    """In points of the share that needs an edit, with a 95% paired bootstrap interval."""
    if other is None or other is own:
        return ""
    changes = 100 * (own["needs_edit"].cast(int) - other["needs_edit"].cast(int)).to_numpy()
    low, high = np.quantile(np.random.default_rng(0).choice(changes, (4000, len(changes))).mean(axis=1), [0.025, 0.975])
    return f"{changes.mean():+.0f} ({low:+.0f} to {high:+.0f})"


def print_table(results: dict[str, pl.DataFrame], desk: Desk) -> None:
    asked = results["nothing"].select("request", "reply").iter_rows()
    edited = length_and_variety([desk.team_edit(request, reply, random.Random(request), 1) for request, reply in asked])
    titles = ["arm", "need an edit", "by week", "against plain SFT", "against our SFT", *TEAM_FAULTS, "signed"]
    print(f"| {' | '.join(titles)} | length | variety | forgetting |\n|{'---|' * (len(titles) + 3)}")
    for arm, own in results.items():
        low, high = binomtest(own["needs_edit"].sum(), own.height).proportion_ci(method="wilson")
        weekly = own.group_by("week").agg(pl.mean("needs_edit")).sort("week")["needs_edit"]
        cells = [
            arm,
            f"{own['needs_edit'].mean():.1%} ({low:.0%} to {high:.0%})",
            ", ".join(f"{x:.0%}" for x in weekly),
        ]
        cells += [difference(own, results.get(other)) for other in ("plain SFT", "our SFT")]
        cells += [str(own[fault].sum()) for fault in (*TEAM_FAULTS, "signed")]
        cells += [f"{share:.0%}" for share in length_and_variety(own["reply"].to_list()) / edited]
        print(f"| {' | '.join(cells)} | {own['forgetting'][-1]:+.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=lambda text: Path(text).resolve())
    parser.add_argument("--habits", default="reporting", help="A desk of loop/habits.toml.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--weeks", type=int, default=4, choices=[2, 3, 4])
    parser.add_argument("--lessons", type=int, default=3)
    parser.add_argument("--later-stage-share", type=float, default=Settings().training.later_stage_share)
    parser.add_argument("--arms", nargs="+", default=arms.ARMS, choices=arms.ARMS)
    chosen = parser.parse_args()
    chosen.scratch.mkdir(parents=True, exist_ok=True)
    every, team = requests_in(chosen.data, chosen.seed), desk_named(chosen.habits)
    ends = [FIRST_WEEK + LATER_WEEKS * number for number in range(chosen.weeks)]
    by_week = [every[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    tables = {}
    for name in dict.fromkeys(["nothing", *chosen.arms]):
        tables[name] = run_arm(name, by_week, team, chosen)
        tables[name].write_parquet(chosen.scratch / f"{name}.parquet")
    print_table(tables, team)
    for saved in sorted(chosen.scratch.glob("*/reward_model")):
        print(f"\n{saved} prefers the reply without the fault: {reward_reach(saved, tables['nothing'], team)}")
