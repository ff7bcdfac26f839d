"""Sections 3.4 and 3.5: tokens to vectors, and vectors to logits."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.architecture import Architecture
from mtkit.config.positions import fixed_positions, sinusoids
from mtkit.model.operators import Operators
from mtkit.model.packing import Packed


class Embedding(nn.Module):
    """Dropout(sqrt(d_model) E[token] + PE[position]). Source, target and output share E."""

    positions: Tensor

    def __init__(self, shape: Architecture, vocab_size: int, ops: Operators) -> None:
        super().__init__()
        self.shape, self.ops = shape, ops
        self.weight = nn.Parameter(torch.randn(vocab_size, shape.d_model) / shape.embedding_scale)
        if shape.positions == "learned":
            spread = float(sinusoids(shape.max_positions, shape.d_model).std())
            self.positions = nn.Parameter(spread * torch.randn(shape.max_positions, shape.d_model))
        else:
            table = torch.tensor(fixed_positions(shape))
            self.register_buffer("positions", table, persistent=False)

    def forward(self, sequence: Packed, in_decoder: bool) -> Tensor:
        x = self.shape.embedding_scale * F.embedding(sequence.tokens, self.weight)
        x = x + F.embedding(sequence.positions, self.positions)
        return self.ops.dropout(x, self.shape.dropout * self.training)

    def output_weight(self) -> Tensor:
        return self.weight
