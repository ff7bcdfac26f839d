"""Multi-head attention (section 3.2).

    Attention(Q, K, V) = softmax(Q K^T / sqrt(d_k)) V
    MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W^O

Projections of the same input are stored as one matrix, to be one product.
"""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from mtkit.model.config import Architecture
from mtkit.model.packing import Packing

_STEPS_AHEAD = 16  # that a cache makes room for at once


@dataclass(frozen=True)
class Memory:
    """The encoder's output, as one decoder layer reads it."""

    keys: Tensor  # (sentences, heads, width, d_k)
    values: Tensor  # (sentences, heads, width, d_v)
    mask: Tensor  # (sentences, 1, 1, width)

    def select(self, sentences: Tensor) -> "Memory":
        return Memory(self.keys[sentences], self.values[sentences], self.mask[sentences])


class Cache:
    """One decoder layer's keys and values for all that search has decoded so far."""

    def __init__(self) -> None:
        self._stores: list[Tensor] = []  # each (sentences, heads, capacity, d)
        self._used = 0

    def extend(self, *newest: Tensor) -> list[Tensor]:
        """Append keys and values, each (sentences, heads, hypotheses, d), and return all."""
        start, self._used = self._used, self._used + newest[0].shape[2]
        if not self._stores or self._used > self._stores[0].shape[2]:
            capacity = self._used + _STEPS_AHEAD * newest[0].shape[2]
            pasts = [store[:, :, :start] for store in self._stores] or newest
            self._stores = [_with_capacity(past, capacity) for past in pasts]
        for store, new in zip(self._stores, newest, strict=True):
            store[:, :, start : self._used] = new
        return [store[:, :, : self._used] for store in self._stores]

    def select(self, sentences: Tensor) -> None:
        self._stores = [store.index_select(0, sentences) for store in self._stores]


class SelfAttention(nn.Module):
    def __init__(self, shape: Architecture, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = shape.heads, causal
        self.sizes = [shape.heads * d for d in (shape.key_size, shape.key_size, shape.value_size)]
        self.w_qkv = nn.Linear(shape.d_model, sum(self.sizes))
        self.w_o = nn.Linear(self.sizes[-1], shape.d_model)

    def forward(self, x: Tensor, packing: Packing, cache: Cache | None = None) -> Tensor:
        """(tokens, d_model) to the same. With a cache, x is each hypothesis's newest position."""
        q, k, v = _split_heads(packing.pad(self.w_qkv(x)), self.sizes, self.heads)
        if cache is not None:
            k, v = cache.extend(k, v)
        if self.causal and cache is None:  # padding comes last, so the causal mask hides it too
            heads = scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            heads = scaled_dot_product_attention(q, k, v, packing.mask)
        return self.w_o(packing.pack(_concat(heads)))


class CrossAttention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.sizes = [shape.heads * d for d in (shape.key_size, shape.value_size)]
        self.w_q = nn.Linear(shape.d_model, self.sizes[0])
        self.w_kv = nn.Linear(shape.d_model, sum(self.sizes))
        self.w_o = nn.Linear(self.sizes[-1], shape.d_model)

    def remember(self, encoded: Tensor, source: Packing) -> Memory:
        k, v = _split_heads(source.pad(self.w_kv(encoded)), self.sizes, self.heads)
        return Memory(k, v, source.mask)

    def forward(self, x: Tensor, packing: Packing, memory: Memory) -> Tensor:
        """(tokens, d_model) to the same."""
        (q,) = _split_heads(packing.pad(self.w_q(x)), self.sizes[:1], self.heads)
        heads = scaled_dot_product_attention(q, memory.keys, memory.values, memory.mask)
        return self.w_o(packing.pack(_concat(heads)))


def _with_capacity(past: Tensor, capacity: int) -> Tensor:
    store = past.new_empty(*past.shape[:2], capacity, past.shape[3])
    store[:, :, : past.shape[2]] = past
    return store


def _split_heads(x: Tensor, sizes: list[int], heads: int) -> list[Tensor]:
    """(sentences, width, sum of sizes) to one (sentences, heads, width, d) for each size"""
    parts = x.split(sizes, dim=-1) if len(sizes) > 1 else (x,)
    return [part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts]


def _concat(heads: Tensor) -> Tensor:
    """(sentences, heads, width, d_v) to (sentences, width, heads * d_v)"""
    return heads.transpose(1, 2).flatten(2)
