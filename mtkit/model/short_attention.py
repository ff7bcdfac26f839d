"""A fast path for a thread with one core: attention in C, straight on the packed tokens.

torch's kernel is built for long sequences. On sentences it spends most of its time between the
products, and it needs them padded.
"""

from typing import Any

import torch
from torch import Tensor

from mtkit.model.config import Architecture
from mtkit.model.kernels import kernels_for, kernels_for_one_core
from mtkit.model.packing import Packing

_TILE, _LONGEST = 16, 256  # as in kernels.c; the weights of a head are held on the stack


def suits(shape: Architecture, q: Tensor, queries: Packing, keys: Packing) -> bool:
    return (
        not torch.compiler.is_compiling()
        and not torch.overrides.has_torch_function((q,))  # someone watches torch's own attention
        and shape.key_size % _TILE == shape.value_size % _TILE == 0
        and max(queries.occupants.shape[1], keys.occupants.shape[1]) <= _LONGEST
        and kernels_for_one_core(shape, q) is not None
    )


def attend(
    shape: Architecture, q: Tensor, queries: Packing, kv: Tensor, keys: Packing, causal: bool
) -> Tensor:
    lengths = (each.mask.sum(dim=-1).flatten() for each in (queries, keys))
    return _Attention.apply(q, kv, shape, *lengths, causal)  # type: ignore[no-untyped-call]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, kv: Tensor, shape: Architecture, *layout: Any) -> Tensor:
        assert q.stride(1) == kv.stride(1) == 1
        ctx.save_for_backward(q, kv)
        ctx.kernels = kernels_for(shape)
        ctx.layout = (*layout, len(layout[0]), q.stride(0), kv.stride(0))
        out = q.new_empty(len(q), shape.values_width)
        ctx.kernels.run("attend_sentences", out, 0, 0, q, kv, *ctx.layout)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, kv = ctx.saved_tensors
        grads = q.new_empty(q.shape), kv.new_empty(kv.shape)
        ctx.kernels.run("attend_sentences", grad.contiguous(), *grads, q, kv, *ctx.layout)
        return *grads, None, None, None, None
