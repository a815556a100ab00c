"""The device that trains, and what it can do."""

import time

import psutil
import torch
from accelerate import PartialState

from feedback_pipeline.settings import Precision

_TOKEN_BUDGETS = {"cpu": 60_000, "mps": 1_000_000}
_CARD_BUDGET = 20_000_000
_TIMED_SECONDS = 0.2


def device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def on_gpu() -> bool:
    return device() != "cpu"


def own_device() -> torch.device:
    """This process's, where each GPU has one."""
    return torch.device(PartialState().device if on_gpu() else "cpu")


def processes() -> int:
    """One trains on each GPU."""
    return max(torch.cuda.device_count(), 1)


def recomputes_activations() -> bool:
    """It trades a third of the speed for memory, which is only scarce on a GPU."""
    return on_gpu()


def precision() -> Precision:
    """bfloat16 where the hardware has it, since emulated it is slow. Every GPU has float16, and no CPU gains by it."""
    if device() == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    features = torch.cpu.get_capabilities()
    return "bfloat16" if on_gpu() or features.get("avx512_bf16") or features.get("amx_bf16") else "float32"


def token_budget() -> int:
    return _TOKEN_BUDGETS.get(device(), _CARD_BUDGET)


def memory_bytes() -> int:
    """What training may take. A CPU and Apple silicon share theirs with all else that runs."""
    if device() in _TOKEN_BUDGETS:
        return int(psutil.virtual_memory().total // 2)
    cards = map(torch.get_device_module(device()).get_device_properties, range(processes()))
    return int(0.9 * min(card.total_memory for card in cards))


def operations_a_second(precision: Precision) -> float:
    """Measured on a product of two matrices, as the device is now."""
    size = 4096 if on_gpu() else 512
    matrix = torch.full((size, size), 1 / size, dtype=getattr(torch, precision), device=own_device())
    (matrix @ matrix)[0, 0].item()  # the first loads the kernels. Reading a result waits for the device.
    started, products = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < _TIMED_SECONDS or not products:
        (matrix @ matrix)[0, 0].item()
        products += 1
    return 2 * size**3 * products / seconds
