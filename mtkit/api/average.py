"""`average`: from a run to the one model that it hands over."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mtkit.store import run as runs
from mtkit.store.model import MODEL_LAYOUT, Validation, read_config
from mtkit.util.errors import UsageError
from mtkit.util.files import atomic_folder, check_folder_replaceable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AverageResult:
    path: Path
    run: Path
    chosen: Literal["average", "checkpoint", "start", "mix"]
    steps: tuple[int, ...]  # of the checkpoints in the model
    validation: Validation | None  # None if the run's data is gone
    candidates: dict[str, Validation]  # all that were validated, by their kind


def average(
    run: str | Path | None = None,
    *,
    last: int | None = None,
    best: int | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> AverageResult:
    """Write the best of a run's average, its best checkpoint and its starting model.

    With `last` or `best`, or if the recipe has the paper's rule, the average is written as it is.
    """
    if last is not None and best is not None:
        raise UsageError("Give --last or --best, not both.")
    if min(count for count in (last, best, 1) if count is not None) < 1:
        raise UsageError("--last and --best take a number from 1 up.")
    run = runs.find_run(Path(run) if run else None)
    recipe, checkpoints = runs.read_run_recipe(run), runs.require_checkpoints(run)
    compares = recipe.average.compare and not (last or best)
    count = last or best or recipe.average.checkpoints
    by_score = best or (not last and recipe.average.choose == "best")
    members = (runs.best_checkpoints if by_score else runs.last_checkpoints)(checkpoints, count)
    if len(members) < count and not compares:
        log.warning("%s has only %d of the %d checkpoints wanted.", run, len(members), count)
    elif count > recipe.average.checkpoints:
        log.warning(
            "%s keeps only its last and best %d checkpoints (average.checkpoints).",
            *(run, recipe.average.checkpoints),
        )
    folder = Path(out or run / runs.AVERAGE)
    check_folder_replaceable(folder, MODEL_LAYOUT, force or not out)  # the run's own is ours
    if folder.resolve().is_relative_to((run / runs.CHECKPOINTS).resolve()):
        raise UsageError(f"{folder} lies among the run's checkpoints. Choose another --out.")

    from mtkit.training.averaging import write_best

    with atomic_folder(folder, like=run) as written:
        winner, *others = write_best(run, members, compares, written)
    scores: dict[str, Validation] = {
        each.kind: each.validation for each in (winner, *others) if each.validation
    }
    return AverageResult(
        folder, run, winner.kind, read_config(folder).steps, winner.validation, scores
    )
