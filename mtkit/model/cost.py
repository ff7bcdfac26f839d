"""Count a model's parameters and the FLOPs of training it."""

import numpy as np
from torch import nn

from mtkit.config.architecture import Architecture
from mtkit.store.tokens import Integers

FLOPS_METHOD = "matrix products only: 2 per multiply-add, times 3 for the backward pass, no padding"


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def training_flops(
    shape: Architecture, vocab_size: int, source_lengths: Integers, target_lengths: Integers
) -> float:
    s, t = source_lengths.astype(np.float64), target_lengths.astype(np.float64)
    width = shape.heads * (shape.key_size + shape.value_size)
    # Multiply-adds per token: W^Q with W^O, or W^K with W^V; the feed-forward layer.
    projections, feed_forward = (
        shape.d_model * width,
        (2 + shape.gated) * shape.d_model * shape.d_ff,
    )
    encoder_layer = s * (2 * projections + feed_forward) + s * s * width
    decoder_layer = t * (3 * projections + feed_forward) + s * projections + t * (t + s) * width
    forward = (
        shape.encoder_layers * encoder_layer
        + shape.decoder_layers * decoder_layer
        + t * shape.d_model * vocab_size
    )
    return 6 * float(forward.sum())
