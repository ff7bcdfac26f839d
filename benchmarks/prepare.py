"""Time and memory of `prepare` on WMT-like text in a .tgz, beside bare SentencePiece encoding."""

import argparse
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import sentencepiece
from measure import PUBLIC_DATA, in_fresh_process, machine, peak_memory
from synthetic import wmt_like_pairs, wmt_sample

from mtkit.data.description import Corpus, Description, load_description
from mtkit.data.prepare import prepare
from mtkit.text.subwords import SUBWORDS_FILE
from mtkit.util import progress
from mtkit.util.processes import core_count


@dataclass
class Cost:
    seconds: float = 0
    bytes: int = 0


def write_archive(folder: Path, sample: Path, count: int) -> None:
    with (folder / "en").open("w") as english, (folder / "de").open("w") as german:
        for source, target in wmt_like_pairs(wmt_sample(sample), count):
            english.write(source + "\n")
            german.write(target + "\n")
    with tarfile.open(folder / "text.tgz", "w:gz", compresslevel=1) as archive:
        for name in ("en", "de"):
            archive.add(folder / name, name)


def measure_prepare(folder: Path) -> tuple[Cost, Cost]:
    """The cost of learning the vocabulary, and that of all the rest."""
    learning, rest = Cost(), Cost()

    @contextmanager
    def watch(task: progress.Task) -> Iterator[progress.Task]:
        cost, began = learning if task.name.startswith("Learning") else rest, time.monotonic()
        with peak_memory() as peak:
            yield task
        cost.seconds += time.monotonic() - began
        cost.bytes = max(cost.bytes, peak.bytes)

    progress.display = watch
    corpus = Corpus(archive="text.tgz", source="en", target="de")
    began = time.monotonic()
    cleaning = load_description("wmt14-ende")[0].cleaning
    description = Description(langs="en-de", vocab_size=37_000, cleaning=cleaning, train=[corpus])
    prepare(description, folder / "out", base=folder)
    rest.seconds = time.monotonic() - began - learning.seconds
    return learning, rest


def bare_encoding_seconds(folder: Path) -> float:
    """Only the calls to SentencePiece, on every core; reading the text is not counted."""
    processor = sentencepiece.SentencePieceProcessor(model_file=str(folder / "out" / SUBWORDS_FILE))
    seconds = 0.0
    for name in ("en", "de"):
        with (folder / name).open() as file:
            while lines := [line[:-1] for line in islice(file, 20_000)]:
                began = time.monotonic()
                processor.encode(lines, num_threads=core_count())
                seconds += time.monotonic() - began
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=Path, default=PUBLIC_DATA / "wmt14-sample")
    parser.add_argument("--pairs", type=int, default=4_500_000)
    args = parser.parse_args()
    print(machine())
    print("| Pairs | Text | Vocabulary | All else | Bare SentencePiece | Ratio |")
    print("| --- " * 6 + "|")
    costs = []
    for count in (args.pairs // 10, args.pairs):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            in_fresh_process(partial(write_archive, folder, args.sample, count))
            learning, rest = in_fresh_process(partial(measure_prepare, folder))
            bare = bare_encoding_seconds(folder)
            size = sum((folder / side).stat().st_size for side in ("en", "de"))
        cells = [f"{c.seconds:.0f} s, {progress.format_bytes(c.bytes)}" for c in (learning, rest)]
        cells = [f"{count:,}", progress.format_bytes(size), *cells, f"{bare:.0f} s"]
        print(f"| {' | '.join(cells)} | {rest.seconds / bare:.2f} |", flush=True)
        costs.append(rest)
    small, large = costs
    growth = (large.bytes - small.bytes) / (0.9 * args.pairs)
    print(f"Ten times the pairs: {large.seconds / small.seconds:.1f} times as long, ", end="")
    print(f"and {growth:.1f} more bytes a pair.")


if __name__ == "__main__":
    main()
