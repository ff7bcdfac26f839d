"""Which words of a translation come from which of its source, by the decoder's cross attention."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate

import numpy as np

from mtkit.backends.base import Attention, Pair
from mtkit.text.subwords import Subwords


@dataclass(frozen=True)
class PieceAlignment:
    weights: np.ndarray  # (target pieces, source pieces); each row sums to 1
    source_ends: np.ndarray  # of each piece, in characters
    target_ends: np.ndarray

    @classmethod
    def of(
        cls, cross: Attention, source_ends: Sequence[int], target_ends: Sequence[int]
    ) -> "PieceAlignment":
        """`cross` has no rows or columns for a prompt."""
        return cls(_consensus(cross), np.array(source_ends), np.array(target_ends))

    @classmethod
    def of_copy(cls, length: int) -> "PieceAlignment":
        ends = np.arange(1, length + 1)
        return cls(np.eye(length), ends, ends)

    def shares(self, start: int, end: int) -> np.ndarray:
        """For each character of the target, the share of its attention on that part of the
        source."""
        lengths = np.diff(self.source_ends, prepend=0)
        overlaps = np.minimum(self.source_ends, end) - np.maximum(self.source_ends - lengths, start)
        # A piece's leading space may lie on either side.
        inside = (overlaps / np.maximum(lengths - 1, 1)).clip(0, 1) * (
            (overlaps > 1) | (self.source_ends <= end)
        )
        return np.repeat(self.weights @ inside, np.diff(self.target_ends, prepend=0))


def _consensus(cross: Attention) -> np.ndarray:
    """Which heads align words differs from model to model, so each sentence weighs them anew.

    A head may align the piece that the decoder is about to write, or the one that it has just
    read (Chen et al. 2020). Either counts by how well it agrees with the upper layers.
    """
    writing, reading = cross[..., :-1, :-1], cross[..., 1:, :-1]
    guide = _normalized((writing[len(cross) // 2 :] ** 2).mean(axis=(0, 1)))
    maps = np.concatenate([writing, reading]).reshape(-1, *guide.shape)
    agreement = (maps * guide).sum(axis=(1, 2)) + 1e-9
    return _normalized(np.tensordot((agreement / agreement.max()) ** 6, maps**2, 1))


def _normalized(weights: np.ndarray) -> np.ndarray:
    return np.asarray((weights + 1e-9) / (weights + 1e-9).sum(axis=1, keepdims=True))


def piece_ends(
    subwords: Subwords, pieces: Sequence[int], unknown: Sequence[str], text: str
) -> list[int]:
    """Where each piece ends in the text that it was cut from, or that it spells."""
    ends = np.maximum.accumulate(
        [len(subwords.decode(pieces[: i + 1], unknown)) for i in range(len(pieces))]
    )
    scale = len(text) / max(ends[-1], 1)  # a vocabulary may respell a character: … as three dots
    return [*(round(end * scale) for end in ends[:-1]), len(text)]


def word_alignment(
    subwords: Subwords, pairs: Sequence[Pair], attention: Sequence[Attention]
) -> list[tuple[int, int]]:
    """(source word, target word) for each target word of a line, from 0. Spaces separate words.

    A word goes to the one that its pieces attend to most, in the mean over the heads of the last
    layer but one (Garg et al. 2019).
    """
    links: list[tuple[int, int]] = []
    sources_before = 0
    for (source, target), cross in zip(pairs, attention, strict=True):
        weights = cross[max(len(cross) - 2, 0)].mean(axis=0)[:-1, :-1]
        sources = _one_hot([*accumulate([1, *map(subwords.starts_word, source[1:])])])
        # An output may have blank pieces anywhere, so its words are counted in its text.
        prefixes = (
            subwords.decode(target[:stop], "?" * stop) for stop in range(1, len(target) + 1)
        )
        targets = _one_hot([len(prefix.split()) for prefix in prefixes])
        best = (targets.T @ weights @ sources).argmax(axis=1).tolist()
        links += [(sources_before + word, len(links) + i) for i, word in enumerate(best)]
        sources_before += sources.shape[1]
    return links


def carried_over(
    links: list[tuple[int, int]], bare: tuple[str, str], whole: tuple[str, str]
) -> list[tuple[int, int]]:
    """From the source and target that the model saw, to those with tags and all else put back."""
    sources, targets = _same_words(bare[0], whole[0]), _same_words(whole[1], bare[1])
    words, written = whole[0].split(), set(bare[1].split())
    places: dict[str, deque[int]] = defaultdict(deque)
    for index, word in enumerate(words):
        places[word].append(index)
    carried = []
    for new, (old, word) in enumerate(zip(targets, whole[1].split(), strict=True)):
        source = min(new, len(words) - 1)
        if links and sources:
            source = sources[min(links[min(old, len(links) - 1)][0], len(sources) - 1)]
        if places[word] and word not in written:  # it was copied past the model
            source = places[word].popleft()
        carried.append((source, new))
    return carried


def _same_words(first: str, second: str) -> list[int]:
    """For each word of `first`, the word of `second` in its place."""
    words = [text.lower().split() for text in (first, second)]
    return [
        max(0, min(low + (index - start) * (high - low) // (end - start), len(words[1]) - 1))
        for _, start, end, low, high in SequenceMatcher(None, *words).get_opcodes()  # type: ignore[call-overload]
        for index in range(start, end)
    ]


def _one_hot(words: list[int]) -> np.ndarray:
    """From each piece's word, counted from 1, to (pieces, words)."""
    return np.asarray(np.array(words)[:, None] == np.arange(1, max(words) + 1), dtype=np.float32)
