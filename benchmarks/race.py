"""Time to quality on Multi30k: Eole gets 15 minutes, and mtkit a third of that.

Eole, the faster peer, gets the shape and batch of multi30k.yaml, AdamW with a cosine decay fitted
to its time, and the allocator settings that mtkit makes for itself.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from measure import PUBLIC_DATA, machine
from peers import eole_arguments, export_data, probe, write_pieces

from mtkit.config.recipe import Recipe, find_recipe, load_recipe
from mtkit.data.description import load_description
from mtkit.data.prepare import prepare
from mtkit.scoring.metrics import Bleu
from mtkit.store.prepared import Prepared
from mtkit.text.lines import read_lines
from mtkit.training.curves import plot

CHECKPOINTS = 6
EOLE_SETTINGS: dict[str, Any] = {
    "optim": "adamw",
    "learning_rate": 0.004,
    "weight_decay": 0.05,
    "decay_method": "cosine",
    "dropout": [0.1],
}


class Eole:
    def __init__(self, python: Path, recipe: Recipe, out: Path) -> None:
        self.python, self.recipe, self.out = python, recipe, out
        self.data = Prepared.open(recipe.data)
        self.command = [str(python), "-m", "eole.bin.main"]

    def train(self, minutes: float) -> list[tuple[int, float]]:
        """Each checkpoint's step and seconds of training."""
        export_data(self.data, self.out / "pieces")
        arguments = eole_arguments(self.recipe, self.out / "pieces", self.out, **EOLE_SETTINGS)
        trial = probe(self.python, "eole", 2 * minutes, arguments)
        steps = 60 * minutes * trial["tokens_per_second"] / trial["tokens_per_update"]
        every = int(steps / CHECKPOINTS)
        schedule = {
            "train_steps": every * CHECKPOINTS,
            "warmup_steps": every // 2,
            "save_checkpoint_steps": every,
        }
        settings = EOLE_SETTINGS | schedule
        arguments = eole_arguments(self.recipe, self.out / "pieces", self.out, **settings)
        began = None
        with subprocess.Popen(self.command + arguments, stderr=subprocess.PIPE, text=True) as job:
            for line in job.stderr or ():
                sys.stderr.write(line)
                if began is None and "Start training loop" in line:
                    began = time.time()
        if job.returncode or began is None:
            sys.exit("Eole failed.")
        saved = range(every, every * CHECKPOINTS + 1, every)
        return [(step, self.checkpoint(step).stat().st_mtime - began) for step in saved]

    def checkpoint(self, step: int) -> Path:
        return self.out / "eole" / f"step_{step}"

    def bleu(self, step: int, split: str, beam: int) -> float:
        subwords, source, output = self.data.subwords, self.out / "input", self.out / "output"
        write_pieces(source, subwords.encode(read_lines(self.recipe.data / f"{split}.en")))
        config = {
            "model_path": str(self.checkpoint(step)),
            "src": str(source),
            "output": str(output),
            "beam_size": beam,
            "batch_size": 128,
            "max_length": 80,
            "compute_dtype": "fp32",
            "self_attn_backend": "pytorch",
        }
        (self.out / "predict.yaml").write_text(json.dumps(config))
        subprocess.run([*self.command, "predict", "-c", self.out / "predict.yaml"], check=True)
        pieces = ([int(x) for x in line.split() if x.isdigit()] for line in read_lines(output))
        references = list(read_lines(self.recipe.data / f"{split}.de"))
        hypotheses = list(map(subwords.decode, pieces))
        return Bleu("de").corpus_score(hypotheses, [references])


def mtkit_bleu(data: Path, run: Path, minutes: float) -> float:
    def mtkit(*arguments: object) -> bytes:
        return subprocess.check_output([sys.executable, "-m", "mtkit", *map(str, arguments)])

    keys = f"data={data}", f"train.minutes={minutes}", "train.valid_metric=bleu"
    mtkit("train", "multi30k", *keys, "--out", run)
    mtkit(
        "translate",
        data / "test.en",
        "--model",
        run,
        "--no-split",
        "--no-protect",
        "--output",
        run / "hyp.de",
    )
    return float(
        json.loads(mtkit("score", run / "hyp.de", "--ref", data / "test.de", "--json"))[0]["bleu"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' virtual environment")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--out", type=Path, default=Path("runs/race"))
    args = parser.parse_args()
    data, theirs, ours = args.out / "data", args.out / "eole", args.out / "mtkit"
    prepare(load_description("multi30k-ende")[0], data, mirror=str(args.data / "multi30k"))
    recipe = load_recipe(find_recipe("multi30k"), [f"data={data}", "train.precision=fp32"])
    our_bleu = mtkit_bleu(data, ours, args.minutes / 3)

    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(1 << 31), MALLOC_TRIM_THRESHOLD_=str(1 << 31))
    eole = Eole(args.peers / "bin" / "python", recipe, theirs)
    checkpoints = eole.train(args.minutes)
    with (theirs / "metrics.jsonl").open("w") as file:
        for step, seconds in checkpoints:
            line = {"step": step, "seconds": seconds, "valid_bleu": eole.bleu(step, "valid", 1)}
            print(json.dumps(line), file=file)
    step, seconds = checkpoints[-1]
    their_bleu = eole.bleu(step, "test", recipe.search.beam)
    plot([ours, theirs], args.out / "curves.png")
    print(f"{machine()}; sacreBLEU on test2016 with beam {recipe.search.beam}")
    print(f"mtkit, {args.minutes / 3:.1f} min: {our_bleu:.2f}")
    print(f"Eole, {seconds / 60:.1f} min: {their_bleu:.2f}")


if __name__ == "__main__":
    main()
