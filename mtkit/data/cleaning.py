"""Drop the training pairs that the text alone condemns. Lengths are judged once encoded.

Clean text is one pair a line, source and target joined by a tab: normalised text holds none.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from mtkit.data.description import Cleaning
from mtkit.processes import parallel_map
from mtkit.text.lines import BAD_CHARACTER, normalize
from mtkit.text.pairs import Block

# Why a pair is dropped, in the order of the checks; it counts under the first that applies.
REASONS = (
    "empty",
    "bad_bytes",
    "too_long",
    "in_valid_or_test",
    "duplicate",
    "held_out",
    "length_ratio",
)
_LONGEST_PIECE = 16  # characters, SentencePiece's limit

Hashes = NDArray[np.uint64]


def join_pair(source: str, target: str) -> bytes:
    return f"{source}\t{target}\n".encode()


def split_pairs(lines: Iterable[bytes]) -> Block:
    sides = b"".join(lines).decode().replace("\n", "\t").split("\t")
    return sides[0:-1:2], sides[1::2]


def hash_pairs(lines: Iterable[bytes]) -> Hashes:
    """64 bits each: among 40M pairs, two differing ones collide once in 20,000 corpora."""
    digests = b"".join(hashlib.blake2b(line, digest_size=8).digest() for line in lines)
    return np.frombuffer(digests, dtype=np.uint64)


class HashSet:
    """8 bytes an entry, where a Python set takes about 70: sorted runs, merged as they grow."""

    def __init__(self) -> None:
        self._runs: list[Hashes] = []

    def add(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Add them, and tell which were new."""
        unique, first = np.unique(hashes, return_index=True)
        for run in self._runs:
            absent = run[np.searchsorted(run, unique).clip(max=len(run) - 1)] != unique
            unique, first = unique[absent], first[absent]
        while self._runs and len(self._runs[-1]) <= len(unique):
            unique = np.concatenate([self._runs.pop(), unique])
            unique.sort(kind="stable")
        if len(unique):
            self._runs.append(unique)
        is_new = np.zeros(len(hashes), dtype=np.bool_)
        is_new[first] = True
        return is_new


@dataclass
class Cleaned:
    lines: list[bytes]
    hashes: Hashes
    dropped: Counter[str]

    def keep(self, mask: NDArray[np.bool_], reason: str) -> None:
        self.dropped[reason] += len(mask) - int(mask.sum())
        self.lines, self.hashes = list(compress(self.lines, mask.tolist())), self.hashes[mask]


class Cleaner:
    """One cleaner sees every corpus, so that it finds duplicates among them too."""

    def __init__(self, settings: Cleaning, evaluation_pairs: Iterable[bytes]) -> None:
        self._settings = settings
        self._evaluation = hash_pairs(evaluation_pairs)
        self._seen = HashSet()

    def clean(self, blocks: Iterable[Block]) -> Iterator[Cleaned]:
        for cleaned in parallel_map(partial(_clean_block, self._settings), blocks):
            cleaned.keep(~np.isin(cleaned.hashes, self._evaluation), "in_valid_or_test")
            if self._settings.drop_duplicates:
                cleaned.keep(self._seen.add(cleaned.hashes), "duplicate")
            yield cleaned


def _clean_block(settings: Cleaning, block: Block) -> Cleaned:
    most_characters = settings.max_length * _LONGEST_PIECE
    lines = []
    dropped: Counter[str] = Counter()
    for source, target in zip(map(normalize, block[0]), map(normalize, block[1]), strict=True):
        if not source or not target:
            dropped["empty"] += 1
        elif BAD_CHARACTER in source or BAD_CHARACTER in target:
            dropped["bad_bytes"] += 1
        elif len(source) > most_characters or len(target) > most_characters:
            dropped["too_long"] += 1
        else:
            lines.append(join_pair(source, target))
    return Cleaned(lines, hash_pairs(lines), dropped)
