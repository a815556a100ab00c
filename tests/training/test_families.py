import json

import pytest
import torch
import transformers
from families import TEMPLATES, save_family, tokenizer_of
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model, load_peft_weights
from support import sample, sample_frame

from feedback_pipeline.contract.tools import Call
from feedback_pipeline.errors import UserError
from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model, budget, worker
from feedback_pipeline.training.calls import makes_calls
from feedback_pipeline.training.defaults import with_defaults
from feedback_pipeline.training.encoding import ChatEncoder
from feedback_pipeline.training.generation import generate
from feedback_pipeline.training.job import Job

GREETED = [{"role": "system", "content": "Be kind."}, {"role": "assistant", "content": "Welcome!"}]
GREETED += [{"role": "user", "content": "Hi"}, {"role": "user", "content": "Anyone?"}]


def calling(*calls):
    return sample("Find it", None, chosen_tool_calls=json.dumps([Call(*call).as_openai() for call in calls]))


def encoder_of(family, **options):
    return ChatEncoder(tokenizer_of(family), 1000, options)


def job_of(folder, method="sft", start=None, reward_model=None):
    settings = Training(base_model=str(folder / "base"), learning_rate=5e-2, max_epochs=1, later_stage_share=1)
    paths = {"folder": folder / f"{method}-work", "output": folder / method, "start": start}
    return Job(method=method, settings=with_defaults(settings), reward_model=reward_model, **paths)


@pytest.mark.parametrize(
    ("family", "options", "prompt_end", "target"),
    [
        ("qwen3", {}, "assistant\n", "<think>\n\n</think>\n\nYes.<|end|>"),
        ("qwen3", {"enable_thinking": False}, "</think>\n\n", "Yes.<|end|>"),
        ("qwen3.5", {}, "<think>\n", "\n</think>\n\nYes.<|end|>"),
        ("r1", {}, "<think>\n", "\n</think>\n\nYes.<|end|>"),
        ("glm", {}, "<|assistant|><think>", "</think>Yes.<|user|>"),
        ("glm", {"enable_thinking": False}, "<|assistant|></think>", "Yes.<|user|>"),
    ],
)
def test_a_thinking_model_is_taught_what_follows_the_prompt_that_a_server_renders(family, options, prompt_end, target):
    encoder = encoder_of(family, **options)
    ids = encoder.encode(sample("Hi", "Yes."))
    assert encoder.tokenizer.decode(ids.prompt).endswith(prompt_end)
    assert encoder.tokenizer.decode(ids.chosen) == target
    assert (encoder.decode(ids.chosen), encoder.end_of_turn) == ("Yes.", ids.chosen[-1])
    assert encoder.tokenizer.decode(ids.chosen[len(encoder.empty_thought) :]).startswith("Yes.")


def test_glm_ends_a_call_by_awaiting_its_result():
    encoder = encoder_of("glm")
    assert encoder.tokenizer.decode(encoder.encode(calling(("track", {}))).chosen).endswith("call><|observation|>")


@pytest.mark.parametrize("family", TEMPLATES)
def test_greetings_long_call_ids_and_earlier_parallel_calls_lose_nothing(family):
    calls = [{"id": f"call_long_{name}", **Call(name, {"n": 1}).as_openai()} for name in ("track", "price")]
    results = [
        {"role": "tool", "tool_call_id": f"call_long_{name}", "content": f"{name}d"} for name in ("price", "track")
    ]
    encoder = encoder_of(family)
    ids = encoder.encode(sample([*GREETED, {"role": "assistant", "tool_calls": calls}, *results], "Yes."))
    prompt = encoder.tokenizer.decode(ids.prompt)
    assert all(said in prompt for said in ("Be kind.", "Welcome!", "Hi", "Anyone?", "priced", "trackd"))
    if family == "llama":
        assert prompt.index('"track"') < prompt.index("trackd") < prompt.index('"price"') < prompt.index("priced")


def test_what_cannot_be_adapted_gets_the_templates_own_reason(job):
    settings = job("sft").settings
    rows = [calling(("track", {}), ("price", {}))]
    with pytest.raises(UserError, match="1 refused by the model's chat template, which says “One call at a time”"):
        budget.select(sample_frame(rows), encoder_of("llama"), lambda *_: 1, 100, settings)
    rows += [sample("Hi", "Yes."), sample("x" * 2000, "Yes.")]
    counts = budget.select(sample_frame(rows), encoder_of("llama"), lambda *_: 1, 100, settings).counts
    assert [counts[f"samples_{name}"] for name in ("used", "refused", "too_long", "unused")] == [1, 1, 1, 0]


@pytest.mark.parametrize("family", TEMPLATES)
def test_calls_are_scored_in_the_templates_own_syntax(family):
    encoder, wanted = encoder_of(family), ("move", {"source": "A 1", "seats": 2})
    tried = [[wanted], [("move", {"seats": 2, "source": "A 1"})], [("move", {"source": 2, "seats": "A 1"})]]
    tried += [[("move", {"source": "A 1"})], [("remove", wanted[1])], [("move", {"source": "A 12", "seats": 2})]]
    tried += [[("stop", {}), wanted]] * (family != "llama")
    scores = [makes_calls(encoder, calling(wanted), encoder.encode(calling(*calls)).chosen) for calls in tried]
    assert scores == [True, True] + [False] * (len(tried) - 2)


@pytest.mark.parametrize("family", TEMPLATES)
def test_an_adapter_changes_the_model_as_it_is_served(family, tmp_path):
    base = save_family(family, tmp_path / "base")
    job = job_of(tmp_path)
    worker.run(job, sample_frame([sample(GREETED, "Yes.", "No.")] * 8))
    assert not [name for name in load_peft_weights(str(job.output)) if "vis" in name or "projector" in name]

    encoder = base_model.load_encoder(job.settings)
    prompts = [encoder.prompt_ids([{"role": "user", "content": text}]) for text in ("Hi", "Where is it?", "How?")]
    published = getattr(transformers, json.loads((base / "config.json").read_text())["architectures"][0])
    served = [PeftModel.from_pretrained(published.from_pretrained(base), job.output)]
    served.append(AutoPeftModelForCausalLM.from_pretrained(job.output))
    as_published = job.settings.model_copy(update={"precision": "float32"})
    ours = base_model.load_to_reply(as_published, job.output)
    # Replies that end at different times must be those of the library's own decoding.
    stop = encoder.end_of_turn = generate(ours, encoder, prompts[:1], 2)[0][-1]
    replies = generate(ours, encoder, prompts, 6)
    for model in served:
        for prompt, reply in zip(prompts, replies, strict=True):
            made = model.generate(input_ids=torch.tensor([prompt]), max_new_tokens=6, eos_token_id=[0, stop])
            assert made[0, len(prompt) :].tolist() == reply
    assert replies != generate(base_model.load_to_reply(as_published, None), encoder, prompts, 6)


@pytest.mark.parametrize("family", ["qwen3.5", "gemma"])
@pytest.mark.slow
def test_later_stages_train_a_model_that_sees_images(family, tmp_path):
    save_family(family, tmp_path / "base")
    rows = sample_frame([sample("Hi", "Yes.", "No.", kind="preference"), sample("Bye", "Go.", "Stay.")] * 4)
    for method in ("sft", "reward_model"):
        worker.run(job_of(tmp_path, method), rows)
    for method in ("dpo", "ppo"):
        worker.run(job_of(tmp_path, method, tmp_path / "sft", tmp_path / "reward_model"), rows)
        before, after = (load_peft_weights(str(tmp_path / name)) for name in ("sft", method))
        assert any(not torch.equal(before[name], after[name]) for name in before)


def test_an_adapter_that_a_server_would_ignore_is_refused(tmp_path):
    base, settings = save_family("qwen3.5", tmp_path / "base"), job_of(tmp_path).settings
    text_only = transformers.AutoModelForCausalLM.from_pretrained(base)
    get_peft_model(text_only, LoraConfig(target_modules=["q_proj"], init_lora_weights=False)).save_pretrained(
        tmp_path / "a"
    )
    with pytest.raises(UserError, match=r"doesn't fit .* as it is served"), pytest.warns(UserWarning, match="missing"):
        base_model.require_effect(settings, tmp_path / "a", [10, 11])
    base_model.load_to_train(settings, None).save_pretrained(tmp_path / "b")
    with pytest.raises(UserError, match="changes nothing"):
        base_model.require_effect(settings, tmp_path / "b", [10, 11])
