"""The share of their speed that training and translation keep on a busy machine."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import MTKIT, machine


@contextmanager
def beside(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as neighbour:
        time.sleep(6)  # until a training has started
        try:
            yield
        finally:
            neighbour.kill()


def training(recipe: list[str]) -> float:
    done = subprocess.run(
        [*MTKIT, "train", *recipe, "--dry-run"], capture_output=True, text=True, check=True
    )
    return float(re.findall(r"([\d,]+) tokens/s", done.stdout)[0].replace(",", ""))


def translation(arguments: list[str]) -> float:
    """Of the whole command."""
    began = time.monotonic()
    done = subprocess.run([*MTKIT, "translate", *arguments], capture_output=True, check=True)
    return done.stdout.count(b"\n") / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="runs/multi30k")
    parser.add_argument("--data", default="data/multi30k-ende")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(
            [*MTKIT, "prepare", "demo", f"--out={work}/demo"], capture_output=True, check=True
        )
        Path(work, "text.en").write_bytes(3 * Path(args.data, "valid.en").read_bytes())
        text, recipe = (
            [f"{work}/text.en", f"--model={args.model}"],
            ["multi30k", f"data={args.data}"],
        )
        jobs: dict[str, Callable[[], float]] = {
            "train demo, tokens/s": lambda: training(["demo", f"data={work}/demo"]),
            "train multi30k, tokens/s": lambda: training(recipe),
            "translate, lines/s": lambda: translation(text),
            "translate --backend pytorch, lines/s": lambda: translation(
                [*text, "--backend=pytorch"]
            ),
        }
        neighbours = [
            [sys.executable, "-c", "pass"],
            [sys.executable, "-c", "while True: pass"],
            [*MTKIT, "train", *recipe, f"--out={work}/run"],
        ]
        columns = []
        for neighbour in neighbours:
            with beside(neighbour):
                columns.append([job() for job in jobs.values()])
    print(
        f"{machine()}\n| Job | Idle | Beside a busy thread | Beside a training |\n"
        + "| --- " * 4
        + "|"
    )
    for name, idle, *busy in zip(jobs, *columns, strict=True):
        print(f"| {name} | {idle:,.0f} | " + " | ".join(f"{x / idle:.0%}" for x in busy) + " |")


if __name__ == "__main__":
    main()
