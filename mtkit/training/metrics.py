"""metrics.jsonl, and its copy for TensorBoard. No torch."""

import json
from pathlib import Path
from typing import Any

from mtkit.extras import import_extra
from mtkit.files import blaming, write_text

METRICS_FILE = "metrics.jsonl"
Line = dict[str, Any]


def read_metrics(run: Path) -> list[Line]:
    """Every whole line. A kill may have torn the last."""
    path = run / METRICS_FILE
    lines = []
    for text in path.read_bytes().splitlines() if path.is_file() else []:
        try:
            line = json.loads(text)
        except ValueError:
            continue
        if isinstance(line, dict) and isinstance(line.get("step"), int):
            lines.append(line)
    return lines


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

    def append(self, line: Line) -> None:
        with blaming(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        if self._board:
            for name, value in line.items():
                if name != "step" and value is not None:
                    self._board.add_scalar(name, value, line["step"])

    def close(self) -> None:
        if self._board:
            self._board.close()
