"""A fast path for small models on a CPU: threads take whole micro-batches, side by side.

Such a model's operators are too short to share among cores, which then mostly wait for each other.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from mtkit.config.recipe import Recipe
from mtkit.model.kernels import seed_this_thread
from mtkit.model.packing import Batch
from mtkit.training.distributed import Group
from mtkit.util import fast_paths

_WIDEST = 256  # d_model; each thread holds its own gradients, and wide layers share cores well
_LEAST_TOKENS = 512  # of an update, for each thread


def thread_count(recipe: Recipe, group: Group) -> int:
    suits = group.device.type == "cpu" and group.size == 1 and recipe.model.d_model <= _WIDEST
    if not suits or recipe.train.compile or not fast_paths.enabled():
        return 1
    threads = torch.get_num_threads()
    most = max(1, recipe.train.batch_tokens // _LEAST_TOKENS)
    return max(count for count in range(1, most + 1) if threads % count == 0)


class Threads:
    def __init__(self, count: int) -> None:
        self._pool = side_by_side(count)

    def backward(
        self, objective: nn.Module, shares: Sequence[list[Batch]], weight: Tensor
    ) -> Tensor:
        """Set the gradients of `weight` times the summed loss, and return that loss."""
        parameters = list(objective.parameters())
        seeds = torch.randint(1 << 62, (len(shares),)).tolist()
        futures = [
            self._pool.submit(_run_share, objective, parameters, share, weight, seed)
            for share, seed in zip(shares, seeds, strict=True)
            if share
        ]
        # Summed in a fixed order, whichever thread ends first, so that runs repeat to the bit.
        total = futures[0].result()
        for future in futures[1:]:
            torch._foreach_add_(total, future.result())
        for parameter, gradient in zip(parameters, total[1:], strict=True):
            parameter.grad = gradient
        return total[0]


def _run_share(
    objective: Callable[[Batch], Tensor],
    parameters: Sequence[Tensor],
    batches: list[Batch],
    weight: Tensor,
    seed: int,
) -> list[Tensor]:
    """The summed loss, then each parameter's gradient."""
    seed_this_thread(seed)
    total: list[Tensor] = []
    for batch in batches:
        loss = objective(batch)
        found = [loss.detach(), *torch.autograd.grad(loss * weight, parameters)]
        if total:
            torch._foreach_add_(total, found)
        total = total or found
    return total


def side_by_side(count: int) -> ThreadPoolExecutor:
    """Threads that share out torch's cores, each for work of its own.

    Setting a count of threads makes MKL use them all from then on, even for small products. That
    can halve the speed of a small model in the calling thread.
    """
    cores, started = torch.get_num_threads(), threading.Barrier(count)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # a thread's first call into torch would undo the next line
        torch.set_num_threads(max(1, cores // count))
        started.wait()

    pool = ThreadPoolExecutor(count)
    list(pool.map(take_share, range(count)))
    torch.set_num_threads(cores)  # the last value set is the default of every later thread
    return pool
