"""Time to quality on Kyoto: Marian gets 40 minutes, and the recipe `auto` a quarter of that.

Both learn from the same pairs and 8,000 pieces, and translate the validation set greedily.
"""

import argparse
import subprocess
from pathlib import Path

import marian
from measure import MTKIT, PUBLIC_DATA, machine

from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.scoring.metrics import validation_metric
from mtkit.store.prepared import Prepared

MINUTES = 40
# A model that Marian can train in so short a time, with no dropout, since it sees no pair twice.
MARIAN_KEYS = [
    *("model.norm=pre", "model.encoder_layers=3", "model.decoder_layers=2", "model.dropout=0"),
    *("model.d_model=128", "model.d_ff=512", "model.heads=4", "model.activation=swish"),
    *("train.batch_tokens=1024", "train.lr=0.003", "train.warmup=300"),
]


def mtkit(*arguments: object, text: str | None = None) -> list[str]:
    command = [*MTKIT, *map(str, arguments)]
    return subprocess.check_output(command, input=text, encoding="utf-8").splitlines()


def prepare_kyoto(public: Path, data: Path) -> Prepared:
    if not data.exists():
        files = f"--train={public / 'kyoto/train'}", f"--valid={public / 'kyoto/dev'}"
        mtkit("prepare", "kyoto", "--langs=ja-en", *files, "--vocab-size=8000", f"--out={data}")
    return Prepared.open(data)


def train_marian(args: argparse.Namespace, data: Prepared) -> Path:
    out = Path(args.out, "marian")
    recipe = load_recipe(find_recipe("base"), [f"data={args.out / 'data'}", *MARIAN_KEYS])
    if not (out / "converted").exists():
        marian.export_data(data, out)
        # Marian cannot fit a schedule to the clock. Its moving average stands in for a cooldown.
        options = marian.training_options(recipe, out, out) | {"exponential-smoothing": 0.005}
        *_, last = marian.train(args.peers, options, 60 * MINUTES)
        print(f"Marian made {last.updates:,} updates of {last.tokens // last.updates:,} tokens.")
        # With pre-norm, pymarian 1.12.42 normalises self-attention's keys in training and not in
        # search, which then fails. So mtkit searches with Marian's weights.
        marian.to_mtkit(out, recipe.model, data, out / "converted", recipe.search)
    return out / "converted"


def train_mtkit(args: argparse.Namespace, _: Prepared) -> Path:
    run, budget = Path(args.out, "mtkit"), f"train.minutes={MINUTES / 4}"
    mtkit("train", "auto", f"data={args.out / 'data'}", budget, f"--out={run}")
    return run


def main() -> None:
    trainers = {"marian": train_marian, "mtkit": train_mtkit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the Python that has pymarian")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--tools", nargs="+", choices=list(trainers), default=list(trainers))
    parser.add_argument("--out", type=Path, default=Path("runs/race"))
    args = parser.parse_args()
    data = prepare_kyoto(args.data, args.out / "data")
    sources, references = data.valid["ja-en"]
    print(machine())
    for tool in args.tools:
        options = f"--model={trainers[tool](args, data)}", "--beam=1", "--no-split", "--no-protect"
        outputs = mtkit("translate", *options, text="\n".join(sources))
        metrics = (validation_metric(name, "en") for name in ("chrf", "bleu"))
        scores = (f"{x.name} {x.corpus_score(outputs, [references]):.2f}" for x in metrics)
        print(f"{tool}: {', '.join(scores)}", flush=True)


if __name__ == "__main__":
    main()
