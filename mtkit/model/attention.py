"""Multi-head attention (section 3.2).

    Attention(Q, K, V) = softmax(Q K^T / sqrt(d_k)) V
    MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W^O

Projections of the same input are stored as one matrix, to be one product.
"""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from mtkit.model.config import Architecture
from mtkit.model.packing import Packing


class Remembered(Protocol):
    """Keys and values that were computed earlier: the encoder's, or those of a search's past."""

    def attend(self, projected: Tensor, packing: Packing) -> Tensor:
        """The newest tokens' projections, to (tokens, heads * d_v)."""


class SelfAttention(nn.Module):
    def __init__(self, shape: Architecture, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = shape.heads, causal
        self.sizes = [shape.heads * d for d in (shape.key_size, shape.key_size, shape.value_size)]
        self.w_qkv = nn.Linear(shape.d_model, sum(self.sizes))
        self.w_o = nn.Linear(self.sizes[-1], shape.d_model)

    def forward(self, x: Tensor, packing: Packing, cache: Remembered | None = None) -> Tensor:
        """(tokens, d_model) to the same. With a cache, x is each hypothesis's newest position."""
        qkv = self.w_qkv(x)
        if cache is not None:
            return self.w_o(cache.attend(qkv, packing))
        q, k, v = split_heads(packing.pad(qkv), self.sizes, self.heads)
        # Padding comes last, so the causal mask hides it too.
        mask = None if self.causal else packing.mask
        heads = scaled_dot_product_attention(q, k, v, mask, is_causal=self.causal)
        return self.w_o(packing.pack(concat_heads(heads)))


class CrossAttention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.sizes = [shape.heads * d for d in (shape.key_size, shape.value_size)]
        self.w_q = nn.Linear(shape.d_model, self.sizes[0])
        self.w_kv = nn.Linear(shape.d_model, sum(self.sizes))
        self.w_o = nn.Linear(self.sizes[-1], shape.d_model)

    def remember(self, encoded: Tensor, source: Packing) -> "Memory":
        k, v = split_heads(source.pad(self.w_kv(encoded)), self.sizes, self.heads)
        return Memory(k, v, source.mask)

    def forward(self, x: Tensor, packing: Packing, memory: Remembered) -> Tensor:
        """(tokens, d_model) to the same."""
        return self.w_o(memory.attend(self.w_q(x), packing))


@dataclass(frozen=True)
class Memory:
    """The encoder's output, as one decoder layer reads it."""

    keys: Tensor  # (sentences, heads, width, d_k)
    values: Tensor  # (sentences, heads, width, d_v)
    mask: Tensor  # (sentences, 1, 1, width)

    def attend(self, projected: Tensor, packing: Packing) -> Tensor:
        (q,) = split_heads(packing.pad(projected), [projected.shape[1]], self.keys.shape[1])
        heads = scaled_dot_product_attention(q, self.keys, self.values, self.mask)
        return packing.pack(concat_heads(heads))

    def select(self, sentences: Tensor) -> "Memory":
        return Memory(self.keys[sentences], self.values[sentences], self.mask[sentences])


def split_heads(x: Tensor, sizes: list[int], heads: int) -> list[Tensor]:
    """(sentences, width, sum of sizes) to one (sentences, heads, width, d) for each size"""
    parts = x.split(sizes, dim=-1) if len(sizes) > 1 else (x,)
    return [part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts]


def concat_heads(heads: Tensor) -> Tensor:
    """(sentences, heads, width, d_v) to (sentences, width, heads * d_v)"""
    return heads.transpose(1, 2).flatten(2)
