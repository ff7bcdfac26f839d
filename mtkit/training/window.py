"""The sums behind a training line of the metrics."""

import torch
from torch import Tensor

from mtkit.training.group import Group


class Window:
    """Sums over the updates since the last line. They stay on the device until it is written."""

    def __init__(self, device: torch.device) -> None:
        self.tokens = 0
        # Over the updates that were not skipped: loss, tokens, gradient norm, count.
        self._sums = torch.zeros(4, dtype=torch.float64, device=device)

    def add(self, loss: Tensor, norm: Tensor, tokens: int) -> None:
        self.tokens += tokens
        one = torch.ones_like(loss)
        self._sums += torch.stack([loss, tokens * one, norm, one]).where(norm.isfinite(), 0)

    def means(self, group: Group) -> tuple[float | None, float | None]:
        """The loss per token, and the gradient's norm; None if every update was skipped."""
        own_loss, tokens, norms, updates = self._sums.tolist()
        loss = sum(group.gather(own_loss))
        return (loss / tokens, norms / updates) if updates else (None, None)
