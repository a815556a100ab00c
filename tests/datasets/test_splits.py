import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from support import (
    MONDAY,
    add,
    at,
    build,
    build_data,
    build_rules,
    cli,
    current_versions,
    desk_events,
    edit,
    make_home,
    numbered,
    query,
    sample,
    sample_frame,
    with_settings,
)

from feedback_pipeline.datasets import leakage, versions
from feedback_pipeline.datasets.sample_patterns import signs_in
from feedback_pipeline.datasets.stages import too_small
from feedback_pipeline.errors import UserError
from feedback_pipeline.hashing import digest
from feedback_pipeline.schemas import SPLITS
from feedback_pipeline.settings import Datasets


def exemplars(count, start=0):
    """Unlike each other, an hour apart."""
    return [
        {
            "event_id": f"x{n}",
            "user_id": f"u{n}",
            "timestamp": at(n),
            "feedback_type": "exemplar",
            "context": digest(n, length=40),
            "original": digest(-n - 1),
        }
        for n in range(start, start + count)
    ]


def splits(home):
    both = "from current_samples select event_id, split union all from set_aside_samples select event_id, drop_reason"
    return {row["event_id"]: row["split"] for row in query(home, both)}


def version(home):
    return current_versions(home)["default"]


def test_the_end_of_the_week_is_held_out_and_the_window_trains(home):
    found = splits(build_data(home, exemplars(10) + exemplars(20, start=170)))
    assert [found[f"x{n}"] for n in range(170, 190)] == ["train"] * 14 + ["validation"] * 3 + ["test"] * 3
    assert Counter(found.values())["train"] == 24
    assert "too few replies to judge a model: 3 in validation and 3 in test" in cli("status", home=home)


@pytest.mark.parametrize(
    ("train", "test", "warnings"),
    [
        ([{}] * 20, [{}] * 20, []),
        ([{}] * 19, [{}] * 20, ["too few replies to train on: 19, of 20 needed"]),
        (
            [{}] * 20,
            [{}] * 4 + [{"kind": "unpaired", "chosen": None}] * 30,
            ["too few replies to judge a model: 4 in test, of 20 needed"],
        ),
        (
            [{}] * 20 + [{"language": "zh"}] * 5,
            [{}] * 20 + [{"language": "zh"}] * 2,
            ["too few replies to judge a model in zh: 2, of 8 needed"],
        ),
    ],
)
def test_a_split_that_is_too_small_for_its_purpose_is_warned_of(train, test, warnings):
    parts = {"train": train, "validation": [{}] * 20, "test": test}
    rows = sample_frame([sample("Hi", "Yes.", split=split) | own for split, part in parts.items() for own in part])
    assert list(too_small(rows.with_columns(reply_id="sample_id"), Datasets())) == warnings


def test_the_window_rolls_and_training_keeps_the_newest(home):
    home = with_settings(home, datasets={"window_weeks": 2, "max_train_samples": 8})
    found = splits(build_data(home, exemplars(5) + exemplars(5, start=170) + exemplars(7, start=340)))
    assert sorted(name for name in found if found[name] == "train") == [
        f"x{n}" for n in (172, 173, 174, *range(340, 345))
    ]
    assert [found.get(name) for name in ("x4", "x170", "x171")] == [None, "over_cap", "over_cap"]


def test_a_session_or_reply_on_both_sides_is_set_aside(home):
    events = exemplars(20)
    for n in (13, 14):
        events[n]["session_id"] = "s"
    for n in (2, 19):  # with other texts they would be two replies, whatever their id
        events[n] |= {"message_id": "m", "context": "When do you open?", "original": "At nine."}
    found = splits(build_data(home, events))
    assert [found[f"x{n}"] for n in (13, 14, 2, 19)] == ["session_straddles"] * 2 + ["reply_straddles"] * 2


def test_a_copy_or_near_copy_leaves_the_held_out_splits_and_never_training(home):
    events = exemplars(20)
    events[18] |= {"context": events[0]["context"].upper(), "original": events[0]["original"] + "!"}
    events[19] |= {"context": events[1]["context"] + " ok", "original": events[1]["original"]}
    events[17] |= {"original": events[2]["original"]}
    found = splits(build_data(home, events))
    assert [found[f"x{n}"] for n in (0, 1, 17, 18, 19)] == [
        "train",
        "train",
        "test",
        "seen_in_training",
        "seen_in_training",
    ]
    assert "2 seen_in_training" in cli("status", home=home)


def test_no_training_label_or_weight_looks_at_the_held_out_events(tmp_path):
    def days(count, hour):
        return edit("You have 30 days.", f"You have {count} days.", retrieved="7 or 14", timestamp=at(hour))

    def training(name, later):
        home = build_data(make_home(tmp_path / name), numbered([days(14, 0.5), *later]) + exemplars(30))
        return query(
            home, "select event_id, kind, weight, reward from samples where split = 'train' and event_id = 'e0'"
        )

    confirmation = edit("You have 14 days.", "You have 14 days.", timestamp=at(102))
    assert training("a", []) == training("b", [days(7, 100), days(7, 101), confirmation]) != []


def test_a_version_depends_on_the_events_alone(tmp_path):
    events = numbered(
        [edit(f"We recieved parcel {n}.", f"We received parcel {n}.", f"Parcel {n}, 13800138000?") for n in range(9)]
    )
    events += exemplars(30, start=160)
    one = build_data(make_home(tmp_path / "one"), events)
    other = make_home(tmp_path / "other")
    random.Random(0).shuffle(events)
    for part in (events[:20], events[10:]):
        build_data(other, part)
    assert version(one) == version(other)
    assert query(one, "select min(user_id) from edits") != query(other, "select min(user_id) from edits")


def test_a_late_event_makes_a_new_version_and_the_old_one_still_opens(home, tmp_path):
    build_data(home, exemplars(10) + exemplars(10, start=170) + exemplars(10, start=340))
    old = version(home)
    add(home, exemplars(1, start=200))
    assert version(build_data(home)) != old
    assert versions.open_version(home.models, old).height == 30
    dvc = Path(sys.executable).with_name("dvc")
    subprocess.run(
        [dvc, "get", home.root / "datasets", "default/samples.parquet", "--rev", old], cwd=tmp_path, check=True
    )
    assert versions.version_id(pl.read_parquet(tmp_path / "samples.parquet")) == old


def test_agents_have_their_own_versions_and_the_users_repository_is_left_alone(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    home = make_home(tmp_path / "home")
    build_data(home, [event | {"agent_id": ["../客服", "b"][n % 2]} for n, event in enumerate(exemplars(8))])
    assert len(set(current_versions(home).values())) == 2
    status = subprocess.run(
        ["git", "status", "--short", "--branch"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert "No commits yet" in status
    assert "home" not in status


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        (lambda rows: rows.with_columns(chosen=pl.col("chosen") + " ann@example.com"), "no_personal_details"),
        (lambda rows: rows.with_columns(split=pl.col("split").reverse()), "no_leakage"),
        (lambda rows: rows.with_columns(pl.col("prompt", "chosen").first()), "no_leakage"),
        (lambda rows: rows.tail(-1), "rows_conserved"),
        (lambda rows: rows.with_columns(weight=pl.lit("1")), "schema"),
    ],
)
def test_publishing_alone_cannot_get_round_a_check(home, damage, check):
    build_data(home, exemplars(20), until="splits")
    home.tables.write(SPLITS, damage(home.tables.scan(SPLITS, [MONDAY]).collect()), MONDAY)
    with pytest.raises(UserError, match=check):
        build(home, "dataset_version")
    assert versions.known_versions(home.models) == {}


def test_a_long_shared_system_prompt_makes_nothing_a_copy():
    def frame(question):
        prompt = (
            f'[{{"role": "system", "content": "{"Be kind. " * 200}"}}, {{"role": "user", "content": "{question}"}}]'
        )
        return pl.from_dicts([{"prompt": prompt, "chosen": "Yes."}], schema=SPLITS.schema)

    assert leakage.seen_in(frame("Can I pay by card?"), frame("Is it waterproof?")).to_list() == [False]


def test_near_copies_are_found_among_thousands_from_one_template():
    def frame(count, ending):
        return sample_frame(
            [sample(f"Order {digest(n)} status{ending}", "It is on its way to you.") for n in range(count)]
        )

    assert leakage.seen_in(frame(2000, ""), frame(100, "x")).sum() >= 98


def test_a_week_in_chunks_gives_the_version_that_it_gives_whole(tmp_path, monkeypatch):
    file = desk_events(tmp_path / "desk.jsonl", [MONDAY], sessions=60)
    homes = [make_home(tmp_path / name) for name in ("whole", "chunks")]
    for home, rows in zip(homes, (10_000, 25), strict=True):
        for package in ("masking", "edits", "datasets"):
            monkeypatch.setattr(f"feedback_pipeline.{package}.stages.CHUNK_ROWS", rows)
        cli("ingest", file, home=home)
        build_data(home)
    assert current_versions(homes[0])["desk"] == current_versions(homes[1])["desk"]
    whole, chunks = (
        query(home, "select * exclude (user_id, customer_key) from edits order by content_hash") for home in homes
    )
    assert whole == chunks


def test_a_week_with_hardly_an_edit_holds_out_accepted_replies(home):
    accepted = [event | {"feedback_type": "accepted"} for event in exemplars(160)]
    edits = [
        edit("You have 30 days.", "You have thirty days.", event_id=f"e{n}", user_id=f"v{n}", timestamp=at(n + 0.5))
        for n in (3, 150)
    ]
    kinds = Counter(
        tuple(row.values()) for row in query(build_data(home, accepted + edits), "select split, kind from samples")
    )
    assert min(kinds["validation", "anchor"], kinds["test", "anchor"]) >= 20


def test_samples_carry_the_patterns_of_the_training_rows_and_no_others(home):
    def cut(n, phrase):
        sent = f"Order {digest(n, length=6)} ships today, by courier."
        texts = {"context": f"Where is order {digest(n, length=6)}?", "original": f"{phrase} {sent}", "edited": sent}
        return texts | {"event_id": f"e{n}", "user_id": f"u{n}", "timestamp": at(n)}

    build(
        build_rules(home, [cut(n, "Great question!" if n < 28 else "Wonderful enquiry!") for n in range(40)]),
        "splits",
        "dataset_version",
    )
    samples = versions.open_version(home.models, version(home))
    assert "wonder" in str(query(home, "select goes from patterns"))
    terms = str([sign.term for signs in signs_in(samples) for sign in signs.effects])
    assert ("great" in terms, "wonder" in terms) == (True, False)
    assert samples.filter(pl.col("split") != "train")["patterns"].is_null().all()


def test_passages_are_given_as_text_and_a_record_as_it_is(home):
    article, record = {"id": "KB-1", "title": "Returns", "text": 'Within "14" days.', "score": 0.8}, {"due": "Friday"}
    build_data(home, [event | {"retrieved": [article, record]} for event in exemplars(1)])
    [row] = query(home, "select prompt from samples")
    assert json.loads(row["prompt"])[0]["content"] == 'Returns\nWithin "14" days.\nid: KB-1\n\n{"due": "Friday"}'
