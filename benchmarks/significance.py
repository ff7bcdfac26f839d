"""How often the test over seeds finds a difference that is not there, and one that is.

    python benchmarks/significance.py [--data ../shared/data] [--comparisons 1000]

A simulated run takes each of its lines from one of WMT22's three En-De systems, and is scored with
BLEU against reference A. Each comparison draws its own test set of 1,000 lines. Three things vary,
as they do in training: a method has its habits, which all its seeds share; a seed departs from
them in half of the lines; and a seed is better or worse as a whole.
"""

import argparse
from pathlib import Path

import numpy as np

from mtkit.scoring.metrics import Bleu, Statistics
from mtkit.scoring.significance import p_over_seeds
from mtkit.text.lines import read_lines

SYSTEMS = ("OpenNMT", "PROMT", "Online-B")
TEST_LINES = 1000
SEEDS = ((2, 2), (3, 3), (5, 5), (2, 5))
SEED_DEVIATIONS = (0.0, 0.3, 1.0)  # in BLEU
LINE_DEVIATION = 0.25  # what the choice of lines adds to that, roughly


class Simulation:
    def __init__(self, folder: Path) -> None:
        self.bleu, self.rng = Bleu("de"), np.random.default_rng(1)
        reference = list(read_lines(folder / "en-de.ref.A.de"))
        outputs = (list(read_lines(folder / f"en-de.hyp.{name}.de")) for name in SYSTEMS)
        self.statistics = np.array([self.bleu.statistics(x, [reference]) for x in outputs])
        self.best = np.argmax([self.bleu.line_scores(x) for x in self.statistics], axis=0)
        # A run is better as it takes more lines from the system that is best for each.
        best = self.statistics[self.best, np.arange(len(reference))].sum(axis=0)
        usual = self.statistics.mean(axis=0).sum(axis=0)
        self.bleu_per_share = self.bleu.score(best) - self.bleu.score(usual)

    def method(
        self, lines: np.ndarray, seeds: int, gain: float, deviation: float
    ) -> list[Statistics]:
        draw, count = self.rng, len(lines)
        habits, runs = draw.integers(len(SYSTEMS), size=count), []
        for quality in draw.normal(gain, deviation, seeds):
            choice = np.where(draw.random(count) < 0.5, habits, draw.choice(len(SYSTEMS), count))
            takes_best = draw.random(count) < 0.4 + quality / self.bleu_per_share
            runs.append(self.statistics[np.where(takes_best, self.best[lines], choice), lines])
        return runs

    def is_significant(self, seeds: tuple[int, int], gain: float, deviation: float) -> bool:
        lines = self.rng.integers(len(self.best), size=TEST_LINES)
        baseline = self.method(lines, seeds[0], 0, deviation)
        other = self.method(lines, seeds[1], gain, deviation)
        p = p_over_seeds(self.bleu, baseline, other)
        return p is not None and p < 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--comparisons", type=int, default=1000)
    args = parser.parse_args()
    simulation = Simulation(args.data / "wmt22")

    def share(seeds: tuple[int, int], gain: float, deviation: float) -> str:
        trials = range(args.comparisons)
        return f"{np.mean([simulation.is_significant(seeds, gain, deviation) for _ in trials]):.1%}"

    print("Comparisons with p < 0.05: with no true difference / with a true gain of 1 BLEU")
    print("| Seeds |", *(f"Deviation {np.hypot(x, LINE_DEVIATION):.2f} |" for x in SEED_DEVIATIONS))
    print("| --- " * (1 + len(SEED_DEVIATIONS)) + "|")
    for seeds in SEEDS:
        cells = (f"{share(seeds, 0, x)} / {share(seeds, 1, x)} |" for x in SEED_DEVIATIONS)
        print(f"| {seeds[0]} against {seeds[1]} |", *cells, flush=True)


if __name__ == "__main__":
    main()
