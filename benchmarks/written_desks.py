"""What is learned from editors who write in their own words, after `ingest` and `run` with the defaults and no LLM.

    python benchmarks/written_desks.py DATA [NAME ...] [--show]

The desks are fictional, model-written and model-labelled. `--show` prints every pattern, draft, fix and gap too.

Each has 225 tickets and 12 editors, who paraphrase, rewrite, look up accounts and grant exceptions. A habit has a
pattern if one is 70% that habit and has half of its edits. A fix is right if 60% of its firings are on one habit's
edits, and a gap if it is an outdated or missing fact that is listed once.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from homes import query

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.contract import chat
from feedback_pipeline.edits.entities import figures
from feedback_pipeline.home.folder import Home, open_home
from feedback_pipeline.rules import store
from feedback_pipeline.schemas import SPLITS
from feedback_pipeline.text.words import subjects

COMMAND = Path(sys.executable).with_name("feedback-pipeline")
Rows = dict[str, dict[str, Any]]
Figure = tuple[str, str, int, int]


def built(events: Path, root: Path) -> Home:
    for arguments in (["ingest", events], ["run", "--until", "datasets"]):
        subprocess.run([COMMAND, *arguments, "--home", root], check=True, capture_output=True)
    return open_home(root)


def main_habit(ids: Iterable[str], rows: Rows, purity: float) -> tuple[str | None, int]:
    ids = set(ids)
    counts = Counter(habit for event_id in ids for habit in rows[event_id]["habits"])
    return next(((habit, count) for habit, count in counts.most_common(1) if count >= purity * len(ids)), (None, 0))


def of_patterns(home: Home, rows: Rows, habits: dict[str, Any]) -> Iterator[Figure]:
    members = "SELECT list(event_id) AS ids FROM pattern_members JOIN events USING (content_hash) GROUP BY pattern_id"
    mains = [main_habit(ids, rows, 0.7) for ids in query(home, members)["ids"]]
    sizes = Counter(habit for row in rows.values() for habit in row["habits"])
    found = {habit for habit, count in mains if habit and 2 * count >= sizes[habit]}
    yield "Habits with a pattern that is 70% that habit and has half of its edits", "8 of 10", len(found), len(habits)
    yield "Patterns that are 70% some habit", "90%", sum(bool(habit) for habit, _ in mains), len(mains)


def of_drafts(home: Home, rows: Rows, habits: dict[str, Any]) -> Iterator[Figure]:
    drafts = [rule for rule in store.read(home.decisions) if rule.status == "draft"]
    stated = [
        {name for name, habit in habits.items() if all(re.search(says, rule.text, re.I) for says in habit["rule_says"])}
        for rule in drafts
    ]
    yield "Habits that a draft states", "7 of 10", len(set().union(*stated)), len(habits)
    yield "Drafts that state a habit", "90%", sum(map(bool, stated)), len(drafts)
    fixes, sound = [fix for rule in drafts for fix in rule.fixes], 0
    for fix in fixes:
        asked = {key: chat.request_of(chat.messages_of(row["context"])) for key, row in rows.items()}
        fired = [key for key, row in rows.items() if Fixer([("r", fix)], asked[key]).whole(row["original"]).rule_ids]
        sound += bool(main_habit(fired, rows, 0.6)[0])
    yield "Fixes of which 60% of the firings are on one habit's edits", "all", sound, len(fixes)


def of_gaps(home: Home, rows: Rows, facts: set[str]) -> Iterator[Figure]:
    listed = [main_habit(ids, rows, 0.7)[0] for ids in query(home, "FROM knowledge_gaps")["event_ids"]]
    yield "Outdated and missing facts that are a gap", "5 of 5", len(facts.intersection(listed)), len(facts)
    yield "Gaps that are such a fact, and its first", "90%", len(facts.intersection(listed)), len(listed)


def of_stale_articles(home: Home, habits: dict[str, Any]) -> Iterator[Figure]:
    named = query(home, "SELECT source, should_say FROM knowledge_gaps WHERE kind = 'outdated'").rows()
    stale = {habit["article"]: habit["rule_says"] for habit in habits.values() if habit["kind"] == "outdated"}
    found = [(source, line) for source, line in named if source in stale]
    right = {source for source, line in found if all(re.search(says, line, re.I) for says in stale[source])}
    yield "Stale articles named as out of date", "all", len(dict(found)), len(stale)
    yield "Stale articles named with the right line", "all", len(right), len(stale)
    yield "Articles named as out of date that are sound", "none", len(named) - len(found), len(named)


def has_trap(row: dict[str, Any], target: str, rows: Rows) -> bool:
    """It has a figure, or two words, that the editor brought in and that no edit without a trap did."""
    words, values = subjects(target) & subjects(row["edited"]), set(figures(target)) & set(figures(row["edited"]))
    for other in (
        row | {"edited": ""},
        *(own for own in rows.values() if not own["traps"] and set(own["habits"]) & set(row["habits"])),
    ):
        given = " ".join(filter(None, (other["edited"], row["original"], row["retrieved"])))
        words, values = words - subjects(given), values - set(figures(given))
    return bool(values) or len(words) > 1


def of_targets(home: Home, rows: Rows, key: dict[str, Any], facts: set[str]) -> Iterator[Figure]:
    edits = {row["event_id"]: row for row in query(home, "SELECT event_id, team_changes, target FROM edits").to_dicts()}
    framed = [edits[name]["team_changes"] for name, row in rows.items() if row["how"] == "personal"]
    yield (
        "Replies that were only greeted or signed and have no team change",
        "90%",
        sum(not n for n in framed),
        len(framed),
    )
    samples = home.tables.scan(SPLITS).filter(pl.col("drop_reason").is_null(), kind="sft").collect()
    wanted = [name for name, row in rows.items() if facts.intersection(row["habits"])]
    yield "Edits with such a fact that reach a sample", "80%", len(set(wanted) & set(samples["event_id"])), len(wanted)
    trapped = [(row, edits[name]["target"]) for name, row in rows.items() if row["traps"]]
    taught = sum(has_trap(row, target, rows) for row, target in trapped if row["event_id"] in samples["event_id"])
    yield "Traps whose words reach a sample's target", "at most 5%", taught, len(trapped)
    stale, altered = {habit["article"] for habit in key["habits"].values() if habit["kind"] == "outdated"}, set()
    for event_id, prompt in samples.select("event_id", "prompt").rows():
        given = "\n".join(map(chat.text_of, chat.messages_of(prompt)))
        articles = json.loads(rows[event_id]["retrieved"] or "[]")
        altered |= {
            own["id"] for own in articles if own["text"] not in given and chat.to_json(own["text"])[1:-1] not in given
        }
    yield "Articles altered in a sample that are sound", "none", len(altered - stale), len(altered)


def show(home: Home) -> None:
    for row in query(home, "FROM patterns").to_dicts():
        print(f"{row['pattern_id']} ({row['kind']}, {row['size']}): {row['name']}")
        print(f"    {row['intent'] or row['why_no_draft']}")
    for row in query(home, "FROM rules WHERE len(fixes) > 0").to_dicts():
        print(f"{row['rule_id']} fixes: {' '.join(row['fixes'])}")
    subprocess.run([COMMAND, "gaps", "--home", home.root], check=True)


def answered(data: Path, name: str, home: Home) -> tuple[Rows, dict[str, Any]]:
    """The masked events with their answers, and the desk's key."""
    key = json.loads((data / "answers" / f"{name}_key.json").read_text(encoding="utf-8"))
    answers = pl.read_parquet(data / "answers" / f"{name}.parquet").select("event_id", "how", "habits", "traps")
    events = query(
        home, "SELECT event_id, context, retrieved, original, coalesce(edited, original) AS edited FROM events"
    )
    return {row["event_id"]: row for row in events.join(answers, on="event_id").to_dicts()}, key


def measured(data: Path, name: str, home: Home) -> list[Figure]:
    rows, key = answered(data, name, home)
    facts = {name for name, habit in key["habits"].items() if habit["kind"] in ("outdated", "missing")}
    parts = of_patterns(home, rows, key["habits"]), of_drafts(home, rows, key["habits"]), of_gaps(home, rows, facts)
    more = of_stale_articles(home, key["habits"]), of_targets(home, rows, key, facts)
    return [figure for part in (*parts, *more) for figure in part]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=["hosting", "appliances_zh"])
    parser.add_argument("--show", action="store_true")
    options, columns = parser.parse_args(), []
    with TemporaryDirectory() as scratch:
        for name in options.names:
            home = built(options.data / "events" / f"{name}.parquet", Path(scratch, name))
            columns.append(measured(options.data, name, home))
            if options.show:
                show(home)
    print(f"| measure | mark | {' | '.join(f'`{name}`' for name in options.names)} |\n|---|---|{'---|' * len(columns)}")
    for own in zip(*columns, strict=True):
        print(f"| {own[0][0]} | {own[0][1]} | {' | '.join(f'{count} of {total}' for *_, count, total in own)} |")


if __name__ == "__main__":
    main()
