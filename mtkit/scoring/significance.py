"""Tests of whether two systems differ by more than chance, from a metric's statistics."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.significance import estimate_ci

from mtkit.scoring.metrics import Metric, Statistics

FEWEST_SEEDS = 2  # one run tells nothing of how runs vary
_SAMPLES = 1000
_JACKKNIFE_BLOCKS = 100


class Bootstrap(NamedTuple):
    ci: float  # half the width of the 95% interval
    p: float | None  # against the first system
    settings: str  # for the signature


def paired_bootstrap(metric: Metric, systems: Sequence[Statistics]) -> list[Bootstrap]:
    """Test each system's output against the first's (Koehn 2004), as `sacrebleu --paired-bs` does.

    It draws other sentences, but not other seeds. So it compares outputs, and not methods.
    """
    seed = os.environ.get("SACREBLEU_SEED", "12345").lower()
    rng = np.random.default_rng(None if seed == "none" else int(seed))
    count = len(systems[0])
    # A sample is how often it draws each line.
    draws = (np.bincount(rng.choice(count, count), minlength=count) for _ in range(_SAMPLES))
    resampled = np.array([[metric.score(draw @ system) for system in systems] for draw in draws]).T
    scores = [metric.score(system.sum(axis=0)) for system in systems]
    results: list[Bootstrap] = []
    for score, samples in zip(scores, resampled, strict=True):
        gaps = np.abs(samples - resampled[0])
        # sacreBLEU has `>` here, and so finds two equal files different, with p = 0.001.
        by_chance = int(np.sum(gaps - gaps.mean() >= abs(score - scores[0])))
        p = (by_chance + 1) / (_SAMPLES + 1) if results else None
        results.append(Bootstrap(float(estimate_ci(samples)[1]), p, f"bs:{_SAMPLES}|seed:{seed}"))
    return results


def p_over_seeds(
    metric: Metric, baseline: Sequence[Statistics], other: Sequence[Statistics]
) -> float | None:
    """Test whether two methods differ, from the outputs of several seeds of each.

    This is Welch's two-sided t-test on the seeds' scores. Its variance has one more term, for the
    luck of the test set, which all the seeds of a method share and so cannot show.
    """
    from scipy.special import stdtr  # slow to import

    groups = baseline, other
    seeds = np.array([len(group) for group in groups])
    if seeds.min() < FEWEST_SEEDS:
        return None
    scores = [[metric.score(run.sum(axis=0)) for run in group] for group in groups]
    gap = abs(np.mean(scores[1]) - np.mean(scores[0]))
    variances = np.array([np.var(each, ddof=1) for each in scores]) / seeds  # of the two means
    variance = variances.sum() + _test_set_variance(metric, groups)
    if not variance:
        return float(gap == 0)
    # With few seeds on one side and many on the other, Welch's degrees of freedom run too high.
    freedom = 2 * (seeds.min() - 1)
    if variances.any():
        freedom = min(freedom, variances.sum() ** 2 / (variances**2 / (seeds - 1)).sum())
    return float(2 * stdtr(freedom, -gap / np.sqrt(variance)))


def _test_set_variance(metric: Metric, groups: Sequence[Sequence[Statistics]]) -> float:
    """Estimate how the gap between two groups' means would vary with other test sentences."""
    if len(groups[0][0]) < 2:
        return 0
    first, second = (np.array([_jackknife(metric, run) for run in group]) for group in groups)
    of_gap = np.square(second.mean(axis=0) - first.mean(axis=0)).sum()
    # The part in which the seeds differ is in the variance of their scores already.
    among_seeds = sum(group.var(axis=0, ddof=1).sum() / len(group) for group in (first, second))
    return max(0, float(of_gap - among_seeds))


def _jackknife(metric: Metric, statistics: Statistics) -> Statistics:
    """Leave out each block of lines in turn, and return how far the score moves.

    The moves are scaled so that their squares sum to the score's variance. Blocks keep neighbouring
    lines together, since those of one document are alike.
    """
    count = min(_JACKKNIFE_BLOCKS, len(statistics))
    blocks = np.add.reduceat(statistics, np.arange(count) * len(statistics) // count)
    scores = np.array([metric.score(rest) for rest in blocks.sum(axis=0) - blocks])
    return np.asarray((scores - scores.mean()) * np.sqrt((count - 1) / count))
