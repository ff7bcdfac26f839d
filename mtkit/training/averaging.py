"""Section 6.1: average a run's checkpoints. Then find the best model that the run has to offer."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import torch
from safetensors.torch import load_file

from mtkit.config.prompt import SEVERAL
from mtkit.config.recipe import Recipe
from mtkit.convert.hub import locate
from mtkit.model import weights
from mtkit.store.model import WEIGHTS_FILE, ModelSpec, Validation, read_config, verified_weights
from mtkit.store.prepared import Prepared
from mtkit.store.run import (
    Checkpoint,
    best_checkpoints,
    read_run_info,
    read_run_recipe,
    require_checkpoints,
    starting_validation,
)
from mtkit.training.validation import validate_stored
from mtkit.util import progress
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

Kind = Literal["average", "checkpoint", "start"]


@dataclass(frozen=True)
class Candidate:
    kind: Kind
    folder: Path
    validation: Validation | None


def write_best(
    run: Path, members: Sequence[Checkpoint], compares: bool, out: Path
) -> list[Candidate]:
    """Fill the empty folder `out` with the average of `members`, or if `compares` with a model
    that validates better. Returns all that were considered, the best first."""
    recipe, checkpoints = read_run_recipe(run), require_checkpoints(run)
    data, candidates = _validation_data(run, recipe), []
    with (
        torch.random.fork_rng(devices=[]),  # building a model draws weights
        TemporaryDirectory(prefix=".mtkit-", dir=out.parent) as mean,
    ):
        if len(members) > 1:
            _write_mean(members, Path(mean))
            candidates.append(_validated("average", Path(mean), data))
        if compares or len(members) == 1:
            (single,) = best_checkpoints(checkpoints, 1) if compares else members
            candidates.append(_validated("checkpoint", single.path, data))
        if compares:
            reached = max(each.validation.score if each.validation else 0 for each in candidates)
            candidates += _starting_model(run, recipe, data, reached)
        candidates.sort(key=lambda x: x.validation.rank if x.validation else (), reverse=True)
        _write_winner(candidates[0], checkpoints[-1], recipe, out)
    return candidates


def _write_mean(checkpoints: Sequence[Checkpoint], folder: Path) -> None:
    """Fill the empty `folder`. Two models are in memory, however many are averaged."""
    first, *others = checkpoints
    model = ModelSpec.read(first.path)
    transformer = weights.load(model, first.path)
    mean = transformer.state_dict()
    with progress.track("Averaging", "checkpoints", len(checkpoints), done=1) as task:
        for count, checkpoint in enumerate(others, 2):
            for name, weight in load_file(verified_weights(checkpoint.path)).items():
                mean[name].lerp_(weight, 1 / count)
            task.done = count
    changes = {
        "probe": weights.probe(model, transformer),
        "steps": tuple(sorted(checkpoint.step for checkpoint in checkpoints)),
        "validation": None if others else first.validation,
    }
    weights.save(replace(model, config=model.config.model_copy(update=changes)), mean, folder)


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


def _validated(kind: Kind, folder: Path, data: Prepared | None) -> Candidate:
    """Without the data, a checkpoint keeps the scores that training gave it."""
    if not data:
        return Candidate(kind, folder, read_config(folder).validation)
    with progress.track("Validating"):
        return Candidate(kind, folder, validate_stored(folder, data))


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
        return []
    if not data:
        return [Candidate("start", folder, recorded)]
    model = ModelSpec.read(folder)
    try:
        for langs in data.valid:
            model.prompt_for(langs)
    except MtkitError:
        return []
    return [_validated("start", folder, data)]


def _write_winner(winner: Candidate, newest: Checkpoint, recipe: Recipe, out: Path) -> None:
    """The model gets the run's search and its default direction."""
    model, languages = ModelSpec.read(winner.folder), read_config(newest.path).languages
    changes: dict[str, object] = {
        "validation": winner.validation,
        "averaged_at": newest.step,
        "search": recipe.search,
    }
    if SEVERAL not in languages:
        changes |= {"source_language": languages[0], "target_language": languages[1]}
    if winner.kind == "start":
        changes |= {"steps": ()}
    shutil.copyfile(verified_weights(winner.folder), out / WEIGHTS_FILE)
    replace(model, config=model.config.model_copy(update=changes)).write(out)
