"""What each of training's fast paths gains: the same updates with one at a time turned off."""

import argparse
import os
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the command does, before torch loads

import torch
from measure import PUBLIC_DATA, machine
from train import COMMON, SHAPES, prepare_shape

from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.model.operators import PLAIN
from mtkit.training.distributed import Group
from mtkit.training.fast.choice import FastPaths, choose_fast_paths, kernel_precisions
from mtkit.training.fast.chunked_loss import ChunkedLoss
from mtkit.training.loss import Loss
from mtkit.training.muon import orthogonalize
from mtkit.training.trainer import Trainer, open_data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--updates", type=int, default=15)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        keys = [f"data={prepare_shape('tiny', args.data, Path(work))}", *COMMON, *SHAPES["tiny"]]
        recipe = load_recipe(find_recipe("base"), [*keys, "train.optimizer=muon", *args.overrides])
        data, group = open_data(recipe), Group(torch.device("cpu"))
        fast = choose_fast_paths(recipe, data.meta.vocab_size, "fp32", group)
        ways = {
            "nothing": fast,
            "the fused operators": replace(fast, ops=PLAIN),
            "the loss's kernels": replace(fast, loss=ChunkedLoss),
            "the loss's kernels and chunks": replace(fast, loss=Loss),
            "Muon's kernel": replace(fast, orthogonalize=orthogonalize),
            "all, and the threads": FastPaths(),
        }
        trainers = {name: Trainer(recipe, data, "fp32", group, fast=x) for name, x in ways.items()}
        for each in kernel_precisions(recipe, data.meta.vocab_size, group)[:-1]:
            trainers[f"nothing, and with the {each} product"] = Trainer(recipe, data, each, group)
        speeds: dict[str, list[float]] = {name: [] for name in trainers}
        for step in range(1, args.updates + 1):
            for name, trainer in trainers.items():  # in turns, since a machine's speed drifts
                began = time.monotonic()
                trainer.step(update := trainer.loader.load(step))
                speeds[name].append(update.tokens / (time.monotonic() - began))
    print(f"{machine()}\n| Turned off | Tokens/s |\n| --- | --- |")
    for name, found in speeds.items():
        print(f"| {name} | {statistics.median(found):,.0f} |")


if __name__ == "__main__":
    main()
