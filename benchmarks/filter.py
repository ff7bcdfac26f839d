"""The similarity filter: the faults that it finds, what it does for a model, and its cost."""

import argparse
import csv
import os
import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from measure import PUBLIC_DATA, in_fresh_process, machine, peak_memory

import mtkit
from mtkit.store.report import read_report
from mtkit.text.lines import normalize, read_lines
from mtkit.util import progress

FAULTS = ("shuffled", "shifted", "copied", "cut")
CORPORA = {  # the languages, the training text and the validation set
    "newstest": ("en-de", "newstest/news2008-2012", "newstest/newstest2013"),
    "guarani": ("es-gn", "guarani/train", "guarani/dev"),
    "multi30k": ("en-de", "multi30k/train", "multi30k/val"),
    "kyoto": ("ja-en", "kyoto/train", "kyoto/dev"),
}
TINY_MODEL = [  # on top of the recipe multi30k
    *("model.d_model=64", "model.d_ff=176", "model.encoder_layers=2", "model.decoder_layers=1"),
    *("model.dropout=0", "train.noise=0", "train.batch_tokens=1024", "train.lr=0.015"),
    *("train.minutes=null", "train.save_every=100000"),
]
Pair = tuple[str, str]


def distinct_pairs(data: Path, name: str) -> list[Pair]:
    langs, prefix, _ = CORPORA[name]
    files = (next(data.glob(f"{prefix}.{language}.*")) for language in langs.split("-"))
    pairs = zip(*(map(normalize, read_lines(file)) for file in files), strict=True)
    return [(source, target) for source, target in dict.fromkeys(pairs) if source and target]


def write_corpus(data: Path, name: str, pairs: Iterable[Pair], prefix: Path) -> dict[str, Any]:
    """Write pairs in place of a corpus's training text, and return the options of `prepare`."""
    langs, _, valid = CORPORA[name]
    for language, side in zip(langs.split("-"), zip(*pairs, strict=True), strict=True):
        with Path(f"{prefix}.{language}").open("w", encoding="utf-8") as file:
            file.writelines(f"{text}\n" for text in side)
    return {"langs": langs, "train": prefix, "valid": data / valid}


def with_faults(pairs: list[Pair], share: float) -> Iterator[tuple[Pair, str]]:
    """Give `share` of the targets each kind of fault, and yield every pair with its fault."""
    draw = random.Random(1)
    for index, (source, target) in enumerate(pairs):
        words = target.split()
        half = " ".join(words[: len(words) // 2 or 1])
        versions = [draw.choice(pairs)[1], pairs[index - 1][1], source, half, target]
        kind = draw.choices(range(5), [share] * 4 + [1 - 4 * share])[0]
        yield (source, versions[kind]), "" if versions[kind] == target else FAULTS[kind]


def print_row(*cells: object, is_header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if is_header:
        print_row(*["---"] * len(cells))


def faults(args: argparse.Namespace, work: Path) -> None:
    """Plant 5% of each fault, and tell which share of each kind of pair is dropped."""
    print_row("Corpus", "Pairs", *FAULTS, "All faults", "Other pairs", is_header=True)
    for name in args.corpora or ["newstest", "guarani"]:
        pairs, kinds = zip(*with_faults(distinct_pairs(args.data, name), 0.05), strict=True)
        files, audit = write_corpus(args.data, name, pairs, work / name), work / f"{name}.tsv"
        mtkit.prepare(name, out=work / f"{name}-planted", audit=audit, force=True, **files)
        with audit.open(encoding="utf-8", newline="") as file:
            rows = zip(kinds, csv.DictReader(file, dialect="excel-tab"), strict=True)
            dropped = Counter(kind for kind, row in rows if row["verdict"] != "kept")
        groups = [*([fault] for fault in FAULTS), FAULTS, [""]]
        shares = [sum(dropped[x] for x in group) / sum(map(kinds.count, group)) for group in groups]
        print_row(name, f"{len(pairs):,}", *(f"{share:.1%}" for share in shares))


def quality(args: argparse.Namespace, work: Path) -> None:
    """Train tiny models with and without the filter. Both have the same subwords."""
    print_row("Corpus", "Filter", "Pairs", "BLEU by seed", "Perplexity by seed", is_header=True)
    for name in args.corpora or ["noisy", "multi30k", "guarani", "kyoto", "catalogues"]:
        for state in ("off", "on"):
            if not (data := work / f"{name}-{state}").exists():
                files, size = training_files(args, name, work), 5000 if name == "kyoto" else 4000
                is_on = state == "on"
                mtkit.prepare(name, out=data, vocab_size=size, similarity_filter=is_on, **files)
            keys = [*TINY_MODEL, f"data={data}", f"train.steps={args.steps}"]
            runs = (
                mtkit.train("multi30k", *keys, f"seed={seed}", out=f"{data}-{seed}")
                for seed in range(1, args.seeds + 1)
            )
            results = [run.best for run in runs if run.best]
            scores = ", ".join(f"{result.score:.2f}" for result in results)
            perplexities = ", ".join(f"{result.perplexity:.2f}" for result in results)
            print_row(name, state, f"{read_report(data).kept:,}", scores, perplexities)


def training_files(args: argparse.Namespace, name: str, work: Path) -> dict[str, Any]:
    if name == "catalogues":
        return {"langs": "en-de", "train": args.catalogues}
    corpus, share = ("multi30k", 0.1) if name == "noisy" else (name, 0)
    pairs = distinct_pairs(args.data, corpus)[:: 10 if name == "kyoto" else 1]  # for a short run
    spoiled = (pair for pair, _ in with_faults(pairs, share))
    return write_corpus(args.data, corpus, spoiled, work / name)


def speed(args: argparse.Namespace, work: Path) -> None:
    """Prepare Kyoto, and copies of it in which a word at the end makes every pair distinct."""
    print(machine())
    print_row("Pairs", "Filter", "All the rest", "Peak memory", "Private", is_header=True)
    for copies in args.copies:
        files = in_fresh_process(partial(write_copies, args.data, copies, work / "copies"))
        print_row(*in_fresh_process(partial(measure_prepare, files, work / "copies-data")))


def write_copies(data: Path, copies: int, prefix: Path) -> dict[str, Any]:
    pairs, words = (
        distinct_pairs(data, "kyoto"),
        ["", *(f" {chr(65 + x)}" for x in range(copies - 1))],
    )
    marked = ((source + word, target + word) for word in words for source, target in pairs)
    return write_corpus(data, "kyoto", marked, prefix)


def measure_prepare(files: dict[str, Any], out: Path) -> list[str]:
    """Count processor time, with that of the workers, since the filter has only one core."""
    seconds: dict[str, float] = {}

    @contextmanager
    def watch(task: progress.Task) -> Iterator[progress.Task]:
        began = sum(os.times()[:4])
        yield task
        seconds[task.name] = sum(os.times()[:4]) - began

    progress.display = watch
    with peak_memory() as peak, progress.track("All"):
        report = mtkit.prepare("copies", out=out, force=True, **files)
    times = seconds["Filtering"], seconds["All"] - seconds["Filtering"]
    sizes = map(progress.format_bytes, (peak.bytes, peak.private))
    return [f"{report.read:,}", *(f"{each:.0f} s" for each in times), *sizes]


def main() -> None:
    parts = {part.__name__: part for part in (faults, quality, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("corpora", nargs="*")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--catalogues", type=Path, default=Path("/usr/share/locale/de"))
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--keep", type=Path, help="a folder for data and runs, which then resume")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (work := args.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        parts[args.part](args, work)


if __name__ == "__main__":
    main()
