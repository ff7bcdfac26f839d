"""What a run will cost, from its plan and a few timed micro-batches. It writes nothing."""

import math
import statistics
import time
from dataclasses import dataclass

import numpy as np

from mtkit.config.recipe import Precision, Recipe
from mtkit.model.cost import count_parameters, training_flops
from mtkit.model.hardware import device_name
from mtkit.store.prepared import Prepared
from mtkit.training.distributed import Group
from mtkit.training.finetuning import find_init, read_start
from mtkit.training.memory import explaining_memory_errors, peak_memory
from mtkit.training.trainer import Trainer, choose_precision, open_data
from mtkit.util import progress

_LEAST_STEPS, _MOST_STEPS = 3, 20
_CPU_TRIAL_FLOPS = 1e12  # several seconds of a small CPU
_SAMPLE_PAIRS = 100_000


@dataclass(frozen=True)
class Estimate:
    parameters: int
    devices: str
    precision: Precision
    steps: int
    tokens_per_update: float
    micro_batch_tokens: int
    epochs: float
    flops: float
    disk_bytes: int
    memory_bytes: int  # the peak of one process, on its device
    tokens_per_second: float
    timed_steps: int
    seconds: float


def dry_run(recipe: Recipe, group: Group, seconds: float = 10) -> Estimate:
    data, train = open_data(recipe), recipe.train
    with explaining_memory_errors(), progress.track("Timing a few steps"):
        precision = choose_precision(recipe, data.meta.vocab_size, group)
        init = find_init(recipe, data)
        start = read_start(init, data) if init else None
        trainer = Trainer(recipe, data, precision, group, start=start)
        outputs = trainer.loader.load(1).outputs if train.sampled_pieces else None
        flops_per_token = trainer.objective.loss.passes * token_flops(recipe, data, outputs)
        speed, timed_steps = _time_steps(trainer, flops_per_token, seconds)

    tokens = trainer.loader.plan.tokens_per_update
    steps = train.steps
    if train.minutes:
        steps = min(steps, math.ceil(60 * train.minutes * speed / tokens))
    parameters = count_parameters(trainer.transformer)
    return Estimate(
        parameters=parameters,
        devices=f"{group.size} x {device_name(group.device)}",
        precision=trainer.objective.precision,
        steps=steps,
        tokens_per_update=tokens,
        micro_batch_tokens=trainer.loader.split.micro_batch_tokens,
        epochs=steps / trainer.loader.plan.updates_per_epoch,
        flops=steps * tokens * flops_per_token,
        disk_bytes=trainer.disk_bytes(steps),
        memory_bytes=int(*group.maximum(peak_memory(group.device))),
        tokens_per_second=speed,
        timed_steps=timed_steps,
        seconds=steps * tokens / speed,
    )


def token_flops(recipe: Recipe, data: Prepared, outputs: int | None) -> float:
    """The cost of training on a target token. `outputs` is the size of a sampled softmax."""
    sample = np.arange(0, data.meta.pairs, max(1, data.meta.pairs // _SAMPLE_PAIRS))
    source, target = data.source.lengths(sample), data.target.lengths(sample)
    flops = training_flops(recipe.model, outputs or data.meta.vocab_size, source, target)
    return flops / int(target.sum())


def _time_steps(trainer: Trainer, flops_per_token: float, most: float) -> tuple[float, int]:
    group = trainer.group
    # A large update takes a CPU minutes, so it times a random part of each.
    share = 1.0
    if group.device.type == "cpu":
        share = (
            _CPU_TRIAL_FLOPS
            * group.size
            / (flops_per_token * trainer.loader.plan.tokens_per_update)
        )
    speeds: list[float] = []
    seconds = 0.0
    while len(speeds) < _MOST_STEPS and (len(speeds) < _LEAST_STEPS or seconds < most):
        update = trainer.loader.load(len(speeds) + 1, share)
        began = time.monotonic()
        trainer.step(update)[1].item()  # waits for the device
        (taken,) = group.maximum(time.monotonic() - began)
        speeds.append(update.tokens / taken)
        # Steps that compile must not use up the time, and the median passes over them.
        seconds += min(taken, most / 10) if trainer.recipe.train.compile else taken
    return statistics.median(speeds), len(speeds)
