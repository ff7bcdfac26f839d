"""Dropout that is cheap on a CPU, where torch draws one random number for each element."""

import threading

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_LEVELS = 1 << 16  # of a dropout draw, so the rate is exact to 1e-5
_thread = threading.local()


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Equal to `F.dropout`, but four elements share one 64-bit draw."""
    if not (training and rate and x.is_cpu) or torch.compiler.is_compiling():
        return F.dropout(x, rate, training)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    # Seeded from torch, so that torch.manual_seed governs this dropout as it does torch's own.
    generator = getattr(_thread, "generator", None) or np.random.SFC64(
        int(torch.randint(1 << 62, ()))
    )
    draws = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    scale = np.float32(_LEVELS / (_LEVELS - dropped))
    return x * torch.from_numpy(np.multiply(draws >= dropped, scale)).view(x.shape)


def seed_this_thread(seed: int) -> None:
    """Give the thread's dropout a stream of its own. Threads would race for torch's."""
    _thread.generator = np.random.SFC64(seed)
