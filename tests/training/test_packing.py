"""The packed row against transformers' own model, on a padded batch."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model, generation, hardware, packing
from feedback_pipeline.training.forward import batch_of, log_likelihoods, reply_tokens

PROMPTS, REPLIES = [[5, 6, 7], [5, 6, 7], [5, 6, 8, 9], [4]], [[9, 10, 0], [9, 11], [12], [6, 7]]


@pytest.fixture
def model(tiny_model):
    return base_model.load_to_reply(Training(base_model=str(tiny_model), precision="float32"), None)


def test_what_sequences_start_with_stands_once():
    row = packing.Row()
    assert [row.add(ids) for ids in ([5, 6, 7], [4], [5, 6, 8], [5, 6])] == [[0, 1, 2], [3], [0, 1, 4], [0, 1]]
    assert (row.tokens, row.positions) == ([5, 6, 7, 4, 8], [0, 1, 2, 0, 2])


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_packed_batch_gives_the_padded_ones_loss_and_gradients(model, tiny_model, monkeypatch, is_fused):
    monkeypatch.setattr(hardware, "recomputes_activations", lambda: is_fused)
    batch, plain = batch_of(PROMPTS, REPLIES), AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float32)
    labels = batch["input_ids"].masked_fill(~batch["reply_mask"], -100)
    usual = plain(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"], labels=labels).loss
    tokens = reply_tokens(model, batch, torch.tensor([[token, -1] for reply in REPLIES for token in reply]))
    torch.testing.assert_close(tokens.others[:, 0], tokens.log_probs)
    torch.testing.assert_close(-tokens.log_probs.mean(), usual)
    gradients = torch.autograd.grad(-tokens.log_probs.mean(), list(model.parameters()))
    torch.testing.assert_close(gradients, torch.autograd.grad(usual, list(plain.parameters())), atol=1e-4, rtol=1e-3)


def test_the_frozen_layers_are_run_once_and_change_no_gradient(job):
    model = base_model.load_to_train(job("sft", lora_layers=1, precision="float32").settings, None)
    learning = {name: value for name, value in model.named_parameters() if value.requires_grad}
    assert all(".layers.1." in name for name in learning)
    runs, frozen = [], packing.FrozenLayers(1)
    model.get_decoder().layers[0].register_forward_hook(lambda *_: runs.append(1))
    losses = [reply_tokens(model, batch_of(PROMPTS, REPLIES), frozen=frozen).log_probs.sum() for _ in range(2)]
    gradients = [torch.autograd.grad(loss, list(learning.values())) for loss in losses]
    assert len(runs) == 1
    assert any(gradient.any() for gradient in gradients[0])
    torch.testing.assert_close(*gradients)


def test_replies_go_on_from_prompts_that_were_scored(model, encoder):
    row, run = packing.KeptRow(), []
    log_likelihoods(model, PROMPTS, REPLIES, row)
    fresh = generation.generate(model, encoder, PROMPTS, 12)
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: run.append(ids[0].numel()))
    assert generation.generate_batch(model, encoder, PROMPTS, 12, row=row) == fresh
    assert sum(run) == sum(map(len, fresh))


def test_sampling_follows_the_models_probabilities():
    torch.manual_seed(0)
    tokens = generation._chosen(torch.tensor([[0.2, 0.0, 0.8]]).log().expand(4000, 3), 1)
    assert [tokens.count(token) / 4000 for token in range(3)] == pytest.approx([0.2, 0, 0.8], abs=0.02)


def test_a_reply_that_goes_round_in_circles_ends_as_a_server_would_have_it_without_the_work(
    model, encoder, monkeypatch
):
    said = [*range(10, 70), 5, *range(10, 70), *[7, 8, 9] * 100]
    tokens = iter(said)
    monkeypatch.setattr(generation, "_chosen", lambda *_: [next(tokens)])
    assert generation.generate(model, encoder, PROMPTS[:1], 400) == [said[:400]]
    assert len(list(tokens)) > 200
