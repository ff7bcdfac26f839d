"""Stand-ins for two of torch's operators, for where they are slow: training on a CPU."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_LEVELS = 1 << 16  # of a dropout draw, so the rate is exact to 1e-5
_SHORT = 64  # keys


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, causal: bool = False
) -> Tensor:
    """`F.scaled_dot_product_attention`, whose CPU kernel is slow on many short sentences."""
    if not (q.requires_grad and _is_eager_cpu(q) and k.shape[2] <= _SHORT):
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)
    if causal:
        mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril()
    scores = q @ k.contiguous().mT
    bias = scores.new_zeros(()) if mask is None else torch.where(mask, 0.0, -torch.inf)
    return torch.add(bias, scores, alpha=q.shape[-1] ** -0.5).softmax(dim=-1) @ v


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """`F.dropout`, which on a CPU draws a random number for each element. Here four share one."""
    if not (training and rate and _is_eager_cpu(x)):
        return F.dropout(x, rate, training)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    # Seeded from torch, so that torch.manual_seed governs this dropout as it does torch's own.
    generator = np.random.SFC64(int(torch.randint(1 << 62, ())))
    draws = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    scale = np.float32(_LEVELS / (_LEVELS - dropped))
    return x * torch.from_numpy(np.multiply(draws >= dropped, scale)).view(x.shape)


def _is_eager_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling()
