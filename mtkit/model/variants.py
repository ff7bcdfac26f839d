"""What later models changed. With the paper's settings, each function gives the paper's part."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.architecture import Architecture
from mtkit.config.positions import relative_buckets, sinusoids
from mtkit.model.attention import SelfAttention
from mtkit.model.embedding import Embedding
from mtkit.model.operators import Operators
from mtkit.model.packing import Packed
from mtkit.text.subwords import BOS, EOS


def norm(shape: Architecture) -> nn.Module:
    """RMS norm (Zhang and Sennrich 2019) has no mean and no bias."""
    kind = nn.RMSNorm if shape.norm_type == "rms" else nn.LayerNorm
    return kind(shape.d_model, shape.norm_epsilon)


def self_attention(shape: Architecture, ops: Operators) -> SelfAttention:
    return (RotaryAttention if shape.positions == "rotary" else SelfAttention)(shape, ops)


def embedding(shape: Architecture, vocab_size: int, ops: Operators) -> Embedding:
    is_papers = shape.tied_output and shape.shared_positions and shape.scale_embedding
    is_papers &= shape.start_token == "bos" and not shape.embedding_norm
    return (Embedding if is_papers else ImportedEmbedding)(shape, vocab_size, ops)


def positions(shape: Architecture, in_decoder: bool) -> nn.Module:
    """The module takes a stack's `Packed` input, and may give it an attention bias."""
    return RelativeBias(shape, in_decoder) if shape.positions == "relative" else nn.Identity()


class RotaryAttention(SelfAttention):
    """Su et al. 2021: rotate each pair of a query's or key's numbers by its position's angle."""

    rope_table: Tensor

    def __init__(self, shape: Architecture, ops: Operators) -> None:
        super().__init__(shape, ops)
        table = torch.tensor(sinusoids(shape.max_positions, shape.key_size))
        self.register_buffer("rope_table", table, persistent=False)

    def project(self, x: Tensor, sequence: Packed) -> Tensor:
        qk, v = self.w_qkv(x).tensor_split([2 * self.shape.keys_width], dim=1)
        a, b = qk.unflatten(1, (2 * self.shape.heads, -1, 2)).unbind(-1)
        sin, cos = self.rope_table[sequence.positions].unflatten(1, (1, -1, 2)).unbind(-1)
        rotated = torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1)
        return torch.cat([rotated.flatten(1).to(v.dtype), v], dim=1)


class RelativeBias(nn.Module):
    """Raffel et al. 2020: each head adds a learned score for the distance from query to key."""

    buckets: Tensor

    def __init__(self, shape: Architecture, causal: bool) -> None:
        super().__init__()
        # Each head starts out preferring near keys, half as much as the head before (Press et al.
        # 2022).
        distances = torch.arange(shape.relative_buckets) % (shape.relative_buckets // (2 - causal))
        self.weight = nn.Parameter(-distances[:, None] * 0.5 ** torch.arange(shape.heads))
        buckets = torch.tensor(relative_buckets(shape, causal))
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self, sequence: Packed) -> Packed:
        if sequence.key_positions is None:  # whole sentences, which all have the same distances
            queries = keys = torch.arange(sequence.pad_index.shape[1]).to(self.buckets)[None]
        else:
            queries, keys = sequence.positions[sequence.pad_index], sequence.key_positions
        offsets = keys[:, None, :] - queries[:, :, None]
        middle = len(self.buckets) // 2
        buckets = self.buckets[middle + offsets.clamp(-middle, middle)]
        # A GPU's fused attention refuses a bias whose last dimension has a stride.
        bias = F.embedding(buckets, self.weight).permute(0, 3, 1, 2).contiguous()
        mask = bias.where(offsets[:, None] <= 0 if sequence.causal else sequence.mask, -torch.inf)
        return replace(sequence, mask=mask, causal=False, bias=mask if sequence.causal else bias)


class ImportedEmbedding(Embedding):
    """T5, M2M-100 and mBART may have a separate output matrix, decoder positions or norms."""

    def __init__(self, shape: Architecture, vocab_size: int, ops: Operators) -> None:
        super().__init__(shape, vocab_size, ops)
        self.output = self.decoder_positions = None
        if not shape.tied_output:
            self.output = nn.Parameter(torch.randn_like(self.weight) / shape.d_model**0.5)
        if shape.positions == "learned" and not shape.shared_positions:
            self.decoder_positions = nn.Parameter(self.positions.detach().clone())
        self.norms = nn.ModuleList(norm(shape) for _ in range(2 * shape.embedding_norm))

    def forward(self, sequence: Packed, in_decoder: bool) -> Tensor:
        tokens, table = sequence.tokens, self.positions
        if in_decoder and self.shape.start_token == "eos":
            tokens = tokens.masked_fill(tokens == BOS, EOS)
        if in_decoder and self.decoder_positions is not None:
            table = self.decoder_positions
        x = self.shape.embedding_scale * F.embedding(tokens, self.weight)
        x = x + F.embedding(sequence.positions, table)
        x = self.norms[in_decoder](x) if self.norms else x
        return self.ops.dropout(x, self.shape.dropout * self.training)

    def output_weight(self) -> Tensor:
        return self.weight if self.output is None else self.output
