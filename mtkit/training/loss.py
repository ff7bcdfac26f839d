"""Label-smoothed cross entropy (section 5.4) that never holds all the logits.

It equals `F.cross_entropy(decoded @ weight.T, targets, label_smoothing=e, reduction="sum")`. The
logits are the largest tensor of a step, so a few rows at a time go through the projection, the
softmax and both gradients, and are then dropped.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mtkit.model.hardware import TENSOR_CORE_WIDTH

_CPU_ROWS, _GPU_ROWS = 1024, 4096
_LOG2_E = math.log2(math.e)


def cross_entropy(decoded: Tensor, weight: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """The sum over tokens. decoded: (tokens, d_model); weight: (vocabulary, d_model)."""
    learn = torch.is_grad_enabled()
    return _ChunkedLoss.apply(decoded, weight, targets, smoothing, learn)  # type: ignore[no-untyped-call]


class _ChunkedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, decoded: Tensor, weight: Tensor, targets: Tensor, smoothing: float, learn: bool
    ) -> Tensor:
        kind = "cuda" if decoded.is_cuda else "cpu"
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else weight.dtype
        vocab_size = len(weight)
        # Tensor cores need aligned rows of logits. The extra columns get no probability.
        extra = -vocab_size % TENSOR_CORE_WIDTH
        w = F.pad(weight.to(dtype), (0, 0, 0, extra)) if extra else weight.to(dtype)
        loss, uniform = weight.new_zeros(()), weight.new_full((), -smoothing / vocab_size)
        grad_decoded, grad_w = torch.empty_like(decoded), weight.new_zeros(w.shape if learn else 0)

        rows = _GPU_ROWS if decoded.is_cuda else _CPU_ROWS
        for start in range(0, len(decoded), rows):
            chunk = slice(start, start + rows)
            x, y = decoded[chunk].to(dtype), targets[chunk, None]
            logits = (x @ w.T).to(weight.dtype)
            total = logits.sum(dim=1, keepdim=True)
            wanted = (1 - smoothing) * logits.gather(1, y) + smoothing / vocab_size * total
            logits[:, vocab_size:] = -torch.inf
            # One softmax serves the loss and the gradient. exp2 takes half the time of exp.
            top = logits.amax(dim=1, keepdim=True)
            exp = torch.add(-_LOG2_E * top, logits, alpha=_LOG2_E, out=logits).exp2_()
            norm = exp.sum(dim=1, keepdim=True)
            loss += (top + norm.log() - wanted).sum()
            if learn:  # the gradient of the logits is the model's distribution less the wanted one
                exp.scatter_add_(1, y, (smoothing - 1) * norm)
                grad = torch.addcmul(uniform, exp, 1 / norm, out=exp).to(dtype)
                grad_decoded[chunk] = grad @ w
                if dtype == grad_w.dtype:
                    grad_w.addmm_(grad.T, x)
                else:  # sum the chunks in full precision
                    grad_w += grad.T @ x
        ctx.save_for_backward(grad_decoded, grad_w[:vocab_size])
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        grad_decoded, grad_weight = ctx.saved_tensors
        return grad_decoded.mul_(scale), grad_weight.mul_(scale), None, None, None
