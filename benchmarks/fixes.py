"""Fixes mined from the first two thirds of a set, applied to the last third.

    python benchmarks/fixes.py DATA

It runs `ingest` and `run --until patterns` with the defaults and no LLM, and then `rules backtest --drafts`. Distance
is in characters, to the editor's text. A reply also counts as worse where its editor forgot the habit, or chose another
wording of it. The time is the processor's, for one `Releases.fix` with every draft live, and its mark is 5 ms. The
baseline, literal replacements chosen greedily, is the data's own figure.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import habits
import numpy as np
import polars as pl
from rapidfuzz.distance import Levenshtein

from feedback_pipeline.client import Release, ReleaseFile, Releases
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.rules import store

MARKS = {"airline": "30%, 8%", "travel_zh": "50%, 8%", "translation_en_zh": "0%", "translation_ro_en": "0%"}


def _command(home: Path, *arguments: object) -> None:
    program = Path(sys.executable).with_name("feedback-pipeline")
    subprocess.run([program, *map(str, arguments), "--home", home], check=True, capture_output=True)


def _figures(events: pl.DataFrame, fixed: str) -> str:
    """Worked out here from the output file, so that the product doesn't mark its own work."""
    before, after = (
        np.array(list(map(Levenshtein.distance, events[name], events["edited"]))) for name in ("original", fixed)
    )
    return f"{1 - after.sum() / before.sum():.1%}, {(after > before).mean():.1%}"


def _milliseconds(rules: list[store.RuleRecord], replies: pl.Series, folder: Path) -> float:
    """The 99th percentile of the processor time of `Releases.fix`, with every draft live."""
    release = Release(release_id="r", rules=tuple(rule.released() for rule in rules))
    (folder / "release.json").write_text(ReleaseFile(agent_id="a", live=release).model_dump_json())
    releases, times = Releases(folder / "release.json"), []
    for reply in replies:
        started = time.thread_time()
        releases.fix("", reply)
        times.append(1000 * (time.thread_time() - started))
    return float(np.quantile(times, 0.99))


def measure(name: str, events: pl.DataFrame, folder: Path) -> None:
    home, first, last, output = (folder / part for part in ("home", "first.parquet", "last.parquet", "fixed.parquet"))
    folder.mkdir(parents=True, exist_ok=True)
    cut = 2 * events.height // 3
    events[:cut].drop("ideal", strict=False).write_parquet(first)
    events[cut:].drop("ideal", strict=False).write_parquet(last)
    _command(home, "ingest", first)
    _command(home, "run", "--until", "patterns")
    _command(home, "rules", "backtest", last, "--drafts", "--output", output)
    tested = events[cut:].join(pl.read_parquet(output), on="event_id", validate="1:1")
    rules = [rule for rule in store.read(open_home(home).decisions) if rule.fixes and rule.status == "draft"]
    ceiling = _figures(tested, "ideal") if "ideal" in events.columns else ""
    speed = f"{_milliseconds(rules, tested['original'], folder):.1f} ms"
    cells = name, MARKS.get(name, ""), _figures(tested, "fixed"), ceiling, str(len(rules)), speed
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[*MARKS, *habits.DESKS])
    parser.add_argument("--seed", type=int, default=1, help="Of our own editors. The miner was developed on 0.")
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the homes.")
    options = parser.parse_args()
    print("| set | mark | less distance, replies made worse | the habits themselves | drafts with fixes | p99 |")
    print("|---|---|---|---|---|---|")
    for name in options.only:
        source, own = habits.DESKS.get(name, (name, []))
        events = pl.read_parquet(options.data / "events" / f"{source}.parquet").sort("timestamp")
        with TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / name.replace(", ", "-")
            measure(name, habits.edited(events, own, options.seed) if own else events, folder)
