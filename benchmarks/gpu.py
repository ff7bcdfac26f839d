"""Everything that a GPU can tell about mtkit, in one table. It needs no network.

Each stage ends within nine minutes, and a failure in it stops nothing else. Without a GPU it runs
at toy size, which only shows that the script works.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from measure import MTKIT, PUBLIC_DATA, machine, matrix_product_rate
from synthetic import write_random_model, write_random_prepared

from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.model.cost import training_flops
from mtkit.model.hardware import best_precision, default_device, device_name
from mtkit.store.prepared import Prepared
from mtkit.store.run import checkpoint_steps, read_metrics

HERE, DEVICE = Path(__file__).resolve().parent, default_device()
IS_TOY = DEVICE.type == "cpu"
STAGE_SECONDS = 540
TOY_SHAPE = [
    "model.d_model=32",
    "model.d_ff=32",
    "model.heads=2",
    "model.encoder_layers=1",
    "model.decoder_layers=1",
]
# The recipe keys of each way to train. What compiles is slowest to start, so it comes last.
OPTIONS = [
    [],
    ["train.gpu_attention=varlen"],
    ["train.gpu_loss=chunked"],
    ["train.gpu_loss=compiled"],
    ["train.compile=true"],
    ["train.gpu_attention=varlen", "train.gpu_loss=compiled", "train.compile=true"],
]
EXCHANGES = [[], ["train.overlap_exchange=false"], ["train.bucket_view=true"]]
SEARCH = """
import sys, time
from mtkit import Translator
lines = open("lines.en").read().splitlines()
options = {"beam": int(sys.argv[1]), "cuda_graphs": sys.argv[2] == "True"}
translator = Translator.load("random", backend="pytorch", protect=False, **options)
for part in (lines[:8], lines, lines[:1]):
    began = time.monotonic()
    translator.translate(part)
    print(len(part) / (time.monotonic() - began))
"""


class Bench:
    def __init__(self, work: Path, public: Path) -> None:
        self.work, self.public, self.deadline = work, public.resolve(), 0.0
        self.rows: list[tuple[str, str, str]] = []

    def run(self, *command: object) -> str:
        seconds = max(self.deadline - time.monotonic(), 0.01)
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.work,
            capture_output=True,
            text=True,
            timeout=seconds,
            check=False,
        )
        if done.returncode:
            print(done.stdout[-4000:], done.stderr[-4000:], file=sys.stderr)
            raise RuntimeError((done.stderr.strip() or done.stdout.strip()).splitlines()[-1])
        return done.stdout

    def row(self, stage: str, what: str, measure: Callable[[], str]) -> None:
        try:
            result = measure()
        except subprocess.TimeoutExpired:
            result = "FAILED: the stage's time was up"
        except Exception as error:
            result = f"FAILED: {str(error)[:200]}"
        self.rows.append((stage, what, result))
        print(f"{stage}, {what}: {result}", file=sys.stderr, flush=True)

    def tests(self) -> None:
        command = [sys.executable, "-m", "pytest", "-q", HERE.parent / "tests/test_cuda.py"]
        self.row("tests", "tests/test_cuda.py", lambda: self.run(*command).splitlines()[-1])

    @cached_property
    def keys(self) -> list[str]:
        """For random pieces with WMT's lengths."""
        write_random_prepared(
            self.work / "random-data", *((50, 400) if IS_TOY else (200_000, 37_000))
        )
        return [
            f"data={self.work / 'random-data'}",
            *([*TOY_SHAPE, "train.batch_tokens=99"] * IS_TOY),
        ]

    @cached_property
    def peak(self) -> float:
        return matrix_product_rate(DEVICE, best_precision(DEVICE, 1024), 128 if IS_TOY else 8192)

    def speed(self, name: str, command: list[object], devices: int = 1) -> str:
        recipe = load_recipe(find_recipe(name), self.keys)
        data = Prepared.open(recipe.data)
        lengths = np.diff(data.source.offsets), np.diff(data.target.offsets)
        flops = (
            training_flops(recipe.model, data.meta.vocab_size, *lengths) / data.meta.target_tokens
        )
        speed = int(re.findall(r"([\d,]+) tokens/s", self.run(*command))[0].replace(",", ""))
        hours = recipe.train.steps * recipe.train.batch_tokens / speed / 3600
        return (
            f"{speed:,} tokens/s, {speed * flops / self.peak / devices:.0%} of the rate, "
            f"{hours:,.1f} h for the recipe"
        )

    def training(self, name: str) -> None:
        self.row(
            name,
            "one large product",
            lambda: f"{self.peak / 1e12:.3g} TFLOP/s in {best_precision(DEVICE, 1024)}",
        )
        self.row(
            name,
            "torch.nn.Transformer",
            lambda: self.speed(name, [sys.executable, HERE / "stock.py", name, *self.keys]),
        )
        for keys in OPTIONS[: 3 if IS_TOY else None]:
            command: list[object] = [
                *MTKIT,
                "train",
                name,
                *self.keys,
                *keys,
                "--dry-run",
                "--devices=1",
            ]
            self.row(name, " ".join(keys) or "default", partial(self.speed, name, command))

    def ranks(self) -> None:
        count = 2 if IS_TOY else torch.cuda.device_count()
        command: list[object] = [
            *MTKIT,
            "train",
            "big",
            *self.keys,
            "--dry-run",
            f"--devices={count}",
        ]
        for keys in EXCHANGES if count > 1 else ():
            self.row(
                "ranks",
                f"big on {count}, {' '.join(keys) or 'default'}",
                partial(self.speed, "big", [*command, *keys], count),
            )

    def multi30k(self) -> None:
        dataset, run = "demo" if IS_TOY else "multi30k-ende", self.work / "run"
        size = [
            *TOY_SHAPE,
            "train.steps=40",
            "train.save_every=10",
            "train.batch_tokens=99",
            "search.extra_length=0",
        ]
        train = [*MTKIT, "train", "multi30k", "data=m30k", "--out=run", "--devices=1"]
        train += size if IS_TOY else ["train.steps=4000", "train.minutes=5", "train.save_every=500"]

        def killed() -> str:
            self.run(*MTKIT, "prepare", dataset, "--out=m30k", "--mirror", self.public / "multi30k")
            with subprocess.Popen(train, cwd=self.work, stderr=subprocess.DEVNULL) as job:
                while (
                    job.poll() is None
                    and not checkpoint_steps(run)
                    and time.monotonic() < self.deadline
                ):
                    time.sleep(0.01)
                job.kill()
            return f"after step {checkpoint_steps(run)[-1]}"

        def resumed() -> str:
            self.run(*train)
            last = {key: value for line in read_metrics(run) for key, value in line.items()}
            return "{step:,} updates in {seconds:.0f} s, greedy chrF {valid_chrf:.2f}".format(
                **last
            )

        def scored(*options: str) -> str:
            self.run(*MTKIT, "average", run)
            self.run(
                *MTKIT,
                "translate",
                "m30k/test.en",
                "--model=run",
                "--output=hyp.de",
                "--force",
                "--no-protect",
                *options,
            )
            (result,) = json.loads(
                self.run(*MTKIT, "score", "hyp.de", "--ref=m30k/test.de", "--json")
            )
            return f"BLEU {result['bleu']:.2f}"

        self.row(dataset, "trained and killed", killed)
        self.row(dataset, "resumed", resumed)
        self.row(dataset, "averaged, translated and scored", scored)
        if not IS_TOY:
            self.row(dataset, "the same with --no-half", partial(scored, "--no-half"))

    def kyoto(self) -> None:
        """Five minutes of `auto`, which other machines and tools can be compared with."""
        train, dev, test = (self.public / "kyoto" / name for name in ("train", "dev", "test"))
        own = ["--langs=ja-en", "--train", train, "--valid", dev, "--test", test]
        size = [*TOY_SHAPE, "train.steps=2", "search.extra_length=0"] * IS_TOY

        def scored() -> str:
            self.run(*MTKIT, "prepare", *(["demo"] if IS_TOY else ["kyoto", *own]), "--out=kyoto")
            self.run(*MTKIT, "train", "auto", "data=kyoto", "train.minutes=5", *size, "--devices=1")
            (group,) = json.loads(self.run(*MTKIT, "evaluate", "runs/auto", "--format=json"))
            return f"BLEU {group['bleu_mean']:.2f}, chrF {group['chrf_mean']:.2f}"

        self.row("kyoto", "five minutes of auto, on the test set", scored)

    def search(self) -> None:
        shape = load_recipe(find_recipe("base"), TOY_SHAPE * IS_TOY).model
        lines = write_random_model(
            self.work / "random", shape, *((400, 8) if IS_TOY else (32_000, 2048))
        )
        (self.work / "lines.en").write_text("\n".join(lines) + "\n")

        def timed(beam: int, graphs: bool) -> str:
            _, many, one = map(float, self.run(sys.executable, "-c", SEARCH, beam, graphs).split())
            return f"{many:,.0f} lines/s; one line in {1000 / one:.0f} ms"

        for beam in (4,) if IS_TOY else (4, 1):
            for graphs in (False, True):
                self.row(
                    "search",
                    f"base, beam {beam}, {'--cuda-graphs' if graphs else 'default'}",
                    partial(timed, beam, graphs),
                )


def main() -> None:
    names = ["tests", "base", "big", "ranks", "multi30k", "kyoto", "search"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=names, default=names)
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA, help="with multi30k/ and kyoto/")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.data)
        for name in args.stages:
            bench.deadline = time.monotonic() + STAGE_SECONDS
            try:
                bench.training(name) if name in ("base", "big") else getattr(bench, name)()
            except Exception as error:
                bench.rows.append((name, "its set-up", f"FAILED: {error}"))
    print(f"{device_name(DEVICE)}; {machine()}; torch {torch.__version__}{'; TOY SIZE' * IS_TOY}\n")
    for row in (("Stage", "What", "Result"), ("---",) * 3, *bench.rows):
        print(f"| {' | '.join(row)} |")
    sys.exit(any(result.startswith("FAILED") for *_, result in bench.rows))


if __name__ == "__main__":
    main()
