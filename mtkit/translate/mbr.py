"""Minimum Bayes risk: of many samples, prefer the one that agrees most with all, by chrF."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_ORDERS, _BETA = 6, 2  # chrF's defaults


def by_agreement(texts: Sequence[str]) -> list[int]:
    """The texts' numbers, from the highest mean chrF down."""
    order: list[int] = np.argsort(-pairwise_chrf(texts).mean(axis=1), kind="stable").tolist()
    return order


def pairwise_chrf(texts: Sequence[str]) -> NDArray[np.float64]:
    """sacreBLEU's sentence chrF of each text (row) against each (column), from 0 to 1.

    sacreBLEU would count the n-grams anew for each pair.
    """
    letters = ["".join(text.split()) for text in texts]
    precision, orders = np.zeros((2, len(texts), len(texts)))
    for n in range(1, _ORDERS + 1):
        # With repeats numbered, the clipped count of matches is the size of an intersection.
        columns: dict[tuple[str, int], int] = {}
        held = [
            [
                columns.setdefault((gram, repeat), len(columns))
                for gram, count in Counter(s[i : i + n] for i in range(len(s) - n + 1)).items()
                for repeat in range(count)
            ]
            for s in letters
        ]
        has = np.zeros((len(texts), len(columns)), dtype=np.float32)
        for row, own in zip(has, held, strict=True):
            row[own] = 1
        totals = has.sum(axis=1, dtype=np.float64)
        precision += has @ has.T / totals.clip(min=1)[:, None]
        orders += np.outer(totals, totals) > 0
    precision /= orders.clip(min=1)
    recall = precision.T
    weighted = (_BETA**2 * precision + recall).clip(min=1e-16)
    return np.asarray((1 + _BETA**2) * precision * recall / weighted)
