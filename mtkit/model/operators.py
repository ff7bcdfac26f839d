"""The operators that the model is built from. A fast path passes in a subclass."""

from collections.abc import Callable, Collection
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.architecture import Architecture
from mtkit.model.packing import Packed

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "swish": F.silu,
}


class Operators:
    Linear: Callable[[int, int, bool], nn.Linear] = nn.Linear
    Residual: Callable[..., nn.Module] | None = None  # in place of transformer.py's

    def attention(
        self,
        q: Tensor,
        kv: Tensor,
        queries: Packed,
        keys: Packed,
        shape: Architecture,
        training: bool,
    ) -> Tensor:
        """softmax(Q K^T / sqrt(d_k)) V, for each head of each sentence.

        q: (query tokens, heads * d_k). kv: (key tokens, heads * d_k + heads * d_v).
        """
        q, (k, v) = queries.pad(q), keys.pad(kv).split([shape.keys_width, shape.values_width], 2)
        # Each becomes (sentences, heads, width, d).
        q, k, v = (x.unflatten(2, (shape.heads, -1)).transpose(1, 2) for x in (q, k, v))
        mask, rate = None if keys.causal else keys.mask, shape.attention_dropout * training
        heads = F.scaled_dot_product_attention(
            q, k, v, mask, rate, keys.causal, scale=shape.attention_scale
        )
        return queries.pack(heads.transpose(1, 2).flatten(2))

    def activate(self, x: Tensor, shape: Architecture) -> Tensor:
        """In a gated layer (Shazeer 2020), W_1 is twice as wide, and one half scales the other."""
        if not shape.gated:
            return x.relu_() if shape.activation == "relu" else _ACTIVATIONS[shape.activation](x)
        gate, value = x.chunk(2, dim=1)
        return _ACTIVATIONS[shape.activation](gate) * value

    def matmul(self, a: Tensor, b: Tensor, training: bool) -> Tensor:
        """Multiply inside a function that has its own backward pass."""
        return a @ b

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return F.dropout(x, rate)

    def add_dropout(self, x: Tensor, y: Tensor, rate: float) -> Tensor:
        return x + self.dropout(y, rate)


PLAIN = Operators()

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [getattr(nn.modules.module, f"_global{name}") for name in _HOOKS]


def is_unmodified(module: nn.Module, types: Collection[type]) -> bool:
    """Tell whether a fast path may bypass a module: no subclass, hook or replaced method."""
    attributes = vars(module)
    has_hooks = any(map(attributes.get, _HOOKS)) or any(_GLOBAL_HOOKS)
    return type(module) in types and not has_hooks and not any(map(callable, attributes.values()))
