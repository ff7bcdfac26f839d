"""Word alignments, from the decoder's cross attention."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from mtkit.backends.base import Attention, Pair
from mtkit.text.subwords import Subwords


def word_alignment(
    subwords: Subwords, pairs: Sequence[Pair], attention: Sequence[Attention]
) -> list[tuple[int, int]]:
    """(source word, target word) for each target word of a line, from 0. Spaces separate words.

    A word goes to the one that its pieces attend to most, in the mean over the heads of the last
    layer but one (Garg et al. 2019).
    """
    links: list[tuple[int, int]] = []
    sources_before = 0
    for number, ((source, target), cross) in enumerate(zip(pairs, attention, strict=True)):
        weights = cross[max(len(cross) - 2, 0)].mean(axis=0)[:-1, :-1]
        if number and subwords.is_language_tag(source[0]):  # the line has it once
            source, weights = source[1:], weights[:, 1:]
        sources = _one_hot([*accumulate([1, *map(subwords.starts_word, source[1:])])])
        # An output may have blank pieces anywhere, so its words are counted in its text.
        prefixes = (subwords.decode(target[:stop]) for stop in range(1, len(target) + 1))
        targets = _one_hot([len(prefix.split()) for prefix in prefixes])
        best = (targets.T @ weights @ sources).argmax(axis=1).tolist()
        links += [(sources_before + word, len(links) + i) for i, word in enumerate(best)]
        sources_before += sources.shape[1]
    return links


def _one_hot(words: list[int]) -> np.ndarray:
    """From each piece's word, counted from 1, to (pieces, words)."""
    return np.asarray(np.array(words)[:, None] == np.arange(1, max(words) + 1), dtype=np.float32)
