"""A fast path for loss.py that never holds all the logits.

They are the largest tensor of a step, so a few rows at a time go through the projection, the
softmax and both gradients, and are then dropped.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mtkit.model.hardware import TENSOR_CORE_WIDTH
from mtkit.model.operators import is_unmodified
from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer
from mtkit.training.loss import Loss

if TYPE_CHECKING:
    from mtkit.native._core import Kernels

_CPU_ROWS, _GPU_ROWS = 1024, 4096


@dataclass(frozen=True)
class ChunkedLoss(Loss):
    kernels: "Kernels | None" = None  # for one core

    def __call__(self, model: Transformer, batch: Batch) -> Tensor:
        if not is_unmodified(model, [Transformer]):
            return super().__call__(model, batch)
        passes = (
            model.decode(batch.target, model.encode(batch.source)) for _ in range(self.passes)
        )
        decoded, weight = torch.stack(list(passes)), model.embedding.output_weight()
        if model.bias is not None:
            decoded, weight = _fold_bias(decoded, weight, model.bias)
        labels, bias = batch.labels, None
        if sample := batch.candidates:
            weight, labels = weight.index_select(0, sample.pieces), sample.index(labels)
            bias = sample.bias
        return _InChunks.apply(decoded, weight, bias, labels, self) / self.passes  # type: ignore[no-untyped-call]

    def criterion(self, logits: Tensor, labels: Tensor, vocab_size: int) -> Tensor | float:
        """Sum the loss of (passes * rows, columns) logits, and replace them by its gradient."""
        if self.kernels:  # in one visit to each row, while it is in the cache
            settings = vocab_size, float(self.smoothing), self.r_drop / 2
            return self.kernels.cross_entropy(logits.numpy(), labels.numpy(), *settings)
        logits = logits.unflatten(0, (self.passes, -1))[..., :vocab_size]
        labels = labels[:, None].expand(self.passes, -1, -1)
        if self.r_drop:
            return _consistent(self.smoothing, self.r_drop / 2, logits, labels)
        return _smoothed(self.smoothing, logits, labels)

    def multiply(self, a: Tensor, b: Tensor, add_to: Tensor | None = None) -> Tensor:
        if self.kernels:
            out = a.new_empty(len(a), b.shape[1]) if add_to is None else add_to
            self.kernels.matmul(out.numpy(), a.numpy(), b.numpy(), None, add_to is not None)
            return out
        if add_to is None:
            return a @ b
        # The chunks are summed in full precision.
        return add_to.addmm_(a, b) if a.dtype == add_to.dtype else add_to.add_(a @ b)


def _fold_bias(decoded: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Widen both operands so that their product includes the bias, and suits tensor cores."""
    biases = F.pad(bias[:, None], (0, TENSOR_CORE_WIDTH - 1))
    return F.pad(decoded, (0, TENSOR_CORE_WIDTH), value=1), torch.cat([weight, biases], dim=1)


def _smoothed(smoothing: float, logits: Tensor, targets: Tensor) -> Tensor:
    loss, norm = _exponentiate(logits, targets, smoothing)
    # The gradient of the logits is the model's distribution less the wanted one.
    logits.scatter_add_(-1, targets, (smoothing - 1) * norm)
    torch.addcmul(norm.new_full((), -smoothing / logits.shape[-1]), logits, 1 / norm, out=logits)
    return loss


def _consistent(smoothing: float, strength: float, logits: Tensor, targets: Tensor) -> Tensor:
    gap = logits[0] - logits[1]
    loss, norm = _exponentiate(logits, targets, smoothing)
    p, q = logits.div_(norm)
    p_gap, q_gap = p * gap, gap.mul_(q)
    p_mean, q_mean = p_gap.sum(dim=1, keepdim=True), q_gap.sum(dim=1, keepdim=True)
    # KL(p || q) + KL(q || p) = sum((p - q) * gap). Its gradient by p's logits is
    # p * (gap - p_mean) + p - q, and by q's the same with the signs of gap and mean turned.
    p_rest, q_rest = p_gap.sub_(q), q_gap.add_(p)
    uniform = norm.new_full((), -smoothing / logits.shape[-1])
    torch.addcmul(uniform, p, 1 + strength * (1 - p_mean), out=p).add_(p_rest, alpha=strength)
    torch.addcmul(uniform, q, 1 + strength * (1 + q_mean), out=q).sub_(q_rest, alpha=strength)
    logits.scatter_add_(-1, targets, torch.full_like(norm, smoothing - 1))
    return loss + strength * (p_mean - q_mean).sum()


def _exponentiate(logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """Turn logits into the softmax's numerators. Returns the loss and the denominators."""
    mean = logits.mean(dim=-1, keepdim=True)
    wanted = (1 - smoothing) * logits.gather(-1, targets) + smoothing * mean
    top = logits.amax(dim=-1, keepdim=True)
    norm = logits.sub_(top).exp_().sum(dim=-1, keepdim=True)
    return (top + norm.log() - wanted).sum(), norm


class _InChunks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        decoded: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        chunked: ChunkedLoss,
    ) -> Tensor:
        decoded, weight, learns = decoded.detach(), weight.detach(), ctx.needs_input_grad[1]
        kind = "cuda" if decoded.is_cuda else "cpu"
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else weight.dtype
        passes, vocab_size = len(decoded), len(weight)
        # Tensor cores need aligned rows of logits. The extra columns stay zero.
        extra = 0 if chunked.kernels else -vocab_size % TENSOR_CORE_WIDTH
        w = F.pad(weight.to(dtype), (0, 0, 0, extra)) if extra else weight.to(dtype)
        loss = weight.new_zeros(())
        grad_decoded, grad_w = torch.empty_like(decoded), weight.new_zeros(w.shape if learns else 0)

        # A narrow model gains nothing from more rows, and the logits are most of its memory.
        rows = (_GPU_ROWS if decoded.is_cuda else min(_CPU_ROWS, 4 * w.shape[1])) // passes
        for start in range(0, len(targets), rows):
            chunk = slice(start, start + rows)
            x = decoded[:, chunk].flatten(0, 1).to(dtype)
            logits = chunked.multiply(x, w.T).to(weight.dtype)
            if bias is not None:
                logits[:, :vocab_size] += bias
            loss += chunked.criterion(logits, targets[chunk], vocab_size)
            grad = logits.to(dtype)
            grad_decoded[:, chunk] = chunked.multiply(grad, w).unflatten(0, (passes, -1))
            if learns:
                chunked.multiply(grad.T, x, add_to=grad_w)
        ctx.save_for_backward(grad_decoded, grad_w[:vocab_size])
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        grad_decoded, grad_weight = ctx.saved_tensors
        grad_weight = grad_weight.mul_(scale) if ctx.needs_input_grad[1] else None
        return grad_decoded.mul_(scale), grad_weight, None, None, None
