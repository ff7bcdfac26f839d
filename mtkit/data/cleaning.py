"""Filter training pairs by the rules that need no tokenisation.

Clean text is one pair a line, source and target joined by a tab: normalised text holds none.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from mtkit.data.description import Cleaning
from mtkit.data.diagnostics import find_shift
from mtkit.formats.corpus.pairs import Block
from mtkit.store.report import Drops
from mtkit.text.languages import known_as, odds
from mtkit.text.lines import BAD_CHARACTER, normalize
from mtkit.util.errors import MtkitError
from mtkit.util.processes import parallel_map

_LONGEST_PIECE = 16  # characters, SentencePiece's limit
_LEAST_ODDS = 0.1  # of a side's language, under the language filter

Hashes = NDArray[np.uint64]


def join_pair(source: str, target: str) -> bytes:
    return f"{source}\t{target}\n".encode()


def split_pairs(lines: Iterable[bytes]) -> tuple[list[str], list[str]]:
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
class Pairs:
    """Clean text, each pair's line in the user's file, and what was dropped from among them."""

    text: list[bytes]
    lines: NDArray[np.int64]
    drops: Drops

    def keep(self, mask: NDArray[np.bool_], reason: str) -> None:
        for index in np.flatnonzero(~mask):
            self.drops.add(reason, self.lines[index], *self.text[index][:-1].decode().split("\t"))
        self.text, self.lines = list(compress(self.text, mask.tolist())), self.lines[mask]


@dataclass
class Cleaned:
    pairs: Pairs
    hashes: Hashes
    evaluation_sources: set[str]  # those that it also has, with another target
    shift: str | None


class Cleaner:
    """One cleaner sees every corpus, so that it finds duplicates among them too."""

    def __init__(
        self, settings: Cleaning, languages: tuple[str, str], evaluation_pairs: list[bytes]
    ) -> None:
        self._settings, self._seen = settings, HashSet()
        self._evaluation = hash_pairs(evaluation_pairs)
        self._sources = frozenset(split_pairs(evaluation_pairs)[0])
        self._codes = []
        for language in languages if settings.language_filter else ():
            if not (code := known_as(language)):
                raise MtkitError(f"The language filter does not know {language}. Leave it off.")
            self._codes.append(code)

    def clean(self, blocks: Iterable[Block]) -> Iterator[Cleaned]:
        clean = partial(_clean_block, self._settings, self._codes, self._evaluation, self._sources)
        for cleaned in parallel_map(clean, blocks):
            if self._settings.drop_duplicates:
                cleaned.pairs.keep(self._seen.add(cleaned.hashes), "duplicate")
            yield cleaned


def _clean_block(
    settings: Cleaning,
    codes: list[str],
    evaluation: Hashes,
    evaluation_sources: frozenset[str],
    block: Block,
) -> Cleaned:
    most_characters = settings.max_length * _LONGEST_PIECE
    sources, text, lines, drops = [], [], [], Drops()
    sides = map(normalize, block.sources), map(normalize, block.targets)
    for line, source, target in zip(block.lines, *sides, strict=True):
        if line in block.faults:
            reason = "malformed"
        elif not source or not target:
            reason = "empty"
        elif BAD_CHARACTER in source or BAD_CHARACTER in target:
            reason = "bad_bytes"
        elif len(source) > most_characters or len(target) > most_characters:
            reason = "too_long"
        elif codes and min(map(odds, (source, target), codes)) < _LEAST_ODDS:
            reason = "wrong_language"
        else:
            sources.append(source)
            text.append(join_pair(source, target))
            lines.append(line)
            continue
        drops.add(reason, line, source, target)
    pairs, hashes = Pairs(text, np.array(lines, dtype=np.int64), drops), hash_pairs(text)
    is_own = ~np.isin(hashes, evaluation)
    pairs.keep(is_own, "in_valid_or_test")
    shared = set(evaluation_sources.intersection(compress(sources, is_own.tolist())))
    return Cleaned(
        pairs, hashes[is_own], shared, find_shift(block.sources, block.targets, block.lines)
    )
