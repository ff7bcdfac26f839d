"""sacreBLEU's scores and its paired bootstrap, from a few counts for each sentence.

sacreBLEU's own calls hold the n-grams of all references and all 1,000 samples at once, which takes
up to 100 KB a line. These give the same figures to the last bit, as a test checks.
"""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.base import Metric
from sacrebleu.significance import Result, estimate_ci

Lines = Sequence[str]

_BLOCK_LINES = 100
_SAMPLES = 1000


def corpus_score(metric: Metric, hypotheses: Lines, references: Sequence[Lines]) -> float:
    return _score(metric, _statistics(metric, hypotheses, references))


def paired_bootstrap(
    metric: Metric, systems: Sequence[Lines], references: Sequence[Lines]
) -> tuple[list[Result], str]:
    """Each system's score, interval and p-value against the first (Koehn 2004); the signature."""
    counts = [_statistics(metric, hypotheses, references) for hypotheses in systems]
    scores = [_score(metric, each) for each in counts]

    seed = os.environ.get("SACREBLEU_SEED", "12345").lower()
    rng = np.random.default_rng(None if seed == "none" else int(seed))
    rounded = [each.astype(np.float32) for each in counts]  # as sacreBLEU sums them
    sampled: list[list[float]] = [[] for _ in systems]
    for _ in range(_SAMPLES):
        chosen = rng.choice(len(references[0]), len(references[0]))
        for own, each in zip(sampled, rounded, strict=True):
            own.append(metric._compute_score_from_stats(each[chosen].sum(0)).score)

    results: list[Result] = []
    for score, own in zip(scores, sampled, strict=True):
        gaps = np.abs(np.array(own) - np.array(sampled[0]))
        by_chance = int(np.sum(gaps - gaps.mean() > abs(score - scores[0])))
        p_value = (by_chance + 1) / (_SAMPLES + 1) if results else None
        results.append(Result(score, p_value, ci=float(estimate_ci(np.array(own))[1])))
    signature = metric.get_signature()
    signature.update("seed", seed)
    signature.update("bs", _SAMPLES)
    return results, signature.format()


def _statistics(
    metric: Metric, hypotheses: Lines, references: Sequence[Lines]
) -> NDArray[np.int32]:
    """A row of counts for each sentence."""
    blocks = []
    for start in range(0, len(hypotheses), _BLOCK_LINES):
        own, *theirs = (lines[start : start + _BLOCK_LINES] for lines in (hypotheses, *references))
        blocks.append(np.array(metric._extract_corpus_statistics(own, theirs), np.int32))
    return np.concatenate(blocks)


def _score(metric: Metric, counts: NDArray[np.int32]) -> float:
    return float(metric._compute_score_from_stats(counts.sum(0, np.int64).tolist()).score)


def group_p_values(
    metric: Metric, groups: Sequence[Sequence[Lines]], references: Sequence[Lines]
) -> list[float | None]:
    """Of each group's mean score against the first's. Each sample draws both sentences and seeds
    anew, so a gap that another seed could close is not significant (Sellam et al. 2022)."""
    counts = [
        [_statistics(metric, hypotheses, references) for hypotheses in group] for group in groups
    ]
    means = [np.mean([_score(metric, each) for each in group]) for group in counts]
    rng, sampled = np.random.default_rng(12345), np.empty((len(groups), _SAMPLES))
    for sample in range(_SAMPLES):
        chosen = rng.choice(len(references[0]), len(references[0]))
        for index, group in enumerate(counts):
            seeds = rng.choice(len(group), len(group))
            sampled[index, sample] = np.mean(
                [_score(metric, group[seed][chosen]) for seed in seeds]
            )
    gaps = sampled - sampled[0]
    by_chance = (
        np.abs(gaps - gaps.mean(axis=1, keepdims=True))
        >= np.abs(np.subtract(means, means[0]))[:, None]
    )
    return [None, *((by_chance.sum(axis=1)[1:] + 1) / (_SAMPLES + 1)).tolist()]
