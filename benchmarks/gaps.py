"""Knowledge gaps: are the stale lines and missing facts listed, and is anything listed that one editor alone believes?

    python benchmarks/gaps.py DATA SCRATCH [NAME ...]

Each desk also gets planted lone beliefs: one editor always changes a figure, and another always adds a fact. The
translation sets have no article to mend, so they show how much else gets listed. Homes in SCRATCH are reused.
"""

import json
import random
import re
import sys
from pathlib import Path

import desk_habits
import polars as pl
from homes import build, query

from feedback_pipeline.events.store import ingest
from feedback_pipeline.home.folder import ensure_home

# For each desk: the figure that one editor changes, what to, and the fact that another adds.
LONE_BELIEFS = {
    "airline": (r"\b24 hours\b", "72 hours", " Pets up to 9 kg fly free in the cabin."),
    "travel_zh": (r"4\.5分", "3.9分", "持学生证可以打八折。"),
}
TRANSLATIONS = ("translation_en_zh", "translation_ro_en")
# Which habits of each unseen set are about facts. The rest are wording.
UNSEEN_FACTS = {"airline, C": (0, 7), "airline, D": (0, 7), "travel_zh, C": (1, 5), "travel_zh, D": (4, 6)}
_MOSTLY = 0.8


def with_lone_beliefs(events: pl.DataFrame, name: str) -> pl.DataFrame:
    figure, changed, fact = LONE_BELIEFS[name]
    changer = events.filter(pl.col("edited").str.contains(figure))["user_id"].mode().min()
    adder = events.filter(pl.col("user_id") != changer)["user_id"].mode().min()
    changes = (pl.col("user_id") == changer) & pl.col("edited").str.contains(figure)
    adds = (pl.col("user_id") == adder) & (pl.row_index() % 4 == 0)
    edited = pl.when(changes).then(pl.col("edited").str.replace_all(figure, changed))
    counts = events.select(changes=changes.sum(), adds=adds.sum()).row(0)
    print(f"{name}: one editor changes a figure in {counts[0]} replies, and one adds a fact to {counts[1]}")
    return events.with_columns(edited=edited.when(adds).then(pl.col("edited") + fact).otherwise("edited"))


def last_gaps(events: pl.DataFrame, root: Path) -> list[dict]:
    home = ensure_home(root)
    events.write_parquet(root / "events.parquet")
    ingest(home.events, root / "events.parquet", str)
    build(home, "patterns")
    return query(home, "from knowledge_gaps qualify week = max(week) over () order by rank").to_dicts()


def desk(data: Path, name: str, scratch: Path) -> None:
    gaps = last_gaps(with_lone_beliefs(pl.read_parquet(data / "events" / f"{name}.parquet"), name), scratch / name)
    habits = json.loads((data / "answers" / f"{name}_habits.json").read_text(encoding="utf-8"))
    applied = dict(pl.read_parquet(data / "answers" / f"{name}.parquet")["event_id", "habits"].rows())
    facts, stated, sound, lone = [h for h, habit in habits.items() if habit["kind"] != "wording"], {}, 0, 0
    for gap in gaps:
        text = " ".join(filter(None, (gap["says"], gap["should_say"], gap["reply_said"])))
        share = {h: sum(h in (applied[e] or []) for e in gap["event_ids"]) / len(gap["event_ids"]) for h in facts}
        own = [h for h in facts if share[h] and all(re.search(p, text, re.I) for p in habits[h]["rule_says"])]
        stated |= {habit: gap["kind"] for habit in own if habit not in stated}
        sound += sum(share.values()) >= _MOSTLY
        lone += gap["users"] < 2 or any(belief.strip() in gap["should_say"] for belief in LONE_BELIEFS[name][1:])
        print(f"  {gap['rank']}. {gap['kind']}, {gap['users']} editors, {gap['edits']} edits: {own or 'no habit'}")
        print(f"     {gap['source']}: {gap['says']} → {gap['should_say']}")
    print("  habits about facts: " + "; ".join(f"{habit}: {stated.get(habit, 'NOT LISTED')}" for habit in facts))
    print(f"  source lines listed as outdated: {sum(gap['kind'] == 'outdated' for gap in gaps)}")
    print(f"  gaps that come from such a habit: {sound} of {len(gaps)}; that one editor alone believes: {lone}")


def unseen_desk(data: Path, name: str, scratch: Path) -> None:
    habits = desk_habits.UNSEEN[name]
    events, counts = desk_habits.edited(pl.read_parquet(data / "events" / f"{name.split(',')[0]}.parquet"), habits, 0)
    gaps = last_gaps(events, scratch / name)
    facts = [habits[number].rule_says[0] for number in UNSEEN_FACTS[name]]
    states = [[re.search(fact, gap["should_say"], re.I) is not None for fact in facts] for gap in gaps]
    listed = sum(any(row[number] for row in states) for number in range(len(facts)))
    print(f"{name}: {listed} of {len(facts)} facts listed, from {[counts[n] for n in UNSEEN_FACTS[name]]} edits")
    for gap, row in zip(gaps, states, strict=True):
        print(
            f"  {'+' if any(row) else '-'} {gap['kind']}, {gap['users']} editors: {gap['says']} → {gap['should_say']}"
        )
    rng, edits = random.Random(0), query(ensure_home(scratch / name), "from edits where team_changes > 0").to_dicts()
    fact_habits = [habits[number] for number in UNSEEN_FACTS[name]]
    worded = [
        edit for edit in edits if all(own.apply(edit["original"], rng) == edit["original"] for own in fact_habits)
    ]
    right = sum(edit["signal"] != "hard_error" for edit in worded)
    print(f"  wording edits that aren't `hard_error`: {right} of {len(worded)}")
    print(f"  gaps that state such a fact: {sum(map(any, states))} of {len(gaps)}")


def main(data: Path, scratch: Path, names: list[str]) -> None:
    for name in names or (*LONE_BELIEFS, *UNSEEN_FACTS, *TRANSLATIONS):
        if name in LONE_BELIEFS:
            desk(data, name, scratch)
        elif name in UNSEEN_FACTS:
            unseen_desk(data, name, scratch)
        else:
            events = pl.read_parquet(data / "events" / f"{name}.parquet")
            print(f"{name}: {len(last_gaps(events, scratch / name))} gaps from {events.height:,} replies")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
