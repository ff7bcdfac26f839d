"""Multi-head attention (section 3.2).

    Attention(Q, K, V) = softmax(Q K^T / sqrt(d_k)) V
    MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W^O

Projections of the same input are stored as one matrix, to be one product.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from mtkit.model.config import Architecture
from mtkit.model.packing import Packing


@dataclass(frozen=True)
class Memory:
    """The encoder's output, as one decoder layer reads it."""

    keys: Tensor  # (sentences, heads, width, d_k)
    values: Tensor  # (sentences, heads, width, d_v)
    mask: Tensor  # (sentences, 1, 1, width)

    def select(self, sentences: Tensor) -> "Memory":
        return Memory(self.keys[sentences], self.values[sentences], self.mask[sentences])


class Cache:
    """One decoder layer's keys and values for the positions decoded so far."""

    def __init__(self) -> None:
        self._past: tuple[Tensor, ...] = ()  # each (hypotheses, heads, length, d)

    def extend(self, *newest: Tensor) -> tuple[Tensor, ...]:
        if self._past:
            newest = tuple(torch.cat(pair, dim=2) for pair in zip(self._past, newest, strict=True))
        self._past = newest
        return newest

    def select(self, hypotheses: Tensor) -> None:
        self._past = tuple(past.index_select(0, hypotheses) for past in self._past)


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
            heads = scaled_dot_product_attention(q, k, v)
        elif self.causal:  # padding comes last, so the causal mask hides it too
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
        assert source.mask is not None
        k, v = _split_heads(source.pad(self.w_kv(encoded)), self.sizes, self.heads)
        return Memory(k, v, source.mask)

    def forward(self, x: Tensor, packing: Packing, memory: Memory) -> Tensor:
        """(tokens, d_model) to the same."""
        queries = packing.pad(self.w_q(x))
        # In search, a sentence's hypotheses become rows of one query, and share its keys.
        queries = queries.view(len(memory.keys), -1, self.sizes[0])
        (q,) = _split_heads(queries, self.sizes[:1], self.heads)
        heads = scaled_dot_product_attention(q, memory.keys, memory.values, memory.mask)
        return self.w_o(packing.pack(_concat(heads)))


def _split_heads(x: Tensor, sizes: list[int], heads: int) -> list[Tensor]:
    """(sentences, width, sum of sizes) to one (sentences, heads, width, d) for each size"""
    parts = x.split(sizes, dim=-1) if len(sizes) > 1 else (x,)
    return [part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts]


def _concat(heads: Tensor) -> Tensor:
    """(sentences, heads, width, d_v) to (sentences, width, heads * d_v)"""
    return heads.transpose(1, 2).flatten(2)
