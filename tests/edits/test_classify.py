import gzip
import json
import random
import re

import polars as pl
import pytest
from support import build_data, cli, edit, label, numbered, query, write_events

from feedback_pipeline.edits import classifier
from feedback_pipeline.errors import UserError


@pytest.mark.parametrize(
    ("original", "edited", "signal", "edit_type"),
    [
        ("The fee is $20 a month.", "The fee is $25 a month.", "hard_error", "factual_correction"),
        (
            "It was signed by Johnson last year.",
            "It was signed by Alvarez last year.",
            "hard_error",
            "factual_correction",
        ),
        ("这款产品支持退货。", "这款产品不支持退货。", "hard_error", "factual_correction"),
        ("会议在周三下午举行。", "会议在周五下午举行。", "hard_error", "factual_correction"),
        ("We recieved your parcel.", "We received your parcel.", "soft_preference", "grammar_fix"),
        ("您的订单已经发货了.", "您的订单已经发货了。", "soft_preference", "grammar_fix"),
        ("退款需要三天。", "退款需要3天。", "soft_preference", "grammar_fix"),
        ("We will assist you to purchase it.", "We will help you to buy it.", "soft_preference", "style"),
        ("Basically, it is really quite easy to do.", "It is easy to do.", "soft_preference", "conciseness"),
        ("Your parcel has shipped.", "Your parcel has shipped. 😊", None, "personal_preference"),
        (
            "Returns are free.",
            "Returns are free. Print the label and take the box to a post office.",
            "coverage_gap",
            "elaboration",
        ),
        ("可以退货。", "可以退货。请保留包装，并在订单页面提交申请。", "coverage_gap", "elaboration"),
        (
            "You can return it by post. The volcano erupted and buried the ancient city in ash.",
            "You can return it by post.",
            "soft_preference",
            "irrelevant_deletion",
        ),
        ("We received your parcel.", "We reecived your parcel.", "noise", "introduced_error"),
    ],
)
def test_an_edit_gets_a_signal_a_type_and_a_reason(original, edited, signal, edit_type):
    [row] = label(edit(original, edited, retrieved=edited if signal == "coverage_gap" else None))
    assert (row["signal"], row["edit_types"][0]) == (signal, edit_type)
    assert 0.25 < row["confidence"] <= 1
    assert "“" in row["reason"]


def test_contradicting_the_retrieved_passage_is_an_introduced_error():
    change = ("You have 14 days.", "You have 41 days.")
    wrong, right = label(edit(*change, retrieved="Returns: 14 days."), edit(*change, retrieved="Returns: 41 days."))
    assert (wrong["edit_types"], wrong["drop_reason"]) == (["introduced_error"], "introduced_error")
    assert right["edit_types"] == ["factual_correction"]


def test_a_comment_decides_an_edit_that_could_be_either():
    change = ("The parcel is at the depot.", "The parcel is at the warehouse.")
    comments = ["That was false, it is somewhere else", "地点说错了", "just sounds nicer", "只是换个词，更顺口"]
    rows = [label(edit(*change, comment=comment))[0] for comment in comments]
    assert [row["signal"] for row in rows] == ["hard_error"] * 2 + ["soft_preference"] * 2


def test_a_classifier_of_format_1_is_refused_with_the_cure_and_left_as_it_is(tmp_path):
    shipped = json.loads(gzip.decompress(classifier.SHIPPED.read_bytes()))
    kept = ("classes", "kinds", "temperature", "severity", "direction_weights", "comment_weights")
    stored = gzip.compress(json.dumps({name: shipped[name] for name in kept} | {"format_version": 1}).encode())
    file = tmp_path / "classifier.json.gz"
    file.write_bytes(stored)
    with pytest.raises(UserError, match=r"classifier\.json\.gz was fitted by release 0\.2\.0.*feedback-pipeline refit"):
        classifier.own_or_shipped(file)
    assert file.read_bytes() == stored


def test_the_shipped_model_is_plain_data():
    assert json.loads(gzip.decompress(classifier.SHIPPED.read_bytes()))["classes"] == classifier.CLASSES


def test_label_writes_one_row_for_each_event_without_a_home(tmp_path):
    file = write_events(tmp_path / "a.jsonl", numbered([edit("Helo there.", "Hello there."), edit("Hi.", "Hi."), {}]))
    cli("label", file, "--output", tmp_path / "out.parquet")
    rows = pl.read_parquet(tmp_path / "out.parquet")
    assert rows["feedback_type"].to_list() == ["text_correction", "accepted", "shown"]
    assert not (tmp_path / "default-home").exists()


def test_a_team_refits_on_its_own_labels(home, tmp_path):
    """For a legal team, "may" or "shall" is a matter of fact."""
    events = numbered(
        [
            edit(f"Party {n} {word} pay the fee.", f"Party {n} shall pay the fee.", f"Clause {n}?")
            for n in range(20)
            for word in ("may", "shalll")
        ]
    )
    signals = "select distinct original like '%may%' as may, signal from edits order by may"
    assert [row["signal"] for row in query(build_data(home, events, "edits"), signals)] == ["soft_preference"] * 2
    labels = [{"event_id": e["event_id"], "kind": "factual" if "may" in e["original"] else "grammar"} for e in events]
    with pytest.raises(UserError, match="needs 30 labels"):
        cli("refit", write_events(tmp_path / "few.jsonl", labels[:5]), home=home)
    assert "100% after" in cli("refit", write_events(tmp_path / "labels.jsonl", labels), home=home)
    assert [row["signal"] for row in query(build_data(home, until="edits"), signals)] == [
        "soft_preference",
        "hard_error",
    ]


def test_a_short_closing_sentence_with_a_price_is_missing_information():
    [row] = label(edit("运费5元。", "运费5元。满50元包邮。", "上个月买的，帐篷包邮吗？"))
    assert row["signal"] == "coverage_gap"


def test_a_refit_rescues_a_fix_that_a_rule_dropped_and_reports_what_a_run_would_do(home, tmp_path):
    said = "Order {} can be returned within {} days."
    stale = [
        edit(said.format(n, 30), said.format(n, 14), f"Order {n}?", retrieved="Returns: 30 days.", user_id="one")
        for n in range(100, 120)
    ]
    events = numbered(stale + [edit(f"We recieved box {n}.", f"We received box {n}.", f"{n}?") for n in range(20)])
    labels = [{"event_id": e["event_id"], "kind": "factual" if "retrieved" in e else "grammar"} for e in events]
    signals = "select distinct signal from edits where retrieved is not null"
    assert query(build_data(home, events, "edits"), signals) == [{"signal": "noise"}]
    printed = cli("refit", write_events(tmp_path / "labels.jsonl", labels), home=home)
    assert "50% agreed before, 100% after" in printed
    assert query(build_data(home, until="edits"), signals) == [{"signal": "hard_error"}]


def test_a_refit_on_labels_that_follow_no_rule_claims_no_gain(home, tmp_path):
    rng, nouns = random.Random(0), ["depot", "locker", "counter", "branch", "kiosk", "office", "shop", "hub"]
    events = numbered(
        [edit(f"Go to the {a} ({b[0]}).", f"Go to the {b} ({b[0]}).") for a in nouns for b in nouns if a != b]
    )
    labels = [{"event_id": e["event_id"], "kind": rng.choice(["factual", "wording"])} for e in events]
    printed = cli("refit", write_events(tmp_path / "labels.jsonl", labels), home=build_data(home, events, "edits"))
    assert int(re.search(r"(\d+)% after", printed)[1]) < 70
