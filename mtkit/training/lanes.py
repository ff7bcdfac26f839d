"""A fast path for small models on a CPU: threads take whole micro-batches, side by side.

Such a model's operators are too short to share among cores, which then mostly wait for each other.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from mtkit.model.batch import Batch
from mtkit.model.dropout import seed_this_thread
from mtkit.model.hardware import side_by_side
from mtkit.training.group import Group
from mtkit.training.recipe import Recipe

_WIDEST = 256  # d_model; each lane holds its own gradients, and wide layers share cores well
_LEAST_TOKENS = 512  # of an update, for each lane


def lane_count(recipe: Recipe, group: Group) -> int:
    suits = group.device.type == "cpu" and group.size == 1 and recipe.model.d_model <= _WIDEST
    if not suits or recipe.train.compile:
        return 1
    threads = torch.get_num_threads()
    most = max(1, recipe.train.batch_tokens // _LEAST_TOKENS)
    return max(count for count in range(1, most + 1) if threads % count == 0)


class Lanes:
    def __init__(self, count: int) -> None:
        self._pool = side_by_side(count)

    def backward(
        self, objective: nn.Module, shares: Sequence[list[Batch]], weight: Tensor
    ) -> Tensor:
        """Set the gradients of `weight` times the summed loss, and return that loss."""
        parameters = list(objective.parameters())
        seeds = torch.randint(1 << 62, (len(shares),)).tolist()
        lanes = [
            self._pool.submit(_run_lane, objective, parameters, share, weight, seed)
            for share, seed in zip(shares, seeds, strict=True)
            if share
        ]
        # Summed in a fixed order, whichever lane ends first, so that runs repeat to the bit.
        total = lanes[0].result()
        for lane in lanes[1:]:
            torch._foreach_add_(total, lane.result())
        for parameter, gradient in zip(parameters, total[1:], strict=True):
            parameter.grad = gradient
        return total[0]


def _run_lane(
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
