"""What a GPU would be asked to do, as far as a CPU can show it."""

from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from support import sample, sample_frame
from transformers import Qwen2Config

from feedback_pipeline.settings import Training
from feedback_pipeline.training import base_model, forecast, hardware, worker
from feedback_pipeline.training.defaults import with_defaults
from feedback_pipeline.training.encoding import Encoded
from feedback_pipeline.training.forward import log_likelihoods

GB = 2**30
ROWS = [sample("Hi", "Friday", "Monday"), sample("Which day is it?", "It is Friday.", "Sunday", weight=2.0)] * 8


@pytest.fixture
def seven_billion(tmp_path):
    """Its configuration alone."""
    sizes = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "vocab_size": 152064}
    Qwen2Config(**sizes, num_attention_heads=28, num_key_value_heads=4).save_pretrained(tmp_path / "7b")
    return str(tmp_path / "7b")


def on_device(monkeypatch, device, has_bfloat16=True, memory=24 * GB):
    monkeypatch.setattr(hardware, "device", lambda: device)
    monkeypatch.setattr(hardware, "operations_a_second", lambda _: 1e14)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=memory))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)


def test_the_device_decides_the_budget_and_the_precision_and_nothing_else(seven_billion, monkeypatch):
    found = []
    for device, has_bfloat16 in (("cuda", True), ("cuda", False), ("mps", True), ("cpu", True)):
        on_device(monkeypatch, device, has_bfloat16)
        found.append(with_defaults(Training(base_model=seven_billion)).model_dump())
    assert [settings.pop("token_budget") for settings in found] == [20_000_000, 20_000_000, 1_000_000, 60_000]
    assert [settings.pop("precision") for settings in found][:3] == ["bfloat16", "float16", "bfloat16"]
    assert all(settings == found[0] for settings in found)
    assert (found[0]["learning_rate"], found[0]["lora_layers"], found[0]["max_length"]) == (2e-4, 28, 32768)


def test_a_cpu_trains_on_fewer_tokens_where_prompts_are_long(tiny_model):
    frames = [sample_frame([sample("x" * size, "Yes.")] * 3) for size in (1000, 9000)]
    assert [with_defaults(Training(base_model=str(tiny_model)), frame).token_budget for frame in frames] == [
        60_000,
        30_000,
    ]


def test_a_7b_model_is_planned_to_fit_its_card(seven_billion, monkeypatch):
    samples = [Encoded([1] * 1300 + [n] * 1500, [2] * 300, []) for n in range(64)]

    def planned(gigabytes, **settings):
        on_device(monkeypatch, "cuda", memory=gigabytes * GB)
        return forecast.forecast(
            samples, with_defaults(Training(base_model=seven_billion, **settings)), forecast.Passes()
        )

    assert 1 <= planned(24).at_once < planned(80).at_once == 16
    assert 15 * GB < planned(24).bytes < 22 * GB
    assert "load_in_4bit" in str(planned(12))
    assert "load_in_4bit" not in str(planned(12, load_in_4bit=True))


def test_samples_that_take_turns_train_the_same_adapter(job, monkeypatch, capfd):
    tasks = [
        job("sft", name, precision="float32", learning_rate=1e-3, max_epochs=1) for name in ("at_once", "in_turns")
    ]
    steps = [worker.run(tasks[0], sample_frame(ROWS))["steps"]]
    assert "should take about 1 minute and" in capfd.readouterr().err
    monkeypatch.setattr(hardware, "memory_bytes", lambda: 0)
    steps.append(worker.run(tasks[1], sample_frame(ROWS))["steps"])
    assert "can be spared" in capfd.readouterr().err
    assert steps == [2, 2]
    torch.testing.assert_close(
        *(load_file(task.output / "adapter_model.safetensors") for task in tasks), atol=1e-4, rtol=0
    )


@pytest.mark.skipif(not find_spec("bitsandbytes"), reason="needs the qlora extra")
@pytest.mark.parametrize("is_published_quantised", [False, True])
def test_a_model_in_4_bits_learns(job, encoder, tmp_path, monkeypatch, is_published_quantised):
    monkeypatch.setattr(hardware, "recomputes_activations", lambda: True)
    task = job("sft", load_in_4bit=True)
    if is_published_quantised:
        for part in (base_model.load_base(task.settings), encoder.tokenizer):
            part.save_pretrained(tmp_path / "quantised")
        task = job("sft", base_model=str(tmp_path / "quantised"))
    worker.run(task, sample_frame(ROWS * 2))
    ids = encoder.encode(ROWS[0])
    models = [base_model.load_to_reply(task.settings, adapter) for adapter in (None, task.output)]
    assert all(model.is_loaded_in_4bit for model in models)
    before, after = (log_likelihoods(model, [ids.prompt], [ids.chosen])[0] for model in models)
    assert after > before + 0.5
