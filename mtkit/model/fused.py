"""A fast path for training on a CPU: the operators in C++, each with its own backward pass.

torch's are built for large tensors on many cores. These run on the calling thread, and attention
works straight on the packed tokens.
"""

import random
import threading
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from mtkit.model.attention import CrossAttention
from mtkit.model.operators import Operators
from mtkit.model.transformer import Residual
from mtkit.native._core import Activation, Kernels

_HEAD_MULTIPLE = 16  # as in csrc/kernels.h
_thread = threading.local()


def seed_this_thread(seed: int) -> None:
    """Give the thread's dropout a stream of its own. Threads would race for torch's."""
    _thread.random = random.Random(seed)


def array(x: Tensor) -> np.ndarray:
    """The same memory, as the kernels take it. Inside a Function that needs no `detach`."""
    return x.numpy()


class FusedDropout(Operators):
    """Only dropout, where torch draws one random number at a time. For a model on many cores."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return _apply(_AddDropout, self.kernels, None, x.float(), rate) if rate else x

    def add_dropout(self, x: Tensor, y: Tensor, rate: float) -> Tensor:
        return _apply(_AddDropout, self.kernels, x, y.float(), rate) if rate else x + y


class FusedOperators(FusedDropout):
    """Whole sub-layers too, on fp32 tensors, for a thread that has one core."""

    def __init__(self, kernels: Kernels, for_training: Kernels | None = None) -> None:
        """`for_training` may round. Validation and a checkpoint's probe must not."""
        super().__init__(kernels)
        self.by_mode = {False: kernels, True: for_training or kernels}
        self.Linear, self.Residual = partial(FusedLinear, self), FusedResidual


class FusedResidual(Residual):
    """One call in place of a dozen, since two threads lose time whenever both want Python."""

    def forward(self, x: Tensor, *context: Any) -> Tensor:
        own: Any = self.sublayer
        shape, norm, ops = self.shape, self.norm, cast(FusedOperators, self.ops)
        settings: dict[str, Any] = {"queries": [], "keys": [], "causal": 0, "turns": None}
        kv = bias = None
        if not context:
            first, second = own.w_1, own.w_2
        elif (
            shape.key_size % _HEAD_MULTIPLE
            or shape.value_size % _HEAD_MULTIPLE
            or context[0].prefixes is not None
        ):
            return super().forward(x, *context)  # which also serves search
        elif isinstance(own, CrossAttention):
            first, second, (target, (kv, source)) = own.w_q, own.w_o, context
            settings |= {"queries": target.lengths, "keys": source.lengths}
        else:
            first, second, sequence = own.w_qkv, own.w_o, context[0]
            lengths, mask = sequence.lengths, sequence.mask
            settings |= {"queries": lengths, "keys": lengths, "causal": int(sequence.causal)}
            if mask.dtype != torch.bool:  # the longest sentence's bias holds for all
                bias = mask[lengths.index(max(lengths)) % len(mask)].contiguous()
            if shape.positions == "rotary":
                settings["turns"] = array(own.rope_table[sequence.positions])
        settings |= {
            "wide": first.out_features,
            "narrow": second.in_features,
            "pre_norm": int(shape.norm == "pre"),
            "epsilon": shape.norm_epsilon,
            "activation": Activation[shape.activation],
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


class FusedLinear(nn.Linear):
    def __init__(self, ops: FusedOperators, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, bias)
        self.ops = ops

    def forward(self, input: Tensor) -> Tensor:
        kernels = self.ops.by_mode[self.training]
        return _apply(_Linear, kernels, input.contiguous(), self.weight, self.bias)


def _empty(size: int, shape: tuple[int, ...] = (-1,)) -> Tensor:
    """From NumPy, since torch would give up Python's lock for it. It starts at a cache line."""
    memory = np.empty(size + 16, np.float32)
    start = -memory.__array_interface__["data"][0] // 4 % 16
    return torch.from_numpy(memory[start : start + size].reshape(shape))


def _like(x: Tensor) -> Tensor:
    return _empty(x.numel(), x.shape)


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
        pairs = zip(settings["queries"], settings["keys"], strict=True)
        weights = settings["heads"] * sum(n * (m + -m % _HEAD_MULTIPLE) for n, m in pairs)
        out, saved = (
            _like(x),
            _empty(weights + len(x) * (x.shape[1] + settings["wide"] + settings["narrow"])),
        )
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
