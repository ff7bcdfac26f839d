"""A narrow copy of a model, with random weights, on which a fast path is compared with the code
that it restates. The two differ once that code is edited."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from mtkit.config.architecture import Architecture
from mtkit.model.operators import PLAIN, Operators
from mtkit.model.transformer import Transformer
from mtkit.text.subwords import EOS, PAD, UNK

VOCAB_SIZE = 24  # small enough that search often meets EOS
LONGEST = 140  # pieces; a limit on how far attention looks shows only in a longer sentence


@contextmanager
def seeded() -> Iterator[None]:
    """Draw the same random numbers each time, and leave torch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def miniature(shape: Architecture, head_size: int, ops: Operators = PLAIN) -> Transformer:
    """Build a model with the same layers, heads and variants as `shape`."""
    width = shape.heads * head_size
    sizes = {"d_model": width, "d_ff": 2 * width, "d_k": head_size, "d_v": head_size}
    narrow = shape.model_copy(update=sizes | {"max_positions": LONGEST + 1})
    with seeded(), torch.no_grad():
        model = Transformer(narrow, VOCAB_SIZE, ops)
        for name, parameter in model.named_parameters():
            # A weight that starts at 0 or 1 would hide an edit.
            parameter.add_(torch.randn_like(parameter), alpha=0.5 / width**0.5)
            if name.endswith("w_1.weight"):  # a cap on the activation shows only on large inputs
                parameter[:2] *= 8
    return model


@torch.no_grad()
def with_large_logits(model: Transformer) -> Transformer:
    """A cap on the logits shows only on large ones. Search would never get far with them."""
    output = model.embedding.output_weight()
    output[PAD] *= 16
    output[UNK] = -output[PAD]
    return model


def sentences(*lengths: int) -> list[list[int]]:
    """Draw sentences with these numbers of pieces."""
    random = np.random.default_rng(lengths)
    return [random.integers(EOS + 1, VOCAB_SIZE, length).tolist() for length in lengths]
