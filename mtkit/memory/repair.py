"""Bring a near match closer to a source, by putting in the source's names and numbers."""

import re
from collections.abc import Callable
from typing import NamedTuple

from rapidfuzz.distance import Indel

from mtkit.text.numbers import NUMBER

_TOKEN = re.compile(rf"{NUMBER.pattern}(?!\w)|\w+")
_LABEL = re.compile(r"\d[\d.]* (?=[A-ZÀ-Þ])")  # of a heading or of an item in a list


class Repaired(NamedTuple):
    source: str
    target: str
    unsure: list[int]  # offsets in the target of words that the model must choose itself


def repaired(source: str, old: str, target: str, is_known: Callable[[str], bool]) -> Repaired:
    """Replace what the old source's target has copied from it. The result is only a guess.

    A name that `is_known` may have a translation, as London has, so the model is left to choose.
    """
    news, olds = (list(_TOKEN.finditer(text)) for text in (source, old))
    own, put = {word[0] for word in news}, set[str]()
    blocks = Indel.editops(*([x[0] for x in y] for y in (olds, news))).as_matching_blocks()
    ends = [(0, 0), *((x.a + x.size, x.b + x.size) for x in blocks)]
    for (a, b), block in reversed(list(zip(ends, blocks, strict=False))):
        gone, come = olds[a : block.a], news[b : block.b]
        if gone and come and not any(word[0].islower() for word in (*gone, *come)):
            start, end = gone[0].start(), gone[-1].end()
            name = source[come[0].start() : come[-1].end()]
            copy = re.compile(rf"(?<![\w.,]){re.escape(old[start:end])}(?!\w|[.,]\d)", re.I)
            if 0 < len(copy.findall(target)) <= len(copy.findall(old)):
                target = name.join(copy.split(target, maxsplit=1))
                old = old[:start] + name + old[end:]
                put.add(come[0][0])
    label = _LABEL.match(source)
    if label and label[0].strip(". ") not in _TOKEN.findall(target):
        old, target = (label[0] + re.sub(f"^{_LABEL.pattern}", "", x) for x in (old, target))
    stale = {word[0] for word in olds if not word[0].islower()} - own
    digits = {re.sub(r"\D", "", word) for word in own}
    unsure = [
        word.start()
        for word in _TOKEN.finditer(target)
        if word[0] in stale
        or (word[0] in put and word[0].isalpha() and is_known(word[0]))
        or (word[0][0].isdigit() and re.sub(r"\D", "", word[0]) not in digits)
    ]
    return Repaired(old, target, unsure)
