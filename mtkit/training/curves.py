"""Draw runs' scores, learning rate, gradient norm and speed. No torch."""

from collections.abc import Sequence
from pathlib import Path

from mtkit.store.model import METRIC_LABELS
from mtkit.store.run import METRICS_FILE, metric_of, read_metrics
from mtkit.util.errors import MtkitError
from mtkit.util.figures import new_figure, save_figure

_PANELS = {
    "loss": "Training loss",
    "valid_perplexity": "Validation perplexity",
    **{f"valid_{name}": f"Validation {label} (greedy)" for name, label in METRIC_LABELS.items()},
    "lr": "Learning rate",
    "grad_norm": "Gradient norm",
    "tokens_per_second": "Target tokens per second",
}


def plot(runs: Sequence[Path], out: Path, by_step: bool = False) -> None:
    histories = [read_metrics(run) for run in runs]
    for run, history in zip(runs, histories, strict=True):
        if not history:
            raise MtkitError(
                f"{run / METRICS_FILE} is missing or empty. Name a run that has begun."
            )
    longest = max(line.get("seconds", 0) for history in histories for line in history)
    unit, size = ("Hours", 3600) if longest > 3 * 3600 else ("Minutes", 60)
    axis, unit, size = ("step", "Steps", 1) if by_step else ("seconds", unit, size)

    metrics = set(map(metric_of, histories))
    shown = "bleu" if "bleu" in metrics else min(metrics)  # a run with chrF logs BLEU too
    unused = {f"valid_{name}" for name in METRIC_LABELS if name != shown}
    panels = {key: title for key, title in _PANELS.items() if key not in unused}
    figure = new_figure(12, 7)
    for axes, (key, title) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        for history in histories:
            points = [line for line in history if line.get(key) is not None]
            places = [line.get(axis, 0) / size for line in points]
            axes.plot(places, [line[key] for line in points], marker="." * (len(points) < 50))
        axes.set(title=title, xlabel=f"{unit} of training")
        axes.set_xlim(left=0)
        if key == "valid_perplexity":
            axes.set_yscale("log")
        elif key != "loss":
            axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    names = [str(run) for run in runs]
    legend = figure.legend(axes.lines, names, loc="outside lower center", ncols=4, frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)  # a dollar sign in a run's name is no formula
    save_figure(figure, out)
