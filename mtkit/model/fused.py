"""A fast path for training on a CPU: the operators in C++, each with its own backward pass.

torch's are built for large tensors on many cores. These run on the calling thread, and attention
works straight on the packed tokens.
"""

import random
import threading
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from mtkit.config.architecture import Architecture
from mtkit.model.operators import Operators
from mtkit.model.packing import Packed
from mtkit.native._core import Activation, Kernels

_HEAD_MULTIPLE = 16  # as in csrc/kernels.h
_thread = threading.local()


def seed_this_thread(seed: int) -> None:
    """Give the thread's dropout a stream of its own. Threads would race for torch's."""
    _thread.random = random.Random(seed)


def array(x: Tensor) -> np.ndarray:
    """The same memory, as the kernels take it."""
    return x.detach().numpy()


class FusedDropout(Operators):
    """Only dropout, where torch draws one random number at a time. For a model on many cores."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return _apply(_AddDropout, self.kernels, None, x.float(), rate) if rate else x

    def add_dropout(self, x: Tensor, y: Tensor, rate: float) -> Tensor:
        return _apply(_AddDropout, self.kernels, x, y.float(), rate) if rate else x + y


class FusedOperators(FusedDropout):
    """All of them, in fp32, for a thread that has one core."""

    def __init__(self, kernels: Kernels) -> None:
        super().__init__(kernels)
        self.Linear = partial(FusedLinear, kernels)
        self.LayerNorm = partial(FusedNorm, kernels, True)
        self.RMSNorm = partial(FusedNorm, kernels, False)

    def attention(
        self,
        q: Tensor,
        kv: Tensor,
        queries: Packed,
        keys: Packed,
        shape: Architecture,
        training: bool,
    ) -> Tensor:
        fits = shape.key_size % _HEAD_MULTIPLE == shape.value_size % _HEAD_MULTIPLE == 0
        if not fits or kv.ndim == 3:  # or a KV cache
            return super().attention(q, kv, queries, keys, shape, training)
        lengths = [np.bincount(array(x.slots) // x.occupants.shape[1]) for x in (queries, keys)]
        bias = None
        if keys.mask.dtype != torch.bool:  # the longest sentence's holds for all
            bias = keys.mask[lengths[1].argmax() % len(keys.mask)].contiguous()
        rate = float(shape.attention_dropout * training)
        settings = shape.heads, shape.attention_scale, keys.causal, rate, _seed() if rate else 0
        return _apply(_Attention, self.kernels, q, kv, bias, (*lengths, *settings))

    def activate(self, x: Tensor, shape: Architecture) -> Tensor:
        if shape.activation == "relu" and not shape.gated:  # in place, it saves memory
            return super().activate(x, shape)
        return _apply(_Activation, self.kernels, x, Activation[shape.activation], shape.d_ff)

    def rotate(self, x: Tensor, turns: Tensor, heads: int) -> Tensor:
        return _apply(_Rotation, self.kernels, x, array(turns), heads)


class FusedLinear(nn.Linear):
    def __init__(self, kernels: Kernels, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, bias)
        self.kernels = kernels

    def forward(self, input: Tensor) -> Tensor:
        return _apply(_Linear, self.kernels, input.contiguous(), self.weight, self.bias)


class FusedNorm(nn.LayerNorm):
    """Without a bias it is RMS norm."""

    def __init__(self, kernels: Kernels, centred: bool, size: int, epsilon: float) -> None:
        super().__init__(size, epsilon, bias=centred)
        self.kernels = kernels

    def forward(self, input: Tensor) -> Tensor:
        return _apply(_Norm, self.kernels, input.contiguous(), self.weight, self.bias, self.eps)


def _apply(function: Any, *arguments: object) -> Tensor:
    return function.apply(*arguments)


def _seed() -> int:
    own = getattr(_thread, "random", None)
    return own.getrandbits(63) if own else int(torch.randint(1 << 62, ()))


def _optional(x: Tensor | None) -> np.ndarray | None:
    return None if x is None else array(x)


class _Linear(Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: Kernels, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        ctx.kernels, ctx.has_bias = kernels, bias is not None
        ctx.save_for_backward(x, weight)
        out = x.new_empty(len(x), len(weight))
        kernels.matmul(array(out), array(x), array(weight).T, _optional(bias), False)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        bias = x.new_empty(len(weight)) if ctx.has_bias else None
        grads = torch.empty_like(x), torch.empty_like(weight), bias
        ctx.kernels.linear_backward(*map(_optional, (*grads, grad.contiguous(), x, weight)))
        return None, *grads


class _Norm(Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: Kernels, x: Tensor, weight: Tensor, bias: Tensor | None, epsilon: float
    ) -> Tensor:
        ctx.kernels, ctx.centred, ctx.epsilon = kernels, bias is not None, epsilon
        ctx.save_for_backward(x, weight)
        out = torch.empty_like(x)
        kernels.norm(array(out), array(x), array(weight), _optional(bias), epsilon)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_x, grads = torch.empty_like(x), x.new_empty(2, len(weight))
        arrays = map(array, (grad_x, grads, grad.contiguous(), x, weight))
        ctx.kernels.norm_backward(*arrays, ctx.centred, ctx.epsilon)
        return None, grad_x, grads[0], grads[1] if ctx.centred else None, None


class _AddDropout(Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, x: Tensor | None, y: Tensor, rate: float) -> Tensor:
        ctx.kernels, ctx.dropout, ctx.has_x = kernels, (rate, _seed()), x is not None
        out = y.new_empty(y.shape)
        kernels.add_dropout(array(out), _optional(x), array(y.contiguous()), *ctx.dropout)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_y = grad.new_empty(grad.shape)
        ctx.kernels.add_dropout(array(grad_y), None, array(grad.contiguous()), *ctx.dropout)
        return None, grad if ctx.has_x else None, grad_y, None


class _Activation(Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, x: Tensor, kind: Activation, width: int) -> Tensor:
        ctx.kernels, ctx.kind = kernels, kind
        ctx.save_for_backward(x)
        out = x.new_empty(len(x), width)
        kernels.activate(array(out), None, array(x), kind)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_x = torch.empty_like(x := ctx.saved_tensors[0])
        ctx.kernels.activate(array(grad.contiguous()), array(grad_x), array(x), ctx.kind)
        return None, grad_x, None, None


class _Rotation(Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, x: Tensor, turns: np.ndarray, heads: int) -> Tensor:
        ctx.kernels, ctx.turns = kernels, (turns, heads)
        ctx.mark_dirty(x)
        kernels.rotate(array(x), turns, heads, 1.0)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.clone(memory_format=torch.contiguous_format)
        ctx.kernels.rotate(array(grad), *ctx.turns, -1.0)
        return None, grad, None, None


class _Attention(Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: Kernels,
        q: Tensor,
        kv: Tensor,
        bias: Tensor | None,
        settings: tuple[Any, ...],
    ) -> Tensor:
        ctx.kernels, ctx.settings = kernels, settings
        ctx.save_for_backward(q, kv, bias)
        out = q.new_empty(len(q), kv.shape[1] - q.shape[1])
        kernels.attention(*map(_optional, (out, None, None, None, q, kv, bias)), *settings)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, kv, bias = ctx.saved_tensors
        grads = (
            q.new_empty(q.shape),
            kv.new_empty(kv.shape),
            bias if bias is None else torch.zeros_like(bias),
        )
        ctx.kernels.attention(
            *map(_optional, (grad.contiguous(), *grads, q, kv, bias)), *ctx.settings
        )
        return None, *grads, None
