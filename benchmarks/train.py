"""Training speed and memory of mtkit, its release 0.1.0, Eole and Sockeye, taking turns on the same
pieces."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from measure import PUBLIC_DATA, machine, matrix_product_rate
from peers import eole_arguments, export_data, probe, sockeye_arguments
from synthetic import wmt_sample

from mtkit.config.recipe import Precision, Recipe, find_recipe, load_recipe
from mtkit.data.description import load_description
from mtkit.data.own_files import describe_files
from mtkit.data.prepare import prepare
from mtkit.model.cost import training_flops
from mtkit.model.hardware import best_precision, default_device, device_name
from mtkit.store.prepared import Prepared
from mtkit.util.progress import format_bytes

# Pre-norm for all, since Eole has no other decoder.
COMMON = ["model.norm=pre", "train.batch_tokens=4096"]
TOOLS = ["mtkit", "mtkit-0.1.0", "eole", "sockeye"]
SHAPES = {
    "tiny": [
        *("model.encoder_layers=4", "model.decoder_layers=4", "model.heads=4"),
        *("model.d_model=128", "model.d_ff=256", "model.dropout=0.3"),
    ],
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


def measure(tool: str, recipe: Recipe, work: Path, peers: Path, seconds: float) -> dict[str, float]:
    out = Path(tempfile.mkdtemp(dir=work))
    if tool.startswith("mtkit"):
        keys = recipe.model_dump(mode="json", exclude_defaults=True)  # 0.1.0 knows no new key
        (out / "recipe.yaml").write_text(json.dumps(keys))
        arguments = ["train", str(out / "recipe.yaml"), f"--out={out / 'run'}", "--devices=1"]
        return probe(
            Path(sys.executable) if tool == "mtkit" else peers / "bin" / "python",
            tool,
            seconds,
            arguments,
        )
    translate = eole_arguments if tool == "eole" else sockeye_arguments
    return probe(peers / "bin" / "python", tool, seconds, translate(recipe, work / "pieces", out))


def compare(shape: str, precision: Precision, work: Path, args: argparse.Namespace) -> None:
    keys = [f"data={work / 'data'}", f"train.precision={precision}", *COMMON, *SHAPES[shape]]
    recipe = load_recipe(find_recipe("base"), keys)
    data = Prepared.open(recipe.data)
    lengths = np.diff(data.source.offsets), np.diff(data.target.offsets)
    flops = training_flops(recipe.model, data.meta.vocab_size, *lengths) / data.meta.target_tokens

    results: dict[str, list[dict[str, float]]] = {tool: [] for tool in args.tools}
    limit = 0.0
    for _ in range(args.rounds):
        limit = max(limit, matrix_product_rate(default_device(), precision, 1536))
        for tool, rounds in results.items():
            rounds.append(measure(tool, recipe, work, args.peers, args.seconds))

    print(f"\n{shape}, {precision}; one large matrix product runs at {limit / 1e9:,.0f} GFLOP/s\n")
    print(
        "| Tool | Tokens/s (range) | Of that rate | Peak memory | Tokens an update | Parameters |"
    )
    print("| --- " * 6 + "|")
    for tool, rounds in results.items():
        speeds = [each["tokens_per_second"] for each in rounds]
        speed = statistics.median(speeds)
        print(
            f"| {tool} | {speed:,.0f} ({min(speeds):,.0f} to {max(speeds):,.0f}) "
            f"| {speed * flops / limit:.0%} | {format_bytes(max(r['bytes'] for r in rounds))} "
            f"| {rounds[0]['tokens_per_update']:,.0f} | {rounds[0]['parameters']:,} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' virtual environment")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15, help="timed, for each tool and round")
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "bf16", "fp16"])
    args = parser.parse_args()
    device = default_device()
    print(f"{machine()}; {device_name(device)}; torch {torch.__version__}")
    # Equal precision first, then half precision where the hardware has it.
    precisions: list[Precision] = args.precisions or ["fp32", best_precision(device, d_model=512)]
    for shape in args.shapes:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            export_data(Prepared.open(prepare_shape(shape, args.data, work)), work / "pieces")
            for precision in dict.fromkeys(precisions):
                compare(shape, precision, work, args)


if __name__ == "__main__":
    main()
