"""What each of training's fast paths gains: the same updates with one at a time turned off."""

import argparse
import statistics
import tempfile
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from measure import PUBLIC_DATA, machine
from train import COMMON, SHAPES, prepare_shape

from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.model.operators import PLAIN
from mtkit.training.distributed import Group
from mtkit.training.loss import Loss
from mtkit.training.trainer import Trainer, open_data

TURNED_OFF: dict[str, AbstractContextManager[Any]] = {
    "none": nullcontext(),
    "loss": patch("mtkit.training.trainer.fastest_loss", Loss),
    "loss in C": patch("mtkit.training.chunked_loss.suits_kernels", lambda *_: False),
    "operators": patch("mtkit.training.trainer.FusedOperators", lambda _: PLAIN),
    "threads": patch("mtkit.training.trainer.thread_count", lambda *_: 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--updates", type=int, default=15)
    args = parser.parse_args()
    cpu = torch.device("cpu")
    speeds: dict[str, list[float]] = {name: [] for name in TURNED_OFF}
    with tempfile.TemporaryDirectory() as work:
        data = prepare_shape("tiny", args.data, Path(work))
        keys = [f"data={data}", *COMMON, *SHAPES["tiny"], *args.overrides]
        recipe = load_recipe(find_recipe("base"), keys)
        trainers = {}
        for name, change in TURNED_OFF.items():
            with change:
                trainers[name] = Trainer(recipe, open_data(recipe), "fp32", Group(cpu))
        for step in range(1, args.updates + 1):
            for name, trainer in trainers.items():  # in turns, since a machine's speed drifts
                began = time.monotonic()
                update = trainer.loader.load(step)
                with TURNED_OFF[name]:
                    trainer.step(update)
                speeds[name].append(update.tokens / (time.monotonic() - began))
    print(f"{machine()}\n| Turned off | Tokens/s |\n| --- | --- |")
    for name, found in speeds.items():
        print(f"| {name} | {statistics.median(found):,.0f} |")


if __name__ == "__main__":
    main()
