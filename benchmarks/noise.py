"""BLEU of models on clean validation text, and on a noisy copy of it, without protection.

In the copy, each pair has one kind of the noise that `train.noise` makes, in turn.
"""

import argparse
import logging
from pathlib import Path

from numpy.random import RandomState
from sacrebleu import corpus_bleu

from mtkit import Translator
from mtkit.text.lines import read_lines
from mtkit.training.batches.noise import KINDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--text", default="data/multi30k-ende/valid", help="of .en and .de")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    clean = list(zip(*(read_lines(Path(f"{args.text}.{x}")) for x in ("en", "de")), strict=True))
    random = RandomState(0)
    noisy = [KINDS[i % len(KINDS)](pair, clean[i - 1], random) for i, pair in enumerate(clean)]
    print("| Model | Clean | Noisy |\n| --- | --- | --- |")
    for model in args.models:
        translate = Translator.load(model, split=False, protect=False).translate
        scores = (
            corpus_bleu(translate([x for x, _ in pairs]), [[y for _, y in pairs]]).score
            for pairs in (clean, noisy)
        )
        print("| {} | {:.2f} | {:.2f} |".format(model, *scores))


if __name__ == "__main__":
    main()
