"""Dropout that is cheap on a CPU, where torch draws one random number for each element."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 1 << 16  # four elements share a 64-bit draw, and the rate is exact to 1e-5


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if x.device.type != "cpu" or torch.compiler.is_compiling():
            return F.dropout(x, self.rate)
        return x * _scaled_mask(x.numel(), self.rate).view(x.shape)


def _scaled_mask(size: int, rate: float) -> Tensor:
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    # Seeded from torch, so that torch.manual_seed governs this dropout as it does torch's own.
    generator = np.random.SFC64(int(torch.randint(1 << 62, ())))
    draws = generator.random_raw(-(-size // 4)).view(np.uint16)[:size]
    scale = np.float32(_LEVELS / (_LEVELS - dropped))
    return torch.from_numpy(np.multiply(draws >= dropped, scale))
