"""Labelling against the usual method, a million events, a late event, and fixed costs.

A figure is the wall time of a command in a new process, start-up included, unless its row says otherwise.

Memory is the peak of a command and its workers together. The baseline for `label` is `difflib` by character and by
word, with a float32 embedding of both whole texts, on 600 of the edits. It doesn't mask, and `label` does.

The large weeks are simulated: a fifth of the events are edits, and each reply has an order number and a real sentence,
so that none repeats. The sentences are an encyclopedia's, and the tagger reads each of their names. The rows for a
million events, a ninth large week and large queries take hours.
"""

import argparse
import difflib
import random
import resource
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl
import psutil

from feedback_pipeline.encoders.pinned import REVISIONS, SENTENCE_ENCODER
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.simulation import desk, traffic, users
from feedback_pipeline.simulation.details import personal_detail
from feedback_pipeline.sql.views import catalog as views
from feedback_pipeline.weeks import WEEK

COMMAND = Path(sys.executable).with_name("feedback-pipeline")
START = datetime(2026, 9, 7, tzinfo=UTC)
BASELINE_EDITS = 600
GROUP_BY = "select week, language, signal, count(*), avg(reward) from edits where drop_reason is null group by all"
_OUTCOMES = {"text_correction": 40, "accepted": 50, "abandoned": 6, "rating": 4}
_ORDERS = {"en": "Order {}: ", "zh": "订单{}："}


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def cost_of(*commands: list[Any]) -> Cost:
    """Memory is the peak of the process and its workers together, with shared pages counted once."""
    started, peak = time.perf_counter(), 0
    for command in commands:
        with psutil.Popen(list(map(str, command)), stdout=sys.stderr) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = (process, *process.children(True))
                    if sum(p.memory_info().rss for p in family) > peak:  # the exact figure is slow to read
                        peak = max(peak, sum(p.memory_full_info().pss for p in family))
                with suppress(psutil.TimeoutExpired):
                    process.wait(1)
        assert not process.returncode, command
    return Cost(time.perf_counter() - started, peak / 1e9)


def row(measure: str, mark: str, figure: str) -> None:
    print(f"| {measure} | {mark} | {figure} |", flush=True)


def labelling(data: Path, scratch: Path) -> None:
    from sentence_transformers import SentenceTransformer

    events = pl.concat(map(pl.read_parquet, sorted((data / "events").glob("*.parquet"))), how="diagonal_relaxed")
    events.write_parquet(scratch / "all.parquet")
    edits = events.filter(pl.col("original") != pl.col("edited")).select("original", "edited")
    ours = cost_of([COMMAND, "label", scratch / "all.parquet", "--output", scratch / "labels.parquet"])

    pairs = edits.sample(BASELINE_EDITS, seed=0).rows()
    model = SentenceTransformer(SENTENCE_ENCODER, revision=REVISIONS[SENTENCE_ENCODER])
    started = time.perf_counter()
    for old, new in pairs:
        difflib.SequenceMatcher(None, old, new).get_opcodes()
        difflib.SequenceMatcher(None, old.split(), new.split()).get_opcodes()
    model.encode([text for pair in pairs for text in pair])
    rate, usual = edits.height / ours.seconds, len(pairs) / (time.perf_counter() - started)
    figure = f"{rate / usual:.1f} times: {rate:.0f} edits a second, against {usual:.1f}"
    row(f"`label` on {edits.height:,} real edits", "10 times", figure)


def real_sentences(data: Path) -> dict[str, list[tuple[str, str]]]:
    """Translations, each with a person's edit of it."""
    return {
        language: pl.read_parquet(data / "events" / f"translation_{name}.parquet")
        .filter(pl.col("original") != pl.col("edited"))
        .select("original", "edited")
        .rows()
        for language, name in (("en", "ro_en"), ("zh", "en_zh"))
    }


def varied_events(sentences: dict[str, list[tuple[str, str]]], week: int, count: int) -> Iterator[dict[str, Any]]:
    """Two events for each reply. A reply is a desk answer, an order number and a real sentence, so none repeats."""
    rng = random.Random(week)
    for number in range(count // 2):
        language, order = rng.choice(desk.LANGUAGES), f"{rng.choice('ABCDE')}{rng.randrange(10**5):05}"
        request, (said, fixed) = desk.draw_request(rng, language), rng.choice(sentences[language])
        asked = f"{request.text} {order} {rng.choice(sentences[language])[1]}"
        asked += f" {personal_detail(rng, language)}" if rng.random() < 0.05 else ""
        opening, kind = _ORDERS[language].format(order), rng.choices(list(_OUTCOMES), list(_OUTCOMES.values()))[0]
        is_wrong = kind == "text_correction" and rng.random() < 0.5
        at = START + (week + 0.99 * number / (count // 2)) * WEEK
        about = {"message_id": f"{week}-{number}", "session_id": f"{week}-{number // 2}"}
        about |= {"user_id": f"user-{rng.randrange(count // 20)}", "timestamp": at}
        reply = f"{opening}{request.bad_reply if is_wrong else request.good_reply} {said}"
        yield about | {"feedback_type": "shown", "context": asked, "retrieved": request.passage, "original": reply}
        edited = f"{opening}{request.good_reply} {said if is_wrong else fixed}" if kind == "text_correction" else None
        rating = rng.choice(["up", "down"]) if kind == "rating" else None
        yield about | {"feedback_type": kind, "timestamp": at + WEEK / 20_000, "edited": edited, "rating": rating}


def one_week(data: Path, home: Path, week: int, count: int) -> Cost:
    file = home.with_suffix(".parquet")
    texts = ("message_id", "session_id", "user_id", "feedback_type", "context", "retrieved", "original", "edited")
    schema = dict.fromkeys((*texts, "rating"), pl.String) | {"timestamp": pl.Datetime("us", "UTC")}
    pl.DataFrame(varied_events(real_sentences(data), week, count), schema).write_parquet(file)
    return cost_of([COMMAND, "ingest", file, "--home", home], [COMMAND, "run", "--until", "datasets", "--home", home])


def best_of_five(*command: Any) -> str:
    def seconds() -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    return f"{min(seconds() for _ in range(5)):.2f} s"


def group_by(home: Path) -> None:
    with views.connect(open_home(home).tables, "UTC") as connection:
        seconds = min(timeit.repeat(lambda: connection.sql(GROUP_BY).fetchall(), number=1))
    row("A group-by over 1,000,000 rows of `edits`, on an open connection", "1 s", f"{seconds:.2f} s")
    row("The same through `sql`", "1 s", best_of_five(COMMAND, "sql", GROUP_BY, "--home", home))


def scale(data: Path, scratch: Path, parts: list[str]) -> None:
    small = one_week(data, scratch / "small", 0, 100_000)
    row("100,000 events, from `ingest` to a dataset version", "", f"{small.seconds:.0f} s, {small.gigabytes:.1f} GB")
    if "million" in parts:
        large = one_week(data, scratch / "large", 0, 1_000_000)
        row("1,000,000 events", "600 s, 4 GB", f"{large.seconds:.0f} s, {large.gigabytes:.1f} GB")
        row("1,000,000 against 100,000", "12 times", f"{large.seconds / small.seconds:.1f} times")
        group_by(scratch / "large")
    if "weeks" in parts:
        ninth = [one_week(data, scratch / "small", week, 100_000) for week in range(1, 9)][-1]
        figure = f"{ninth.seconds / small.seconds:.2f} times: {ninth.seconds:.0f} s, {ninth.gigabytes:.1f} GB"
        row("The ninth week of 100,000 against the first", "1.5 times", figure)


def cpu_seconds_to_build(home: Path, file: Path) -> float:
    """Of the `run` after the file is ingested, with its workers."""
    subprocess.run([COMMAND, "ingest", file, "--home", home], stdout=sys.stderr, check=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([COMMAND, "run", "--until", "datasets", "--home", home], stdout=sys.stderr, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def fixed_cost(scratch: Path) -> None:
    """The weeks are so small that their rows cost next to nothing. The first also makes the home's stores."""
    people, seconds = users.population(25, 0), []
    for week in range(4):
        events = traffic.simulate(people, traffic.Stretch(START + week * WEEK, WEEK, 7))
        seconds.append(cpu_seconds_to_build(scratch / "fixed", traffic.write_events(events, scratch / "week.jsonl")))
    figure = f"{statistics.median(seconds[1:]):.1f} s"
    row("A `run` that adds a week of about 20 events, in CPU time, the median of three", "8 s", figure)


def late_event(data: Path, scratch: Path) -> None:
    """The late edit is the middle one in time, so its own week and all later ones are built again."""
    events = pl.read_parquet(data / "events" / "revisions.parquet").sort("timestamp", "event_id")
    edits = events.filter(pl.col("original") != pl.col("edited"))
    is_late = pl.col("event_id") == edits["event_id"][edits.height // 2]
    events.filter(~is_late).write_parquet(scratch / "on_time.parquet")
    events.filter(is_late).write_parquet(scratch / "late.parquet")
    full, late = (cpu_seconds_to_build(scratch / "late", scratch / f"{name}.parquet") for name in ("on_time", "late"))
    figure = f"{late / full:.0%}: {late:.0f} s, against {full:.0f} s"
    row(f"A late edit against a full build of {edits.height:,} real edits in 8 weeks, in CPU time", "A third", figure)


def start_up(scratch: Path) -> None:
    subprocess.run([COMMAND, "init", "--home", scratch / "empty"], stdout=subprocess.DEVNULL, check=True)
    row("`--help`", "0.5 s", best_of_five(COMMAND, "--help"))
    row('`sql "select 1"`', "1 s", best_of_five(COMMAND, "sql", "select 1", "--home", scratch / "empty"))
    row("Importing the client", "0.3 s", best_of_five(sys.executable, "-c", "import feedback_pipeline.client"))


if __name__ == "__main__":
    everything = ["label", "small", "million", "weeks", "fixed", "late", "start"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=everything, choices=everything)
    parser.add_argument("--keep", type=Path, help="A new folder to leave the homes in, for profiling.")
    options = parser.parse_args()
    print("| measure | mark | figure |\n|---|---|---|")
    with TemporaryDirectory() as temporary:
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=True)
        if "label" in options.only:
            labelling(options.data, folder)
        if {"small", "million", "weeks"} & set(options.only):
            scale(options.data, folder, options.only)
        if "fixed" in options.only:
            fixed_cost(folder)
        if "late" in options.only:
            late_event(options.data, folder)
        if "start" in options.only:
            start_up(folder)
