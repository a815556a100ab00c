"""How many names, addresses and secrets the defaults mask, and how much else.

    python benchmarks/privacy.py DATA [NAME ...] [--show] [--baseline COMMAND]

A set is `events/NAME.parquet`, with each row's details as [type, value] pairs in `personal` of `answers/NAME.parquet`.
A value counts as masked if no text of its event has it, nor any word of it if it is a name. `keep`, where a set has it,
lists what must stay. `--show` prints each miss, and all that was masked and isn't listed. `COMMAND` is the
`feedback-pipeline` of a release that masks no names, and the CPU time of a week is then measured beside it.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from busy_week import seconds, week
from rapidfuzz.distance import Levenshtein

from feedback_pipeline.contract import chat
from feedback_pipeline.events.load import load_events
from feedback_pipeline.masking.prepare import prepare, understand
from feedback_pipeline.schemas import RAW
from feedback_pipeline.settings import Settings
from feedback_pipeline.text.words import TOKEN

Row = dict[str, Any]
MARKS = {"name masked": "95%", "address masked": "95%"}


def conversation(row: Row) -> str:
    turns = [chat.text_of(turn) for turn in chat.messages_of(row["context"]) if turn["role"] != "system"]
    return "\n".join(filter(None, [*turns, row["original"], row["edited"]]))


def sources(row: Row) -> list[str]:
    return [chat.system_prompt_of(chat.messages_of(row["context"])), *chat.passages_of(row["retrieved"])]


def replaced(before: str, after: str) -> Iterator[str]:
    old = list(TOKEN.finditer(before))
    for step in Levenshtein.opcodes([token[0] for token in old], TOKEN.findall(after)).as_list():
        if step[0] in ("replace", "delete"):
            yield before[old[step[1]].start() : old[step[2] - 1].end()]


def has(text: str, value: str) -> bool:
    return re.search(rf"(?<![A-Za-z]){re.escape(value)}(?![A-Za-z])", text) is not None


def is_masked(kind: str, value: str, listed: list[str], text: str) -> bool:
    words = [word for word in value.split() if kind == "name" and len(word) > 3 and word not in listed]
    return not any(has(text, own) for own in (value, *words) if not re.fullmatch(r"(?i)miss|mrs\.|prof\.?", own))


def habits_words(data: Path, name: str) -> list[re.Pattern[str]]:
    file = data / "answers" / f"{name}_key.json"
    habits = json.loads(file.read_text(encoding="utf-8"))["habits"].values() if file.exists() else ()
    return [re.compile(says, re.I) for habit in habits for says in habit["rule_says"]]


def measured(data: Path, name: str, show: bool) -> dict[str, str]:
    raw, none = load_events(data / "events" / f"{name}.parquet", "UTC")[0], RAW.empty().lazy()
    answers = {row["event_id"]: row for row in pl.read_parquet(data / "answers" / f"{name}.parquet").to_dicts()}
    results: defaultdict[str, list[bool]] = defaultdict(list)
    others: Counter[str] = Counter()
    habits, missed = habits_words(data, name), set()
    for old, new in zip(understand(raw, none).to_dicts(), prepare(raw, none, Settings(), b"k").to_dicts(), strict=True):
        answer, before, after = answers[old["event_id"]], conversation(old), conversation(new)
        details = json.loads(answer.get("personal") or "[]")
        listed = [value for _, value in details]
        checks = [(f"{kind.lower()} masked", value, is_masked(kind, value, listed, after)) for kind, value in details]
        checks += [
            ("look-alikes kept", own, own in after) for own in json.loads(answer.get("keep") or "[]") if own in before
        ]
        checks += [
            ("sources unchanged", one, one == other)
            for one, other in zip(sources(old), sources(new), strict=True)
            if one
        ]
        checks += [
            ("habits' words kept", says.pattern, bool(says.search(after))) for says in habits if says.search(before)
        ]
        for measure, value, is_right in checks:
            results[measure].append(is_right)
            if show and not is_right and value not in missed:
                missed.add(value)
                at = max(0, before.find(value))
                print(f"{name}: not {measure}: {value[:60]!r} in {before[max(0, at - 40) : at + 50]!r}")
        others.update(
            {text for text in replaced(before, after) if not any(text in own or own in text for own in listed)}
        )
        results["events with nothing masked"].append(before == after)
    if show:
        print(f"{name}: also masked: {', '.join(f'{text} ({count})' for text, count in others.most_common(150))}")
    return {measure: f"{sum(own)} of {len(own)}" for measure, own in results.items()}


def cpu_times(data: Path, names: list[str], baseline: Path) -> None:
    print("\n| `ingest` and `run --until datasets` | baseline | now | added (mark: a third) |\n|---|---|---|---|")
    weeks = {f"`{name}`": pl.read_parquet(data / "events" / f"{name}.parquet") for name in [*names, "airline"]}
    for name, events in (weeks | {"3,500 replies": week(data)}).items():
        with TemporaryDirectory() as scratch:
            events.write_parquet(file := Path(scratch, "week.parquet"))
            times = []
            for command in (baseline, Path(sys.executable).with_name("feedback-pipeline")):
                home = ("--home", Path(scratch, str(len(times))))
                times.append(
                    seconds(command, "ingest", file, *home) + seconds(command, "run", "--until", "datasets", *home)
                )
        print(f"| {name} | {times[0]:.0f} s | {times[1]:.0f} s | {times[1] / times[0] - 1:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=["hosting", "appliances_zh"])
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--baseline", type=Path)
    options = parser.parse_args()
    columns = [measured(options.data, name, options.show) for name in options.names]
    print(f"| measure | mark | {' | '.join(f'`{name}`' for name in options.names)} |\n|---|---|{'---|' * len(columns)}")
    for measure in sorted({measure for column in columns for measure in column}):
        mark = MARKS.get(measure, "all" if measure in ("sources unchanged", "habits' words kept") else "")
        print(f"| {measure} | {mark} | {' | '.join(column.get(measure, '') for column in columns)} |")
    if options.baseline:
        cpu_times(options.data, options.names, options.baseline)


if __name__ == "__main__":
    main()
