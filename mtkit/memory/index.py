"""Find the entries that are nearest to a text.

An inverted index proposes those that share its rarest words, and edit distance ranks them.
"""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np
from rapidfuzz.distance import Indel

from mtkit.memory.tokens import key_of, spelled
from mtkit.text.lines import normalize
from mtkit.text.markup import Markup

EXACT, SAME_WORDS = 100, 99
_CANDIDATES = 24  # from each index
_MOST_POSTINGS = 10_000  # that one look-up reads; commoner words tell little
_CERTAIN = 1e6  # the weight of a whole text, which is a term too


@dataclass(frozen=True)
class Entry:
    """A text and the user's translation of it."""

    source: str
    target: str
    origin: str = ""  # the name of its file, if it has one


class Match(NamedTuple):
    score: int  # the percentage of words that are shared in order, or EXACT or SAME_WORDS
    entry: Entry


Row = tuple[str, str, str]  # a source, its target, and its key with spaces between the words


class Index(NamedTuple):
    """Entries in flat arrays, which are small and quick to load. It never changes."""

    text: np.ndarray  # the UTF-8 of all rows
    offsets: np.ndarray  # in it, where each field of each row starts
    lengths: np.ndarray  # of each key, in words
    postings: np.ndarray  # sorted; each has a term's hash in its upper half, and a row below

    @classmethod
    def of_pairs(cls, pairs: Iterable[tuple[str, str]]) -> "Index":
        """Pairs with a blank side are passed over."""
        whole = ((normalize(x), y.strip()) for x, y in pairs if x.strip() and y.strip())
        return cls.of_rows((x, y, " ".join(key_of(x))) for x, y in whole)

    @classmethod
    def of_rows(cls, rows: Iterable[Row]) -> "Index":
        text, offsets, lengths, postings = bytearray(), array("q", [0]), array("i"), array("Q")
        for number, row in enumerate(rows):
            for field in row:
                text += field.encode(errors="replace")
                offsets.append(len(text))
            lengths.append(row[2].count(" ") + 1)
            postings.extend([term << 32 | number for term in _terms(row[0], row[2])])
        index = cls(*map(np.asarray, (text, offsets, lengths, postings)))
        index.postings.sort()
        return index

    @property
    def size(self) -> int:
        return len(self.lengths)

    def row(self, number: int) -> Row:
        a, b, c, d = self.offsets[3 * number : 3 * number + 4].tolist()
        text = self.text.data
        return str(text[a:b], "utf-8"), str(text[b:c], "utf-8"), str(text[c:d], "utf-8")

    def candidates(self, source: str, key: str) -> Iterator[Row]:
        """Yield the rows that share most with a text, the latest first."""
        terms = np.array(_terms(source, key), np.uint64) << 32
        starts = self.postings.searchsorted(terms)
        counts = self.postings.searchsorted(terms | 0xFFFFFFFF) - starts
        weights = np.log1p(self.size / counts.clip(min=1))
        weights[:2] = _CERTAIN
        order = np.argsort(-weights, kind="stable")
        # Where a term has too many rows, the latest count.
        ends = starts + counts
        counts[:2] = counts[:2].clip(max=_CANDIDATES // 2)
        room = _MOST_POSTINGS - (counts[order].cumsum() - counts[order])
        counts[order] = counts[order].clip(max=room.clip(min=0))
        found = [self.postings[end - count : end] for end, count in zip(ends, counts, strict=True)]
        rows, places = np.unique(np.concatenate(found).astype(np.uint32), return_inverse=True)
        shares = np.bincount(places, weights.repeat(counts)) / (self.lengths[rows] + len(terms))
        best = rows[np.argsort(shares, kind="stable")[-_CANDIDATES:]]
        return map(self.row, sorted(best.tolist(), reverse=True))


def _terms(source: str, key: str) -> list[int]:
    """Hash a text as a whole, its key as a whole, and then each of its words."""
    terms = (f"={source}", f"~{key}", *dict.fromkeys(key.split()))
    return [crc32(term.encode(errors="replace")) for term in terms]


@dataclass(frozen=True)
class Memory:
    """The entries of one direction. It never changes, so threads can share it."""

    parts: tuple[tuple[str, Index], ...] = ()  # each with its origin; a later one wins

    def __len__(self) -> int:
        return sum(index.size for _, index in self.parts)

    def plus(self, pairs: Iterable[tuple[str, str]], origin: str = "") -> "Memory":
        """Give a memory that has these pairs too, which beat all others."""
        parts, new = list(self.parts), Index.of_pairs(pairs)
        # Parts of like size are joined, so that entries which come one by one make few parts.
        while parts and parts[-1][0] == origin and parts[-1][1].size <= new.size:
            both = parts.pop()[1], new
            new = Index.of_rows(x.row(number) for x in both for number in range(x.size))
        return Memory((*parts, (origin, new))) if new.size else self

    def find(self, text: str | Markup) -> list[Match]:
        """List the entries that are most like a text: the best first, and of equals the latest."""
        source, words = normalize(text if isinstance(text, str) else spelled(text)), key_of(text)
        joined, matches = " ".join(words), dict[str, Match]()
        for origin, index in reversed(self.parts):
            for other, target, key in index.candidates(source, joined):
                if other == source:
                    score = EXACT
                else:
                    score = int(100 * Indel.normalized_similarity(words, key.split()))
                    score = min(score, SAME_WORDS if key == joined else SAME_WORDS - 1)
                matches.setdefault(other, Match(score, Entry(other, target, origin)))
        return sorted(matches.values(), key=lambda match: -match.score)
