"""Muon (Jordan et al. 2024): momentum, orthogonalised, for the layers' matrices.

It computes what `torch.optim.Muon(adjust_lr_fn="match_rms_adamw")` does, so it takes Adam's
rate. That class works one matrix at a time, always in bf16, which most CPUs only emulate, and
cannot skip an update without asking the device.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mtkit.model.hardware import has_native_bf16

if TYPE_CHECKING:
    from mtkit.native._core import Kernels

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_RMS = 0.2  # the usual size of an entry of Adam's update


class Muon:
    def __init__(
        self,
        matrices: dict[str, Tensor],
        momentum: float,
        weight_decay: float,
        orthogonalize: Callable[[Tensor], Tensor],
    ) -> None:
        self._momentum, self._weight_decay = momentum, weight_decay
        self._orthogonalize = orthogonalize
        self.momenta: dict[str, Tensor] = {}
        by_shape: dict[torch.Size, dict[str, Tensor]] = defaultdict(dict)
        for name, matrix in matrices.items():
            by_shape[matrix.shape][name] = matrix
        # Matrices of one shape are orthogonalised as one batch.
        self._stacks = []
        for same in by_shape.values():
            zeros = torch.stack([torch.zeros_like(matrix) for matrix in same.values()])
            self.momenta.update(zip(same, zeros, strict=True))
            self._stacks.append((list(same.values()), zeros))

    @torch.no_grad()
    def step(self, learning_rate: float, divisor: Tensor, failed: Tensor) -> None:
        """Use the gradients divided by `divisor`, and clear them. If `failed`, change nothing."""
        rate = learning_rate * ~failed
        for matrices, momentum in self._stacks:
            gradient = torch.stack([m.grad for m in matrices if m.grad is not None])
            gradient = gradient.div_(divisor).nan_to_num_(0, 0, 0)
            momentum.lerp_(gradient, (1 - self._momentum) * ~failed)
            ahead = gradient.lerp_(momentum, self._momentum)
            update = self._orthogonalize(ahead).nan_to_num_(0, 0, 0)
            update *= rate * _ADAM_RMS * max(momentum.shape[1:]) ** 0.5
            for matrix, change in zip(matrices, update, strict=True):
                matrix.mul_(1 - rate * self._weight_decay).sub_(change)
                matrix.grad = None


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each (rows, columns) matrix near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if x.is_cuda and has_native_bf16(x.device):
        x = x.bfloat16()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if is_tall else x).to(matrices.dtype)


def orthogonalize_natively(
    kernels: "Kernels", parallel_map: Callable[..., Iterable[None]], matrices: Tensor
) -> Tensor:
    """Compute the same in C++. `parallel_map` may share the matrices out among threads."""
    result = torch.empty_like(matrices)
    outputs, inputs = result.numpy(), matrices.numpy()

    def one(index: int) -> None:
        kernels.orthogonalize(outputs[index], inputs[index], *_NEWTON_SCHULZ, _ITERATIONS)

    list(parallel_map(one, range(len(matrices))))
    return result
