"""Section 6.1: average a run's checkpoints. Then find the best model that the run has to offer."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from mtkit.config.prompt import SEVERAL
from mtkit.config.recipe import Recipe
from mtkit.convert.hub import locate
from mtkit.model import weights
from mtkit.model.hardware import default_device
from mtkit.store.model import WEIGHTS_FILE, ModelSpec, Validation, read_config
from mtkit.store.prepared import Prepared
from mtkit.store.run import (
    Checkpoint,
    best_checkpoints,
    read_run_info,
    read_run_recipe,
    require_checkpoints,
    starting_validation,
)
from mtkit.store.weights import copy_weights, read_weights
from mtkit.training.distributed import Group
from mtkit.training.finetuning import mix_in, read_start
from mtkit.training.validation import validate_stored
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import remove_folder

log = logging.getLogger(__name__)

Kind = Literal["average", "checkpoint", "start", "mix"]
_START_SHARES = 0.4, 0.2  # of a mix; the first that keeps enough of the gain is taken


@dataclass(frozen=True)
class Candidate:
    kind: Kind
    folder: Path
    validation: Validation | None

    @property
    def scores(self) -> np.ndarray:
        """The score that ranks it, and BLEU if that is not the same."""
        found = self.validation
        return np.array([found.score, found.bleu or 0] if found else [0, 0])


def write_best(
    run: Path, members: Sequence[Checkpoint], compares: bool, out: Path
) -> list[Candidate]:
    """Fill the empty folder `out` with the average of `members`, or if `compares` with a model
    that validates better. Returns all that were considered, the written one first."""
    recipe, checkpoints = read_run_recipe(run), require_checkpoints(run)
    data, candidates = _validation_data(run, recipe), []
    with (
        torch.random.fork_rng(devices=[]),  # building a model draws weights
        TemporaryDirectory(prefix=".mtkit-", dir=out.parent) as work,
    ):
        if len(members) > 1:
            _write_mean(members, mean := Path(work, "mean"))
            candidates.append(_validated("average", mean, recipe, data))
        if compares or len(members) == 1:
            (single,) = best_checkpoints(checkpoints, 1) if compares else members
            candidates.append(_validated("checkpoint", single.path, recipe, data))
        if compares:
            reached = max(each.scores[0] for each in candidates)
            candidates += _starting_model(run, recipe, data, reached)
        candidates.sort(key=lambda x: x.validation.rank if x.validation else (), reverse=True)
        start = next((each for each in candidates[1:] if each.kind == "start"), None)
        if start and data and recipe.average.keep_gain:
            candidates[:0] = _mix(candidates[0], start, recipe, data, Path(work, "mix"))
        _write_winner(candidates[0], checkpoints[-1], recipe, out)
    return candidates


def _write_mean(checkpoints: Sequence[Checkpoint], folder: Path) -> None:
    first, *others = checkpoints
    steps = tuple(sorted(checkpoint.step for checkpoint in checkpoints))
    with (
        _changed(first.path, folder, steps) as mean,
        progress.track("Averaging", "checkpoints", len(checkpoints), done=1) as task,
    ):
        for count, checkpoint in enumerate(others, 2):
            for name, weight in read_weights(checkpoint.path).items():
                mean[name].lerp_(torch.from_numpy(weight), 1 / count)
            task.done = count


def _mix(
    tuned: Candidate, start: Candidate, recipe: Recipe, data: Prepared, folder: Path
) -> list[Candidate]:
    """Mix as much of the starting model back in as the gain allows, so that little is forgotten."""
    spare = (1 - (recipe.average.keep_gain or 1)) * abs(tuned.scores - start.scores)
    starting_weights = read_start(start.folder, data)
    for share in _START_SHARES:
        with _changed(tuned.folder, folder, read_config(tuned.folder).steps) as tensors:
            mix_in(starting_weights, tensors, share)
        del tensors
        mix = _validated("mix", folder, recipe, data)
        if all(tuned.scores - mix.scores <= spare):
            return [mix]
        remove_folder(folder)
    return []


@contextmanager
def _changed(source: Path, folder: Path, steps: tuple[int, ...]) -> Iterator[dict[str, Tensor]]:
    """Yield a model's weights, and then write them as a new model. Only that one is in memory."""
    model = ModelSpec.read(source)
    transformer = weights.load(model, source)
    yield transformer.state_dict()
    probe = weights.probe(model, transformer)
    changes = {"probe": probe, "steps": steps, "validation": None, "frozen_sha256": None}
    folder.mkdir()
    changed = replace(model, config=model.config.model_copy(update=changes))
    weights.save(changed, transformer.state_dict(), folder)


def _validation_data(run: Path, recipe: Recipe) -> Prepared | None:
    """The data that the run was trained on, unless that has moved or changed."""
    info = read_run_info(run)
    for folder in (recipe.data, *filter(None, [info.data_folder])):
        try:
            if (data := Prepared.open(folder)).meta.fingerprint == info.data:
                return data
        except MtkitError:
            continue
    log.warning(
        "%s no longer holds the data of %s, so an average cannot be validated. To name its new "
        "place, set `data` in the run's recipe.yaml.",
        *(recipe.data, run),
    )
    return None


def _validated(kind: Kind, folder: Path, recipe: Recipe, data: Prepared | None) -> Candidate:
    """Without the data, a checkpoint keeps the scores that training gave it."""
    if not data:
        return Candidate(kind, folder, read_config(folder).validation)
    with progress.track("Validating"):
        group = Group(default_device())
        return Candidate(kind, folder, validate_stored(folder, data, recipe.train, group))


def _starting_model(
    run: Path, recipe: Recipe, data: Prepared | None, best: float
) -> list[Candidate]:
    """The model that the run was fine-tuned from, with its own vocabulary, if it translates the
    run's directions. `best` is the score that the run itself has reached."""
    if not recipe.init:
        return []
    recorded = starting_validation(run)
    hashes = {launch.init_sha256 for launch in read_run_info(run).launches} - {None}
    try:
        folder = locate(recipe.init)
        if hashes and read_config(folder).checksums[WEIGHTS_FILE] not in hashes:
            raise MtkitError(f"{recipe.init} has changed since the run began.")
    except MtkitError as error:
        if recorded and recorded.score > best:
            raise MtkitError(
                f"{run} is worse than the model that it started from: {recorded.label} {best:.2f} "
                f"against {recorded.score:.2f}. That model cannot be had: {error} To write the "
                "run's best checkpoint all the same, add --best 1."
            ) from None
        if recorded and recipe.average.keep_gain:
            log.warning("The starting model is not mixed back in, as it cannot be had: %s", error)
        return []
    if not data:
        return [Candidate("start", folder, recorded)]
    is_able = ModelSpec.read(folder).translates(data.valid)
    return [_validated("start", folder, recipe, data)] if is_able else []


def _write_winner(winner: Candidate, newest: Checkpoint, recipe: Recipe, out: Path) -> None:
    """The model gets the run's search and its default direction."""
    model, languages = ModelSpec.read(winner.folder), read_config(newest.path).languages
    changes: dict[str, object] = {
        "validation": winner.validation,
        "averaged_at": newest.step,
        "search": recipe.search,
        "frozen_sha256": None,
    }
    if SEVERAL not in languages:
        changes |= {"source_language": languages[0], "target_language": languages[1]}
    if winner.kind == "start":
        changes |= {"steps": ()}
    copy_weights(winner.folder, out)
    replace(model, config=model.config.model_copy(update=changes)).write(out)
