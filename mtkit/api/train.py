"""`train`: from a recipe and its overrides to a run, new or resumed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mtkit import __version__
from mtkit.config.recipe import Recipe, find_recipe, load_recipe
from mtkit.config.settings import RECIPES, spelt, written_keys
from mtkit.store import run as runs
from mtkit.store.model import Validation
from mtkit.training.verdict import Verdict, judge
from mtkit.util.errors import UsageError

if TYPE_CHECKING:
    from mtkit.training.checkpoints import Call
    from mtkit.training.distributed import Group
    from mtkit.training.dry_run import Estimate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    path: Path
    steps: int = 0
    seconds: float = 0
    start: Validation | None = None  # of the model that was fine-tuned
    best: Validation | None = None  # the best perplexity and the best score, each by itself
    verdict: Verdict | None = None
    estimate: "Estimate | None" = None  # of a dry run, which has nothing else


def train(
    recipe: str | Path,
    *overrides: str,
    out: str | Path | None = None,
    devices: int | None = None,
    dry_run: bool = False,
    resume_from: str | Path | None = None,
) -> TrainResult:
    """Train a model, or resume the run at `out`. Each override is `KEY=VALUE`."""
    if not all(isinstance(override, str) for override in overrides):
        raise UsageError('Give each override as an argument of its own: train("demo", *overrides).')
    path = find_recipe(str(recipe))
    is_stored = path.name == runs.RECIPE_FILE and (path.parent / runs.RUN_FILE).exists()
    owner, step = _run_and_step(Path(resume_from)) if resume_from else (None, None)
    run = Path(out or owner or (path.parent if is_stored else runs.RUNS / path.stem))
    if owner and owner.resolve() != run.resolve():
        raise UsageError(
            f"{resume_from} belongs to {owner}, so leave out --out. To start a new run from its "
            f"weights, give init={resume_from} in place of --resume-from."
        )
    # The recipe is read before torch loads, so that a typo shows at once.
    file_keys: dict[str, str] | None = written_keys(path, RECIPES)
    if resumes := bool(runs.checkpoint_steps(run)):
        settings, file_keys = _resumed_recipe(run, path, overrides)
    elif is_stored:
        settings = runs.read_run_recipe(path.parent, overrides)
    else:
        settings = load_recipe(path, overrides)

    from mtkit.training.checkpoints import Call
    from mtkit.training.distributed import run_in_processes
    from mtkit.training.finetuning import find_init, with_inherited
    from mtkit.training.trainer import open_data

    if not resumes:
        settings = with_inherited(settings)
        find_init(settings, open_data(settings))
    if dry_run:
        return TrainResult(run, estimate=run_in_processes(partial(_estimate, settings), devices))
    state = run_in_processes(partial(_train, Call(settings, run, file_keys, step)), devices)
    verdict = judge(runs.read_metrics(run), state, runs.read_run_recipe(run).train.warmup)
    return TrainResult(run, state.step, state.seconds, state.start, state.best, verdict)


def _estimate(recipe: Recipe, group: "Group") -> "Estimate":
    from mtkit.training import auto, dry_run

    return dry_run.dry_run(auto.completed(recipe, group), group)


def _train(call: "Call", group: "Group") -> runs.State:
    from mtkit.training import auto, trainer

    return trainer.train(replace(call, recipe=auto.completed(call.recipe, group)), group)


def _resumed_recipe(
    run: Path, path: Path, overrides: Sequence[str]
) -> tuple[Recipe, dict[str, str] | None]:
    """The run's own keys, but for the overrides and what was edited in the file since it last ran.

    Also returns what the file says now.
    """
    info = runs.read_run_info(run)
    if path.resolve() == (run / runs.RECIPE_FILE).resolve():
        return runs.read_run_recipe(run, overrides), info.recipe_file
    named = load_recipe(path, ["data=.", *overrides]).flat()  # so that a typo names its line
    now = written_keys(path, RECIPES)
    # A built-in recipe that changed with a release is not the user's edit.
    is_upgraded = any(launch.versions["mtkit"] != __version__ for launch in info.launches[-1:])
    before = now if is_upgraded and path.parent == RECIPES else info.recipe_file or now
    edits = [f"{key}={value}" for key, value in now.items() if before.get(key) != value]
    recipe = runs.read_run_recipe(run, [*edits, *overrides])
    kept = [
        f"{key}={spelt(value)}"
        for key, value in recipe.flat().items()
        if key in now and value != named[key] and key not in ("data", "auto")
    ]
    if kept:
        log.info("%s keeps its own %s. To change a key, add KEY=VALUE.", run, " ".join(kept))
    return recipe, now


def _run_and_step(checkpoint: Path) -> tuple[Path, int]:
    run, step = checkpoint.parent.parent, checkpoint.name.removeprefix("step-")
    if not (runs.is_run(run) and step.isdecimal()):
        raise UsageError(
            f"{checkpoint} is no checkpoint. Name one such as runs/base/checkpoints/step-3000."
        )
    return run, int(step)
