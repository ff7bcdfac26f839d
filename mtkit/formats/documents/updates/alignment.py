"""Find the passages of an output again after a reviewer's edits, or a source's after its own."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from operator import itemgetter
from typing import Any
from zlib import crc32

from mtkit.store.record import Fingerprint

# Some items of an old sequence, and those that took their place. Either range may be empty.
Hunk = tuple[range, range]

_WORD = re.compile(r"[^\W\u2e80-\u9fff]+|\w")  # in Chinese and Japanese, each letter is one
_WORDS = 12  # that stand for a passage
_FOR_ANY_PAIR = 0.2  # so that a passage with all new words is still found by its place
_SLACK = 20  # places by which an edited passage may have moved among other edited ones
_ADDED = "added"


def sample_words(text: str) -> str:
    """Hash a text's words and keep a few, chosen so that like texts keep the same (MinHash)."""
    words = _WORD.findall(re.sub("<[^<>]*>", "", text).lower())
    return bytes(x % 256 for x in sorted({crc32(word.encode()) for word in words})[:_WORDS]).hex()


def source_changes(old: Sequence[Fingerprint], new: Sequence[Fingerprint]) -> Iterator[Hunk]:
    """Compare two sources. A passage is unchanged if it has a hunk with the same source."""
    keys = (_keys(side, [x.source for x in side]) for side in (old, new))
    return _one_by_one(_diff(*keys))


def output_changes(old: Sequence[Fingerprint], new: Sequence[Fingerprint]) -> Iterator[Hunk]:
    """Compare an output with its reviewed version, where any passage may have other words."""
    partners = {j: str(i) for i, j in _pairs(old, new)}
    old_keys = _keys(old, list(map(str, range(len(old)))))
    new_keys = _keys(new, [partners.get(j, _ADDED) for j in range(len(new))])
    return _one_by_one(_diff(old_keys, new_keys))


def _keys(items: Sequence[Fingerprint], names: Sequence[str]) -> list[Hashable]:
    """Gaps look alike, so the one that opens a passage, as <li> does, gets that passage's name."""
    keys: list[Hashable] = []
    following = None
    for item, name in zip(reversed(items), reversed(names), strict=True):
        if item.words is None:
            keys.append((item.text, following))
            following = None
        else:
            keys.append(name)
            following = following if following and name == _ADDED else name
    return keys[::-1]


def _diff(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Hunk]:
    """Give a hunk for each equal item, and one for each run between them.

    Where a run could stand at several places it gets the last, so that two diffs agree on it.
    """
    i = j = 0
    for a, b, size in SequenceMatcher(None, old, new).get_matching_blocks():
        while i < len(old) and j < len(new) and old[i] == new[j]:
            yield range(i, i + 1), range(j, j + 1)
            i, j = i + 1, j + 1
        passed = max(i - a, j - b, 0)
        if (passed < size or not size) and (i, j) != (a + passed, b + passed):
            yield range(i, a + passed), range(j, b + passed)
            i, j = a + passed, b + passed


def _one_by_one(hunks: Iterator[Hunk]) -> Iterator[Hunk]:
    for old, new in hunks:
        if len(old) == len(new):
            yield from ((old[k : k + 1], new[k : k + 1]) for k in range(len(old)))
        else:
            yield old, new


def _pairs(old: Sequence[Fingerprint], new: Sequence[Fingerprint]) -> Iterator[tuple[int, int]]:
    """Pair the passages: first those with the same text, if it is unique, and then the rest."""
    olds, news = ([(k, x) for k, x in enumerate(s) if x.words is not None] for s in (old, new))

    def anchors(side: list[tuple[int, Fingerprint]]) -> list[Hashable]:
        counts = Counter(x.text for _, x in side)
        return [x.text if counts[x.text] == 1 else object() for _, x in side]

    for a, b in _diff(anchors(olds), anchors(news)):
        sides = olds[a.start : a.stop], news[b.start : b.stop]
        yield from _most_alike(
            *([(k, set(bytes.fromhex(x.words or ""))) for k, x in side] for side in sides)
        )


def _most_alike(
    old: list[tuple[int, set[int]]], new: list[tuple[int, set[int]]]
) -> Iterator[tuple[int, int]]:
    """Pair sets of words in their order, so that the sum of their similarities is greatest."""
    reach = abs(len(old) - len(new)) + _SLACK
    nothing: tuple[float, Any] = (0, None)  # a score, and a chain of the pairs that give it
    row: dict[int, tuple[float, Any]] = {}
    for i, (index, words) in enumerate(old):
        above, row = row, {}
        for j in range(max(i - reach, 0), min(i + reach + 1, len(new))):
            (score, chain), (other_index, others) = above.get(j - 1, nothing), new[j]
            score += _FOR_ANY_PAIR + len(words & others) / max(len(words | others), 1)
            choices = (
                above.get(j, nothing),
                row.get(j - 1, nothing),
                (score, (index, other_index, chain)),
            )
            row[j] = max(choices, key=itemgetter(0))
    chain = row.get(len(new) - 1, nothing)[1]
    while chain:
        index, other_index, chain = chain
        yield index, other_index
