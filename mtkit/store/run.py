"""A run's folder: its headers, metrics and checkpoints, and the model that a path means."""

import json
import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtkit.config.recipe import Precision, Recipe, Training, load_recipe
from mtkit.config.settings import RECIPES, written_keys
from mtkit.store.header import Header, read_header
from mtkit.store.model import CONFIG_FILE, METRIC_LABELS, WEIGHTS_FILE, Validation, read_config
from mtkit.util.errors import DamagedError, MtkitError

log = logging.getLogger(__name__)

RUNS = Path("runs")
RUN_FILE = "run.json"
RECIPE_FILE = "recipe.yaml"
CHECKPOINTS = "checkpoints"
METRICS_FILE = "metrics.jsonl"
STATE_FILE = "state.json"
AVERAGE = "model"


class Launch(BaseModel):
    """One `mtkit train` that started or resumed the run."""

    step: int  # that it went on from
    time: str
    command: str
    versions: dict[str, str]
    commit: str | None = None  # of mtkit's checkout, with `-dirty` if that had edits
    code: str | None = None  # a hash of what the model's and the trainer's code does
    devices: str
    init: str | None = None  # the starting model: its name, and the SHA-256 of its weights
    init_sha256: str | None = None
    resumed_from: int | None = None  # the step that --resume-from named
    diverged: bool = False


class RunInfo(Header):
    data: str  # a fingerprint, so the folder may move
    data_folder: Path | None = None  # where it was last, for commands that start elsewhere
    device: str
    precision: Precision
    launches: tuple[Launch, ...] = ()
    # What the recipe's file said at the last launch, so that a resume can tell what was edited.
    recipe_file: dict[str, str] | None = None

    @property
    def code(self) -> str:
        """The same for two runs only if the same code trained them. An older release's run is
        known by its commit or its version."""
        codes = (x.code or x.commit or x.versions["mtkit"] for x in self.launches)
        return "+".join(dict.fromkeys(codes)) or "0.1.0"


class State(Header):
    """Where a run stands. The data's order and dropout's draws follow from `step` and the seed."""

    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    flops: float = 0.0
    start: Validation | None = None  # of the model that is being fine-tuned
    new_pieces: int = 0  # that this model lacked
    best: Validation | None = None  # the best perplexity and the best score, each by itself
    stale_validations: int = 0
    collapsed_validations: int = 0  # in a row
    optimizer_sha256: str = ""

    def is_out_of_patience(self, train: Training) -> bool:
        return train.patience is not None and self.stale_validations >= train.patience

    def is_finished(self, train: Training) -> bool:
        return train.share_spent(self.step, self.seconds) >= 1 or self.is_out_of_patience(train)

    def after_update(self, tokens: int, flops: float) -> "State":
        totals = {"tokens": self.tokens + tokens, "flops": self.flops + flops}
        return self.model_copy(update={"step": self.step + 1, **totals})

    def after_validation(self, latest: Validation) -> "State":
        earlier = self.best or latest
        best = Validation(
            perplexity=min(earlier.perplexity, latest.perplexity),
            score=max(earlier.score, latest.score),
            metric=latest.metric,
            signature=latest.signature,
        )
        is_stale = self.best and best.rank == self.best.rank
        stale = self.stale_validations + 1 if is_stale else 0
        collapsed = self.collapsed_validations + 1 if _is_far_below(latest, earlier) else 0
        counts = {"stale_validations": stale, "collapsed_validations": collapsed}
        return self.model_copy(update={"best": best, **counts})


def _is_far_below(latest: Validation, best: Validation) -> bool:
    """Over-fitting raises the perplexity too, but it does not halve the score."""
    return latest.perplexity > 2 * best.perplexity and latest.score <= best.score / 2


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int
    validation: Validation | None
    is_scheduled: bool  # else a signal caused it

    @property
    def has_state(self) -> bool:
        return (self.path / STATE_FILE).exists()


def read_run_info(run: Path) -> RunInfo:
    info = read_header(RunInfo, run / RUN_FILE, _lost_advice(run))
    if ":" not in info.data:  # up to version 2, the fingerprint lacked the direction
        for folder in (*(checkpoint_path(run, x) for x in checkpoint_steps(run)), run / AVERAGE):
            with suppress(DamagedError):
                return info.model_copy(update={"data": f"{read_config(folder).langs}:{info.data}"})
    return info


def read_run_recipe(run: Path, overrides: Sequence[str] = ()) -> Recipe:
    """A key that is newer than the run gets the value that the run was trained with."""
    read_run_info(run)
    if not (path := run / RECIPE_FILE).is_file():
        raise DamagedError(f"{path} is missing", _lost_advice(run))
    keys = written_keys(path, RECIPES)
    is_papers = keys.get("train.schedule") == "inverse_sqrt" and keys.get("init") == "null"
    earlier = {
        "train.noise": 0,
        "train.new_piece_lr_scale": keys.get("train.embedding_lr_scale", 1),
        "train.valid_metric": "bleu",
        "average.compare": not is_papers,
    }
    missing = [f"{key}={value}" for key, value in earlier.items() if key not in keys]
    return load_recipe(path, [*missing, *overrides])


def read_state(checkpoint: Path) -> State:
    return read_header(State, checkpoint / STATE_FILE, "")


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Every whole line. A kill may have torn the last."""
    path = run / METRICS_FILE
    lines = []
    for text in path.read_bytes().splitlines() if path.is_file() else []:
        try:
            line = json.loads(text)
        except ValueError:
            continue
        if isinstance(line, dict) and isinstance(line.get("step"), int):
            lines.append(line)
    return lines


def metric_of(lines: Sequence[dict[str, Any]]) -> str:
    """Name the metric that a run's validations have."""
    return next((x for x in METRIC_LABELS for line in lines if f"valid_{x}" in line), "chrf")


def checkpoint_path(run: Path, step: int) -> Path:
    return run / CHECKPOINTS / f"step-{step}"


def checkpoint_steps(run: Path) -> list[int]:
    names = (re.fullmatch(r"step-([1-9]\d*)", path.name) for path in (run / CHECKPOINTS).glob("*"))
    return sorted(int(name[1]) for name in names if name)


def list_checkpoints(run: Path) -> list[Checkpoint]:
    """Oldest first."""
    checkpoints = []
    for step in checkpoint_steps(run):
        path = checkpoint_path(run, step)
        try:
            config = read_config(path)
            checkpoints.append(Checkpoint(path, step, config.validation, config.is_scheduled))
        except DamagedError as error:
            log.warning("Passing over a checkpoint: %s.", error.fault)
    return checkpoints


def last_checkpoints(checkpoints: list[Checkpoint], count: int) -> list[Checkpoint]:
    """Scheduled ones only, so that being interrupted does not change a run's average."""
    return ([each for each in checkpoints if each.is_scheduled] or checkpoints)[-count:]


def best_checkpoints(checkpoints: list[Checkpoint], count: int) -> list[Checkpoint]:
    """By validation score, then perplexity."""
    scored = [(each.validation.rank, each.step, each) for each in checkpoints if each.validation]
    return [each for *_, each in sorted(scored)][-count:] or last_checkpoints(checkpoints, count)


def find_run(path: Path | None) -> Path:
    """`path`, else the run of MTKIT_MODEL, else the newest under runs/."""
    if path is None and (chosen := os.environ.get("MTKIT_MODEL")):
        inside = Path(chosen)
        path = next((run for run in (inside, *inside.parents) if is_run(run)), inside)
    path = path or _newest_run()
    if not is_run(path):
        raise MtkitError(f"{path} is not a run: it has no {RUN_FILE}. Name one, such as runs/base.")
    return path


def all_runs(folder: Path = RUNS) -> list[Path]:
    """The folder itself if it is a run, or else the runs in it."""
    if is_run(folder):
        return [folder]
    return [
        run
        for each in sorted(folder.glob("*"))
        for run in ([each] if is_run(each) else filter(is_run, sorted(each.glob("*"))))
    ]


def default_model() -> Path:
    return Path(os.environ.get("MTKIT_MODEL") or _newest_run())


def find_model(path: Path | None) -> Path:
    """A model's folder, from itself or from a run: its average, unless it has trained on
    since, else its best checkpoint."""
    path = path or default_model()
    if (path / "model.bin").exists():
        raise MtkitError(
            f"{path} is a CTranslate2 model. Name the model that it was exported from."
        )
    if (path / CONFIG_FILE).exists() or (path / WEIGHTS_FILE).exists():
        return path
    if not (is_run(path) or (path / AVERAGE / CONFIG_FILE).exists()):
        fault = "is not a model, a checkpoint or a run" if path.exists() else "does not exist"
        example = RUNS / path if is_run(RUNS / path) else "runs/base/model"
        raise MtkitError(f"{path} {fault}. Name a folder such as {example}.")
    if has_current_average(path):
        return path / AVERAGE
    if (path / AVERAGE).exists():
        log.info("%s has trained on since its average, so its best checkpoint is taken.", path)
    (best,) = best_checkpoints(require_checkpoints(path), 1)
    start = starting_validation(path)
    if start and best.validation and best.validation.score < start.score:
        raise MtkitError(
            f"{path} is worse than the model that it started from: {start.label} "
            f"{best.validation.score:.2f} against {start.score:.2f}. `mtkit average {path}` "
            f"writes the better one. To use the run all the same, name {best.path}."
        )
    return best.path


def has_current_average(run: Path) -> bool:
    newest = max(checkpoint_steps(run), default=0)
    return (run / AVERAGE).is_dir() and newest <= (read_config(run / AVERAGE).averaged_at or newest)


def starting_validation(run: Path) -> Validation | None:
    """The scores with which a fine-tuning run began."""
    for step in reversed(checkpoint_steps(run)):
        with suppress(DamagedError):
            return read_state(checkpoint_path(run, step)).start
    return None


def require_checkpoints(run: Path) -> list[Checkpoint]:
    if checkpoints := list_checkpoints(run):
        return checkpoints
    raise MtkitError(f"{run} has no checkpoint yet. Let `mtkit train` reach train.save_every.")


def is_run(path: Path) -> bool:
    return (path / RUN_FILE).is_file() or bool(checkpoint_steps(path))


def _changed(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0


def _newest_run() -> Path:
    runs = [run for run in RUNS.glob("*") if is_run(run)]
    if not runs:
        raise MtkitError(f"There is no run under {RUNS}/. Name a folder, or run `mtkit train`.")
    return max(runs, key=lambda run: max(_changed(run / RUN_FILE), _changed(run / CHECKPOINTS)))


def _lost_advice(run: Path) -> str:
    return (
        f"Restore it from a copy. The checkpoints still translate with --model {run}, and "
        f"training goes on from their weights with init={run} and another --out."
    )
