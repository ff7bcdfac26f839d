"""Sentences without padding.

The model keeps a batch as one (tokens, d_model) matrix, so projections, norms and the loss do
no work on padding. Only attention needs a (sentences, width) grid, and a Packing converts. In a
step of search, a sentence's tokens are the newest one of each of its hypotheses.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mtkit.data.tokens import Integers
from mtkit.model.hardware import TENSOR_CORE_WIDTH


@dataclass(frozen=True)
class Packing:
    positions: Tensor  # (tokens,) each token's place in its sentence
    slots: Tensor  # (tokens,) each token's place in the flattened grid
    occupants: Tensor  # (sentences, width) each slot's token; padding repeats one
    mask: Tensor  # (sentences, 1, 1 or width, keys) what self-attention may read

    @classmethod
    def of(cls, lengths: Integers, device: torch.device) -> "Packing":
        """Built on the host: finding the tokens of a mask on a GPU would make the host wait."""
        width = int(lengths.max())
        if device.type == "cuda":
            width += -width % TENSOR_CORE_WIDTH
        mask = np.arange(width) < lengths[:, None]
        slots = np.flatnonzero(mask)
        occupants = mask.cumsum().reshape(mask.shape) - 1
        arrays = (slots % width, slots, occupants, mask[:, None, None, :])
        return cls(*(to_device(array, device) for array in arrays))

    def pad(self, x: Tensor) -> Tensor:
        """(tokens, d) to (sentences, width, d)"""
        return x.index_select(0, self.occupants.flatten()).unflatten(0, self.occupants.shape)

    def pack(self, x: Tensor) -> Tensor:
        """(sentences, width, d) to (tokens, d)"""
        return x.flatten(0, 1).index_select(0, self.slots)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU is queued and the host goes on."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)
