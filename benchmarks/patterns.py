"""Whether a desk's habits become drafts that state them, with the defaults and no LLM.

    python benchmarks/patterns.py DATA

Each desk has three weeks of real replies with simulated editors, and every set of habits was in view. A draft states a
habit if it matches all of that habit's regular expressions.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import desk_habits
import polars as pl
from homes import build

from feedback_pipeline.events.store import ingest
from feedback_pipeline.home.folder import ensure_home
from feedback_pipeline.rules import store

DESKS = ("airline", "travel_zh")


def desks(data: Path, parts: list[str]) -> Iterator[tuple[str, pl.DataFrame, list[list[str]]]]:
    """Each desk's events, and for each of its habits the patterns that a draft must all match."""
    events = {name: pl.read_parquet(data / "events" / f"{name}.parquet") for name in DESKS}
    for name in DESKS if "public" in parts else ():
        habits = json.loads((data / "answers" / f"{name}_habits.json").read_text(encoding="utf-8"))
        yield name, events[name], [habit["rule_says"] for habit in habits.values()]
    for part, own in (("tuned", desk_habits.TUNED), ("unseen", desk_habits.UNSEEN)):
        for name, habits in own.items() if part in parts else ():
            edited, _ = desk_habits.edited(events[name.split(",")[0]], habits, seed=0)
            yield f"{name} ({part})", edited, [habit.rule_says for habit in habits]


def drafts_of(events: pl.DataFrame, folder: Path) -> list[str]:
    home = ensure_home(folder / "home")
    events.write_parquet(folder / "events.parquet")
    ingest(home.events, folder / "events.parquet", str)
    build(home, "patterns")
    return [rule.text for rule in store.read(home.decisions) if rule.status == "draft"]


def _share(flags: list[bool]) -> str:
    return f"{sum(flags) / max(len(flags), 1):.0%} ({sum(flags)} of {len(flags)})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=["public", "tuned", "unseen"])
    parser.add_argument("--show", action="store_true", help="Print the drafts, and the habits that have none.")
    options = parser.parse_args()
    print("| desk | habits that some draft states (80%) | drafts that state some habit (80%) |\n|---|---|---|")
    for name, events, habits in desks(options.data, options.only):
        with TemporaryDirectory() as folder:
            drafts = drafts_of(events, Path(folder))
        states = [[all(re.search(says, text, re.IGNORECASE) for says in habit) for habit in habits] for text in drafts]
        stated = [any(row[number] for row in states) for number in range(len(habits))]
        print(f"| {name} | {_share(stated)} | {_share([any(row) for row in states])} |", flush=True)
        if options.show:
            print(*(f"  {'+' if any(row) else '-'} {text}" for text, row in zip(drafts, states, strict=True)), sep="\n")
            print(
                *(f"  missed: {habit}" for habit, is_stated in zip(habits, stated, strict=True) if not is_stated),
                sep="\n",
            )
