"""LoRA (Hu et al. 2022): each layer's matrix W is frozen, and B A of a low rank is trained on top.

W stays in bf16. The embeddings are frozen too, but for the rows of new pieces. They stay in fp32,
since the loss would have to widen them as a whole.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from mtkit.config.architecture import Architecture
from mtkit.model.operators import Operators
from mtkit.model.transformer import Transformer
from mtkit.store.weights import LazyWeights, Weights, merged

_PARAMETRIZED = re.compile(r"parametrizations\.(\w+)\.(?:original|0)")


def add_adapters(transformer: Transformer, rank: int, new_pieces: int, ops: Operators) -> None:
    """The frozen matrices are left empty, for the caller to fill."""
    transformer.requires_grad_(False)
    for name, module in list(transformer.named_modules()):
        if isinstance(module, nn.Linear):
            transformer.set_submodule(name, LoraLinear(module, rank, ops))
    for table in embedding_tables(transformer.shape) if new_pieces else ():
        rows = _NewRows(new_pieces, transformer.shape.d_model)
        register_parametrization(transformer.embedding, table, rows, unsafe=True)


def embedding_tables(shape: Architecture) -> list[str]:
    return ["weight"] if shape.tied_output else ["weight", "output"]


class LoraLinear(nn.Module):
    def __init__(self, linear: nn.Linear, rank: int, ops: Operators) -> None:
        super().__init__()
        outputs, inputs = linear.weight.shape
        self.weight = nn.Parameter(torch.empty(outputs, inputs, dtype=torch.bfloat16), False)
        self.bias, self.ops = linear.bias, ops
        self.lora_a = nn.Parameter(torch.randn(rank, inputs) / inputs**0.5)
        self.lora_b = nn.Parameter(torch.zeros(outputs, rank))  # so that it starts as W alone

    def forward(self, x: Tensor) -> Tensor:
        change = F.linear(F.linear(x, self.lora_a), self.lora_b, self.bias)
        if torch.is_autocast_enabled(x.device.type):
            return F.linear(x, self.weight) + change
        matmul = partial(self.ops.matmul, training=self.training)
        return _Widened.apply(x, self.weight, matmul) + change  # type: ignore[no-untyped-call]


class _Widened(torch.autograd.Function):
    """x W^T in fp32. Both passes widen W anew, where autograd would keep each wide copy."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, matmul: Callable[..., Tensor]) -> Tensor:
        ctx.weight, ctx.matmul = weight, matmul
        return matmul(x, weight.float().T)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.matmul(grad, ctx.weight.float()), None, None


class _NewRows(nn.Module):
    """New pieces are the last ones of a vocabulary."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.new_rows = nn.Parameter(torch.zeros(count, width))

    def forward(self, table: Tensor) -> Tensor:
        count = len(self.new_rows)
        return torch.cat([table[:-count], table[-count:] + self.new_rows])


def frozen_and_trained(transformer: Transformer) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Split the live tensors, under their names on disk. Without adapters, all count as trained."""
    tensors = {_PARAMETRIZED.sub(r"\1", name): x for name, x in transformer.state_dict().items()}
    added = [name for name in tensors if name.endswith((".lora_a", ".lora_b", ".new_rows"))]
    trained = {name: tensors.pop(name) for name in added or list(tensors)}
    return tensors, trained


def live_weights(transformer: Transformer) -> Weights:
    """Give the weights of the ordinary model that computes what this one does now."""

    def as_arrays(tensors: dict[str, Tensor]) -> Weights:
        return LazyWeights(tensors, lambda name: tensors[name].float().cpu().numpy())

    frozen, trained = map(as_arrays, frozen_and_trained(transformer))
    return merged(frozen, trained) if frozen else trained
