"""report.json: what `prepare` kept, dropped and noticed."""

from enum import IntEnum, auto
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from mtkit.store.header import Header, read_header
from mtkit.store.tokens import Integers

REPORT_FILE = "report.json"


class Verdict(IntEnum):
    """What became of a training pair. It counts under the first reason that applies."""

    KEPT = 0
    MALFORMED = auto()
    EMPTY = auto()
    BAD_BYTES = auto()
    TOO_LONG = auto()
    REJECTED = auto()
    WRONG_LANGUAGE = auto()
    DUPLICATE = auto()
    HELD_OUT = auto()
    IN_VALID_OR_TEST = auto()
    LENGTH_RATIO = auto()
    COPIED = auto()
    MISALIGNED = auto()
    CUT_SHORT = auto()
    OTHER_NUMBERS = auto()


VERDICTS = [verdict.name.lower() for verdict in Verdict]  # as users read them
WarningKind = Literal[
    "swapped",
    "shifted",
    "misaligned",
    "identical_sides",
    "few_texts",
    "tokenised",
    "tags",
    "spellings",
    "malformed",
    "vocabulary",
    "tuned_before",
]


class Example(BaseModel):
    file: str = ""
    line: int
    source: str
    target: str
    # Under the language filter: `source` or `target`, and the language that it reads as.
    failed_side: str | None = None
    looks_like: str | None = None


class Lengths(BaseModel):
    """The lengths of one side's training sentences, in pieces."""

    mean: float
    median: int
    p95: int
    longest: int
    pieces_per_word: float
    has_words: bool = True  # a language without spaces has its characters counted instead

    @classmethod
    def of(cls, histogram: Integers, words: int, has_words: bool) -> "Lengths":
        pieces, running = int(histogram @ np.arange(len(histogram))), histogram.cumsum()
        median, p95, longest = np.searchsorted(running, running[-1] * np.array([0.5, 0.95, 1]))
        return cls(
            mean=round(pieces / running[-1], 2),
            median=median,
            p95=p95,
            longest=longest,
            pieces_per_word=round(pieces / words, 3),
            has_words=has_words,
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
    # Their sentences whose source training has too, on either side of any direction.
    valid_sources_in_train: int
    test_sources_in_train: int
    vocab_size: int
    source_lengths: Lengths
    target_lengths: Lengths
    warnings: list[str]
    warning_kinds: list[WarningKind] = Field(default=[])  # one for each warning


def read_report(folder: Path) -> Report:
    return read_header(Report, folder / REPORT_FILE, "Run `mtkit prepare` with --force.")
