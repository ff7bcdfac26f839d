"""Measure a run, and write metrics.jsonl and its copy for TensorBoard."""

import json
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mtkit.store.run import METRICS_FILE, read_metrics
from mtkit.training.distributed import Group
from mtkit.util.errors import import_extra
from mtkit.util.files import blaming, write_text


class MetricsLog:
    def __init__(self, run: Path, step: int, tensorboard: bool) -> None:
        """Go on after `step`. Later lines are dropped, since their updates will be made again."""
        self._path = run / METRICS_FILE
        kept = [line for line in read_metrics(run) if step and line["step"] <= step]
        write_text(self._path, "".join(json.dumps(line) + "\n" for line in kept))
        self._board = None
        if tensorboard:
            writer = import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter
            self._board = writer(run / "tensorboard", purge_step=step + 1, flush_secs=10)

    def append(self, line: dict[str, Any]) -> None:
        with blaming(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        if self._board:
            for name, value in line.items():
                if name != "step" and value is not None:
                    self._board.add_scalar(name, value, line["step"])

    def close(self) -> None:
        if self._board:
            self._board.close()


class Meter:
    """Sums over the updates since the last line of metrics. They stay on the device until then."""

    def __init__(self, device: torch.device) -> None:
        self._tokens, self._began = 0, time.monotonic()
        # Over the updates that were not skipped: loss, tokens, gradient norm, count.
        self._sums = torch.zeros(4, dtype=torch.float64, device=device)

    def add(self, loss: Tensor, norm: Tensor, tokens: int) -> None:
        self._tokens += tokens
        one = torch.ones_like(loss)
        self._sums += torch.stack([loss, tokens * one, norm, one]).where(norm.isfinite(), 0)

    def read(self, group: Group) -> tuple[float | None, float | None, float]:
        """Loss per token and gradient norm, or None if all were skipped; then tokens a second."""
        own_loss, tokens, norms, updates = self._sums.tolist()
        loss, speed = sum(group.gather(own_loss)), self._tokens / (time.monotonic() - self._began)
        return (loss / tokens, norms / updates, speed) if updates else (None, None, speed)
