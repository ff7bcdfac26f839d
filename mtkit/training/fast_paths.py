"""Choose the fast paths of a run. The Trainer passes them in where it builds each part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mtkit import native
from mtkit.config.recipe import Precision, Recipe
from mtkit.model.operators import PLAIN, Operators
from mtkit.training.chunked_loss import ChunkedLoss
from mtkit.training.distributed import Group
from mtkit.training.loss import Loss
from mtkit.training.muon import orthogonalize, orthogonalize_natively
from mtkit.util.fast_paths import enabled, on_trial

if TYPE_CHECKING:
    from mtkit.training.threads import Threads

_BF16_WIDTH = 128  # d_model; a narrower model spends little of its time in products


@dataclass(frozen=True)
class FastPaths:
    ops: Operators = PLAIN
    loss: Callable[[float, float], Loss] = Loss  # from the smoothing and R-Drop's weight
    orthogonalize: Callable[[Tensor], Tensor] = orthogonalize
    threads: "Threads | None" = None
    exchange: Mapping[str, Any] = field(default_factory=dict)  # options of DistributedDataParallel
    casts: bool = True  # else the operators round for themselves, and torch must not


def choose_fast_paths(
    recipe: Recipe, vocab_size: int, precision: Precision, group: Group
) -> FastPaths:
    if not enabled():
        return FastPaths()
    if group.device.type != "cpu" or on_trial("gpu"):
        return _for_a_gpu()
    if not (kernels := native.kernels()) or recipe.train.compile:
        return FastPaths(loss=ChunkedLoss)
    from mtkit.model.fused import FusedDropout, FusedOperators
    from mtkit.training.threads import Threads

    count = _thread_count(recipe, vocab_size, group)
    own = {"fp32": kernels, "bf16": kernels.in_bf16()}.get(precision)
    if not count or not own:
        return FastPaths(FusedDropout(kernels), ChunkedLoss)
    threads = Threads(count) if count > 1 else None
    # Muon's kernel squares its matrix, so it needs fp32.
    for_muon = partial(orthogonalize_natively, kernels, threads.map if threads else map)
    loss = partial(ChunkedLoss, kernels=own)
    return FastPaths(FusedOperators(kernels, own), loss, for_muon, threads, casts=False)


def has_bf16_kernels(recipe: Recipe, vocab_size: int, group: Group) -> bool:
    """They round while they pack a product's operands, so a narrow model gains too."""
    if group.device.type != "cpu" or recipe.train.compile or recipe.model.d_model < _BF16_WIDTH:
        return False
    kernels = native.kernels()
    return bool(kernels and kernels.in_bf16() and _thread_count(recipe, vocab_size, group))


def _thread_count(recipe: Recipe, vocab_size: int, group: Group) -> int | None:
    from mtkit.training.threads import threads_for

    # Several processes exchange gradients from one thread, and recomputing replays torch's seeds.
    needs_one = group.size > 1 or recipe.train.recompute
    return None if needs_one and torch.get_num_threads() > 1 else threads_for(recipe, vocab_size)


def _for_a_gpu() -> FastPaths:
    """The plain code, unless the benchmark tries another way."""
    from mtkit.training.gpu_trials import CompiledLoss, VarlenOperators

    loss = (
        ChunkedLoss
        if on_trial("chunked_loss")
        else CompiledLoss
        if on_trial("compiled_loss")
        else Loss
    )
    exchange: dict[str, Any] = {"gradient_as_bucket_view": on_trial("bucket_view")}
    if on_trial("no_overlap"):  # one bucket, which is ready only when the backward pass ends
        exchange["bucket_cap_mb"] = 1 << 20
    return FastPaths(VarlenOperators() if on_trial("varlen") else PLAIN, loss, exchange=exchange)
