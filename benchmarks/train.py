"""Training speed and memory of mtkit and Marian, taking turns on the same pairs and pieces."""

import argparse
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import marian
import torch
from measure import MTKIT, PUBLIC_DATA, machine, peak_memory
from race import MARIAN_KEYS, prepare_kyoto
from synthetic import wmt_sample

from mtkit.config.recipe import Recipe, find_recipe, load_recipe
from mtkit.data.description import load_description
from mtkit.data.own_files import describe_files
from mtkit.data.prepare import prepare
from mtkit.store.prepared import Prepared
from mtkit.store.run import read_metrics, read_run_info
from mtkit.util.progress import format_bytes

COMMON = ["model.norm=pre", "train.batch_tokens=4096"]
WARM_UP = 2  # updates
SHAPES = {
    "tiny": [
        *("model.encoder_layers=4", "model.decoder_layers=4", "model.heads=4"),
        *("model.d_model=128", "model.d_ff=256", "model.dropout=0.3"),
    ],
    "kyoto": MARIAN_KEYS,
    "base": [],
}


def prepare_shape(shape: str, public: Path, work: Path) -> Path:
    if shape == "tiny":
        description, size = load_description("multi30k-ende")[0], 8000
    else:
        sides = zip(*wmt_sample(public / "wmt14-sample"), strict=True)
        for language, lines in zip(("en", "de"), sides, strict=True):
            (work / f"wmt.{language}").write_bytes(("\n".join(lines) + "\n").encode())
        description, size = describe_files("en-de", [work / "wmt"], None, None), 37_000
    description = description.model_copy(update={"vocab_size": size})
    prepare(description, work / "data", mirror=str(public / "multi30k"))
    return work / "data"


@dataclass(frozen=True)
class Result:
    precision: str
    progress: list[marian.Progress]
    memory: int

    def rates(self) -> tuple[float, float]:
        """Target tokens, with EOS and without padding, in a second and in an update."""
        first, last = self.progress[WARM_UP - 1], self.progress[-1]
        tokens = last.tokens - first.tokens
        return tokens / (last.seconds - first.seconds), tokens / (last.updates - first.updates)


def run_mtkit(recipe: Recipe, out: Path, seconds: float) -> Result:
    (out / "recipe.yaml").write_text(recipe.to_yaml())
    keys = f"train.minutes={seconds / 60}", "train.log_every=1", "train.valid_pairs=1"
    command = "train", out / "recipe.yaml", *keys, f"--out={out / 'run'}", "--devices=1"
    with peak_memory() as peak:
        subprocess.run([*MTKIT, *command], capture_output=True, check=True)
    lines = [line for line in read_metrics(out / "run") if "tokens" in line]
    progress = [marian.Progress(x["step"], x["tokens"], x["seconds"]) for x in lines]
    return Result(read_run_info(out / "run").precision, progress, peak.children)


def compare(shape: str, data: Path, work: Path, args: argparse.Namespace) -> None:
    marian.export_data(Prepared.open(data), work)
    results: dict[str, list[Result]] = {}
    for _, tool in product(range(args.rounds), ("auto", "fp32", "marian")):
        out = Path(tempfile.mkdtemp(dir=work))
        keys = [f"data={data}", *SHAPES[shape], *COMMON]
        if tool == "marian":
            options = marian.training_options(load_recipe(find_recipe("base"), keys), work, out)
            with peak_memory() as peak:
                progress = list(marian.train(args.peers, options, args.seconds))
            result = Result("fp32", progress, peak.children)
        else:
            recipe = load_recipe(find_recipe("base"), [*keys, f"train.precision={tool}"])
            result = run_mtkit(recipe, out, args.seconds)
        name = "Marian" if tool == "marian" else "mtkit"
        results.setdefault(f"{name}, {result.precision}", []).append(result)
    for name, rounds in results.items():
        speeds, sizes = zip(*(each.rates() for each in rounds), strict=True)
        print(
            f"| {shape} | {name} | {statistics.median(speeds):,.0f} ({min(speeds):,.0f} to "
            f"{max(speeds):,.0f}) | {format_bytes(max(x.memory for x in rounds))} "
            f"| {sizes[0]:,.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the Python that has pymarian")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--race", type=Path, default=Path("runs/race"), help="keeps Kyoto's data")
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=["tiny", "kyoto"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=20, help="for each tool and round")
    args = parser.parse_args()
    print(f"{machine()}; torch {torch.__version__}")
    print("| Shape | Tool | Tokens/s (range) | Peak memory | Tokens an update |")
    print("| --- " * 5 + "|")
    for shape in args.shapes:
        with tempfile.TemporaryDirectory() as name:
            if shape == "kyoto":
                prepare_kyoto(args.data, data := args.race / "data")
            else:
                data = prepare_shape(shape, args.data, Path(name))
            compare(shape, data, Path(name), args)


if __name__ == "__main__":
    main()
