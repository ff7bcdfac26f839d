"""Runs side by side: which of them differ only in their seed, and how each did."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal, NamedTuple

from mtkit.config.settings import spelt
from mtkit.store.run import (
    AVERAGE,
    all_runs,
    checkpoint_path,
    checkpoint_steps,
    metric_of,
    read_metrics,
    read_run_info,
    read_run_recipe,
    read_state,
)
from mtkit.util.errors import DamagedError, MtkitError
from mtkit.util.files import is_locked

log = logging.getLogger(__name__)

# These keys change how fast a run is, or what it logs, and not what it learns.
INCIDENTAL_KEYS = {
    "train.bucket_view",
    "train.compile",
    "train.gpu_attention",
    "train.gpu_loss",
    "train.log_every",
    "train.micro_batch_tokens",
    "train.overlap_exchange",
    "train.recompute",
    "train.tensorboard",
}

RunState = Literal["running", "finished", "stopped", "diverged"]


@dataclass(frozen=True)
class RunSummary:
    run: Path
    seed: int
    metric: str
    score: float | None  # the best in validation, as is the perplexity
    perplexity: float | None
    steps: int
    seconds: float
    state: RunState


@dataclass(frozen=True)
class RunGroup:
    """Runs of the same recipe, data and code."""

    keys: dict[str, Any]  # its values of the keys in which the groups differ
    runs: list[RunSummary]

    @property
    def counted(self) -> list[RunSummary]:
        """The runs that the group's figures are made of.

        An unfinished run would pull the mean down, and a repeated seed would shrink the deviation.
        """
        finished = [run for run in self.runs if run.state == "finished"]
        by_seed: dict[int, RunSummary] = {}
        for run in finished or self.runs:
            by_seed.setdefault(run.seed, run)
        return list(by_seed.values())

    def mean_and_deviation(self, figure: str) -> tuple[float | None, float | None]:
        values = [value for run in self.counted if (value := getattr(run, figure)) is not None]
        return fmean(values) if values else None, stdev(values) if len(values) > 1 else None


def find_runs(paths: Iterable[Path]) -> list[Path]:
    """List the readable runs that these paths are or hold, each once."""
    runs: dict[Path, Path] = {}
    for path in paths:
        if not (inside := all_runs(path)):
            raise MtkitError(f"Found no run in {path}. Name one, or start one with `mtkit train`.")
        for run in inside:
            try:
                read_run_recipe(run)
                runs.setdefault(run.resolve(), run)
            except MtkitError as error:
                log.warning("Passing over %s: %s", run, error)
    if not runs:
        raise MtkitError("None of these runs can be read.")
    return list(runs.values())


def group_runs(runs: Sequence[Path]) -> list[RunGroup]:
    """The groups come in the order of their first runs."""
    settings = {run: _settings(run) for run in runs}
    differing = [
        key for key in settings[runs[0]] if len({x[key].identity for x in settings.values()}) > 1
    ]
    groups: dict[tuple[str, ...], RunGroup] = {}
    for run, values in settings.items():
        identity = tuple(values[key].identity for key in differing)
        new_group = RunGroup({key: values[key].shown for key in differing}, [])
        groups.setdefault(identity, new_group).runs.append(_summarize(run))
    return list(groups.values())


def format_keys(keys: dict[str, Any]) -> str:
    return " ".join(f"{key}={spelt(value)}" for key, value in keys.items())


class _Setting(NamedTuple):
    shown: Any
    identity: str


def _settings(run: Path) -> dict[str, _Setting]:
    """Return all that decides a run's result, but for its seed."""
    recipe, info = read_run_recipe(run).flat(), read_run_info(run)
    values = {key: x for key, x in recipe.items() if key not in {"seed", *INCIDENTAL_KEYS}}
    settings = {key: _Setting(x, str(x)) for key, x in (values | {"code": info.code}).items()}
    # Data and a starting model are what they hold, wherever their folders lie.
    settings["data"] = _Setting(recipe["data"], info.data)
    if info.launches and (weights := info.launches[0].init_sha256):
        settings["init"] = _Setting(recipe["init"], weights)
    return settings


def _summarize(run: Path) -> RunSummary:
    lines = read_metrics(run)
    validations = [line for line in lines if line.get("valid_perplexity") and line["step"]]
    metric = metric_of(lines)
    last = lines[-1] if lines else {}
    return RunSummary(
        run,
        read_run_recipe(run).seed,
        metric,
        score=max((line[f"valid_{metric}"] for line in validations), default=None),
        perplexity=min((line["valid_perplexity"] for line in validations), default=None),
        steps=last.get("step", 0),
        seconds=last.get("seconds", 0),
        state=_state(run),
    )


def _state(run: Path) -> RunState:
    if is_locked(run):
        return "running"
    if (launches := read_run_info(run).launches) and launches[-1].diverged:
        return "diverged"
    try:
        state = read_state(checkpoint_path(run, max(checkpoint_steps(run), default=0)))
    except DamagedError:  # its checkpoints were deleted, perhaps after the average
        return "finished" if (run / AVERAGE).exists() else "stopped"
    return "finished" if state.is_finished(read_run_recipe(run).train) else "stopped"
