"""What stands for each UNK of a translation, where a published vocabulary lacks characters."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

from mtkit.text.subwords import UNK, Subwords

_MARK = "\ue001"
_TELLING = 4  # letters after the first; fewer also fit the inside of other words


def fill_unknown(
    subwords: Subwords, pieces: Sequence[int], source: str, unknown: Sequence[str]
) -> list[str]:
    """`unknown` is what the source's UNKs stand for. A character that is lost becomes ""."""
    if not (count := pieces.count(UNK)):
        return []
    parts = subwords.decode(pieces, _MARK * count).split(_MARK)
    fills, unused = [""] * count, list(unknown)
    # T5 lacks Ä and Ö, so an UNK that starts a word need not come from the source.
    endings = {
        index: "".join(takewhile(str.isalpha, after[:30]))
        for index, (before, after) in enumerate(pairwise(parts[: count + 1]))
        if after[:1].islower() and not before[-1:].isalpha()
    }
    for index, ending in endings.items():
        copied = next((x for x in unknown if x + ending[:2] in source), "")
        fills[index] = copied or _likeliest_capital(subwords, ending)
        if copied in unused:
            unused.remove(copied)
    for index in sorted(range(count), key=endings.__contains__):
        if unused and not fills[index]:
            fills[index] = unused.pop(0)
        elif index not in endings and len(set(unknown)) == 1:
            fills[index] = unknown[0]
    return fills


def word_with_gap(subwords: Subwords, pieces: Sequence[int], fills: Sequence[str]) -> str:
    """The first word that has lost a character, with _ in its place."""
    words = subwords.decode(pieces, [fill or _MARK for fill in fills]).split()
    return next((word for word in words if _MARK in word), _MARK).replace(_MARK, "_")[:40]


def _likeliest_capital(subwords: Subwords, ending: str) -> str:
    """Where the vocabulary has the word in small letters: öffnen tells Öffnen."""
    for length in range(len(ending), _TELLING - 1, -1):
        for letter in _without_capitals(subwords):
            if subwords.pieces_named(x + letter + ending[:length] for x in ("▁", "")):
                return letter.upper()
    return ""


@lru_cache(8)
def _without_capitals(subwords: Subwords) -> list[str]:
    names = subwords.names(range(len(subwords)))
    small = [x for x in names if x.islower() and len(x) == len(x.upper()) == 1]
    return [x for x in small if UNK in subwords.encode_target([x.upper()])[0]]
