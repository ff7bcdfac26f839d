"""Estimate the chance that a translation is usable, so that a reviewer can start with the worst.

It is a logistic regression on signals that search gives for free. `benchmarks/memory.py fit`
finds its weights.
"""

import math
from collections.abc import Sequence

from mtkit.backends.base import length_penalty
from mtkit.memory.index import EXACT
from mtkit.memory.tokens import words_of
from mtkit.translate.steps.search import Output

USABLE = 42  # chrF; about a fifth of t5-small's translations fall below
_WEIGHTS = (1.0, 3.96, 0.57, 0.36, -1.43, -1.06)
_MOST = 0.98  # what the model writes ranks below what the memory has


def confidence(outputs: Sequence[Output], alpha: float, match: int, has_warnings: bool) -> float:
    written = [x for x in outputs if x.searcher and not x.is_remembered]
    if not written:
        return 0.0 if has_warnings else (match or EXACT) / EXACT
    values = signals(written, alpha, match, has_warnings)
    logit = sum(weight * value for weight, value in zip(_WEIGHTS, values, strict=True))
    return round(_MOST * (1 + math.tanh(logit / 2)) / 2, 4)


def signals(outputs: Sequence[Output], alpha: float, match: int, has_warnings: bool) -> list[float]:
    """List 1, the log P per piece, the log of the length, the match, any warning, and the share of
    the source's words that were copied."""
    pieces = sum(len(output.pieces) + 1 for output in outputs)
    log_p = sum(x.score * length_penalty(len(x.pieces) + 1, alpha) for x in outputs)
    source = [word for x in outputs for word in words_of(x.sentence.text) if word[1:]]
    target = {word for output in outputs for word in words_of(output.text)}
    copied = sum(word in target for word in source) / max(len(source), 1)
    return [1.0, log_p / pieces, math.log(pieces), match / EXACT, has_warnings, copied]
