import math
from dataclasses import replace

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from safetensors.torch import load_file
from support import sample, sample_frame, settings_of

from feedback_pipeline.datasets.sample_patterns import SamplePatterns
from feedback_pipeline.edits.mining.evidence import Effect
from feedback_pipeline.patterns.signs import Signs
from feedback_pipeline.training import evaluation, hardware, ppo, ppo_math, reward_model, worker
from feedback_pipeline.training.evaluator import ModelRef
from feedback_pipeline.training.ppo_reward import scorer_of


def test_gae_worked_by_hand():
    # δ = (0 + 0.9·0.4 − 0.5, 0 + 0.9·0.3 − 0.4, 1 − 0.3) = (−0.14, −0.13, 0.7), and γλ = 0.45.
    advantages = ppo_math.gae(torch.tensor([0.0, 0.0, 1.0]), torch.tensor([0.5, 0.4, 0.3]), gamma=0.9, lam=0.5)
    assert advantages.tolist() == pytest.approx([-0.05675, 0.185, 0.7])


def test_the_clipped_loss_and_its_gradient_worked_by_hand():
    log_probs = torch.tensor([1.5, 0.5, 1.5, 0.5, 1.1]).log().requires_grad_()
    loss = ppo_math.policy_loss(log_probs, torch.zeros(5), torch.tensor([1.0, 1.0, -1.0, -1.0, 2.0]))
    assert loss.item() == pytest.approx(-(1.2 + 0.5 - 1.5 - 0.8 + 2.2) / 5)
    loss.backward()
    assert log_probs.grad.tolist() == pytest.approx([0, -0.1, 0.3, 0, -0.44])


def test_advantages_are_normalised_within_buckets():
    values = [1.0, 1, 3, 3, 110, 110, 130, 130, 110]
    buckets = [("easy", "short")] * 4 + [("hard", "short")] * 4 + [("hard", "long")]
    result = [float(x) for x in ppo_math.normalise_within([torch.tensor([float(value)]) for value in values], buckets)]
    # The last one is alone in its bucket, so it is set against its whole topic.
    assert result == pytest.approx([-1, -1, 1, 1, -1, -1, 1, 1, -8 / math.sqrt(96)], abs=1e-4)


def says_friday(samples, replies):
    return [float("Friday" in reply) for reply in replies]


def short_and_evasive(samples, replies):
    return [-len(reply) / 5 + 2 * ("sorry" in reply.lower()) for reply in replies]


@pytest.fixture
def train(job, encoder, dataset, sft_adapter):
    def run(scorer, name="ppo", log=None, **training):
        settings = {
            "later_stage_share": 1,
            "ppo_learning_rate": 2e-3,
            "ppo_max_kl": 100,
            "ppo_kl_weight": 0.01,
        } | training
        task, curve = job("ppo", name, sft_adapter, **settings), []
        samples = dataset.filter(kind="sft", split="train", language="en")
        return task, ppo.train(task, samples, encoder, log or (lambda _, metrics: curve.append(metrics)), scorer), curve

    return run


def test_the_reward_of_a_tiny_model_really_rises(train):
    _, outcome, curve = train(says_friday, ppo_learning_rate=5e-4)
    rewards = [point["reward"] for point in curve]
    assert sum(rewards[-3:]) / 3 > sum(rewards[:3]) / 3 + 0.3
    assert curve[0]["kl"] == pytest.approx(0, abs=1e-4)
    assert curve[-1]["kl"] > 0.05
    assert not outcome["diverged"]


def test_it_stops_on_divergence_and_keeps_the_last_sound_policy(train, sft_adapter):
    task, outcome, _ = train(short_and_evasive, ppo_learning_rate=0.05, ppo_max_kl=0.002)
    assert (outcome["diverged"], outcome["steps"]) == (1, 1)
    torch.testing.assert_close(
        *(load_file(folder / "adapter_model.safetensors") for folder in (task.output, sft_adapter))
    )


def test_the_last_update_is_checked_too(train, sft_adapter):
    task, outcome, _ = train(short_and_evasive, ppo_learning_rate=0.05, ppo_max_kl=0.002, token_budget=600)
    assert (outcome["diverged"], outcome["steps"], outcome["samples_used"] <= 16) == (1, 1, True)
    torch.testing.assert_close(
        *(load_file(folder / "adapter_model.safetensors") for folder in (task.output, sft_adapter))
    )


def test_the_reward_marks_down_a_statement_that_is_missing_or_misplaced(job, tmp_path):
    plain, stated = "We can help with that.", "We can help with that. Shipping is free on orders over $50."
    fee = Signs(effects=(Effect("free", False, ("asked:fee",)),), is_addition=True)
    due = sample("What is the fee?", stated, plain, patterns=SamplePatterns(cases=(fee,)).model_dump_json())
    frame = sample_frame([due] * 4 + [sample("Hi", plain, "No.")] * 4)
    reward_model.fit(frame, 0).save(tmp_path / "reward")
    score = scorer_of(job("ppo").model_copy(update={"reward_model": tmp_path / "reward"}), frame)
    asked, other = frame.row(0, named=True), frame.row(-1, named=True)
    alone = reward_model.load(tmp_path / "reward").score(
        [asked["prompt"]] * 2 + [other["prompt"]] * 2, [stated, plain] * 2
    )
    scores = score([asked, asked, other, other], [stated, plain] * 2)
    assert [before - after for before, after in zip(alone, scores, strict=True)] == pytest.approx([0, 3, 3, 0])


def test_it_resumes_from_its_checkpoint(train):
    def crash(step, metrics):
        if step == 3:
            raise KeyboardInterrupt

    whole, _, curve = train(says_friday, "whole", token_budget=9000)
    with pytest.raises(KeyboardInterrupt):
        train(says_friday, "resumed", crash, token_budget=9000)
    resumed, _, rest = train(says_friday, "resumed", token_budget=9000)
    assert len(rest) == len(curve) - 2
    torch.testing.assert_close(*(load_file(task.output / "adapter_model.safetensors") for task in (whole, resumed)))


def test_it_trains_in_its_own_precision_whatever_trained_before(train):
    AcceleratorState._reset_state()
    Accelerator(cpu=True, mixed_precision="bf16")
    _, outcome, _ = train(says_friday, token_budget=600, precision="float32")
    assert (outcome["steps"], outcome["diverged"], AcceleratorState().mixed_precision) == (1, 0, "no")


def test_recomputing_activations_gives_the_same_weights(train, monkeypatch):
    # In bfloat16 the two round differently, and would soon sample other replies.
    kept, *_ = train(says_friday, "kept", token_budget=3000, precision="float32")
    recomputed, original = [], torch.utils.checkpoint.checkpoint
    monkeypatch.setattr(hardware, "recomputes_activations", lambda: True)
    monkeypatch.setattr(
        "transformers.modeling_utils.checkpoint", lambda *a, **k: recomputed.append(1) or original(*a, **k)
    )
    task, *_ = train(says_friday, "recomputed", token_budget=3000, precision="float32")
    assert recomputed
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    torch.testing.assert_close(*(load_file(own.output / "adapter_model.safetensors") for own in (kept, task)))


@pytest.mark.slow
def test_it_runs_in_several_processes(job, dataset, sft_adapter, trained_home):
    [reward] = [file.parent for file in trained_home.root.glob("models/*/reward_model.safetensors")]
    task = job("ppo", start=sft_adapter, token_budget=9000, later_stage_share=1).model_copy(
        update={"reward_model": reward}
    )
    assert worker.run(task, dataset.filter(kind="sft"), processes=2)["steps"] == 2
    assert (task.output / "adapter_model.safetensors").exists()


def test_the_evaluation_refuses_what_a_reward_for_short_evasive_replies_makes(
    train, job, dataset, background, tiny_model
):
    task, _, curve = train(short_and_evasive, ppo_learning_rate=5e-4)
    assert curve[-1]["reward"] > curve[0]["reward"] + 1
    taught = job("sft", "sft", token_budget=120_000)  # the home's has learned so little that a reply may be empty
    worker.run(taught, dataset.filter(kind="sft", split="train"))
    base = ModelRef(str(tiny_model), None, None)
    gamed, honest = (replace(base, adapter=folder) for folder in (task.output, taught.output))
    settings = settings_of(evaluation={"max_new_tokens": 24, "max_forgetting": 100})
    outcome = evaluation.evaluate(dataset, background, {"ppo": gamed}, base, settings)
    assert not outcome.passed
    assert any("almost nothing" in reason or "empty" in reason for reason in outcome.reasons), outcome.reasons
    outcome = evaluation.evaluate(dataset, background, {"ppo": gamed, "sft": honest}, base, settings)
    assert (outcome.best, outcome.passed) == ("sft", True)
