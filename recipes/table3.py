"""Table 3 of the paper: train each variation of a recipe, and print our figures beside the paper's.

    python table3.py RECIPE [KEY=VALUE...]

Sizes are taken in proportion to the recipe's, so `base` gives the paper's own rows. As there, the
last checkpoint is scored on the validation set, with beam search. The same command again resumes.
"""

import argparse
import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mtkit.cli.console import reporting
from mtkit.config.recipe import Recipe, find_recipe, load_recipe
from mtkit.model.cost import count_parameters
from mtkit.model.transformer import Transformer
from mtkit.store.prepared import read_meta
from mtkit.store.run import list_checkpoints
from mtkit.util.files import write_text

# The paper's base, which a size in a row is relative to.
BASE = {"layers": 6, "d_model": 512, "d_ff": 2048, "heads": 8, "d_k": 64, "steps": 100_000}


@dataclass(frozen=True)
class Row:
    group: str
    changes: dict[str, Any]
    perplexity: float
    bleu: float
    millions: int | None = None

    @property
    def name(self) -> str:
        changes = ", ".join(f"{key} {value}" for key, value in self.changes.items())
        return self.group if len(self.group) > 1 else f"{self.group}: {changes}"

    def overrides(self, recipe: Recipe) -> list[str]:
        own = recipe.flat() | {"model.d_k": recipe.model.key_size}
        found = []
        for name, value in self.changes.items():
            names = ("encoder_layers", "decoder_layers") if name == "layers" else (name,)
            for key in (key for key in own if key.partition(".")[2] in names):
                scaled = max(1, round(own[key] * value / BASE[name])) if name in BASE else value
                found.append(f"{key}={scaled}")
        return found


ROWS = [
    Row("base", {}, 4.92, 25.8, 65),
    Row("A", {"heads": 1}, 5.29, 24.9),
    Row("A", {"heads": 4}, 5.00, 25.5),
    Row("A", {"heads": 16}, 4.91, 25.8),
    Row("A", {"heads": 32}, 5.01, 25.4),
    Row("B", {"d_k": 16}, 5.16, 25.1, 58),
    Row("B", {"d_k": 32}, 5.01, 25.4, 60),
    Row("C", {"layers": 2}, 6.11, 23.7, 36),
    Row("C", {"layers": 4}, 5.19, 25.3, 50),
    Row("C", {"layers": 8}, 4.88, 25.5, 80),
    Row("C", {"d_model": 256}, 5.75, 24.5, 28),
    Row("C", {"d_model": 1024}, 4.66, 26.0, 168),
    Row("C", {"d_ff": 1024}, 5.12, 25.4, 53),
    Row("C", {"d_ff": 4096}, 4.75, 26.2, 90),
    Row("D", {"dropout": 0.0}, 5.77, 24.6),
    Row("D", {"dropout": 0.2}, 4.95, 25.5),
    Row("D", {"label_smoothing": 0.0}, 4.67, 25.3),
    Row("D", {"label_smoothing": 0.2}, 5.47, 25.7),
    Row("E", {"positions": "learned"}, 4.92, 25.7),
    Row(
        "big",
        {"d_model": 1024, "d_ff": 4096, "heads": 16, "dropout": 0.3, "steps": 300_000},
        4.33,
        26.4,
        213,
    ),
]


def parameters(recipe: Recipe, vocab_size: int) -> int:
    with torch.device("meta"):
        return count_parameters(Transformer(recipe.model, vocab_size))


def mtkit(*arguments: object) -> str:
    command = [sys.executable, "-m", "mtkit", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def measure(name: str, keys: list[str], recipe: Recipe, run: Path) -> dict[str, Any]:
    result = run / "table3.json"
    if (
        result.exists()
        and (stored := json.loads(result.read_bytes()))["recipe"] == recipe.to_yaml()
    ):
        return dict(stored)
    mtkit("train", name, *keys, "--out", run)
    last, meta = list_checkpoints(run)[-1], read_meta(recipe.data)
    source, target = (
        recipe.data / f"valid.{x}" for x in (meta.source_language, meta.target_language)
    )
    mtkit(
        "translate",
        source,
        "--model",
        last.path,
        "--no-split",
        "--no-protect",
        "--output",
        run / "hyp",
        "--force",
    )
    (score,) = json.loads(mtkit("score", run / "hyp", "--ref", target, "--json"))
    assert last.validation
    figures = {"perplexity": last.validation.perplexity, "bleu": score["bleu"]}
    write_text(result, json.dumps(figures | {"recipe": recipe.to_yaml()}))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--out", type=Path, help="by default runs/table3-RECIPE")
    parser.add_argument("--rows", nargs="+", type=int, help="their numbers, from 1; by default all")
    parser.add_argument("--dry-run", action="store_true", help="try a few steps of each row")
    args = parser.parse_intermixed_args()
    path = find_recipe(args.recipe)
    base, out = load_recipe(path, args.overrides), args.out or Path(f"runs/table3-{path.stem}")
    lines = ["| Row | Perplexity | Paper | BLEU | Paper | Parameters | Paper |", "| --- " * 7 + "|"]
    for number, row in enumerate(ROWS, 1):
        if not args.rows or number in args.rows:
            keys = [*args.overrides, *row.overrides(base)]
            recipe = load_recipe(path, keys)
            if args.dry_run:
                print(
                    row.name, mtkit("train", args.recipe, *keys, "--dry-run"), sep="\n", flush=True
                )
                ours = {"perplexity": math.nan, "bleu": math.nan}
            else:
                ours = measure(args.recipe, keys, recipe, out / f"row-{number}")
            count = parameters(recipe, read_meta(recipe.data).vocab_size)
            lines.append(
                f"| {row.name} | {ours['perplexity']:.2f} | {row.perplexity:.2f} "
                f"| {ours['bleu']:.1f} | {row.bleu} | {count / 1e6:.2f}M "
                f"| {f'{row.millions}M' if row.millions else ''} |"
            )
    print("\n".join(lines).replace(" nan ", " "))


if __name__ == "__main__":
    with reporting():
        main()
