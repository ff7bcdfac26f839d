"""Open a run for writing, resume it, and save its checkpoints.

A checkpoint is a model folder plus the training state. Only the newest two and the best keep
the state.
"""

import logging
import math
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import torch
from safetensors.torch import load_file
from torch import Tensor

from mtkit.config.recipe import Precision, Recipe
from mtkit.model import weights
from mtkit.model.hardware import has_native_bf16
from mtkit.model.transformer import Transformer
from mtkit.store.model import ModelSpec, read_config, verified_weights
from mtkit.store.run import (
    AVERAGE,
    CHECKPOINTS,
    METRICS_FILE,
    RECIPE_FILE,
    RUN_FILE,
    STATE_FILE,
    Launch,
    RunInfo,
    State,
    best_checkpoints,
    checkpoint_path,
    checkpoint_steps,
    last_checkpoints,
    list_checkpoints,
    read_run_info,
    read_run_recipe,
    read_state,
)
from mtkit.store.shortlist import Shortlist
from mtkit.store.tensors import TensorFile
from mtkit.store.weights import FROZEN_FILE
from mtkit.training.lora import frozen_and_trained
from mtkit.training.optimizer import Optimizer
from mtkit.util.errors import DamagedError, MtkitError
from mtkit.util.files import (
    atomic_file,
    atomic_folder,
    checksum,
    exclusive,
    free_bytes,
    make_folder,
    remove_folder,
    remove_leftovers,
    size_on_disk,
    verify,
    write_text,
)
from mtkit.util.progress import format_bytes

log = logging.getLogger(__name__)

# These decide the meaning of a checkpoint, or the order of the data.
_FIXED_KEYS = (
    *("model.", "seed", "init", "train.batch_tokens", "train.optimizer", "train.ema"),
    *("train.lora_rank", "train.valid_metric", "train.valid_pairs"),
)
OPTIMIZER_FILE = "optimizer.safetensors"
KEEP_STATE = 2  # the newest, and one to fall back on


@dataclass(frozen=True)
class Call:
    """What one call of `train` asks for."""

    recipe: Recipe
    run: Path
    recipe_file: dict[str, str] | None = None  # see RunInfo
    resume_from: int | None = None  # a step; by default the newest


@dataclass(frozen=True)
class Opened:
    step: int  # of the checkpoint to resume from, or 0
    precision: Precision


@contextmanager
def open_run(call: Call, data: str, device: torch.device, precision: Precision) -> Iterator[Opened]:
    """Lock the run, create it or check the resume, and clear what a killed job left."""
    run, recipe = call.run, call.recipe
    stored, recipe_file = recipe, call.recipe_file
    is_new = not ((run / RUN_FILE).exists() or checkpoint_steps(run))
    if is_new and (run.is_file() or any(not path.name.startswith(".") for path in run.glob("*"))):
        raise MtkitError(f"{run} exists and is not a run. Choose another --out.")
    launches: tuple[Launch, ...] = ()
    make_folder(run, like=[recipe.data, *([recipe.init] if recipe.init else [])])
    with exclusive(run, f"Another job is training {run}. Stop it, or choose another --out."):
        if checkpoint_steps(run):
            info, earlier = read_run_info(run), read_run_recipe(run)
            _check_resume(run, earlier, recipe, same_data=info.data == data)
            launches, recipe_file = info.launches, info.recipe_file
            # The keys of training are stored only with a launch, once they are sure to be used.
            stored = recipe.model_copy(update={"train": earlier.train})
            if call.resume_from and not _goes_on(call, info, earlier):
                _go_back(run, call.resume_from)
            is_automatic = recipe.train.precision == "auto" == earlier.train.precision
            is_there = {"bf16": has_native_bf16(device), "int16": precision == "int16"}
            if is_automatic and info.device == device.type and is_there.get(info.precision, True):
                precision = info.precision
        remove_leftovers(run, FROZEN_FILE)
        remove_leftovers(run / CHECKPOINTS)
        step = find_resume_step(run)
        if not step and (run / AVERAGE).exists():
            raise MtkitError(
                f"{run} holds a model, but no checkpoint to resume from. Choose another --out."
            )
        info = RunInfo(
            data=data,
            data_folder=recipe.data.resolve(),
            device=device.type,
            precision=precision,
            launches=launches,
            recipe_file=recipe_file,
        )
        info.write(run / RUN_FILE)
        write_text(run / RECIPE_FILE, stored.to_yaml())
        yield Opened(step, precision)


def record_launch(call: Call, launch: Launch) -> None:
    info = read_run_info(call.run)
    changes = {"launches": (*info.launches, launch), "recipe_file": call.recipe_file}
    write_text(call.run / RECIPE_FILE, call.recipe.to_yaml())
    info.model_copy(update=changes).write(call.run / RUN_FILE)


def record_divergence(run: Path) -> None:
    info = read_run_info(run)
    launches = (
        *info.launches[:-1],
        *(x.model_copy(update={"diverged": True}) for x in info.launches[-1:]),
    )
    info.model_copy(update={"launches": launches}).write(run / RUN_FILE)


def _check_resume(run: Path, earlier: Recipe, recipe: Recipe, same_data: bool) -> None:
    before, now = earlier.flat(), recipe.flat()
    changes = {key: f"{key}: {before[key]} -> {now[key]}" for key in now if before[key] != now[key]}
    refused = [change for key, change in changes.items() if key.startswith(_FIXED_KEYS)]
    if not same_data:
        refused.insert(0, f"data: {now['data']} is not the data that {before['data']} was")
    if refused:
        raise MtkitError(
            f"{run} cannot resume, because it was started with other settings:\n  "
            + "\n  ".join(refused)
            + f"\nResume it with `mtkit train {run / RECIPE_FILE}`, or start a new run with "
            "another --out."
        )
    if changes:
        log.info("Resuming %s with changed settings: %s.", run, "; ".join(changes.values()))


def _goes_on(call: Call, info: RunInfo, earlier: Recipe) -> bool:
    """Whether the same --resume-from was stopped on its way. Going back would repeat its work."""
    return earlier == call.recipe and any(
        launch.resumed_from == call.resume_from and not launch.diverged
        for launch in info.launches[-1:]
    )


def _go_back(run: Path, step: int) -> None:
    """Set aside all that came after a checkpoint."""
    try:
        _verify_state(checkpoint_path(run, step))
    except DamagedError as error:
        whole = ", ".join(str(each.path) for each in list_checkpoints(run) if each.has_state)
        raise MtkitError(f"{error.fault}. A run can go on from: {whole}.") from None
    later = [checkpoint_path(run, each) for each in checkpoint_steps(run) if each > step]
    if (run / AVERAGE).exists() and (read_config(run / AVERAGE).averaged_at or 0) > step:
        later.append(run / AVERAGE)
    if later:
        aside = Path(mkdtemp(prefix="abandoned-", dir=run))
        shutil.copy(run / METRICS_FILE, aside)
        for path in later:
            path.rename(aside / path.name)
        log.info("Moved what came after step %d to %s, which you may delete.", step, aside)


def _verify_state(checkpoint: Path) -> None:
    verify(checkpoint / OPTIMIZER_FILE, read_state(checkpoint).optimizer_sha256, "")


def find_resume_step(run: Path) -> int:
    """The newest whole checkpoint, or 0. Newer, damaged ones are renamed out of the way."""
    damaged, weights_only, usable, step = [], [], None, 0
    for candidate in reversed(checkpoint_steps(run)):
        path = checkpoint_path(run, candidate)
        try:
            config = ModelSpec.read(path).config
            verified_weights(path)
            usable = usable or path
            if config.is_scheduled and not (config.validation or (path / STATE_FILE).exists()):
                weights_only.append(path)
                continue
            _verify_state(path)
        except DamagedError as error:
            damaged.append((path, error.fault))
        else:
            step = candidate
            break
    # Starting anew would waste a long run.
    if usable and damaged and not step and len(damaged) + len(weights_only) > 1:
        raise MtkitError(
            f"No checkpoint of {run} has a whole training state: {damaged[0][1]}. "
            f"To go on from the weights, add init={usable} and choose another --out."
        )
    for path in weights_only:  # they were for the average, and will be written again
        remove_folder(path)
    for path, fault in damaged:
        aside = path.with_name(f"damaged-{path.name}")
        if aside.exists():
            remove_folder(aside)
        path.rename(aside)
        log.warning("%s. Moved to %s; going back to step %d.", fault, aside, step)
    return step


def restore(path: Path, transformer: Transformer, optimizer: Optimizer) -> State:
    weights.fill(frozen_and_trained(transformer)[1], TensorFile(verified_weights(path)), path)
    with torch.compiler.set_stance("force_eager"):
        weights.check_probe(ModelSpec.read(path), transformer, path)
    optimizer.ema.restart()
    with optimizer.ema.in_place():  # as it was when saved
        optimizer.load_state(load_file(path / OPTIMIZER_FILE))
    return read_state(path)


def save_frozen(run: Path, transformer: Transformer) -> str | None:
    """Give a LoRA run its frozen weights, unless it has them. Returns their checksum."""
    if not (frozen := frozen_and_trained(transformer)[0]):
        return None
    if not checkpoint_steps(run):
        with atomic_file(run / FROZEN_FILE) as file:
            weights.stream_tensors(file, len(frozen), frozen.items())
    return checksum(run / FROZEN_FILE)


class CheckpointWriter:
    """Writes a copy in the background, so that the devices do not wait for the disk."""

    def __init__(self, run: Path, keep: int, shortlist: Callable[[], Shortlist | None]) -> None:
        self._run, self._keep, self._shortlist = run, keep, cache(shortlist)
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def save(
        self, model: ModelSpec, transformer: Transformer, optimizer: Optimizer, state: State | None
    ) -> None:
        """Without a `state` only the weights are saved, which is all that an average needs."""
        self.check(wait=True)
        tensors, moments = (
            _copy(frozen_and_trained(transformer)[1]),
            _copy(optimizer.state() if state else {}),
        )
        self._writing = self._thread.submit(self._write, model, tensors, moments, state)

    def check(self, wait: bool = False) -> None:
        """Raise the error of a write that failed."""
        if self._writing and (wait or self._writing.done()):
            writing, self._writing = self._writing, None
            writing.result()

    def _write(
        self,
        model: ModelSpec,
        tensors: dict[str, Tensor],
        moments: dict[str, Tensor],
        state: State | None,
    ) -> None:
        with atomic_folder(checkpoint_path(self._run, *model.config.steps), self._run) as folder:
            # A stop by signal has no time to learn the shortlist.
            shortlist = self._shortlist() if model.config.is_scheduled else None
            weights.save(replace(model, shortlist=shortlist), tensors, folder)
            if state:
                weights.write_tensors(folder / OPTIMIZER_FILE, moments)
                sha256 = checksum(folder / OPTIMIZER_FILE)
                state.model_copy(update={"optimizer_sha256": sha256}).write(folder / STATE_FILE)
        _prune(self._run, self._keep)


def _prune(run: Path, keep: int) -> None:
    """Keep what a resume needs, also from the best, and what `average --last` and `--best` need."""
    checkpoints = list_checkpoints(run)
    resumable = [each for each in checkpoints if each.has_state][-KEEP_STATE:]
    resumable += best_checkpoints(checkpoints, 1)
    averaged = last_checkpoints(checkpoints, keep) + best_checkpoints(checkpoints, keep)
    for checkpoint in checkpoints:
        if checkpoint in resumable:
            continue
        if checkpoint in averaged:
            (checkpoint.path / STATE_FILE).unlink(missing_ok=True)
            (checkpoint.path / OPTIMIZER_FILE).unlink(missing_ok=True)
        else:
            remove_folder(checkpoint.path)


def disk_bytes(recipe: Recipe, steps: int, model_bytes: int, optimizer: Optimizer) -> int:
    """The most that a run of so many steps holds on disk at one time."""
    train, keep = recipe.train, recipe.average.checkpoints
    interval = min(train.save_every, train.valid_every or train.save_every)
    with_state = math.ceil(steps / interval)
    saves = max(with_state, steps // (recipe.average.every or interval))
    # It keeps the last and the best ones, and `average` needs room for two more.
    models, states = min(saves, 2 * keep) + 2, min(with_state, KEEP_STATE + 2)
    return models * model_bytes + states * sum(x.nbytes for x in optimizer.state().values())


def check_free_disk(run: Path, needed: int) -> None:
    held = size_on_disk(run / CHECKPOINTS) + sum(x.stat().st_size for x in run.glob(FROZEN_FILE))
    if (more := needed - held) > (free := free_bytes(run)):
        raise MtkitError(
            f"{run} will need up to {format_bytes(more)} more, and its disk has "
            f"{format_bytes(free)} free. Make room, choose another --out, or lower "
            "average.checkpoints."
        )


def _copy(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}
