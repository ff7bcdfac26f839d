"""Token arrays on disk. NAME.tokens holds the sentences end to end, NAME.offsets their bounds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtkit.text.subwords import EOS
from mtkit.util.errors import DamagedError

_LONGEST = 1 << 20
DATA_REMEDY = "Copy the folder again, or run `mtkit prepare` with --force."
OFFSET_TYPE = np.dtype("<i8")
Integers = NDArray[np.integer[Any]]


def token_type(vocab_size: int) -> np.dtype[Any]:
    return np.dtype("<u2" if vocab_size <= 1 << 16 else "<u4")


@dataclass(frozen=True)
class Sentences:
    """Sentences without padding. Each ends with EOS, and its length counts it."""

    tokens: Integers
    lengths: Integers

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]]) -> "Sentences":
        """From pieces without EOS."""
        lengths = np.fromiter(map(len, sentences), dtype=np.int64)
        pieces = np.fromiter(chain.from_iterable(sentences), dtype=np.int64)
        return cls(np.insert(pieces, np.cumsum(lengths), EOS), lengths + 1)


@dataclass(frozen=True)
class TokenArray:
    tokens: Integers
    offsets: Integers  # one more than there are sentences

    @classmethod
    def open(cls, folder: Path, name: str, vocab_size: int) -> "TokenArray":
        """Map the files, so that all processes of a machine share one copy."""
        tokens = np.memmap(folder / f"{name}.tokens", token_type(vocab_size), mode="r")
        offsets = np.memmap(folder / f"{name}.offsets", OFFSET_TYPE, mode="r")
        return cls(np.asarray(tokens), np.asarray(offsets))

    @classmethod
    def of(cls, sentences: Sentences) -> "TokenArray":
        return cls(sentences.tokens, np.concatenate([[0], np.cumsum(sentences.lengths)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def lengths(self, indices: Integers) -> Integers:
        return np.subtract(self.offsets[indices + 1], self.offsets[indices])

    def take(self, indices: Integers) -> Sentences:
        lengths = self.lengths(indices)
        if lengths.size and not 0 < lengths.min() <= lengths.max() <= _LONGEST:
            raise DamagedError("The offsets of the training data are damaged", DATA_REMEDY)
        shifts = self.offsets[indices] - (np.cumsum(lengths) - lengths)
        places = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        return Sentences(self.tokens.take(places, mode="clip"), lengths)


@contextmanager
def write_tokens(folder: Path, name: str, vocab_size: int) -> Iterator[Callable[[Sentences], None]]:
    """Yield a function that appends sentences to a new array."""
    dtype = token_type(vocab_size)
    with (
        (folder / f"{name}.tokens").open("wb") as tokens,
        (folder / f"{name}.offsets").open("wb") as offsets,
    ):
        offsets.write(bytes(OFFSET_TYPE.itemsize))

        def append(sentences: Sentences) -> None:
            ends = tokens.tell() // dtype.itemsize + np.cumsum(sentences.lengths)
            offsets.write(ends.astype(OFFSET_TYPE).tobytes())
            tokens.write(sentences.tokens.astype(dtype).tobytes())

        yield append


def batches_by_length(falling_lengths: Integers, tokens: int) -> list[slice]:
    """Cut sentences, longest first, so that each batch padded holds at most `tokens`."""
    batches, start = [], 0
    while start < len(falling_lengths):
        stop = start + max(1, tokens // int(falling_lengths[start]))
        batches.append(slice(start, stop))
        start = stop
    return batches
