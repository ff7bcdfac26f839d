"""Stand-ins of WMT's size, for benchmarks: text spliced from a real sample, and random tokens."""

import random
import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sacremoses import MosesDetokenizer

from mtkit.config.architecture import Architecture, Search
from mtkit.model import weights
from mtkit.store.model import ModelConfig, ModelSpec
from mtkit.store.prepared import META_FILE, Meta
from mtkit.store.shortlist import Shortlist
from mtkit.store.tokens import Sentences, write_tokens
from mtkit.text.lines import read_lines
from mtkit.text.subwords import EOS, Subwords, learn_subwords
from mtkit.util.files import checksum

RANDOM_LENGTH = 28  # tokens in and out, with EOS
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
    # As `prepare` leaves one. Training only copies it.
    Shortlist(np.arange(EOS, 100), np.zeros((len(subwords), 1), np.int32)).write(folder)
    checksums = {path.name: checksum(path) for path in folder.iterdir()}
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


def write_random_model(folder: Path, shape: Architecture, vocab_size: int, count: int) -> list[str]:
    """Returns `count` lines for it. Random weights never choose to end, so with no extra length
    each output has as many pieces as its input."""
    rng = np.random.default_rng(0)
    words = [
        "".join(word) for word in rng.choice(list(string.ascii_lowercase), (2 * vocab_size, 4))
    ]
    subwords = Subwords(learn_subwords(words, vocab_size))
    whole = [
        name[1:] for name in subwords.names(range(len(subwords))) if name[0] == "▁" and name[1:]
    ]
    config = ModelConfig(
        source_language="en",
        target_language="de",
        vocab_size=len(subwords),
        max_source_length=250,
        model=shape,
        search=Search(extra_length=0),
    )
    torch.manual_seed(0)
    folder.mkdir()
    model = ModelSpec(config, subwords)
    weights.save(model, weights.build(model).state_dict(), folder)
    return [" ".join(rng.choice(whole, RANDOM_LENGTH - 1)) for _ in range(count)]
