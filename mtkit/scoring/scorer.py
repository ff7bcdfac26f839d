"""Score texts against one test set: alone, against each other, or in groups of seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from mtkit.scoring.metrics import Metric, Statistics
from mtkit.scoring.results import GroupScore, Measurement, Score
from mtkit.scoring.significance import p_over_seeds, paired_bootstrap
from mtkit.scoring.texts import Text
from mtkit.util import progress


@dataclass(frozen=True)
class Scorer:
    metrics: Sequence[Metric]
    references: Sequence[Text]
    per_line: bool = False

    def score(self, systems: Sequence[Text]) -> list[Score]:
        """If there are several texts, each is tested against the first."""
        scores = [Score({}, system.name) for system in systems]
        for metric in self.metrics:
            statistics = self._statistics(metric, systems)
            measured = [self._measure(metric, each) for each in statistics]
            for index, test in enumerate(
                paired_bootstrap(metric, statistics) if systems[1:] else ()
            ):
                signature = measured[index].signature.replace("|", f"|{test.settings}|", 1)
                measured[index] = replace(
                    measured[index], spread=test.ci, p=test.p, signature=signature
                )
            for score, measurement in zip(scores, measured, strict=True):
                score.metrics[metric.name] = measurement
        return scores

    def score_groups(self, groups: Mapping[str, Sequence[Text]]) -> list[GroupScore]:
        """Each group has the texts of several seeds, and is tested against the first group."""
        results = [
            GroupScore({}, name, [Score({}, text.name) for text in texts])
            for name, texts in groups.items()
        ]
        for metric in self.metrics:
            statistics = [self._statistics(metric, texts) for texts in groups.values()]
            for result, seeds in zip(results, statistics, strict=True):
                for score, seed in zip(result.files, seeds, strict=True):
                    score.metrics[metric.name] = self._measure(metric, seed)
                values = [score.metrics[metric.name].value for score in result.files]
                result.metrics[metric.name] = Measurement(
                    metric.label,
                    metric.decimals,
                    metric.signature(len(self.references)),
                    value=fmean(values),
                    spread=stdev(values) if len(values) > 1 else None,
                    p=None if result is results[0] else p_over_seeds(metric, statistics[0], seeds),
                )
        return results

    def _statistics(self, metric: Metric, systems: Sequence[Text]) -> list[Statistics]:
        references = [reference.lines for reference in self.references]
        with progress.track("Scoring"):
            return [metric.statistics(system.lines, references) for system in systems]

    def _measure(self, metric: Metric, statistics: Statistics) -> Measurement:
        totals = statistics.sum(axis=0)
        return Measurement(
            metric.label,
            metric.decimals,
            metric.signature(len(self.references)),
            value=metric.score(totals),
            details=metric.details(totals),
            lines=metric.line_scores(statistics) if self.per_line else None,
        )
