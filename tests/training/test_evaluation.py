import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml
from support import ROOT, TINY_SETTINGS, sample, settings_of, write_events

from feedback_pipeline.errors import UserError
from feedback_pipeline.training import base_model, evaluation, generation
from feedback_pipeline.training.evaluator import ModelEvaluator, ModelRef
from feedback_pipeline.training.regression import regression_cases


@pytest.mark.parametrize(
    ("reply", "signature"), [("We can help.", "\nBest regards,\nAnna"), ("我们会帮您。", "\n客服小王")]
)
def test_a_signature_is_seen(reply, signature):
    assert (evaluation.is_signed(reply), evaluation.is_signed(reply + signature)) == (False, True)


def test_an_adapter_fails_against_itself_and_on_too_few_replies(dataset, background, tiny_model, sft_adapter):
    base, tuned = (ModelRef(str(tiny_model), None, folder) for folder in (None, sft_adapter))
    settings = settings_of(evaluation=TINY_SETTINGS["evaluation"])
    few = dataset.filter(pl.int_range(pl.len()).over("split") < 10)
    for rows, live, reason in ((dataset, tuned, "isn't shown to be better"), (few, base, "Too few held-out replies")):
        outcome = evaluation.evaluate(rows, background, {"sft": tuned}, live, settings)
        assert (outcome.passed, reason in outcome.reasons[0]) == (False, True)


def test_an_adapter_that_forgets_what_the_base_model_knew_fails(dataset, background, tiny_model, sft_adapter, tmp_path):
    base, tuned = (ModelRef(str(tiny_model), None, folder) for folder in (None, sft_adapter))
    settings = settings_of(evaluation={"max_samples": 20, "max_new_tokens": 4})
    # All that an untrained model knows is what it says itself.
    asked = [sample(f"Q{n}", "? ? ?", sample_id=str(n)) for n in range(300)]
    known = ModelEvaluator(base, settings).answers(asked)
    cases = [{"prompt": f"Q{n}", "reply": reply} for n, (reply, _) in known.items()]
    outcome = evaluation.evaluate(
        dataset, background, {"sft": tuned}, base, settings, write_events(tmp_path / "own.jsonl", cases)
    )
    assert (outcome.passed, outcome.reasons[0][:10]) == (False, "It forgets")


def test_every_adapter_is_tried_on_one_copy_of_the_base_model(
    dataset, background, tiny_model, sft_adapter, monkeypatch
):
    loaded, load_base = [], base_model.load_base
    monkeypatch.setattr(base_model, "load_base", lambda settings: loaded.append(1) or load_base(settings))
    base, tuned = (ModelRef(str(tiny_model), None, folder) for folder in (None, sft_adapter))
    evaluator, cases = ModelEvaluator(base, settings_of()), [sample("Hi", "We do offer exchanges.")]
    losses = [evaluator.switch_to(model) or evaluator.loss(cases) for model in (base, tuned, base, tuned)]
    assert losses[0] == losses[2] > losses[1] == losses[3]
    assert len(loaded) == 1


def test_an_answer_may_be_twice_as_long_as_the_longest_that_was_sent(tiny_model, monkeypatch):
    model = ModelEvaluator(ModelRef(str(tiny_model), None, None), settings_of())
    sent, tokens = sample("Hi", "We do offer exchanges. " * 30, sample_id="a"), itertools.cycle(range(10, 310))
    monkeypatch.setattr(generation, "_chosen", lambda *_: [next(tokens)])
    monkeypatch.setattr(model.encoder, "decode", len)
    assert model.answers([sent])["a"][0] == 2 * len(model.encoder.encode(sent).chosen) > 256


def test_a_team_extends_the_regression_set(tmp_path):
    (tmp_path / "own.jsonl").write_text('{"prompt": "Hours?", "reply": "Nine to five."}\n')
    assert [case["chosen"] for case in regression_cases(tmp_path / "own.jsonl")][20:] == ["Nine to five."]
    (tmp_path / "own.jsonl").write_text('{"prompt": "Hours?"}\n')
    with pytest.raises(UserError, match=r"Row 1 .* needs a prompt and a reply"):
        regression_cases(tmp_path / "own.jsonl")


@pytest.mark.slow
def test_the_experimenters_route_through_dvc(trained_home, tmp_path):
    for name in (
        "dvc.yaml",
        ".gitignore",
        ".dvcignore",
        ".dvc/config",
        ".dvc/.gitignore",
        "requirements.lock",
        "feedback_pipeline/edits/mining/terms.py",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    params = yaml.safe_load((ROOT / "params.yaml").read_text())
    params["dataset"]["home"] = str(trained_home.root)
    params["training"] |= {"recipe": ["sft"], "token_budget": 2000}  # the base model is the home's
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(params))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PYTHONSAFEPATH": "1"}

    def run(command):
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("git init -q && git config user.name test && git config user.email test@example.com")
    run("git add -A && git commit -qm start")
    run("dvc exp run -S training.token_budget=4000")
    metrics = json.loads(run("dvc metrics show --json"))[""]["data"]
    assert 3900 < metrics["experiment/training.json"]["data"]["sft"]["tokens"] <= 4000
    figures = metrics["experiment/evaluation.json"]["data"]
    assert figures["test_loss"] < figures["test_loss_base"]
    assert "Stage 'train' didn't change" in run("dvc repro")
    (tmp_path / "feedback_pipeline/edits/mining/terms.py").write_text("")
    assert "train" in json.loads(run("dvc status --json"))
