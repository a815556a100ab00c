"""What the graph costs as a home ages: a year of simulated weeks, through `run --until datasets`.

python benchmarks/graph.py

Each week has about 20 events, so this measures fixed costs. Times are CPU seconds, with start-up. A late edit changes
`edits` in the 12 weeks whose window has it, and what reads those is built again for 11 weeks more.
"""

import json
import resource
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from feedback_pipeline.simulation import traffic, users
from feedback_pipeline.weeks import WEEK

START = datetime(2025, 9, 1, tzinfo=UTC)
LATE = {
    "timestamp": START + 9 * WEEK + timedelta(hours=5),
    "agent_id": traffic.AGENT,
    "user_id": "late",
    "context": "Where do I find my invoice?",
    "original": "We mail it within 9 days.",
    "edited": "We mail it within 2 days.",
}


def command(home: Path, *arguments: object) -> tuple[float, str]:
    """The CPU seconds that it took, start-up included, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    line = [sys.executable, "-m", "feedback_pipeline.cli", *map(str, arguments), "--home", str(home)]
    printed = subprocess.run(line, check=True, capture_output=True, text=True).stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, printed


def built(name: str, home: Path, events: list[dict]) -> float:
    if events:
        command(home, "ingest", traffic.write_events(iter(events), home.with_suffix(".jsonl")))
    seconds, printed = command(home, "run", "--until", "datasets")
    size = sum(file.stat().st_size for file in (home / "dagster").rglob("*") if file.is_file())
    print(
        f"| {name} | {len(events):,} | {printed.count('Week of')} | {seconds:.1f} s | {size / 1e6:.0f} MB |", flush=True
    )
    return seconds


def main(scratch: Path) -> None:
    people = users.population(25, 0)
    weeks = [list(traffic.simulate(people, traffic.Stretch(START + n * WEEK, WEEK, 7))) for n in range(52)]
    aged, whole = scratch / "aged", scratch / "whole"
    print("| run | new events | weeks touched | CPU | Dagster's storage |\n|---|---|---|---|---|")
    for name, first, last in (("Weeks 1 to 13", 0, 13), ("Week 14", 13, 14), ("To 51", 14, 51), ("Week 52", 51, 52)):
        built(name, aged, [event for week in weeks[first:last] for event in week])
    built("Nothing to do", aged, [])
    late = built("One late edit in week 10", aged, [LATE])
    full = built("A full build of the same", whole, [LATE, *(event for week in weeks for event in week)])
    query = "select distinct week, dataset_version from samples order by week"
    versions = [json.loads(command(home, "sql", query, "--json")[1]) for home in (aged, whole)]
    print(f"The late edit cost {late / full:.0%} of a full build.")
    print(f"The {len(versions[0])} dataset versions are {'the same' if versions[0] == versions[1] else 'DIFFERENT'}.")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
