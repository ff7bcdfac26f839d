"""Batches without padding.

A hidden state is one (tokens, d_model) matrix, so projections, norms and the loss do no work on
padding. Only attention needs a (sentences, width) grid, and `Packed` converts to it and back.
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from mtkit.model.hardware import TENSOR_CORE_WIDTH
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import BOS, EOS


@dataclass(frozen=True)
class Packed:
    """Sentences end to end. In search, a sentence's tokens are its hypotheses' newest ones."""

    tokens: Tensor  # (tokens,)
    positions: Tensor  # (tokens,) each token's index in its sentence
    slots: Tensor  # (tokens,) each token's index in the flattened grid
    pad_index: Tensor  # (sentences, width) each slot's token; padding repeats one
    mask: Tensor  # (sentences, 1, 1 or width, keys) what attention may read, or a bias
    causal: bool = False  # then the mask is not needed: padding comes last, so it is hidden too
    _: KW_ONLY
    bias: Tensor | None = None  # (1, heads, width, width) that bias, before padding is hidden
    # Only in search:
    prefixes: Tensor | None = None  # (tokens, length) each hypothesis so far
    key_positions: Tensor | None = None  # (1, keys) the step that wrote each entry of the cache

    @classmethod
    def of(cls, sentences: Sentences, device: torch.device, causal: bool = False) -> "Packed":
        """Build it on the host, since finding a mask's tokens on a GPU needs a host sync."""
        width = int(sentences.lengths.max())
        if device.type == "cuda":
            width += -width % TENSOR_CORE_WIDTH
        mask = np.arange(width) < sentences.lengths[:, None]
        slots, pad_index = np.flatnonzero(mask), mask.cumsum().reshape(mask.shape) - 1
        move = partial(to_device, device=device)
        tokens, positions = move(sentences.tokens.astype(np.int64)), move(slots % width)
        grid = move(slots), move(pad_index), move(mask[:, None, None])
        return cls(tokens, positions, *grid, causal)

    @cached_property
    def lengths(self) -> list[int]:
        """The sentences' lengths. They must be whole, and on a CPU."""
        return list(np.bincount(self.slots.numpy() // self.pad_index.shape[1]).tolist())

    def pad(self, x: Tensor) -> Tensor:
        """Spread (tokens, d) on a grid, (sentences, width, d). A KV cache is one already."""
        if x.ndim == 3:
            return x
        return x.index_select(0, self.pad_index.flatten()).unflatten(0, self.pad_index.shape)

    def pack(self, x: Tensor) -> Tensor:
        """Take the tokens, (tokens, d), out of a grid, (sentences, width, d)."""
        return x.flatten(0, 1).index_select(0, self.slots)


@dataclass(frozen=True)
class Candidates:
    """The pieces of a sampled softmax."""

    pieces: Tensor  # ascending, with every label
    bias: Tensor  # for each, the logarithm of the number of pieces that it stands for

    def index(self, labels: Tensor) -> Tensor:
        return torch.searchsorted(self.pieces, labels)


@dataclass(frozen=True)
class Batch:
    """Sentence pairs, for teacher forcing."""

    source: Packed
    target: Packed  # shifted right
    labels: Tensor  # (target tokens,)
    candidates: Candidates | None = None  # by default all pieces

    @classmethod
    def of(cls, source: Sentences, target: Sentences, device: torch.device) -> "Batch":
        shifted = np.roll(target.tokens, 1)
        shifted[shifted == EOS] = BOS
        return cls(
            Packed.of(source, device),
            Packed.of(Sentences(shifted, target.lengths), device, causal=True),
            to_device(target.tokens.astype(np.int64), device),
        )


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy through pinned memory, so that the host need not wait for a GPU."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)
