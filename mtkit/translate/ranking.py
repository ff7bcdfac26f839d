"""Make a line's n-best list from the translations of each of its sentences."""

import heapq
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from mtkit.config.options import Options


class _Scored(Protocol):
    @property
    def score(self) -> float: ...


Choice = TypeVar("Choice", bound=_Scored)


def ranked(
    choices: Sequence[list[Choice]], options: Options, text_of: Callable[[Choice], str]
) -> list[list[Choice]]:
    """Give the `nbest` ways to take one choice for each sentence, the best way first."""
    if options.mbr:
        choices = [_by_agreement(samples, list(map(text_of, samples))) for samples in choices]
    # Samples stay samples: the first of each sentence, then the second. A copy is repeated.
    if options.samples or all(len(each) == 1 for each in choices):
        return [[each[rank % len(each)] for each in choices] for rank in range(options.nbest)]
    return _best_combinations(choices, options.nbest)


def _by_agreement(samples: Sequence[Choice], texts: Sequence[str]) -> list[Choice]:
    """Minimum Bayes risk: the sample with the highest mean chrF against all comes first."""
    from mtkit.scoring.metrics import ChrF  # sacreBLEU is slow to import

    gains = ChrF().pairwise(texts).mean(axis=1)
    return [samples[index] for index in np.argsort(-gains, kind="stable")]


def _best_combinations(choices: Sequence[list[Choice]], count: int) -> list[list[Choice]]:
    """Find the `count` ways whose scores have the highest sum."""
    scores = [0.0]
    history = []  # for each sentence and way: its score, the way that it extends, and its choice
    for each in choices:
        ways = ((score + x.score, way, x) for way, score in enumerate(scores) for x in each)
        history.append(heapq.nlargest(count, ways, key=lambda way: way[0]))
        scores = [score for score, *_ in history[-1]]
    combinations = []
    for way in range(len(scores)):
        backwards = []
        for step in reversed(history):
            _, way, choice = step[way]
            backwards.append(choice)
        combinations.append(backwards[::-1])
    return combinations
