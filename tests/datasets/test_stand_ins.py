import json
import re

import polars as pl
import pytest
from support import build_data, cli, edit, numbered, query

from feedback_pipeline.datasets import versions
from feedback_pipeline.errors import UserError
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.masking.vocabulary import chinese_surnames

PEOPLE = {"Imogen Tarrant": "lamp", "Oswaldo Reyes": "tent", "Nadia Kowal": "desk", "Tove Quist": "fan"}


def reworded(request, greeting, item, **more):
    return edit(
        f"{greeting} your {item} ships in 5 days.", f"{greeting} your {item} ships within 5 days.", request, **more
    )


def exported(home, folder, events):
    build_data(home, numbered(events), "edits")
    cli("run", "--until", "datasets", home=home)
    cli("export", "--format", "openai", "--output", folder, home=home)
    text = "".join(file.read_text(encoding="utf-8") for file in sorted(folder.glob("sft.*.jsonl")))
    assert not PLACEHOLDER.search(text)
    return text, [[turn["content"] for turn in json.loads(line)["messages"]] for line in text.splitlines()]


def test_a_reply_greets_by_the_made_up_first_name_of_its_request(home, tmp_path):
    events = [
        reworded(f"Where is my {item}?\n\n{name}", f"Hi {name.split()[0]},", item) for name, item in PEOPLE.items()
    ]
    text, samples = exported(home, tmp_path / "out", events)
    assert len(samples) > 1
    assert not any(part in text for name in PEOPLE for part in name.split())
    signed = [request.splitlines()[-1].split() for request, _ in samples]
    assert [reply.split(",")[0] for _, reply in samples] == [f"Hi {first}" for first, _ in signed]
    assert len({first for first, _ in signed}) > 1
    assert exported(home, tmp_path / "again", [])[0] == text


def test_a_chinese_title_follows_the_made_up_surname(home, tmp_path):
    fixed = edit("蒋女士您好，您的台灯今天发或。", "蒋女士您好，您的台灯今天发货。", "我叫蒋文慧，台灯发了吗")
    _, [(request, reply)] = exported(home, tmp_path / "out", [fixed])
    surname = reply.partition("女士")[0]
    assert surname in chinese_surnames()
    assert re.fullmatch(f"我叫{surname}..?，台灯发了吗", request)


def test_a_name_that_the_request_lacks_is_given_and_the_sample_is_taught(home, tmp_path):
    _, [(system, _, reply)] = exported(home, tmp_path / "out", [reworded("Where is it?", "Hi Imogen,", "lamp")])
    assert reply == f"Hi {system.removeprefix('Names: ')}, your lamp ships within 5 days."


def test_remask_replaces_the_versions_that_hold_names_and_no_other(home, tmp_path):
    exported(home, tmp_path / "out", [reworded("Where is it?", "Hello,", "lamp")])
    [clean] = versions.known_versions(home.models)
    prompt = json.dumps([{"role": "user", "content": "Can Oswaldo fetch it from 27 Alder Court?"}])
    rows = versions.open_version(home.models, clean).with_columns(prompt=pl.lit(prompt), chosen=pl.lit("Oswaldo can."))
    old = versions.publish(home.models, "default", rows)
    with pytest.raises(UserError, match="versions remask"):
        versions.verified(home.models, old, home.masker())

    [new] = re.findall(f"{old} → (.*)", cli("versions", "remask", home=home))
    assert versions.known_versions(home.models).keys() == {clean, new}
    assert set(versions.open_version(home.models, new)["chosen"]) == {"[NAME_1] can."}
    stored = (file.read_bytes() for file in home.models.repository.rglob(".dvc/cache/**/*") if file.is_file())
    assert not any("Oswaldo" in pl.read_parquet(content).write_json() for content in stored)
    assert {row["dataset_version"] for row in query(home, "from samples")} == {clean}
    assert cli("versions", "remask", home=home) == "Today's masking changes no version.\n"
