"""Each kind of position as a table of numbers. Both backends read these."""

import numpy as np
from numpy.typing import NDArray

from mtkit.config.architecture import Architecture

Table = NDArray[np.float32]


def sinusoids(length: int, d_model: int) -> Table:
    """Section 3.5: PE[pos, 2i] = sin(pos / 10000^(2i / d_model)); PE[pos, 2i + 1] is the cosine."""
    angles = np.arange(length)[:, None] / 10000 ** (np.arange(0, d_model, 2) / d_model)
    table = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(length, -1)
    return table[:, :d_model].astype(np.float32)


def fixed_positions(shape: Architecture) -> Table:
    """Return the table that is added to the embeddings, where that is not learned."""
    if shape.positions == "sinusoidal":
        return sinusoids(shape.max_positions, shape.d_model)
    table, half = np.zeros((shape.max_positions, shape.d_model), np.float32), shape.d_model // 2
    if shape.positions == "fairseq":  # sines before cosines, from position 2, to the last frequency
        angles = (2 + np.arange(len(table)))[:, None] / 10000 ** np.linspace(0, 1, half)
        table[:, : 2 * half] = np.hstack([np.sin(angles), np.cos(angles)])
    return table


def relative_buckets(shape: Architecture, causal: bool) -> NDArray[np.int64]:
    """Return T5's bucket for each offset of key from query, from 1 - max_positions upwards.

    Near distances have a bucket each, and far ones share buckets on a logarithmic scale.
    """
    offsets = np.arange(1 - shape.max_positions, shape.max_positions)
    count = shape.relative_buckets // (1 if causal else 2)
    distances, near = np.maximum(-offsets, 0) if causal else np.abs(offsets), count // 2
    ratios = np.maximum(distances, near).astype(np.float32) / near
    steps = np.log(ratios) / np.float32(np.log(shape.relative_distance / near)) * (count - near)
    buckets = np.where(distances < near, distances, np.minimum(near + steps.astype(int), count - 1))
    return np.asarray(buckets + count * ((offsets > 0) & (not causal)))
