"""The Transformer of Vaswani et al. (2017), top down. Section numbers are the paper's.

A batch has one row for each token and no padding; `Packed` tells where its sentences end.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.architecture import Architecture
from mtkit.model.attention import CrossAttention, KeysValues, KVCache, SelfAttention
from mtkit.model.operators import PLAIN, Operators
from mtkit.model.packing import Packed
from mtkit.text.subwords import EOS

_ACTIVATIONS: dict[str, Any] = {"relu": F.relu_, "gelu": F.gelu, "swish": F.silu}


class Transformer(nn.Module):
    def __init__(
        self, shape: Architecture, vocab_size: int, ops: Operators = PLAIN, brackets: int = 0
    ) -> None:
        """`brackets`: how many of a parser's pieces, from the one after EOS, are brackets."""
        super().__init__()
        self.shape, self._skipped = shape, brackets * shape.skip_brackets
        self.embedding = Embedding(shape, vocab_size, ops)
        self.encoder = nn.ModuleList(EncoderLayer(shape, ops) for _ in range(shape.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(shape, ops) for _ in range(shape.decoder_layers))
        # A post-norm stack already ends in a norm.
        final_norm = ops.LayerNorm if shape.norm == "pre" else nn.Identity
        self.encoder_norm = final_norm(shape.d_model)
        self.decoder_norm = final_norm(shape.d_model)
        self.bias = nn.Parameter(torch.zeros(vocab_size)) if shape.output_bias else None
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def forward(self, source: Packed, target: Packed) -> Tensor:
        """The next token's logits at each position of `target`: (target tokens, vocabulary)."""
        return self.logits(self.decode(target, self.encode(source)))

    def encode(self, source: Packed) -> list[KeysValues]:
        """What each decoder layer attends to."""
        x = self.embedding(source)
        for layer in self.encoder:
            x = layer(x, source)
        x = self.encoder_norm(x)
        decoder: Any = self.decoder
        return [KeysValues(layer.cross_attention.sublayer.w_kv(x), source) for layer in decoder]

    def decode(
        self, target: Packed, memory: Sequence[KeysValues], caches: Sequence[KVCache] | None = None
    ) -> Tensor:
        """(target tokens, d_model). With caches, `target` holds only the newest tokens."""
        if self._skipped and not caches:
            positions = self.positions_of(target.pad(target.tokens))
            target = replace(target, positions=target.pack(positions))
        x = self.embedding(target)
        for index, layer in enumerate(self.decoder):
            x = layer(x, target, memory[index], caches[index] if caches else None)
        return self.decoder_norm(x)

    def logits(self, decoded: Tensor) -> Tensor:
        """Section 3.4: the output projection is the embedding matrix."""
        return F.linear(decoded, self.embedding.weight, self.bias)

    def positions_of(self, outputs: Tensor) -> Tensor:
        """(rows, length) tokens to their positions: 0, 1, 2 and so on. If brackets take none, a
        parser finds the word to copy at its own position, and need not learn to count."""
        return ((outputs <= EOS) | (outputs > EOS + self._skipped)).cumsum(dim=1) - 1

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device


class EncoderLayer(nn.Module):
    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        self.self_attention = Residual(SelfAttention(shape, ops), shape, ops)
        self.feed_forward = Residual(FeedForward(shape, ops), shape, ops)

    def forward(self, x: Tensor, source: Packed) -> Tensor:
        return self.feed_forward(self.self_attention(x, source))


class DecoderLayer(nn.Module):
    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        self.self_attention = Residual(SelfAttention(shape, ops), shape, ops)
        self.cross_attention = Residual(CrossAttention(shape, ops), shape, ops)
        self.feed_forward = Residual(FeedForward(shape, ops), shape, ops)

    def forward(
        self, x: Tensor, target: Packed, memory: KeysValues, cache: KVCache | None
    ) -> Tensor:
        x = self.self_attention(x, target, cache)
        x = self.cross_attention(x, target, memory)
        return self.feed_forward(x)


class Residual(nn.Module):
    """Sections 3.1 and 5.4: LayerNorm(x + Dropout(Sublayer(x))). Pre-norm moves the norm in."""

    def __init__(self, sublayer: nn.Module, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        self.sublayer, self.shape, self.ops = sublayer, shape, ops
        self.norm = ops.LayerNorm(shape.d_model)

    def forward(self, x: Tensor, *context: object) -> Tensor:
        rate = self.shape.dropout * self.training
        if self.shape.norm == "pre":
            return x + self.ops.dropout(self.sublayer(self.norm(x), *context), rate)
        return self.norm(x + self.ops.dropout(self.sublayer(x, *context), rate))


class FeedForward(nn.Module):
    """Section 3.3: FFN(x) = max(0, x W_1 + b_1) W_2 + b_2."""

    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        self.w_1 = ops.Linear(shape.d_model, shape.d_ff)
        self.w_2 = ops.Linear(shape.d_ff, shape.d_model)
        self.activation = _ACTIVATIONS[shape.activation]

    def forward(self, x: Tensor) -> Tensor:
        return self.w_2(self.activation(self.w_1(x)))


class Embedding(nn.Module):
    """Sections 3.4 and 3.5: Dropout(sqrt(d_model) E[token] + PE[position])."""

    def __init__(self, shape: Architecture, vocab_size: int, ops: Operators) -> None:
        super().__init__()
        self.shape, self.ops, self.scale = shape, ops, math.sqrt(shape.d_model)
        self.weight = nn.Parameter(torch.randn(vocab_size, shape.d_model) / self.scale)
        table = sinusoids(shape.max_positions, shape.d_model)
        self.positions: Tensor
        match shape.positions:
            case "sinusoidal":
                self.register_buffer("positions", table, persistent=False)
            case "learned":
                self.positions = nn.Parameter(torch.randn_like(table) * table.std())

    def forward(self, sequence: Packed) -> Tensor:
        x = self.scale * F.embedding(sequence.tokens, self.weight)
        x = x + F.embedding(sequence.positions, self.positions)
        return self.ops.dropout(x, self.shape.dropout * self.training)


def sinusoids(length: int, d_model: int) -> Tensor:
    """PE[pos, 2i] = sin(pos / 10000^(2i / d_model)), and PE[pos, 2i + 1] is the cosine."""
    position = torch.arange(length, dtype=torch.float64)[:, None]
    angles = position / 10000 ** (torch.arange(0, d_model, 2, dtype=torch.float64) / d_model)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :d_model].float()
