"""A checkpoint stores the scores that its own code gave one pair. Other code must give the same."""

from collections.abc import Sequence

import numpy as np

from mtkit.util.errors import MtkitError

_TOLERANCE = 0.002  # in a piece's log P


class ChangedCodeError(MtkitError):
    """This code computes a model differently from the code that trained it."""


def matches_probe(scores: Sequence[float], probe: Sequence[float]) -> bool:
    return len(scores) == len(probe) and np.abs(np.subtract(scores, probe)).mean() <= _TOLERANCE
