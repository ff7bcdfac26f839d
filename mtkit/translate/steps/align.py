"""Tell which part of a source each character of its translation comes from, by cross attention."""

from collections.abc import Sequence

import numpy as np

from mtkit.backends.base import Attention

_SELECTIVITY = 3  # the higher, the fewer heads count
_SMOOTHING = 0.1  # keeps a piece that nothing attends to from claiming a word


class Alignment:
    """The links between the pieces of a source and a target, and each piece's offsets."""

    def __init__(
        self, cross: Attention, source: str, source_ends: Sequence[int], target_ends: Sequence[int]
    ) -> None:
        """`cross` has no rows or columns for a prompt."""
        self._weights = piece_weights(cross)
        # A piece that is only a space, or only a character's first byte, counts as what follows.
        starts = [x + source.startswith(" ", x) for x in [0, *source_ends[:-1]]]
        self._starts = np.array(starts)
        self._ends = np.maximum(source_ends, self._starts + 1)
        self._target_lengths = np.diff(target_ends, prepend=0)

    def shares(self, start: int, end: int) -> np.ndarray:
        """For each character of the target, how much of it comes from source[start:end]."""
        overlaps = np.minimum(self._ends, end) - np.maximum(self._starts, start)
        inside = overlaps.clip(min=0) / (self._ends - self._starts)
        return np.repeat(self._weights @ inside, self._target_lengths)


def piece_weights(cross: Attention) -> np.ndarray:
    """Turn the attention of all heads into (target pieces, source pieces), with rows that sum to 1.

    Which heads align words differs from model to model, so each sentence weighs them anew, by how
    well they agree with the upper layers. A head may align the piece that the decoder is about to
    write, or the one that it has just read (Chen et al. 2020), so each counts in both ways.
    """
    writing, reading = cross[..., :-1, :-1], cross[..., 1:, :-1]
    guide = _balanced((writing[len(cross) // 2 :] ** 2).mean(axis=(0, 1)))
    heads = np.concatenate([writing, reading]).reshape(-1, *guide.shape)
    agreement = (heads * guide).sum(axis=(1, 2)) + 1e-9
    return _balanced(np.tensordot((agreement / agreement.max()) ** _SELECTIVITY, heads**2, 1))


def _balanced(weights: np.ndarray) -> np.ndarray:
    """Some pieces, such as a full stop, draw attention from everywhere. Give all a like say."""
    weights = _normalized(weights)
    return _normalized(weights / (weights.sum(axis=0) + _SMOOTHING))


def _normalized(weights: np.ndarray) -> np.ndarray:
    return np.asarray((weights + 1e-9) / (weights + 1e-9).sum(axis=1, keepdims=True))
