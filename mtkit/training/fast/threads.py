"""A fast path for a CPU: each core takes whole micro-batches, on a thread of its own.

When cores share each operator, they spend much of a small model's time waiting for each other.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor, nn

from mtkit.config.recipe import Recipe
from mtkit.model.fused import seed_this_thread
from mtkit.model.packing import Batch

Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST_TOKENS = 192  # of an update, for each thread
_MOST_GRADIENTS = 150_000_000  # numbers; each thread holds its own
_NARROW = 256  # d_model; such layers gain nothing from sharing cores


def threads_for(recipe: Recipe, vocab_size: int) -> int | None:
    """Return the number of threads, or None if the cores had better share each operator."""
    cores = torch.get_num_threads()
    table = vocab_size * recipe.model.d_model  # with new pieces, LoRA has its gradient too
    trained = table if recipe.train.lora_rank else recipe.model.parameters(vocab_size)
    by_memory = _MOST_GRADIENTS // trained
    count = max(1, min(cores, recipe.train.batch_tokens // _LEAST_TOKENS, by_memory))
    return count if count == cores or recipe.model.d_model <= _NARROW else None


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count
        cores, started = torch.get_num_threads(), threading.Barrier(count)

        def take_one_core(_: int) -> None:
            torch.get_num_threads()  # a thread's first call into torch would undo the next line
            torch.set_num_threads(1)
            started.wait()

        self._pool = ThreadPoolExecutor(count)
        list(self._pool.map(take_one_core, range(count)))
        torch.set_num_threads(cores)  # the last value set is the default of every later thread

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self._pool.map(work, items))

    def backward(
        self, objective: nn.Module, shares: Sequence[list[Batch]], weight: Tensor
    ) -> Tensor:
        """Set the gradients of `weight` times the summed loss, and return that loss."""
        parameters = [each for each in objective.parameters() if each.requires_grad]
        seeds = torch.randint(1 << 62, (len(shares),)).tolist()

        def run_share(index: int) -> list[Tensor]:
            seed_this_thread(seeds[index])
            total: list[Tensor] = []
            for batch in shares[index]:
                loss = objective(batch)
                # An edited model may leave a weight unused.
                gradients = torch.autograd.grad(loss * weight, parameters, materialize_grads=True)
                terms = [loss.detach(), *gradients]
                if total:
                    torch._foreach_add_(total, terms)
                total = total or terms
            return total

        # Summed in a fixed order, whichever thread ends first, so that runs repeat to the bit.
        total, *others = filter(None, self.map(run_share, range(len(shares))))
        for other in others:
            torch._foreach_add_(total, other)
        for parameter, gradient in zip(parameters, total[1:], strict=True):
            parameter.grad = gradient
        return total[0]
