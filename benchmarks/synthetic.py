"""Stand-ins of WMT's size, for benchmarks: text spliced from a real sample, and random tokens."""

import random
import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sacremoses import MosesDetokenizer

from mtkit.store.prepared import META_FILE, Meta
from mtkit.store.tokens import Sentences, write_tokens
from mtkit.text.lines import read_lines
from mtkit.text.subwords import EOS, Subwords, learn_subwords
from mtkit.util.files import checksum

_HALVES = 300_000
_COMPOUND_RATE = 0.08  # gives a sample the many rare words that real text has


def wmt_sample(folder: Path) -> list[tuple[str, str]]:
    """The detokenised pairs of train.tok.en.gz and train.tok.de.gz."""
    sides = []
    for language in ("en", "de"):
        detokenize = MosesDetokenizer(language).detokenize
        lines = read_lines(folder / f"train.tok.{language}.gz")
        sides.append([detokenize(line.split()) for line in lines])
    return list(zip(*sides, strict=True))


def wmt_like_pairs(sample: list[tuple[str, str]], count: int) -> Iterator[tuple[str, str]]:
    """Each is the first half of one real pair and the second half of another."""
    rng = random.Random(0)

    def half(sentence: str, which: int) -> str:
        words = sentence.split()
        words = words[len(words) // 2 :] if which else words[: len(words) // 2]
        return "".join(word + " " * (rng.random() > _COMPOUND_RATE) for word in words).strip()

    firsts, seconds = (
        [(half(en, which), half(de, which)) for en, de in rng.choices(sample, k=_HALVES)]
        for which in (0, 1)
    )
    for _ in range(count):
        first, second = rng.choice(firsts), rng.choice(seconds)
        yield f"{first[0]} {second[0]}", f"{first[1]} {second[1]}"


def write_random_prepared(folder: Path, pairs: int, vocab_size: int) -> None:
    """A prepared folder of random pieces, about 30 a sentence and at most 250, as in WMT."""
    folder.mkdir(parents=True)
    letters = random.Random(0)
    words = ["".join(letters.choices(string.ascii_lowercase, k=8)) for _ in range(vocab_size)]
    subwords = Subwords(learn_subwords(words, vocab_size))
    subwords.write(folder)
    for language in ("en", "de"):
        (folder / f"valid.{language}").write_text(words[0] + "\n")
    checksums = {path.name: checksum(path) for path in folder.iterdir()}

    rng = np.random.default_rng(0)
    totals = [0, 0]
    with (
        write_tokens(folder, "train.en", len(subwords)) as add_sources,
        write_tokens(folder, "train.de", len(subwords)) as add_targets,
    ):
        for start in range(0, pairs, 1_000_000):
            typical = rng.lognormal(3.25, 0.55, min(1_000_000, pairs - start))
            for side, add in enumerate((add_sources, add_targets)):
                lengths = (typical * rng.normal(1, 0.15, len(typical))).clip(2, 251).astype(int)
                tokens = rng.integers(EOS + 1, len(subwords), lengths.sum(), dtype=np.uint16)
                tokens[lengths.cumsum() - 1] = EOS
                add(Sentences(tokens, lengths))
                totals[side] += len(tokens)
    Meta(
        source_language="en",
        target_language="de",
        vocab_size=len(subwords),
        pairs=pairs,
        source_tokens=totals[0],
        target_tokens=totals[1],
        longest=251,
        max_length=250,
        inputs="synthetic",
        checksums=checksums,
    ).write(folder / META_FILE)
