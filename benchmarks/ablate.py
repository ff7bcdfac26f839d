"""Train variants of a recipe for equal time, one core each, and compare them on validation.

    python benchmarks/ablate.py multi30k --minutes 6 "" "train.optimizer=adam" ...

Each variant is a string of overrides. Finished variants are not trained again.
"""

import argparse
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measure import MTKIT

from mtkit.store.run import read_metrics
from mtkit.util.processes import core_count


def train_variant(recipe: str, minutes: float, out: Path, variant: str) -> str:
    run = out / (re.sub(r"[^\w.=]+", "_", variant) or "unchanged")
    budget = [f"train.minutes={minutes}", "train.save_every=1000000", "train.valid_metric=bleu"]
    subprocess.run(
        [*MTKIT, "train", recipe, *budget, *variant.split(), f"--out={run}"],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        check=True,
    )
    last = {key: value for line in read_metrics(run) for key, value in line.items()}
    figures = f"{last['epoch']:.1f} | {last['valid_perplexity']:.2f} | {last['valid_bleu']:.1f}"
    return f"| {variant or 'none'} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--minutes", type=float, default=6)
    parser.add_argument("--out", type=Path, default=Path("runs/ablate"))
    args = parser.parse_intermixed_args()
    print("| Change | Epochs | Perplexity | Greedy BLEU |\n| --- | --- | --- | --- |")
    with ThreadPoolExecutor(core_count()) as pool:
        train = partial(train_variant, args.recipe, args.minutes, args.out)
        for row in pool.map(train, args.variants):
            print(row, flush=True)


if __name__ == "__main__":
    main()
