"""How a support desk's edits are read, after `ingest` and `run` with the defaults and no LLM.

    python benchmarks/desks.py DATA

The two public desks have real replies and simulated editors. The third is simulated here, in both languages: 25
editors who greet and sign in ways that the model wasn't fitted on, and a help centre with stale passages.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from feedback_pipeline.home.folder import open_home
from feedback_pipeline.sql.views import catalog as views

COMMAND = Path(sys.executable).with_name("feedback-pipeline")
SIGNED = re.compile(r"\n[^\n]{2,20},\n(\w+|\[NAME_\d+\])$")

# For each language: articles as (id, request, sentence, what it says, what is true), and editors' and customers' ways.
ARTICLES = {
    "en": [
        ("kb-1", "How long can I keep a library book?", "Books can be borrowed for {} days.", "21", "28"),
        ("kb-2", "What does a second key cost?", "A spare key costs {}.", "$15", "$18.50"),
        ("kb-3", "When does the gym shut?", "The gym shuts at {} on weekdays.", "10 pm", "9:30 pm"),
        ("kb-4", "How do I report a leak?", "Report leaks {}.", "to the caretaker", "through the residents' app"),
        ("kb-5", "Can I park a van here?", "Vans up to {} metres fit in the garage.", "2.1", "2.1"),
        ("kb-6", "Is there a guest room?", "The guest room can be booked for {} nights.", "three", "three"),
    ],
    "zh": [
        ("kb-7", "图书可以借多久？", "图书的借期是{}天。", "21", "28"),
        ("kb-8", "补办门禁卡多少钱？", "补办门禁卡收费{}。", "二十元", "30元"),
        ("kb-9", "健身房几点关门？", "健身房工作日{}关门。", "22:00", "晚上九点半"),
        ("kb-10", "漏水怎么报修？", "漏水请{}报修。", "找楼栋管家", "通过物业小程序"),
        ("kb-11", "货车能进车库吗？", "车库限高{}米。", "2.1", "2.1"),
        ("kb-12", "访客可以停多久？", "访客车辆可以免费停{}小时。", "两", "两"),
    ],
}
GREETINGS = {
    "en": [
        *("Hi {c},\n\n", "Hello {c}, ", "Afternoon {c},\n", "Dear Mrs {c},\n\n", "Hey hey {c}! ", "Hello from {e}! "),
        *("Good to hear from you, {c}. ", "G'day {c},\n\n", "{c}, thanks for the note. "),
    ],
    "zh": [
        "{c}先生，您好！",
        "{c}女士您好，",
        "尊敬的业主：\n",
        "亲爱的{c}同学，",
        "{c}阿姨好，",
        "您好，管家{e}在线。",
        "{c}哥早，",
    ],
}
SIGNATURES = {
    "en": [
        *("\n\nWarmest wishes,\n{e}", "\n\nTa,\n{e}", " –{e}", "\n\n{e}\nResident Services | Alder Court", "\n{e}"),
        *(
            "\n\nAt your service,\n{e}\nConcierge",
            " Thanks again, {e}",
            "\n\n--\n{e}, front of house\n+44 20 7946 0123",
        ),
    ],
    "zh": [
        "\n\n{e}",
        "——管家{e}",
        "\n\n顺颂安康\n{e}",
        "（{e}）",
        "\n物业服务中心 {e}",
        "\n\n您的管家{e}\n电话：13800138000",
        "祝您顺心！{e}",
    ],
}
EDITORS = {
    "en": [
        "Wren",
        "Tobias",
        "Imani",
        "Sol",
        "Petra",
        "Dmitri",
        "June",
        "Kwame",
        "Aoife",
        "Rafa",
        "Bea",
        "Hollis",
        "Tam",
    ],
    "zh": ["小孟", "郑凯", "阿敏", "蒋文", "小冯", "许诺", "丹丹", "韩冬", "小谭", "曹颖", "春晓", "彭宇"],
}
CUSTOMERS = {"en": ["Odile", "Marcus", "Thandi", "Ivo", "Lucia", "Bram"], "zh": list("郭罗梁宋唐邓")}


def simulated_desk(seed: int) -> list[dict[str, Any]]:
    rng, start = random.Random(seed), datetime(2026, 9, 7, tzinfo=UTC)
    staff = [(tongue, name, rng.choice(SIGNATURES[tongue])) for tongue, names in EDITORS.items() for name in names]
    events = []
    for n in range(900):
        tongue, editor, signature = rng.choice(staff)
        article, request, sentence, says, truth = rng.choice(ARTICLES[tongue])
        fixes, way = says != truth and rng.random() < 0.85, rng.choice(["greets", "signs", "both"])
        greeting = rng.choice(GREETINGS[tongue]) if way != "signs" else ""
        sent = greeting + sentence.format(truth if fixes else says) + (signature if way != "greets" else "")
        events.append(
            {
                "event_id": f"{'fix' if fixes else 'frame'}-{tongue}-{n}",
                "timestamp": (start + timedelta(minutes=11 * n)).isoformat(),
                "user_id": editor,
                "context": f"{request} ({rng.choice('ABCDEF')}{n})",
                "retrieved": [{"id": article, "text": sentence.format(says)}],
                "original": sentence.format(says),
                "edited": sent.format(c=rng.choice(CUSTOMERS[tongue]), e=editor),
                "signer": editor if "{e}" in sent else None,
            }
        )
    return events


def built(events: Path, root: Path) -> pl.DataFrame:
    for arguments in (["ingest", events], ["run", "--until", "datasets"]):
        subprocess.run([COMMAND, *arguments, "--home", root], check=True, capture_output=True)
    with views.connect((home := open_home(root)).tables, home.settings.timezone) as db:
        return db.sql("""
            SELECT event_id, signal, reward, drop_reason, original, edited, target,
                   event_id IN (SELECT event_id FROM current_samples WHERE kind = 'sft') AS is_sample
            FROM edits""").pl()


def show(desk: str, measure: str, mark: float, rows: pl.DataFrame, holds: pl.Expr) -> None:
    if rows.height:
        share = rows.select(holds.fill_null(False).mean()).item()
        print(f"| {desk} | {measure} | {mark:.2f} | {share:.3f} ({rows.height:,}) |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal = pl.col("signal").fill_null("")
    target_names, draft_names = (
        pl.col(side).str.count_matches("[NAME_", literal=True) for side in ("target", "original")
    )
    is_unsigned = ~pl.col("target").str.contains(pl.col("signer"), literal=True) & (target_names <= draft_names)
    print("| desk | measure | mark | figure |\n|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        for desk in ("airline", "travel_zh"):
            rows = built(options.data / "events" / f"{desk}.parquet", Path(scratch, desk))
            rows = rows.join(pl.read_parquet(options.data / "answers" / f"{desk}.parquet"), on="event_id")
            rows = rows.with_columns(signer=pl.col("edited").str.extract(SIGNED.pattern))
            facts, steps, words = (rows.filter(label=label) for label in ("factual", "coverage", "wording"))
            show(f"`{desk}`", "Factual edits that are `hard_error`", 0.9, facts, signal == "hard_error")
            show("", "Factual edits that reach a sample", 0.7, facts, pl.col("is_sample"))
            show("", "Added steps that are `coverage_gap`", 0.8, steps, signal == "coverage_gap")
            show("", "Wording alone: not `hard_error`", 0.95, words, signal != "hard_error")
            signed = rows.filter(~pl.col("original").str.contains(pl.col("signer"), literal=True))
            show("", "Signed edits whose target has no signature", 0.99, signed, is_unsigned)

        events, file = simulated_desk(options.seed), Path(scratch, "simulated.jsonl")
        file.write_text("".join(json.dumps(event) + "\n" for event in events), encoding="utf-8")
        signers = pl.DataFrame({name: [event[name] for event in events] for name in ("event_id", "signer")})
        rows = built(file, Path(scratch, "simulated")).join(signers, on="event_id")
        for tongue in ARTICLES:
            frames, fixes = (rows.filter(pl.col("event_id").str.starts_with(f"{k}-{tongue}")) for k in ("frame", "fix"))
            is_right = (signal != "hard_error") & (pl.col("reward") > 0)
            is_kept = pl.col("drop_reason").is_null() & (pl.col("reward") < 0)
            show(
                f"simulated, {tongue}",
                "Greeting or signature alone: not `hard_error`, reward over 0",
                0.98,
                frames,
                is_right,
            )
            show(
                "",
                "Signed edits whose target has no signature",
                0.99,
                pl.concat([frames, fixes]).drop_nulls("signer"),
                is_unsigned,
            )
            show("", "Agreed fixes against a stale passage: kept, reward under 0", 0.95, fixes, is_kept)


if __name__ == "__main__":
    main()
