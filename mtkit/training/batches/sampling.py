"""A sampled softmax, after Jean et al. (2015): an update's softmax has only some of the pieces.

They are its own labels, and a random draw of the others. Each drawn piece stands for several, so
the softmax's denominator is right on average.
"""

import numpy as np
import torch

from mtkit.model.packing import Candidates, to_device
from mtkit.store.tokens import Integers

_COUNTED_TOKENS = 2_000_000


class Sampler:
    def __init__(self, targets: Integers, vocab_size: int, count: int) -> None:
        tokens = targets[:: len(targets) // _COUNTED_TOKENS + 1]
        # Frequent pieces are the likeliest rivals, but one that is never a label must sink too.
        self._shares = (np.bincount(tokens, minlength=vocab_size) + 1.0) ** 0.75
        self._count = count

    def __call__(
        self, labels: Integers, random: np.random.RandomState, device: torch.device
    ) -> Candidates:
        chances = self._shares.copy()
        chances[labels] = 0
        chances = np.minimum(chances * self._count / max(chances.sum(), 1), 1)
        chances[labels] = 1
        pieces = np.flatnonzero(random.random_sample(len(chances)) < chances)
        bias = -np.log(chances[pieces], dtype=np.float32)
        return Candidates(to_device(pieces, device), to_device(bias, device))
