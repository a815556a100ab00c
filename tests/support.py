"""What the tests share: homes, events, a tiny model and a way to run commands."""

import contextlib
import functools
import io
import itertools
import json
import os
import random
import shutil
import sys
import tarfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import dagster as dg
import polars as pl
import pytest
from filelock import FileLock

from feedback_pipeline import settings_file
from feedback_pipeline.assets.graph import specs_of, weekly_assets
from feedback_pipeline.assets.home_info import load_home_info
from feedback_pipeline.assets.specs import Group
from feedback_pipeline.cli.app import app
from feedback_pipeline.datasets import stages as datasets
from feedback_pipeline.definitions import build_definitions
from feedback_pipeline.edits import classifier, stages
from feedback_pipeline.events.normalise import normalise
from feedback_pipeline.events.store import ingest, scan_raw
from feedback_pipeline.home.folder import ensure_home, open_home
from feedback_pipeline.jobs import upkeep
from feedback_pipeline.jobs.in_process import Runner
from feedback_pipeline.jobs.instance import command_instance
from feedback_pipeline.schemas import RAW, SAMPLES, VERSION
from feedback_pipeline.simulation import traffic, users
from feedback_pipeline.weeks import WEEK, start_of

ROOT = Path(__file__).parents[1]
PUBLIC_DATA = ROOT.parent / "shared" / "data"
needs_public_data = pytest.mark.skipif(not PUBLIC_DATA.exists(), reason="the public sets aren't here")

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
MONDAY = date(2026, 9, 7)
DESK_WEEKS = [MONDAY, MONDAY + WEEK]
TINY_SETTINGS = {
    "training": {
        "recipe": ["sft", "dpo", "reward_model", "ppo"],
        "token_budget": 40_000,
        "later_stage_share": 0.1,
        "learning_rate": 3e-3,
        "junction_weight": 3,  # an untrained model has every token to learn, and not the junctions alone
        "batch_size": 8,
        "checkpoint_steps": 1000,
    },
    "evaluation": {"max_samples": 30, "max_new_tokens": 24, "max_forgetting": 5},
}


def at(hours):
    return datetime(2026, 9, 7, tzinfo=UTC) + timedelta(hours=hours)


def settings_of(**sections):
    return settings_file.validate(sections, "the test")


def make_home(root, **sections):
    return ensure_home(root, settings_of(**sections))


def with_settings(home, **sections):
    merged = home.settings.model_dump(exclude_unset=True)
    for name, values in sections.items():
        merged[name] = merged.get(name, {}) | values
    (home.root / "settings.toml").write_text(settings_file.render(settings_of(**merged)), encoding="utf-8")
    return open_home(home.root)


def made_once(factory, name, make):
    """A folder that the workers share."""
    base = factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / "done").exists():
            make(folder)
            (folder / "done").touch()
    return folder


def clear_mlflows_cache():
    """MLflow remembers each run's folder by the run's id, which a home and its copy share."""
    if module := sys.modules.get("mlflow.tracking._tracking_service.utils"):
        module._artifact_repos_cache.clear()


def copy_home(home, root):
    clear_mlflows_cache()
    shutil.copytree(home.root, root)
    return open_home(root)


def unpacked(name, folder):
    """A home that a release wrote."""
    with tarfile.open(ROOT / "tests" / "fixtures" / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "home"


def cli(*arguments, home=None):
    """Run a command in this process, and return what it printed. A user's mistake raises `UserError`."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output):
        app([*map(str, arguments), *(["--home", home.address] if home else [])], standalone_mode=False)
    return output.getvalue()


def query(home, text):
    return json.loads(cli("sql", text, "--json", home=home))


def write_events(path, events):
    return traffic.write_events(events, path)


def desk_events(path, weeks, sessions=500):
    people = users.population(300, seed=0)
    stretches = (traffic.Stretch(start_of(week, "UTC"), WEEK, sessions) for week in weeks)
    return write_events(path, itertools.chain.from_iterable(traffic.simulate(people, s) for s in stretches))


def numbered(events):
    """Give each event an id, a user and a time of its own, unless it has them."""
    return [{"event_id": f"e{n}", "user_id": f"u{n}", "timestamp": at(n / 100)} | e for n, e in enumerate(events)]


def raw_frame(events):
    return pl.from_dicts([normalise(event, ZoneInfo("UTC")) for event in events], schema=RAW.schema)


def label(*events, **sections):
    """The `edits` row of each event, in the order given."""
    raw = raw_frame(numbered(events))
    edits = stages.label_alone(raw, settings_of(**sections), classifier.load())
    return raw.select("content_hash").join(edits, on="content_hash", maintain_order="left").to_dicts()


def edit(original, edited, context="How long do I have to return it?", **more):
    return {"context": context, "original": original, "edited": edited, **more}


def add(home, events):
    home.local.parent.mkdir(exist_ok=True)
    return ingest(home.events, write_events(home.local.parent / "events.jsonl", events), str)


@functools.cache
def scratch_instance():
    return dg.DagsterInstance.ephemeral()


def build(home, *assets, weeks=None):
    """Materialise these assets for each week, and leave the home's own instance alone."""
    job = build_definitions(home).resolve_job_def("weekly_run")
    for week in weeks or [week for week in home.events.weeks() if home.events.files(week)]:
        job.execute_in_process(QUIET, scratch_instance(), str(week), asset_selection=list(map(dg.AssetKey, assets)))
    return home


def build_data(home, events=(), until="dataset_version"):
    if events:
        add(home, events)
    assets = ["raw_events", "masked_events", "edit_labels", "edits", "splits", "dataset_version"]
    return build(home, *assets[: assets.index(until) + 1])


def build_rules(home, events=()):
    """On to the patterns and their draft rules."""
    return build(build_data(home, events, "edits"), "patterns", "rule_drafts")


def current_versions(home):
    return datasets.current_versions(home.tables.scan(SAMPLES), home.calendar().current)


def unbuilt(home):
    info = load_home_info(home.address)
    with command_instance(home) as instance:
        states = upkeep.data_states(info, specs_of(weekly_assets(info)), instance)
    return [state.week for state in states if state.unsynced]


def replay_rules(home):
    build_definitions(home).resolve_job_def("release_rules").execute_in_process(QUIET, scratch_instance())


def materialise(home, job, week=None, assets=None):
    """One run, as if launched from the UI."""
    with command_instance(home) as instance:
        runner = Runner(home, instance, Group.GATE)
        runner.execute(job, week, assets and list(map(dg.AssetKey, assets)))
    runner.raise_if_failed()


def stored(home):
    return scan_raw(home.events, home.events.weeks()).collect()


def make_tiny_model(folder):
    """An untrained two-layer Llama, with a tokenizer that knows the desk's words."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    from feedback_pipeline.simulation.desk import draw_request

    rng = random.Random(0)
    requests = [draw_request(rng, language) for language in ("en", "zh") for _ in range(200)]
    texts = [
        f"system user assistant {r.context[0]['content']} {r.text}\n{r.good_reply}\n{r.bad_reply}" for r in requests
    ]
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    special = ["<|end|>", "<|start|>"]
    core.train_from_iterator(
        texts,
        trainers.BpeTrainer(vocab_size=800, special_tokens=special, initial_alphabet=alphabet, show_progress=False),
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|end|>", pad_token="<|end|>")
    tokenizer.chat_template = (
        "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = LlamaConfig(vocab_size=len(tokenizer), eos_token_id=0, pad_token_id=0, bos_token_id=None, **shape)
    model = LlamaForCausalLM(config)
    torch.nn.init.normal_(model.lm_head.weight, std=0.3)  # LoRA leaves the head alone, so it must be able to be sure
    model.save_pretrained(folder)
    return folder


def sample(request, chosen, rejected=None, **more):
    """A row of a dataset version."""
    prompt = request if isinstance(request, list) else [{"role": "user", "content": request}]
    row = dict.fromkeys(VERSION.columns) | {"kind": "sft", "split": "train", "weight": 1.0, "entity_fix": False}
    row |= {"prompt": json.dumps(prompt), "chosen": chosen, "rejected": rejected, "timestamp": at(0), "language": "en"}
    return row | {"event_ids": ["e"]} | more


def sample_frame(rows):
    ids = ({"sample_id": f"s{n:04}", "event_id": f"e{n}"} for n in itertools.count())
    return pl.from_dicts([row | own for row, own in zip(rows, ids, strict=False)], schema=VERSION.schema)


def arm_events(experiment, arm, users=500, edited=0.3, abandoned=0.1, complaints=0.004, start=0, hours=96, **more):
    """Two replies for each user, with exactly these shares of each outcome."""
    count = 2 * users
    rng = random.Random(f"{experiment}{arm}{start}")
    kinds = ["text_correction"] * round(edited * count) + ["abandoned"] * round(abandoned * count)
    kinds += ["shown"] * (count - len(kinds))
    rng.shuffle(kinds)
    events = []
    for n, kind in enumerate(kinds):
        user = f"{arm}{n // 2}"
        event = {
            "timestamp": at(start + hours * n / count),
            "message_id": f"{experiment}{arm}{start}-{n}",
            "user_id": user,
        }
        event |= {"session_id": user, "experiment": experiment, "arm": arm, **more}
        texts = {"original": "You have 30 days.", "edited": "You have 14 days."} if kind == "text_correction" else {}
        events.append(texts | event | {"feedback_type": kind})
    return events + [event | {"feedback_type": "complaint"} for event in rng.sample(events, round(complaints * count))]
