"""kernels.c, compiled for this processor and one model's shape, if there is a C compiler.

It is built anew in each process, in a fraction of a second. A stored library could be loaded on
another node of a cluster, whose processor lacks its instructions.
"""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtkit.config.architecture import Architecture
from mtkit.model.operators import Operators
from mtkit.model.packing import Packed

log = logging.getLogger(__name__)

_SOURCE = Path(__file__).with_suffix(".c")
_FLAGS = "-O3 -fno-math-errno -shared -fPIC"
_TILE, _LONGEST = 16, 256  # as in kernels.c; the weights of a head are held on the stack
_LEVELS = 1 << 16  # of a dropout draw, so the rate is exact to 1e-5
_thread = threading.local()
_COMPILING = threading.Lock()
_NATIVE = ("-march=native", "-mcpu=native")  # which one works depends on compiler and processor


class Kernels:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def run(self, name: str, *arguments: Tensor | int) -> None:
        """Tensors go as addresses, so the caller answers for their layout."""
        getattr(self._library, name)(
            *(
                ctypes.c_void_p(each.data_ptr())
                if isinstance(each, Tensor)
                else ctypes.c_int64(each)
                for each in arguments
            )
        )


def kernels_for(shape: Architecture) -> Kernels | None:
    with _COMPILING:
        return compile_kernels(shape.heads, shape.key_size, shape.value_size, shape.d_model)


def suits_kernels(x: Tensor) -> bool:
    """The kernels use one core, so in training they serve a thread that has no more."""
    return x.is_cpu and x.dtype == torch.float32 and torch.get_num_threads() == 1


@cache
def compile_kernels(heads: int, d_k: int, d_v: int, d_model: int) -> Kernels | None:
    sizes = [f"-DHEADS={heads}", f"-DD_K={d_k}", f"-DD_V={d_v}", f"-DD_MODEL={d_model}"]
    for native in _NATIVE:
        try:
            with tempfile.TemporaryDirectory() as folder:
                library = f"{folder}/kernels.so"
                command = [
                    *shlex.split(os.environ.get("CC", "cc")),
                    native,
                    *_FLAGS.split(),
                    *sizes,
                ]
                subprocess.run(
                    [*command, str(_SOURCE), "-o", library, "-lm"],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    check=True,
                )
                return Kernels(ctypes.CDLL(library))
        except (OSError, ValueError, subprocess.CalledProcessError):
            continue
    log.info("No C compiler built the kernels, so this is slower than it could be.")
    return None


class FusedOperators(Operators):
    """For training on a CPU: attention straight on the packed tokens, and cheap dropout."""

    def __init__(self, shape: Architecture) -> None:
        fits = shape.key_size % _TILE == shape.value_size % _TILE == 0
        self._kernels = kernels_for(shape) if fits else None

    def attention(self, q: Tensor, kv: Tensor, queries: Packed, keys: Packed, heads: int) -> Tensor:
        is_short = max(queries.occupants.shape[1], keys.occupants.shape[1]) <= _LONGEST
        if not (self._kernels and kv.ndim == 2 and is_short and suits_kernels(q)):
            return super().attention(q, kv, queries, keys, heads)
        lengths = (each.mask.sum(dim=-1).flatten() for each in (queries, keys))
        return _Attention.apply(q, kv, self._kernels, *lengths, keys.causal)  # type: ignore[no-untyped-call]

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """Four elements share one 64-bit random number."""
        if not rate:
            return x
        dropped = min(round(rate * _LEVELS), _LEVELS - 1)
        seeded = getattr(_thread, "generator", None)
        generator = seeded or np.random.SFC64(int(torch.randint(1 << 62, ())))
        draws = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
        scale = np.float32(_LEVELS / (_LEVELS - dropped))
        return x * torch.from_numpy(np.multiply(draws >= dropped, scale)).view(x.shape)


def seed_this_thread(seed: int) -> None:
    """Give the thread's dropout a stream of its own. Threads would race for torch's."""
    _thread.generator = np.random.SFC64(seed)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, kv: Tensor, kernels: Kernels, *layout: Any) -> Tensor:
        assert q.stride(1) == kv.stride(1) == 1
        ctx.save_for_backward(q, kv)
        ctx.kernels, ctx.layout = kernels, (*layout, len(layout[0]), q.stride(0), kv.stride(0))
        out = q.new_empty(len(q), kv.shape[1] - q.shape[1])
        kernels.run("attend_sentences", out, 0, 0, q, kv, *ctx.layout)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, kv = ctx.saved_tensors
        grads = q.new_empty(q.shape), kv.new_empty(kv.shape)
        ctx.kernels.run("attend_sentences", grad.contiguous(), *grads, q, kv, *ctx.layout)
        return *grads, None, None, None, None
