import math

import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from support import sample, sample_frame, settings_of

from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model, packing, preference, recipe, reward_model, sft, teacher, worker
from feedback_pipeline.training.credit import Target
from feedback_pipeline.training.forward import batch_of, log_likelihoods, reply_tokens


def likelihoods(job, encoder, *replies, adapter=None):
    model = base_model.load_to_reply(job.settings.base_model, None, adapter or job.output)
    encoded = [encoder.encode(sample("Hi", reply)) for reply in replies]
    return log_likelihoods(model, [ids.prompt for ids in encoded], [ids.chosen for ids in encoded])


def weights(job):
    return load_file(job.output / "adapter_model.safetensors")


def test_projecting_only_reply_tokens_gives_the_models_own_loss(tiny_model):
    model = base_model.load_to_reply(str(tiny_model), None, None).float()
    batch = batch_of([[5, 6, 7], [8]], [[9, 10], [11, 12]])
    labels = batch["input_ids"].masked_fill(~batch["reply_mask"], -100)
    usual = model(input_ids=batch["input_ids"], attention_mask=(batch["input_ids"] > 0).long(), labels=labels).loss
    assert -reply_tokens(model, batch).log_probs.mean().item() == pytest.approx(usual.item(), abs=1e-4)


def test_a_packed_batch_gives_the_padded_ones_gradients(tiny_model, monkeypatch):
    model = base_model.load_to_reply(str(tiny_model), None, None).float()
    batch = batch_of([[5, 6, 7], [5, 6, 7], [5, 6, 8, 9], [4]], [[9, 10, 0], [9, 11], [12], [6, 7]])
    assert packing.pack(batch["input_ids"], [5, 4, 4, 2], 64).inputs["input_ids"].numel() == 9

    def gradients():
        return torch.autograd.grad(reply_tokens(model, batch).log_probs.sum(), list(model.parameters()))

    packed = gradients()
    monkeypatch.setattr(packing, "pack", lambda *_: None)
    torch.testing.assert_close(packed, gradients(), atol=1e-3, rtol=1e-3)


def test_starting_above_the_frozen_layers_gives_the_whole_runs_gradients(tiny_model):
    model = base_model.load_to_train(Training(base_model=str(tiny_model), lora_layers=1), None).float()
    learning = {name: value for name, value in model.named_parameters() if value.requires_grad}
    assert all(".layers.1." in name for name in learning)
    batch = batch_of([[5, 6, 7], [5, 6, 8, 9], [4]], [[9, 10, 0], [12], [6, 7]])
    whole = reply_tokens(model, batch, keep_before=1)
    resumed = reply_tokens(model, batch, whole.cached_states)
    gradients = [torch.autograd.grad(tokens.log_probs.sum(), list(learning.values())) for tokens in (whole, resumed)]
    assert any(gradient.any() for gradient in gradients[0])
    torch.testing.assert_close(*gradients)


def test_the_base_model_reads_a_sample_once_unless_memory_is_short(job, encoder, monkeypatch):
    frame, read = sample_frame([sample("Hi", day, "Sunday") for day in ("Monday", "Friday") * 8]), []
    targets_of = sft.targets_of
    monkeypatch.setattr(sft, "targets_of", lambda draw, *a, **k: read.append(draw) or targets_of(draw, *a, **k))
    sft.train(job("sft", "kept", lora_layers=1, max_epochs=2), frame, encoder, lambda *_: None)
    assert len(read) == 16
    monkeypatch.setattr(teacher, "_KEPT_BYTES", 0)
    sft.train(job("sft", "again", lora_layers=1, max_epochs=2), frame, encoder, lambda *_: None)
    assert len(read) == 16 + 32


def test_the_edit_aware_loss_worked_by_hand():
    vocabulary = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.3, 0.6], [0.1, 0.2, 0.7]]).log()
    targets = [Target(5.0, {0: 0.5, 1: 0.25}), Target(2.0, {0: 1.0}, 2, 0.1), Target(3.0, {1: 0.4, 2: 0.0})]
    by_hand = 0 + 2 * math.log(10) + 0.1 * math.log(2.5) + 3 * (0.4 * math.log(2) + 0.6 * math.log(6))
    assert sft.edit_aware_loss(vocabulary, sft.as_tensors(targets)).item() == pytest.approx(by_hand, abs=1e-4)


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
