"""The processor time of a week of 3,500 replies whose editors write in their own words, beside another release's.

    python benchmarks/busy_week.py DATA BASELINE

`BASELINE` is the `feedback-pipeline` command of the other release. The week is the two written desks, several times
over. Each copy has other customers, and another word worked into its sentences. Its changes still repeat, and caches
gain by that, so the two desks are also measured as they are.

The mark is a quarter of the CPU time of release 0.3.0.
"""

import argparse
import re
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

REPLIES = 3500
WORDS = {
    "hosting": (r"\b(the|your|a) ", r"\1 {} ", "main usual current same whole actual chosen present"),
    "appliances_zh": (r"(?<=\w)，(?!我是)", r"，{}", "目前 另外 同时 一般 现在 其实 通常 这边"),
}


def week(data: Path) -> pl.DataFrame:
    copies = []
    for name, (place, written, words) in WORDS.items():
        events = pl.read_parquet(data / "events" / f"{name}.parquet")
        for number, word in enumerate(words.split()):
            texts = [
                pl.Series(column, [re.sub(place, written.format(word), text) for text in events[column]])
                for column in ("original", "edited")
            ]
            copies.append(events.with_columns(*texts, pl.col("event_id", "session_id") + f"-{number}"))
    return pl.concat(copies).sort("timestamp", "event_id").head(REPLIES)


def seconds(*command: str | Path) -> float:
    """With those of its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(name: str, events: pl.DataFrame, baseline: Path) -> None:
    with TemporaryDirectory() as scratch:
        events.write_parquet(file := Path(scratch, "week.parquet"))
        edits, times = events.filter(pl.col("original") != pl.col("edited")).height, []
        for command in (baseline, Path(sys.executable).with_name("feedback-pipeline")):
            home = ("--home", Path(scratch, str(len(times))))
            labelling = seconds(command, "label", file, "--output", Path(scratch, f"{len(times)}.parquet"))
            running = seconds(command, "ingest", file, *home) + seconds(command, "run", "--until", "patterns", *home)
            times.append((labelling, running))
    for step, old, new in zip(("`label`", "`ingest` and `run --until patterns`"), *times, strict=True):
        cells = (f"{own:.0f} s, {1000 * own / edits:.0f} ms an edit" for own in (old, new))
        print(f"| {name}, {edits:,} edits | {step} | {' | '.join(cells)} | {new / old:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("baseline", type=Path)
    options = parser.parse_args()
    print("| week | CPU time of | baseline | now | share (mark: a quarter) |\n|---|---|---|---|---|")
    desks = pl.concat(pl.read_parquet(options.data / "events" / f"{name}.parquet") for name in WORDS)
    measure("The two desks", desks, options.baseline)
    measure("Their copies", week(options.data), options.baseline)


if __name__ == "__main__":
    main()
