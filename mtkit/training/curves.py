"""Draw runs' loss, BLEU and speed against training time. No torch."""

from collections.abc import Sequence
from pathlib import Path

from mtkit.errors import MtkitError, UsageError
from mtkit.extras import import_extra
from mtkit.files import atomic_file
from mtkit.training.metrics import METRICS_FILE, read_metrics

_PANELS = {
    "loss": "Training loss",
    "valid_bleu": "Validation BLEU (greedy)",
    "tokens_per_second": "Target tokens per second",
}
_FORMATS = (".png", ".svg", ".pdf")


def plot(runs: Sequence[Path], out: Path) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise UsageError(f"{out} must end in one of {', '.join(_FORMATS)}.")
    histories = [read_metrics(run) for run in runs]
    for run, history in zip(runs, histories, strict=True):
        if not history:
            raise MtkitError(
                f"{run / METRICS_FILE} is missing or empty. Name a run that has begun."
            )
    longest = max(line.get("seconds", 0) for history in histories for line in history)
    unit, size = ("Hours", 3600) if longest > 3 * 3600 else ("Minutes", 60)

    figure = import_extra("matplotlib.figure", "plot").Figure((12, 4), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for history in histories:
            points = [line for line in history if line.get(key) is not None]
            minutes = [line.get("seconds", 0) / size for line in points]
            axes.plot(minutes, [line[key] for line in points], marker="." * (len(points) < 50))
        axes.set(title=title, xlabel=f"{unit} of training")
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=None if key == "loss" else 0)
        axes.grid(alpha=0.3)
    names = [str(run) for run in runs]
    legend = figure.legend(axes.lines, names, loc="outside lower center", ncols=4, frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)  # a dollar sign in a run's name is no formula
    with atomic_file(out) as temporary:
        figure.savefig(temporary, format=out.suffix[1:].lower())
