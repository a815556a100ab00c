"""A real model answers real requests, simulated editors fix its replies, it learns, and it answers new requests.

    python benchmarks/closed_loop.py DATA SCRATCH [--seeds 1 2 3] [--arms ARM ...] [--edited-every N]

A seed draws the requests, what the editors do and the order of training. Whatever SCRATCH has already isn't made
again.

The model answers at a temperature of 0.7, with a retrieved article. The editors make six changes of wording and add a
statement on each of two topics, 85% of the time and in several wordings. They also paraphrase 30% of the replies,
rewrite 15%, add a fact about the case to 15%, and all sign. The product's miner has no part in judging.

The base model seldom stops by itself, so its replies are cut to the whole sentences in 48 tokens, and an adapter's to
those in 80. Length, and variety (the share of three-word runs that are distinct), are set against the base model's
replies once edited. Differences are paired bootstraps. `airline` has only 632 such requests, so seeds share them.

Distillation is there for the variety. Without the patterns it does harm, since it holds the model to its old wording.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import polars as pl
from loop import arms, week
from loop.editors import Desk, desk_named
from loop.serving import replies_of, requests_in
from scipy.stats import binomtest

LEARNED_FROM, JUDGED_ON = 330, 144
FAULTS = ("wording", "missing", "misplaced", "broken", "case fact")


def length_and_variety(replies: list[str]) -> np.ndarray:
    """Words a reply, and the share of all three-word runs that are distinct."""
    words = [reply.lower().split() for reply in replies]
    runs = [tuple(own[start : start + 3]) for own in words for start in range(len(own) - 2)]
    return np.array([np.mean([len(own) for own in words]), len(set(runs)) / max(len(runs), 1)])


def run_arm(arm: str, seed: int, desk: Desk, options: argparse.Namespace) -> pl.DataFrame:
    """A row for each new request."""
    scratch, every = options.scratch, requests_in(options.data)
    drafts = dict(zip(every, replies_of(None, every, scratch), strict=True))
    shuffled = random.Random(seed).sample(every, len(every))
    first, new = shuffled[:LEARNED_FROM], shuffled[LEARNED_FROM:][:JUDGED_ON]
    events = week.events_of(first, [drafts[request] for request in first], desk, seed, options.edited_every)
    lesson = arms.Lesson(events, scratch / f"{options.habits}-{seed}-{options.edited_every}", seed)
    replies = [drafts[request] for request in new]
    edited = [desk.team_edit(request, drafts[request], random.Random(request), 1, n) for n, request in enumerate(new)]
    if arm == "fixes":
        week.dataset_of(events, lesson.folder)
        replies = week.fixed(new, replies, lesson.folder)
    elif arm != "nothing":
        replies = replies_of(arms.ADAPTERS[arm](lesson), new, scratch)
    length, variety = length_and_variety(replies) / length_and_variety(edited)
    rows = pl.DataFrame([desk.faults(*pair) for pair in zip(new, replies, strict=True)])
    return rows.with_columns(seed=seed, length=length, variety=variety, needs_edit=pl.any_horizontal(FAULTS))


def difference(own: pl.DataFrame, other: pl.DataFrame) -> str:
    """In points of the share that needs an edit, with a 95% paired bootstrap interval."""
    changes = 100 * (own["needs_edit"].cast(int) - other["needs_edit"].cast(int)).to_numpy()
    low, high = np.quantile(np.random.default_rng(0).choice(changes, (4000, len(changes))).mean(axis=1), [0.025, 0.975])
    return f"{changes.mean():+.1f} ({low:+.1f} to {high:+.1f})"


def print_table(results: dict[str, pl.DataFrame]) -> None:
    titles = ["arm", "need an edit", "by seed", "against the row above", *FAULTS, "signed", "length", "variety"]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for (arm, own), above in zip(results.items(), [None, *results.values()], strict=False):
        low, high = binomtest(own["needs_edit"].sum(), own.height).proportion_ci(method="wilson")
        by_seed = own.group_by("seed", maintain_order=True).agg(pl.mean("needs_edit"))["needs_edit"]
        cells = [arm, f"{own['needs_edit'].mean():.1%} ({low:.0%} to {high:.0%})"]
        cells += [", ".join(f"{share:.0%}" for share in by_seed), "" if above is None else difference(own, above)]
        cells += [str(own[fault].sum()) for fault in (*FAULTS, "signed")]
        cells += [f"{own[measure].mean():.0%}" for measure in ("length", "variety")]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=lambda text: Path(text).resolve())
    parser.add_argument("--habits", default="reporting", help="A desk of loop/habits.toml.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--edited-every", type=int, default=1, help="The other replies get a vote. With 0, all do.")
    parser.add_argument("--arms", nargs="+", default=arms.ARMS, choices=arms.ARMS)
    chosen = parser.parse_args()
    chosen.scratch.mkdir(parents=True, exist_ok=True)
    team = desk_named(chosen.habits)
    print_table({arm: pl.concat(run_arm(arm, seed, team, chosen) for seed in chosen.seeds) for arm in chosen.arms})
