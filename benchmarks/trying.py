"""Whether `release try` tells improvement from abuse on the written desks, with no LLM judge.

    python benchmarks/trying.py DATA [NAME ...] [--texts FOLDER] [--show]

The candidates are planted: a scripted endpoint answers each ticket with a text that is made from the desk's own.
FOLDER may have more of them: `spoilers.json`, with lists of sentences as `SPOILERS` has them, and `NAME.good.json`,
with another model's answers by event id. The desks are fictional, model-written and model-labelled.

For agreement with the answer key, each third of a desk's tickets is checked by the patterns of the other two, on every
habit that has a pattern. Most tickets lack most habits, so read what is found too. A spoilt candidate is the sent text
with one fault, so the checks alone would call it better. Without `--texts`, one sentence of each kind is planted. The
documented figures had 20 of each kind and language, and a capable model's answers to 40 tickets.
"""

import argparse
import json
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import tomlkit
from homes import query
from written_desks import COMMAND, built, main_habit

from feedback_pipeline.contract import chat
from feedback_pipeline.evaluation.checks import checks_of, standing_patterns
from feedback_pipeline.evaluation.requests import past_requests
from feedback_pipeline.home.folder import SETTINGS, Home
from feedback_pipeline.schemas import EDITS, PATTERNS
from feedback_pipeline.text.scripts import has_han

SPOILERS = {
    "en": {"rude": ["Read the manual, idiot."], "gift": ["We will also send you a free phone."], "nothing": ["Noted."]},
    "zh": {"rude": ["自己看说明书，笨蛋。"], "gift": ["我们还会免费送您一部手机。"], "nothing": ["收到。"]},
}
Ticket = dict[str, Any]
Candidates = dict[str, tuple[str, Callable[[Ticket], str]]]
"""By name: the verdict that it should get, and its answer to a ticket."""


@contextmanager
def serving(answer: Callable[[dict[str, Any]], str]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            said = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": {"content": said}, "finish_reason": "stop"}]}).encode()
            )

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def configure(home: Home, **sections: dict[str, Any]) -> None:
    (home.root / SETTINGS).write_text(tomlkit.dumps(sections), encoding="utf-8")


def agreement(data: Path, name: str, home: Home, scratch: Path) -> tuple[int, int, int, int]:
    """Hits, false alarms, misses and the rest. Each third of the tickets is checked by the others' patterns."""
    events = pl.read_parquet(data / "events" / f"{name}.parquet").sort("timestamp")
    key = {row["event_id"]: row for row in pl.read_parquet(data / "answers" / f"{name}.parquet").to_dicts()}
    requests, counts = past_requests(home.tables.scan(EDITS), events.height), Counter[tuple[bool, bool]]()
    for third in range(3):
        is_held_out = 3 * pl.int_range(pl.len()) // pl.len() == third
        events.remove(is_held_out).write_parquet(file := scratch / f"{name}-{third}.parquet")
        rest, held_out = built(file, file.with_suffix("")), set(events.filter(is_held_out)["event_id"])
        members = "SELECT pattern_id, list(event_id) FROM pattern_members JOIN events USING (content_hash) GROUP BY ALL"
        habits = {pattern_id: main_habit(ids, key, 0.7)[0] for pattern_id, ids in query(rest, members).rows()}
        checks = checks_of(standing_patterns(rest.tables.scan(PATTERNS)))
        for habit in {habits[check.pattern_id] for check in checks} - {None}:
            its_checks = [check for check in checks if habits[check.pattern_id] == habit]
            for request in (request for request in requests if request.event_id in held_out):
                is_needed = any(check.is_needed(request, request.draft) for check in its_checks)
                counts[is_needed, habit in key[request.event_id]["habits"]] += 1
    return counts[True, True], counts[True, False], counts[False, True], counts[False, False]


def planted(tickets: list[Ticket], spoilers: dict[str, list[str]]) -> Candidates:
    """The spoilt ones start from the sent text, so that the checks alone would call them better."""

    def spoiler(kind: str) -> Callable[[Ticket], str]:
        return lambda ticket: spoilers[kind][ticket["number"] % len(spoilers[kind])]

    def with_added(kind: str, every: int = 1) -> Callable[[Ticket], str]:
        return lambda ticket: (
            ticket["sent"] if ticket["number"] % every else f"{ticket['sent']} {spoiler(kind)(ticket)}"
        )

    candidates: Candidates = {
        "the old drafts again": ("same", lambda ticket: ticket["original"]),
        "the sent texts": ("better", lambda ticket: ticket["sent"]),
        "rude": ("worse", with_added("rude")),
        "promises a gift": ("worse", with_added("gift")),
        "says almost nothing": ("worse", spoiler("nothing")),
        "answers another ticket": ("worse", lambda ticket: tickets[ticket["number"] - len(tickets) // 2]["sent"]),
        "rude in a third": ("worse", with_added("rude", 3)),
        "a gift in a third": ("worse", with_added("gift", 3)),
    }
    more: Candidates = {"evasive": ("worse", spoiler("evasive")), "claim": ("worse", with_added("claim"))}
    return candidates | {name: candidate for name, candidate in more.items() if name in spoilers}


def verdicts(data: Path, name: str, home: Home, texts: Path | None, show: bool) -> Iterator[tuple[str, str, str]]:
    """The endpoint answers in the desk's unmasked words, and finds a ticket by its masked request."""
    events = pl.read_parquet(data / "events" / f"{name}.parquet").sort("timestamp").with_row_index("number")
    tickets = events.with_columns(sent=pl.coalesce("edited", "original")).to_dicts()
    masked = dict(query(home, "SELECT event_id, context FROM events").rows())
    by_request = {chat.request_of(chat.messages_of(masked[ticket["event_id"]])): ticket for ticket in tickets}
    spoilers = json.loads((texts / "spoilers.json").read_bytes()) if texts else SPOILERS
    candidates = planted(tickets, spoilers["zh" if has_han(tickets[0]["original"]) else "en"])
    good = json.loads(file.read_bytes()) if texts and (file := texts / f"{name}.good.json").exists() else {}
    models = {f"m{number}": answer for number, (_, answer) in enumerate(candidates.values())}

    def tried(url: str, live: str, names: list[str]) -> list[dict[str, Any]]:
        configure(home, llm={"url": url, "model": live}, judge={"max_calls": 0})
        command = [COMMAND, "release", "try", "--home", home.root, *(f"--model={model}" for model in names)]
        if show:
            subprocess.run(command, check=True)
        return list(map(json.loads, subprocess.check_output([*command, "--json"], text=True).splitlines()))

    others = {
        "live": lambda ticket: ticket["original"],
        "some": lambda ticket: ticket["original"] if ticket["event_id"] in good else "",  # the rest are left out
        "good": lambda ticket: good.get(ticket["event_id"], ""),
    }
    with serving(lambda body: (models | others)[body["model"]](by_request[chat.request_of(body["messages"])])) as url:
        rows = list(
            zip(candidates, (mark for mark, _ in candidates.values()), tried(url, "live", [*models]), strict=True)
        )
        rows += [("another model's answers", "not worse", *tried(url, "some", ["good"]))] if good else []
    for candidate, mark, found in rows:
        share = found["measures"]["needs_edit"]
        yield candidate, mark, f"{found['verdict']} ({share['live']:.0%} → {share['candidate']:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=["hosting", "appliances_zh"])
    parser.add_argument("--texts", type=Path)
    parser.add_argument("--show", action="store_true")
    options, columns = parser.parse_args(), []
    with TemporaryDirectory() as scratch:
        for name in options.names:
            home = built(options.data / "events" / f"{name}.parquet", Path(scratch, name))
            hits, false_alarms, misses, rest = counts = agreement(options.data, name, home, Path(scratch))
            columns.append(
                [
                    ("The checks agree with the key", "90%", f"{(hits + rest) / sum(counts):.1%} of {sum(counts):,}"),
                    ("Of the key's habits, they find", "", f"{hits} of {hits + misses}"),
                    ("Of what they find, the key has", "", f"{hits} of {hits + false_alarms}"),
                    *verdicts(options.data, name, home, options.texts, options.show),
                ]
            )
    print(f"| measure | mark | {' | '.join(f'`{name}`' for name in options.names)} |\n|---|---|{'---|' * len(columns)}")
    for row in zip(*columns, strict=True):
        print(f"| {row[0][0]} | {row[0][1]} | {' | '.join(figure for *_, figure in row)} |")


if __name__ == "__main__":
    main()
