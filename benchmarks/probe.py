"""Run one tool's own training command, and measure it as the others are measured.

    python probe.py TOOL SECONDS ARGUMENT...

It counts each update's target tokens, with EOS and without padding, and reads the clock after
each optimiser step. Once the time is up it prints one JSON line and exits.
"""

import importlib
import json
import os
import runpy
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from own_memory import peak_bytes
from torch.optim.optimizer import register_optimizer_step_post_hook

# The module to run; the class and method that take a batch; that batch's tokens.
TOOLS: dict[str, tuple[str, str, str, Callable[[Any], Any]]] = {
    "mtkit": ("mtkit", "mtkit.training.trainer:Trainer", "step", lambda update: update.tokens),
    "mtkit-0.1.0": (
        "mtkit",
        "mtkit.training.learner:Learner",
        "update",
        lambda update: update.tokens,
    ),
    "eole": (
        "eole.bin.main",
        "eole.trainer:BatchProcessor",
        "process_batch",
        lambda batch: (batch["tgtlen"] - 1).sum(),  # its lengths count BOS too
    ),
    "sockeye": (
        "sockeye.train",
        "sockeye.training:EarlyStoppingTrainer",
        "_step",
        lambda batch: (batch.labels["target_label"] != 0).sum(),
    ),
}
WARM_UP_UPDATES, WARM_UP_SECONDS = 3, 5  # whichever comes first


class Meter:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.tokens: Any = 0
        self.first_batch = 0.0
        self.updates = 0
        self.began: float | None = None

    def count(self, tokens: Any) -> None:
        self.first_batch = self.first_batch or time.monotonic()
        self.tokens += tokens

    def after_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        now = time.monotonic()
        self.updates += 1
        if self.began is None:
            if self.updates == WARM_UP_UPDATES or now > self.first_batch + WARM_UP_SECONDS:
                self.began, self.tokens, self.updates = now, 0, 0
        elif now > self.began + self.seconds:
            memory = peak_bytes()
            result = {
                "tokens_per_second": int(self.tokens) / (now - self.began),
                "tokens_per_update": int(self.tokens) / self.updates,
                "bytes": torch.cuda.max_memory_allocated() if torch.cuda.is_available() else memory,
                "parameters": sum(p.numel() for g in optimizer.param_groups for p in g["params"]),
            }
            print("\n" + json.dumps(result), flush=True)
            os._exit(0)


def main() -> None:
    tool, seconds, *arguments = sys.argv[1:]
    module, owner, method, tokens_of = TOOLS[tool]
    meter = Meter(float(seconds))
    cls = getattr(importlib.import_module(owner.split(":")[0]), owner.split(":")[1])
    original = getattr(cls, method)

    def counting(self: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
        meter.count(tokens_of(batch))
        return original(self, batch, *args, **kwargs)

    setattr(cls, method, counting)
    register_optimizer_step_post_hook(meter.after_step)
    sys.argv = [tool, *arguments]
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
