"""A simulated help desk for the tutorial: a scripted model, 25 editors, and a help centre with a stale article.

`simulate` writes the desk's two logs: the assistant's drafts, and the help desk's messages.
`model` serves the scripted model as an OpenAI-compatible endpoint.
"""

import argparse
import contextlib
import csv
import json
import random
import re
import tomllib
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from feedback_pipeline.client import Releases

Row = dict[str, Any]

DESK = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
TOPICS = [(words, topic) for words in DESK["languages"] for topic in words["topics"]]
EDITORS = [(words, editor) for words in DESK["languages"] for editor in words["editors"]]
SHARE = DESK["shares"]
TICKETS_A_DAY = 80


def scripted_model(system: str, request: str) -> list[str]:
    """A draft's opening, fact, next step and closing. `system` is the prompt and then the article, which it trusts."""
    rng, (prompt, _, article) = random.Random(request), system.rpartition("\n\n")
    words, topic = next((words, topic) for words, topic in TOPICS if article.startswith(topic["title"]))
    item = next((item for item in words["items"] if item in request), words["any_item"])
    opening, closing = (rng.choice(words[part]) * (rng.random() < SHARE[part]) for part in ("apologies", "padding"))
    return [
        "" if "don't apologise" in prompt.lower() else opening,
        topic["fact"].format(*re.findall(r"\d+", article), item=item),
        topic["step"],
        "" if "no closing line" in prompt.lower() else closing,
    ]


def edited(rng: random.Random, words: Row, topic: Row, editor: Row, draft: list[str], is_stale: bool) -> list[str]:
    """The sentences that an editor sends in the place of a draft's."""

    def sometimes(what: str, bank: Row) -> str:
        return str(rng.choice(bank[what])) if what in bank and rng.random() < SHARE[what] else ""

    opening, fact, step, closing = draft
    if instead := sometimes("instead", words):
        return [instead]
    own_fact = editor["returns"] if "mended" in topic else rng.choice(topic["facts"])
    if rng.random() < SHARE["rewritten"]:
        opening, fact, step, closing = "", own_fact, rng.choice(topic["steps"]), ""
    if is_stale and rng.random() < SHARE["noticed"]:
        fact = own_fact
    if rng.random() < editor["strictness"]:
        opening, closing = "", closing and sometimes("closings", words)
    added = [sometimes("missing", topic), sometimes("look_ups", topic), sometimes("favours", words)]
    return [sentence for sentence in (opening, fact, step, *added, closing) if sentence]


def ticket(moment: datetime, releases: Releases | None, is_mended: bool) -> tuple[Row, list[Row]]:
    """The assistant's `shown` event, and the help desk's messages."""
    rng, number = random.Random(str(moment)), f"T{moment:%m%d-%H%M}"
    words, editor = rng.choice(EDITORS)
    topic, name, family = rng.choice(words["topics"]), rng.choice(words["names"]), rng.choice(words["families"])
    blanks = {"item": rng.choice(words["items"]), "name": name, "family": family, "day": rng.choice(words["days"])}
    blanks |= {"order": rng.randrange(10_000, 99_999), "amount": rng.randrange(5, 30)}
    request = rng.choice(words["requests"]).replace("{ask}", rng.choice(topic["asks"])).format(**blanks)
    article = topic.get("mended", topic["article"]) if is_mended else topic["article"]

    prompt, exposure = DESK["system_prompt"], {}
    if releases:
        assignment = releases.assign(user_id=editor["name"], session_id=number)
        prompt, exposure = releases.inject(request, prompt, assignment).text, assignment.exposure
    draft = scripted_model(f"{prompt}\n\n{topic['title']}\n{article}", request)
    shown = {
        "feedback_type": "shown",
        "timestamp": str(moment + timedelta(seconds=5)),
        "session_id": number,
        "user_id": editor["name"],
        "context": [{"role": "system", "content": prompt}, {"role": "user", "content": request}],
        "retrieved": [{"id": topic["id"], "title": topic["title"], "text": article}],
        "original": words["space"].join(filter(None, draft)),
    }

    sentences = edited(rng, words, topic, editor, draft, is_stale="mended" in topic and not is_mended)
    cut = rng.randrange(len(sentences)) if rng.random() < SHARE["split"] else 0
    texts = [words["space"].join(part) for part in (sentences[:cut], sentences[cut:]) if part]
    texts[0] = editor["greeting"] + texts[0]
    texts[-1] += editor["signature"]
    said = [(f"customer-{number}", "customer", False, request)]
    if rng.random() < SHARE["notes"]:
        said.append((editor["name"], "agent", True, rng.choice(words["notes"]).format(**blanks)))
    said += [(editor["name"], "agent", False, text.format(**blanks)) for text in texts]
    return shown | exposure, [
        {"timestamp": moment + timedelta(minutes=minute), "ticket": number, "category": topic["category"]}
        | dict(zip(("author", "role", "private", "body"), message, strict=True))
        for minute, message in enumerate(said)
    ]


def moments(start: date, days: int) -> Iterator[datetime]:
    for day in range(days):
        for number in range(TICKETS_A_DAY):
            yield datetime.combine(start, time(9)) + timedelta(days=day, minutes=6 * number)


def simulate(folder: Path, start: date, days: int, mended: bool, releases: Path | None) -> None:
    following = Releases(releases) if releases else None
    tickets = [ticket(moment, following, mended) for moment in moments(start, days)]
    messages = [message for _, said in tickets for message in said]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "drafts.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(shown, ensure_ascii=False) + "\n" for shown, _ in tickets)
    with (folder / "messages.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(messages[0]))
        writer.writeheader()
        writer.writerows(messages)
    print(f"Wrote {len(tickets)} drafts and {len(messages)} messages to {folder}.")


class Completions(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            system, *_, request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            draft = scripted_model(system["content"], request["content"])
        except (LookupError, StopIteration, TypeError, ValueError):
            return self.send_error(400, "This scripted model only answers the simulated desk's tickets")
        text = (" " if draft[1].isascii() else "").join(filter(None, draft))
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())
        return None

    def log_message(self, *_: Any) -> None:
        pass


def serve(port: int) -> None:
    with ThreadingHTTPServer(("127.0.0.1", port), Completions) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"The scripted model is at http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("model").add_argument("--port", type=int, default=8401)
    desk = commands.add_parser("simulate")
    desk.add_argument("folder", type=Path)
    desk.add_argument("--start", type=date.fromisoformat, default=date(2026, 9, 7), help="The first day.")
    desk.add_argument("--days", type=int, default=5)
    desk.add_argument("--mended", action="store_true", help="Someone has corrected the stale article.")
    desk.add_argument("--releases", type=Path, help="The home's release file, which assigns the system prompt.")
    options = parser.parse_args(arguments)
    if options.command == "model":
        serve(options.port)
    elif options.days < 1:
        parser.error("--days must be 1 or more.")
    else:
        simulate(options.folder, options.start, options.days, options.mended, options.releases)


if __name__ == "__main__":
    main()
