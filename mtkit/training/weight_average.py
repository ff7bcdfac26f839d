"""An exponential moving average of the weights, which is what gets validated and saved."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage:
    def __init__(self, model: nn.Module, decay: float) -> None:
        """A decay of 0 keeps no average."""
        self._decay = decay
        self._weights = {name: p.detach() for name, p in model.named_parameters() if decay}
        self._aside = {name: weight.clone() for name, weight in self._weights.items()}

    def update(self, step: int) -> None:
        if self._decay:
            # The first steps' weights are poor, so the memory grows with the run.
            decay = min(self._decay, (step - 1) / (step + 8))
            torch._foreach_lerp_([*self._aside.values()], [*self._weights.values()], 1 - decay)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Meanwhile the model holds the average, and `state` the weights that are trained."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def state(self) -> dict[str, Tensor]:
        return {f"{name}.trained": tensor for name, tensor in self._aside.items()}

    def _swap(self) -> None:
        for weight, aside in zip(self._weights.values(), self._aside.values(), strict=True):
            held = weight.clone()
            weight.copy_(aside)
            aside.copy_(held)
