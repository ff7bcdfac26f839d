"""Choose the fast paths of a run. The Trainer passes them in where it builds each part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mtkit import native
from mtkit.config.recipe import Precision, Recipe
from mtkit.model.operators import PLAIN, Operators
from mtkit.training.distributed import Group
from mtkit.training.muon import orthogonalize, orthogonalize_natively

if TYPE_CHECKING:
    from mtkit.native._core import Kernels
    from mtkit.training.threads import Threads


@dataclass(frozen=True)
class FastPaths:
    ops: Operators = PLAIN
    kernels: "Kernels | None" = None  # for the loss
    orthogonalize: Callable[[Tensor], Tensor] = orthogonalize
    threads: "Threads | None" = None


def choose_fast_paths(
    recipe: Recipe, vocab_size: int, precision: Precision, group: Group
) -> FastPaths:
    kernels = native.kernels() if group.device.type == "cpu" else None
    if not kernels or recipe.train.compile:
        return FastPaths()
    from mtkit.model.fused import FusedDropout, FusedOperators
    from mtkit.training.threads import Threads, threads_for

    count = threads_for(recipe, vocab_size)
    # Several processes exchange gradients from one thread, and recomputing replays torch's seeds.
    needs_one = group.size > 1 or recipe.train.recompute
    if not count or precision != "fp32" or (needs_one and torch.get_num_threads() > 1):
        return FastPaths(FusedDropout(kernels))
    threads = Threads(count) if count > 1 else None
    for_muon = partial(orthogonalize_natively, kernels, threads.map if threads else map)
    return FastPaths(FusedOperators(kernels), kernels, for_muon, threads)
