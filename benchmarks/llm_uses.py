"""The drafter, `release suggest` and `release try` with a language model, on the written desks.

    python benchmarks/llm_uses.py DATA [NAME ...] --answers FOLDER
    python benchmarks/llm_uses.py DATA [NAME ...] --url URL [--requests 24] [--calls 60]

With `--answers`, each real prompt of the drafter and of the search is written to FOLDER/NAME/HASH.prompt.json, and its
answer is read from HASH.answer.txt once that is there. The assistant is simulated: it gives a ticket's sent text if its
system prompt states all of that ticket's habits, and else the old draft.
With `--url`, one real model is both the assistant and the writer.

The documented answers came from a strong model that hadn't seen the answer key, and the prompts have been reworded a
little since. The real model was SmolLM2-360M-Instruct, in 8 bits behind llama.cpp's server, with `--calls 25`.
"""

import argparse
import json
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from homes import query
from trying import configure, serving
from written_desks import COMMAND, answered, built, of_drafts

from feedback_pipeline.contract import chat
from feedback_pipeline.evaluation.checks import standing_patterns
from feedback_pipeline.hashing import digest
from feedback_pipeline.home.folder import Home
from feedback_pipeline.schemas import PATTERNS


def run(home: Home, *arguments: object) -> None:
    print(f"\n$ feedback-pipeline {' '.join(map(str, arguments[:2]))}", flush=True)
    started = time.monotonic()
    subprocess.run([COMMAND, *map(str, arguments), "--home", home.root], check=True)
    print(f"({time.monotonic() - started:.0f} s)", flush=True)


def recorded(folder: Path, messages: list[chat.Message]) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    name = digest(messages)
    (folder / f"{name}.prompt.json").write_text(json.dumps(messages, ensure_ascii=False, indent=1), encoding="utf-8")
    while not (file := folder / f"{name}.answer.txt").exists() or not file.stat().st_size:
        time.sleep(1)
    return file.read_text(encoding="utf-8")


def stated(text: str, habits: dict[str, Any]) -> set[str]:
    """Those that one line states."""
    return {
        name
        for name, habit in habits.items()
        for line in text.splitlines()
        if all(re.search(says, line, re.I) for says in habit["rule_says"])
    }


def with_recorded_answers(data: Path, name: str, home: Home, folder: Path) -> None:
    rows, key = answered(data, name, home)
    by_request = {chat.request_of(chat.messages_of(row["context"])): row for row in rows.values()}
    logged = chat.system_prompt_of(chat.messages_of(next(iter(rows.values()))["context"]))

    def newly_stated(prompt: str) -> set[str]:
        return stated(prompt.replace(logged, ""), key["habits"])

    def answer(body: dict[str, Any]) -> str:
        if body["model"] == "writer":
            return recorded(folder / name, body["messages"])
        row, prompt = by_request[chat.request_of(body["messages"])], body["messages"][0]["content"]
        for passage in chat.passages_of(row["retrieved"]):
            prompt = prompt.replace(passage, "")
        return row["edited"] if row["habits"] and newly_stated(prompt).issuperset(row["habits"]) else row["original"]

    before = list(of_drafts(home, rows, key["habits"]))
    with serving(answer) as url:
        llm, rules = {"url": url, "model": "writer", "timeout_seconds": 3600, "concurrency": 16}, {"max_drafts": 15}
        rules |= {"assistant": {"model": "assistant"}}
        configure(home, llm=llm, judge={"max_calls": 0}, rules=rules, suggest={"max_calls": 150})
        run(home, "run", "--until", "patterns")
        run(home, "rules", "list")
        run(home, "release", "suggest")
    for (measure, _, count, total), (*_, llm_count, llm_total) in zip(
        before[:2], of_drafts(home, rows, key["habits"]), strict=False
    ):
        print(f"{name}: {measure}: {count} of {total} without the LLM, {llm_count} of {llm_total} with it")
    for file in home.root.glob("prompts/*.txt"):
        print(f"{name}: Habits that the suggested prompt states: {len(newly_stated(file.read_text('utf-8')))}")


def with_a_real_model(home: Home, url: str, requests: int, calls: int) -> None:
    """The prompt that is tried is the logged one, with each pattern's own instruction after it."""
    llm = {"url": url, "model": "served", "temperature": 0, "reasoning_tokens": 0}
    configure(home, llm=llm | {"timeout_seconds": 900}, judge={"max_calls": 0}, suggest={"max_calls": calls})
    logged = chat.system_prompt_of(chat.messages_of(query(home, "SELECT context FROM events LIMIT 1").item()))
    instructions = [pattern["intent"] for pattern in standing_patterns(home.tables.scan(PATTERNS))]
    (file := home.local / "prompt.txt").write_text("\n".join([logged, *instructions]), encoding="utf-8")
    run(home, "release", "try", "--system-prompt", file, "--requests", requests)
    run(home, "release", "suggest", "--requests", requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=["hosting", "appliances_zh"])
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--answers", type=Path)
    model.add_argument("--url")
    parser.add_argument("--requests", type=int, default=24)
    parser.add_argument("--calls", type=int, default=60, help="The search's budget.")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name in options.names:
            home = built(options.data / "events" / f"{name}.parquet", Path(scratch, name))
            if options.url:
                with_a_real_model(home, options.url, options.requests, options.calls)
            else:
                with_recorded_answers(options.data, name, home, options.answers)


if __name__ == "__main__":
    main()
