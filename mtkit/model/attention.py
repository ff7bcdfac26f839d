"""Multi-head attention (section 3.2).

    MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W^O
    head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)

Projections of the same input are stored as one matrix, so that they are one product.
"""

from typing import NamedTuple

from torch import Tensor, nn

from mtkit.config.architecture import Architecture
from mtkit.model.operators import Operators
from mtkit.model.packing import Packed

_STEPS_AHEAD = 16  # a cache makes room for this many steps at once


class KeysValues(NamedTuple):
    """One decoder layer's projection of the encoder's output."""

    kv: Tensor  # (source tokens, heads * d_k + heads * d_v)
    source: Packed


class KVCache:
    """One decoder layer's past keys and values, (sentences, entries, heads * (d_k + d_v)).

    Each step appends one entry for each hypothesis. Entries are never reordered: the step's mask
    tells each hypothesis which of them are its own past.
    """

    def __init__(self) -> None:
        self.store: Tensor | None = None
        self._used = 0

    def append(self, kv: Tensor) -> Tensor:
        start, self._used = self._used, self._used + kv.shape[1]
        if self.store is None or self._used > self.store.shape[1]:
            larger = kv.new_empty(len(kv), self._used + _STEPS_AHEAD * kv.shape[1], kv.shape[2])
            if self.store is not None:
                larger[:, :start] = self.store[:, :start]
            self.store = larger
        self.store[:, start : self._used] = kv
        return self.store[:, : self._used]


class SelfAttention(nn.Module):
    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        self.shape, self.ops = shape, ops
        self.w_qkv = ops.Linear(
            shape.d_model, 2 * shape.keys_width + shape.values_width, shape.biases
        )
        self.w_o = ops.Linear(shape.values_width, shape.d_model, shape.biases)

    def forward(self, x: Tensor, sequence: Packed, cache: KVCache | None = None) -> Tensor:
        """Attend within each sentence. `x` and the result are (tokens, d_model)."""
        qkv, width = self.project(x, sequence), self.shape.keys_width
        q, kv = qkv.split([width, qkv.shape[1] - width], dim=1)
        if cache:
            kv = cache.append(sequence.pad(kv))
        return self.w_o(self.ops.attention(q, kv, sequence, sequence, self.shape, self.training))

    def project(self, x: Tensor, sequence: Packed) -> Tensor:
        return self.w_qkv(x)


class CrossAttention(nn.Module):
    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        self.shape, self.ops = shape, ops
        self.w_q = ops.Linear(shape.d_model, shape.keys_width, shape.biases)
        self.w_kv = ops.Linear(shape.d_model, shape.keys_width + shape.values_width, shape.biases)
        self.w_o = ops.Linear(shape.values_width, shape.d_model, shape.biases)

    def forward(self, x: Tensor, target: Packed, memory: KeysValues) -> Tensor:
        """Attend to the source. `x` and the result are (target tokens, d_model)."""
        q, (kv, source) = self.w_q(x), memory
        return self.w_o(self.ops.attention(q, kv, target, source, self.shape, self.training))
