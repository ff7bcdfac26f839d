"""report.json: what `prepare` kept, dropped and noticed."""

from collections import Counter
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from mtkit.store.header import Header, read_header
from mtkit.store.tokens import Integers

REPORT_FILE = "report.json"
# Why a pair is dropped, in the order of the checks; it counts under the first that applies.
REASONS = (
    "malformed",
    "empty",
    "bad_bytes",
    "too_long",
    "wrong_language",
    "in_valid_or_test",
    "duplicate",
    "held_out",
    "length_ratio",
)
_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 200


class Example(BaseModel):
    line: int
    source: str
    target: str


class Drops(BaseModel):
    counts: Counter[str] = Counter()
    examples: dict[str, list[Example]] = {}

    def add(self, reason: str, line: int, source: str, target: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= _EXAMPLES:
            source, target = source[:_EXAMPLE_CHARACTERS], target[:_EXAMPLE_CHARACTERS]
            example = Example(line=line, source=source, target=target)
            self.examples.setdefault(reason, []).append(example)

    def merge(self, other: "Drops") -> None:
        self.counts.update(other.counts)
        for reason, examples in other.examples.items():
            self.examples[reason] = (self.examples.get(reason, []) + examples)[:_EXAMPLES]


class Lengths(BaseModel):
    """Of one side's training sentences, in pieces."""

    mean: float
    median: int
    p95: int
    longest: int
    pieces_per_word: float

    @classmethod
    def of(cls, histogram: Integers, words: int) -> "Lengths":
        pieces, running = int(histogram @ np.arange(len(histogram))), histogram.cumsum()
        median, p95, longest = np.searchsorted(running, running[-1] * np.array([0.5, 0.95, 1]))
        return cls(
            mean=round(pieces / running[-1], 2),
            median=median,
            p95=p95,
            longest=longest,
            pieces_per_word=round(pieces / words, 3),
        )


class CorpusReport(BaseModel):
    name: str
    read: int
    kept: int
    dropped: dict[str, int]
    examples: dict[str, list[Example]]


class Report(Header):
    read: int
    kept: int
    dropped: dict[str, int]
    corpora: list[CorpusReport]  # in the order of their pairs in the arrays
    valid_pairs: int
    test_pairs: int
    # Their sentences whose source is also trained on, with another translation.
    valid_sources_in_train: int
    test_sources_in_train: int
    vocab_size: int
    source_lengths: Lengths
    target_lengths: Lengths
    warnings: list[str]


def read_report(folder: Path) -> Report:
    return read_header(Report, folder / REPORT_FILE, "Run `mtkit prepare` with --force.")
