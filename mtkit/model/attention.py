"""Multi-head attention (section 3.2).

    Attention(Q, K, V) = softmax(Q K^T / sqrt(d_k)) V
    MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W^O

Projections of the same input are stored as one matrix, to be one product.
"""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from mtkit.model import short_attention
from mtkit.model.config import Architecture
from mtkit.model.packing import Packing


class Remembered(Protocol):
    """Keys and values that were computed earlier: the encoder's, or those of a search's past."""

    def attend(self, projected: Tensor, packing: Packing) -> Tensor:
        """The newest tokens' projections, to (tokens, heads * d_v)."""


class SelfAttention(nn.Module):
    def __init__(self, shape: Architecture, causal: bool) -> None:
        super().__init__()
        self.shape, self.causal = shape, causal
        self.w_qkv = nn.Linear(shape.d_model, 2 * shape.keys_width + shape.values_width)
        self.w_o = nn.Linear(shape.values_width, shape.d_model)

    def forward(self, x: Tensor, packing: Packing, cache: Remembered | None = None) -> Tensor:
        """(tokens, d_model) to the same. With a cache, x is each hypothesis's newest position."""
        qkv = self.w_qkv(x)
        if cache is not None:
            return self.w_o(cache.attend(qkv, packing))
        q, kv = qkv.split([self.shape.keys_width, qkv.shape[1] - self.shape.keys_width], dim=1)
        return self.w_o(Memory(self.shape, kv, packing, self.causal).attend(q, packing))


class CrossAttention(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.w_q = nn.Linear(shape.d_model, shape.keys_width)
        self.w_kv = nn.Linear(shape.d_model, shape.keys_width + shape.values_width)
        self.w_o = nn.Linear(shape.values_width, shape.d_model)

    def remember(self, encoded: Tensor, source: Packing) -> "Memory":
        return Memory(self.shape, self.w_kv(encoded), source)

    def forward(self, x: Tensor, packing: Packing, memory: Remembered) -> Tensor:
        """(tokens, d_model) to the same."""
        return self.w_o(memory.attend(self.w_q(x), packing))


@dataclass(frozen=True)
class Memory:
    shape: Architecture
    kv: Tensor  # (tokens, heads * d_k + heads * d_v): the keys, then the values
    packing: Packing
    causal: bool = False

    def attend(self, projected: Tensor, packing: Packing) -> Tensor:
        if short_attention.suits(self.shape, projected, packing, self.packing):
            return short_attention.attend(
                self.shape, projected, packing, self.kv, self.packing, self.causal
            )
        q, (k, v) = split_heads(packing.pad(projected), self.shape), self.by_head()
        # Padding comes last, so the causal mask hides it too.
        mask = None if self.causal else self.packing.mask
        heads = scaled_dot_product_attention(q, k, v, mask, is_causal=self.causal)
        return packing.pack(concat_heads(heads))

    def by_head(self) -> list[Tensor]:
        """The keys and the values, each (sentences, heads, width, d)."""
        parts = self.packing.pad(self.kv).split([self.shape.keys_width, self.shape.values_width], 2)
        return [split_heads(part, self.shape) for part in parts]


def split_heads(x: Tensor, shape: Architecture) -> Tensor:
    """(sentences, width, heads * d) to (sentences, heads, width, d)"""
    return x.unflatten(-1, (shape.heads, -1)).transpose(1, 2)


def concat_heads(heads: Tensor) -> Tensor:
    """(sentences, heads, width, d_v) to (sentences, width, heads * d_v)"""
    return heads.transpose(1, 2).flatten(2)
