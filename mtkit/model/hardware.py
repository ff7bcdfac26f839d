"""Choose the device and the precision, and tune the process for them."""

import re
from contextlib import AbstractContextManager
from typing import Any

import torch

from mtkit.config.recipe import Precision
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.progress import format_count

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

TENSOR_CORE_WIDTH = 8  # their fast kernels need sizes that are multiples of this
# Narrower layers gain too little on a CPU to pay for the casts around each product.
_CPU_BF16_WIDTH = 512


def default_device(index: int = 0) -> torch.device:
    return named_device(f"cuda:{index}" if torch.cuda.is_available() else "cpu")


def named_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|cuda(:\d+)?" if torch.cuda.is_available() else "cpu", name):
        raise UsageError(f"There is no device {name!r} here. Give cpu, or with a GPU cuda:0.")
    if name != "cpu":
        # cuDNN's attention builds a plan for each new shape, and almost every batch has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:  # a build may see a card that it has no code for
            torch.ones(1, device=name).add(1).item()
        except RuntimeError as error:
            raise MtkitError(
                f"torch cannot run on {name} ({str(error).splitlines()[0]}). Choose a free card "
                "with CUDA_VISIBLE_DEVICES, or install a build for it: cu126 for a V100 or P100."
            ) from None
    return torch.device(name)


def is_out_of_memory(error: BaseException) -> bool:
    """Allocations outside torch's GPU cache fail with a plain RuntimeError."""
    signs = ("can't allocate memory", "out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    known = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return known or any(sign in str(error) for sign in signs)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name", "")
    return f"CPU, {format_count(torch.get_num_threads(), 'thread')}{f' of {name}' * bool(name)}"


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 runs at a tenth of fp32's speed."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def best_precision(device: torch.device, d_model: int) -> Precision:
    if device.type == "cuda":
        if has_native_bf16(device):
            return "bf16"
        has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
        return "fp16" if has_tensor_cores else "fp32"
    return "bf16" if has_native_bf16(device) and d_model >= _CPU_BF16_WIDTH else "fp32"


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    kind = "cuda" if device.type == "cuda" else "cpu"
    return torch.autocast(kind, DTYPES.get(precision), enabled=precision in {"bf16", "fp16"})
