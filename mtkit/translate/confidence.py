"""Estimate how good a translation is, so that a reviewer can start with the worst."""

import math
from collections.abc import Sequence

from mtkit.backends.base import length_penalty
from mtkit.translate.steps.search import Output


def confidence(outputs: Sequence[Output], alpha: float) -> float:
    """Give the geometric mean of the probabilities of a line's pieces."""
    log_p = sum(x.score * length_penalty(len(x.pieces) + 1, alpha) for x in outputs)
    return round(math.exp(log_p / max(sum(len(x.pieces) + 1 for x in outputs), 1)), 3)
