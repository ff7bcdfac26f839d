"""Sentence pairs as the model takes them when the target is given."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mtkit.data.tokens import Sentences
from mtkit.model.packing import Packing, to_device
from mtkit.model.transformer import Transformer
from mtkit.text.subwords import BOS, EOS


@dataclass(frozen=True)
class Batch:
    source_tokens: Tensor
    source: Packing
    inputs: Tensor  # the targets, shifted right
    targets: Tensor
    target: Packing

    @classmethod
    def of(cls, source: Sentences, target: Sentences, device: torch.device) -> "Batch":
        inputs = np.roll(target.tokens, 1)
        inputs[inputs == EOS] = BOS
        return cls(
            to_device(source.tokens.astype(np.int64), device),
            Packing.of(source.lengths, device),
            to_device(inputs.astype(np.int64), device),
            to_device(target.tokens.astype(np.int64), device),
            Packing.of(target.lengths, device),
        )

    def through(self, model: Transformer) -> Tensor:
        """The decoder's output, (target tokens, d_model)."""
        return model.decode(self.inputs, self.target, model.encode(self.source_tokens, self.source))
