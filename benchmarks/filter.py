"""How many planted faults `prepare` finds, and how many other pairs it drops with them."""

import argparse
import csv
import random
import tempfile
from collections import Counter
from pathlib import Path

from measure import PUBLIC_DATA

from mtkit.api.prepare import prepare
from mtkit.text.lines import normalize, read_lines

FAULTS = ("shuffled", "shifted", "copied", "cut")
CORPORA = {  # the languages, the training text and the validation set
    "newstest": ("en-de", "newstest/news2008-2012", "newstest/newstest2013"),
    "guarani": ("es-gn", "guarani/train", "guarani/dev"),
    "multi30k": ("en-de", "multi30k/train", "multi30k/val"),
}


def plant(prefix: Path, langs: str, share: float, out: Path) -> list[str]:
    """Write the distinct pairs with `share` of each fault, and return each line's fault."""
    sides = (map(normalize, read_lines(Path(f"{prefix}.{x}.gz"))) for x in langs.split("-"))
    pairs = [pair for pair in dict.fromkeys(zip(*sides, strict=True)) if all(pair)]
    draw, faults, rows = random.Random(1), [], []
    for index, (source, target) in enumerate(pairs):
        words = target.split()
        half = " ".join(words[: len(words) // 2 or 1])
        spoiled = [draw.choice(pairs)[1], pairs[index - 1][1], source, half, target]
        kind = draw.choices(range(5), [share] * 4 + [1 - 4 * share])[0]
        faults.append("" if spoiled[kind] == target else FAULTS[kind])
        rows.append((source, spoiled[kind]))
    for language, side in zip(langs.split("-"), zip(*rows, strict=True), strict=True):
        Path(f"{out}.{language}").write_text("".join(f"{text}\n" for text in side), "utf-8")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=["newstest", "guarani"])
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--share", type=float, default=0.05, help="of each of the four faults")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the text and its data")
    args = parser.parse_args()
    print(f"| Corpus | Pairs | {' | '.join(FAULTS)} | All faults | Other pairs |")
    print("| --- " * 8 + "|")
    for name in args.corpora:
        langs, train, valid = CORPORA[name]
        with tempfile.TemporaryDirectory() as temporary:
            folder = args.keep or Path(temporary)
            faults = plant(args.data / train, langs, args.share, folder / name)
            audit = folder / f"{name}.tsv"
            prepare(
                name,
                langs=langs,
                train=folder / name,
                valid=args.data / valid,
                similarity_filter=True,
                out=folder / f"{name}-data",
                audit=audit,
            )
            with audit.open(encoding="utf-8", newline="") as file:
                verdicts = [row["verdict"] for row in csv.DictReader(file, dialect="excel-tab")]
        total = Counter(faults)
        dropped = Counter(
            x for x, verdict in zip(faults, verdicts, strict=True) if verdict != "kept"
        )
        groups = [*([fault] for fault in FAULTS), FAULTS, [""]]
        shares = [sum(dropped[x] for x in g) / max(sum(total[x] for x in g), 1) for g in groups]
        cells = [name, f"{len(faults):,}", *(f"{share:.1%}" for share in shares)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
