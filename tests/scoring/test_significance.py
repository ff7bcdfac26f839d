import numpy as np
import pytest
from scipy.stats import ttest_ind

from mtkit.scoring.metrics import Metric
from mtkit.scoring.significance import p_over_seeds, paired_bootstrap


class Mean(Metric):
    statistics = signature = None

    def score(self, totals):
        return totals[0] / totals[1]


def as_statistics(runs):
    return [np.column_stack([lines, np.ones(len(lines))]) for lines in runs]


def method(rng, seeds, gain=0.0, habits=1.0, seed_deviation=0.3, lines=25):
    """Each line's score has a part that all seeds share, the seed's own part, and noise."""
    shared = rng.normal(gain, habits, lines)
    runs = shared + rng.normal(0, seed_deviation, (seeds, 1)) + rng.normal(0, 1, (seeds, lines))
    return as_statistics(runs)


def share_significant(seeds, gain, trials=1000, **spreads):
    rng = np.random.default_rng(0)
    pairs = (
        (method(rng, seeds, **spreads), method(rng, seeds, gain, **spreads)) for _ in range(trials)
    )
    return np.mean([p_over_seeds(Mean(), *pair) < 0.05 for pair in pairs])


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(
    "spreads", [{"habits": 0, "seed_deviation": 1}, {"habits": 2, "seed_deviation": 0}], ids=str
)
def test_the_test_over_seeds_holds_its_level(seeds, spreads):
    assert share_significant(seeds, 0, **spreads) <= 0.065


def test_it_finds_a_true_gain():
    assert share_significant(3, 2, trials=200) > 0.8


def test_where_only_the_seeds_vary_it_is_welchs_test():
    baseline, other = [30.1, 30.9, 30.4], [31.0, 32.5, 31.4]
    groups = (as_statistics(np.outer(scores, np.ones(10))) for scores in (baseline, other))
    expected = ttest_ind(baseline, other, equal_var=False).pvalue
    assert p_over_seeds(Mean(), *groups) == pytest.approx(expected)


def test_one_seed_gives_no_p_value():
    rng = np.random.default_rng(0)
    assert p_over_seeds(Mean(), method(rng, 1), method(rng, 5, gain=9)) is None


def test_equal_outputs_do_not_differ():
    (run,) = method(np.random.default_rng(0), 1)
    assert paired_bootstrap(Mean(), [run, run])[1].p == 1
    assert p_over_seeds(Mean(), [run, run], [run, run]) == 1
