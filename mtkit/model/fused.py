"""A fast path for training on a CPU: the operators in C++, each with its own backward pass.

torch's are built for large tensors on many cores. These run on the calling thread, and attention
works straight on the packed tokens.
"""

import random
import threading
from collections.abc import Collection
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from mtkit.model.attention import CrossAttention, SelfAttention
from mtkit.model.operators import Operators, is_unmodified
from mtkit.model.transformer import FeedForward, Residual
from mtkit.model.variants import RotaryAttention
from mtkit.native._core import Activation, Kernels

HEAD_MULTIPLE = 16  # as in csrc/kernels.h
SUBLAYERS = (SelfAttention, RotaryAttention, CrossAttention, FeedForward)
_thread = threading.local()


def seed_this_thread(seed: int) -> None:
    """Give the thread's dropout a stream of its own. Threads would race for torch's."""
    _thread.random = random.Random(seed)


def array(x: Tensor) -> np.ndarray:
    """View the same memory as the kernels take it. Inside a Function, this needs no `detach`."""
    return x.numpy()


class FusedDropout(Operators):
    """Only dropout runs in C++, as suits many cores. torch's draws one random number at a time."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return _apply(_AddDropout, self.kernels, None, x.float(), rate) if rate else x

    def add_dropout(self, x: Tensor, y: Tensor, rate: float) -> Tensor:
        return _apply(_AddDropout, self.kernels, x, y.float(), rate) if rate else x + y


class FusedOperators(FusedDropout):
    """Whole sub-layers run in C++ too, on fp32 tensors, for a thread that has one core."""

    def __init__(
        self,
        kernels: Kernels,
        for_training: Kernels | None = None,
        sublayers: Collection[type] = SUBLAYERS,
    ) -> None:
        """`for_training` may round, which validation and a checkpoint's probe must not."""
        super().__init__(kernels)
        self.by_mode = {False: kernels, True: for_training or kernels}
        self.sublayers = sublayers  # the types that are fused
        self.Linear, self.Residual = partial(FusedLinear, self), FusedResidual

    def matmul(self, a: Tensor, b: Tensor, training: bool) -> Tensor:
        out = a.new_empty(len(a), b.shape[1])
        self.by_mode[training].matmul(array(out), array(a.contiguous()), array(b), None, False)
        return out


class FusedResidual(Residual):
    """Make one call in place of a dozen, since two threads lose time whenever both want Python."""

    def forward(self, x: Tensor, *context: Any) -> Tensor:
        if not self._can_fuse(context):
            return super().forward(x, *context)
        sublayer: Any = self.sublayer
        shape, norm, ops = self.shape, self.norm, cast(FusedOperators, self.ops)
        settings: dict[str, Any] = {"queries": [], "keys": [], "causal": False, "rope_table": None}
        kv = bias = None
        if isinstance(sublayer, FeedForward):
            first, second = sublayer.w_1, sublayer.w_2
        elif isinstance(sublayer, CrossAttention):
            first, second, (target, (kv, source)) = sublayer.w_q, sublayer.w_o, context
            settings |= {"queries": target.lengths, "keys": source.lengths}
        else:
            first, second, sequence = sublayer.w_qkv, sublayer.w_o, context[0]
            lengths, bias = sequence.lengths, sequence.bias
            settings |= {"queries": lengths, "keys": lengths, "causal": sequence.causal}
            if isinstance(sublayer, RotaryAttention):
                settings["rope_table"] = array(sublayer.rope_table[sequence.positions])
        settings |= {
            "rows": len(x),
            "d_model": shape.d_model,
            "wide": first.out_features,
            "narrow": second.in_features,
            "pre_norm": shape.norm == "pre",
            "epsilon": shape.norm_epsilon,
            "activation": Activation[shape.activation if not context else "relu"],
            "heads": shape.heads,
            "d_k": shape.key_size,
            "d_v": shape.value_size,
            "scale": shape.attention_scale,
            "dropout": float(shape.dropout * self.training),
            "attention_dropout": float(shape.attention_dropout * self.training),
            "seed": _seed(),
        }
        weights = [
            getattr(part, name, None)
            for part in (norm, first, second)
            for name in ("weight", "bias")
        ]
        kernels = ops.by_mode[self.training]
        return _apply(_Sublayer, kernels, settings, x.contiguous(), kv, bias, *weights)

    def _can_fuse(self, context: tuple[Any, ...]) -> bool:
        """The C++ reads the weights of these modules and never calls them."""
        shape, sublayer = self.shape, self.sublayer
        has_odd_heads = shape.key_size % HEAD_MULTIPLE or shape.value_size % HEAD_MULTIPLE
        return (
            is_unmodified(sublayer, cast(FusedOperators, self.ops).sublayers)
            and is_unmodified(self.norm, (nn.LayerNorm, nn.RMSNorm))
            and all(is_unmodified(each, (FusedLinear, nn.Linear)) for each in sublayer.children())
            and not (context and (has_odd_heads or context[0].prefixes is not None))  # as in search
        )


class FusedLinear(nn.Linear):
    def __init__(self, ops: FusedOperators, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, bias)
        self.ops = ops

    def forward(self, input: Tensor) -> Tensor:
        kernels = self.ops.by_mode[self.training]
        return _apply(_Linear, kernels, input.contiguous(), self.weight, self.bias)


def _empty(size: int, shape: tuple[int, ...] = (-1,)) -> Tensor:
    """Allocate at a cache line with NumPy, since torch would give up Python's lock for it."""
    memory = np.empty(size + 16, np.float32)
    start = -memory.__array_interface__["data"][0] // 4 % 16
    return torch.from_numpy(memory[start : start + size].reshape(shape))


def _like(x: Tensor) -> Tensor:
    return _empty(x.numel(), x.shape)


def _apply(function: Any, *arguments: object) -> Tensor:
    return function.apply(*arguments)


def _seed() -> int:
    stream = getattr(_thread, "random", None)
    return stream.getrandbits(63) if stream else int(torch.randint(1 << 62, ()))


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


class _Sublayer(Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: Kernels, settings: dict[str, Any], x: Tensor, *rest: Tensor | None
    ) -> Tensor:
        ctx.kernels, ctx.settings = kernels, settings
        out, saved = _like(x), _empty(kernels.saved_size(settings))
        kernels.sublayer(array(out), array(saved), list(map(_optional, (x, *rest))), [], settings)
        ctx.save_for_backward(saved, x, *rest)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved, *inputs = ctx.saved_tensors
        wanted = [True] * 3 + list(ctx.needs_input_grad[5:])  # a frozen weight gets none
        grads = [
            _like(x) if x is not None and needed else None
            for x, needed in zip(inputs, wanted, strict=True)
        ]
        arrays = ([_optional(x) for x in each] for each in (inputs, grads))
        ctx.kernels.sublayer(array(grad.contiguous()), array(saved), *arrays, ctx.settings)
        return None, None, *grads
