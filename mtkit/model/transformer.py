"""The Transformer of Vaswani et al. (2017), top down. Section numbers are the paper's.

A batch has one row for each token and no padding; `Packed` tells where its sentences end.
`variants` gives the paper's own parts, unless a recipe asks for a later model's.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.architecture import Architecture
from mtkit.model import variants
from mtkit.model.attention import CrossAttention, KeysValues, KVCache
from mtkit.model.operators import PLAIN, Operators
from mtkit.model.packing import Packed


class Transformer(nn.Module):
    def __init__(self, shape: Architecture, vocab_size: int, ops: Operators = PLAIN) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = variants.embedding(shape, vocab_size, ops)
        self.encoder = nn.ModuleList(EncoderLayer(shape, ops) for _ in range(shape.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(shape, ops) for _ in range(shape.decoder_layers))
        # A post-norm stack already ends in a norm.
        self.encoder_norm = variants.norm(shape) if shape.norm == "pre" else nn.Identity()
        self.decoder_norm = variants.norm(shape) if shape.norm == "pre" else nn.Identity()
        self.encoder_positions = variants.positions(shape, in_decoder=False)
        self.decoder_positions = variants.positions(shape, in_decoder=True)
        self.bias = nn.Parameter(torch.zeros(vocab_size)) if shape.output_bias else None
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                if shape.biases:
                    nn.init.zeros_(module.bias)

    def forward(self, source: Packed, target: Packed) -> Tensor:
        """Return the next token's logits at each position: (target tokens, vocabulary)."""
        return self.logits(self.decode(target, self.encode(source)))

    def encode(self, source: Packed) -> list[KeysValues]:
        """Return the keys and values that each decoder layer attends to."""
        x, positioned = self.embedding(source, False), self.encoder_positions(source)
        for layer in self.encoder:
            x = layer(x, positioned)
        x = self.encoder_norm(x)
        decoder: Any = self.decoder
        return [KeysValues(layer.cross_attention.sublayer.w_kv(x), source) for layer in decoder]

    def decode(
        self, target: Packed, memory: Sequence[KeysValues], caches: Sequence[KVCache] | None = None
    ) -> Tensor:
        """Return (target tokens, d_model). With caches, `target` holds only the newest tokens."""
        target = self.decoder_positions(target)
        x = self.embedding(target, True)
        for index, layer in enumerate(self.decoder):
            x = layer(x, target, memory[index], caches[index] if caches else None)
        return self.decoder_norm(x) * self.shape.output_scale

    def logits(self, decoded: Tensor) -> Tensor:
        """Section 3.4: the output projection is the embedding matrix."""
        return F.linear(decoded, self.embedding.output_weight(), self.bias)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class EncoderLayer(nn.Module):
    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        residual = ops.Residual or Residual
        self.self_attention = residual(variants.self_attention(shape, ops), shape, ops)
        self.feed_forward = residual(FeedForward(shape, ops), shape, ops)

    def forward(self, x: Tensor, source: Packed) -> Tensor:
        return self.feed_forward(self.self_attention(x, source))


class DecoderLayer(nn.Module):
    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        residual = ops.Residual or Residual
        self.self_attention = residual(variants.self_attention(shape, ops), shape, ops)
        self.cross_attention = residual(CrossAttention(shape, ops), shape, ops)
        self.feed_forward = residual(FeedForward(shape, ops), shape, ops)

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
        self.norm = variants.norm(shape)

    def forward(self, x: Tensor, *context: object) -> Tensor:
        rate = self.shape.dropout * self.training
        if self.shape.norm == "pre":
            return self.ops.add_dropout(x, self.sublayer(self.norm(x), *context), rate)
        return self.norm(self.ops.add_dropout(x, self.sublayer(x, *context), rate))


class FeedForward(nn.Module):
    """Section 3.3: FFN(x) = max(0, x W_1 + b_1) W_2 + b_2."""

    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__()
        self.shape, self.ops = shape, ops
        self.w_1 = ops.Linear(shape.d_model, shape.d_ff * (1 + shape.gated), shape.biases)
        self.w_2 = ops.Linear(shape.d_ff, shape.d_model, shape.biases)

    def forward(self, x: Tensor) -> Tensor:
        return self.w_2(self.ops.activate(self.w_1(x), self.shape))
