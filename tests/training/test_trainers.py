import math

import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from support import sample, sample_frame, settings_of

from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model, budget, preference, recipe, reward_model, sft, teacher, worker
from feedback_pipeline.training.credit import Target
from feedback_pipeline.training.forward import log_likelihoods
from feedback_pipeline.training.generation import generate


def likelihoods(job, encoder, *replies, adapter=None):
    model = base_model.load_to_reply(job.settings, adapter or job.output)
    encoded = [encoder.encode(sample("Hi", reply)) for reply in replies]
    return log_likelihoods(model, [ids.prompt for ids in encoded], [ids.chosen for ids in encoded])


def weights(job):
    return load_file(job.output / "adapter_model.safetensors")


def test_the_base_model_reads_a_sample_once(job, encoder, monkeypatch):
    frame, read = sample_frame([sample("Hi", day, "Sunday") for day in ("Monday", "Friday") * 8]), []
    base_probs_of = teacher.base_probs_of
    monkeypatch.setattr(teacher, "base_wrote", lambda *_: True)
    monkeypatch.setattr(
        teacher, "base_probs_of", lambda m, draws, **k: read.extend(draws) or base_probs_of(m, draws, **k)
    )
    assert sft.train(job("sft", lora_layers=1, max_epochs=2), frame, encoder, lambda *_: None)["steps"] == 4
    assert len(read) == 16


def test_the_base_model_knows_its_own_replies_from_anothers(job):
    settings = job("sft", base_model=Training().base_model).settings
    encoder, model = base_model.load_encoder(settings), base_model.load_to_train(settings, None)
    asked = ["Where is my parcel?", "Can I return a lamp?", "How do I pay?"]
    torch.manual_seed(0)
    own = generate(model, encoder, [encoder.prompt_ids([{"role": "user", "content": text}]) for text in asked], 24, 0.7)
    others = [
        "It left our depot on Monday.",
        "Within 14 days, unused and boxed.",
        "By card or transfer, under Billing.",
    ]
    for replies, is_own in ((map(encoder.decode, own), True), (others, False)):
        frame = sample_frame([sample(*pair, kind="anchor") for pair in zip(asked, replies, strict=True)])
        assert teacher.base_wrote(model, budget.select(frame, encoder, lambda *_: 1, 9, settings).draws, 0) == is_own


def test_the_edit_aware_loss_worked_by_hand():
    vocabulary = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.3, 0.6], [0.1, 0.2, 0.7]]).log()
    targets = [Target(5.0, {0: 0.5, 1: 0.25}), Target(2.0, {0: 1.0}, {2}, 0.1), Target(3.0, {1: 0.4, 2: 0.0})]
    by_hand = 0 + 2 * math.log(10) + 0.1 * math.log(2.5) + 3 * (0.4 * math.log(2) + 0.6 * math.log(6))
    tensors = sft.as_tensors(targets)
    assert sft.edit_aware_loss(vocabulary.gather(1, tensors["tokens"].clamp(min=0)), tensors).item() == pytest.approx(
        by_hand, abs=1e-4
    )


@pytest.mark.parametrize("heavy", ["Monday", "Friday"])
def test_sample_weights_reach_the_loss(job, encoder, heavy):
    days = ["Monday", "Friday"]
    task = job("sft")
    worker.run(task, sample_frame([sample("Hi", day, weight=9.0 if day == heavy else 1.0) for day in days * 40]))
    scores = dict(zip(days, likelihoods(task, encoder, *days), strict=True))
    assert scores.pop(heavy) - scores.popitem()[1] > 1


def test_the_penalty_pushes_a_removed_token_further_down(job, encoder):
    tasks = [job("sft", name, removed_weight=weight) for name, weight in (("without", 0), ("with", 20))]
    for task in tasks:
        worker.run(task, sample_frame([sample("Hi", "a", "b"), sample("Hi", "b", "c")] * 40))
    without, with_penalty = (likelihoods(task, encoder, "b")[0] for task in tasks)
    assert with_penalty < without - 0.3


def test_an_interrupted_run_resumes_to_the_same_weights(job, encoder, dataset):
    samples = dataset.filter(kind="sft")
    whole, resumed = (
        job("sft", name, token_budget=3000, checkpoint_steps=3, lora_layers=1) for name in ("whole", "resumed")
    )
    sft.train(whole, samples, encoder, lambda step, metrics: None)

    def crash(step, metrics):
        if step == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sft.train(resumed, samples, encoder, crash)
    steps = []
    sft.train(resumed, samples, encoder, lambda step, metrics: steps.append(step))
    assert steps[0] == 4
    torch.testing.assert_close(weights(resumed), weights(whole))


def test_dpo_widens_the_margin_without_sinking_the_fix(job, encoder, sft_adapter):
    task = job("dpo", start=sft_adapter, dpo_learning_rate=3e-3)
    curve = []
    preference.train_dpo(
        task, sample_frame([sample("Hi", "Friday", "Monday")] * 64), encoder, lambda _, m: curve.append(m)
    )
    before, after = (
        likelihoods(task, encoder, "Friday", "Monday", adapter=folder) for folder in (sft_adapter, task.output)
    )
    assert curve[0]["rewards/margins"] == pytest.approx(0, abs=1e-3)  # the reference is the SFT adapter
    assert after[0] - after[1] > before[0] - before[1] + 1
    assert after[0] > before[0]


def test_votes_alone_train_by_kto(job, encoder, sft_adapter):
    votes = sample_frame([sample("Hi", "Friday", kind="unpaired"), sample("Hi", None, "Monday", kind="unpaired")] * 32)
    settings = settings_of(training={"recipe": ["sft", "dpo"]})
    plan = recipe.plan("dpo", votes, settings, None)
    assert (plan.method, recipe.plan("sft", votes, settings, None).samples.height) == ("kto", 32)
    task = job("kto", start=sft_adapter, dpo_learning_rate=3e-3)
    worker.run(task, plan.samples)
    before, after = (
        likelihoods(task, encoder, "Friday", "Monday", adapter=folder) for folder in (sft_adapter, task.output)
    )
    assert after[0] - after[1] > before[0] - before[1] + 1


def test_too_few_samples_are_a_skip_and_regression_cases_are_never_trained_on():
    rows = sample_frame([sample("Hi", "Hello.")] * 19 + [sample("what is the capital of japan", "Tokyo.")])
    assert recipe.plan("sft", rows, settings_of(), None) == "too few samples to train on: 19, of 20 needed"


@pytest.mark.slow
def test_several_processes_share_the_work_through_accelerate(job, dataset):
    samples = dataset.filter(kind="sft")
    alone, shared = (
        worker.run(job("sft", str(count), token_budget=3000, lora_layers=1), samples, count) for count in (1, 2)
    )
    assert shared["tokens"] == alone["tokens"]
    assert shared["steps"] == math.ceil(alone["steps"] / 2)


def test_the_reward_model_is_no_length_detector_and_rewards_no_evasion(dataset, tmp_path):
    reward_model.fit(dataset.filter(pl.col("kind").is_in(["preference", "unpaired"]), split="train"), 0).save(tmp_path)
    unseen = ("", "I have no idea, sorry", "这个我也说不好。", "I don't know.", "我不知道。")
    future = dataset.filter(pl.col("split") != "train", pl.col("signal") != "soft_preference")
    figures = reward_model.accuracies(reward_model.load(tmp_path), future, unseen)
    assert min(figures["accuracy_fix_longer"], figures["accuracy_fix_not_longer"]) >= 0.85
    assert figures["evasion_wins"] == 0
