"""metrics.jsonl, and the sums behind its training lines."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mtkit.files import blaming, write_text
from mtkit.model.runs import METRICS_FILE
from mtkit.training.group import Group


def append_metrics(run: Path, line: dict[str, Any]) -> None:
    with blaming(run / METRICS_FILE), (run / METRICS_FILE).open("a", encoding="utf-8") as file:
        file.write(json.dumps(line, allow_nan=False) + "\n")


def forget_after(run: Path, step: int) -> None:
    """Drop the lines of updates that will be made again, and a line that a kill tore."""
    path = run / METRICS_FILE
    kept = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            if json.loads(line)["step"] <= step:
                kept.append(line.decode() + "\n")
        except (ValueError, KeyError, TypeError):
            continue
    write_text(path, "".join(kept))


class Window:
    """Sums over the updates since the last line. They stay on the device until it is written."""

    def __init__(self, device: torch.device) -> None:
        self.tokens = 0
        # Over the updates that were not skipped: loss, tokens, gradient norm, count.
        self._sums = torch.zeros(4, device=device)

    def add(self, loss: Tensor, norm: Tensor, tokens: int) -> None:
        self.tokens += tokens
        one = torch.ones_like(loss)
        self._sums += torch.stack([loss, tokens * one, norm, one]).where(norm.isfinite(), 0)

    def means(self, group: Group) -> tuple[float | None, float | None]:
        """The loss per token, and the gradient's norm; None if every update was skipped."""
        own_loss, tokens, norms, updates = self._sums.tolist()
        loss = sum(group.gather(own_loss))
        return (loss / tokens, norms / updates) if updates else (None, None)
