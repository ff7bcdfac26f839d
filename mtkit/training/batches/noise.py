"""Train on text as people really type it, so that a model does not fail on it.

It works on an update's token arrays with that update's random numbers, so a resume is exact.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.random import RandomState

from mtkit.store.tokens import Sentences
from mtkit.text.subwords import BOS, Subwords

Texts = tuple[str, str]
_FINAL_STOP = re.compile(r"[.。]$")
_NUMBER = re.compile(r"\b\d+\b")
_SLIPS_A_WORD = 0.1


def capitals(pair: Texts, _: Texts, random: RandomState) -> Texts:
    """The target stays as it is: `translate` gives a translation the style of its source."""
    return (str.lower, str.title, str.upper)[random.randint(3)](pair[0]), pair[1]


def missing_stop(pair: Texts, _: Texts, random: RandomState) -> Texts:
    return _FINAL_STOP.sub("", pair[0]), _FINAL_STOP.sub("", pair[1])


def typing_slips(pair: Texts, _: Texts, random: RandomState) -> Texts:
    """A letter is left out, doubled, or swapped with the next."""
    words = pair[0].split(" ")
    long_ones = [index for index, word in enumerate(words) if len(word) > 3 and word.isalpha()]
    for index in random.permutation(long_ones)[: max(1, round(_SLIPS_A_WORD * len(words)))]:
        word = words[index]
        at = random.randint(1, len(word) - 1)
        a, b = word[at], word[at + 1]
        words[index] = word[:at] + (b, a + a + b, b + a)[random.randint(3)] + word[at + 2 :]
    return " ".join(words), pair[1]


def joined(pair: Texts, other: Texts, random: RandomState) -> Texts:
    return f"{pair[0]} {other[0]}", f"{pair[1]} {other[1]}"


def copied_number(pair: Texts, _: Texts, random: RandomState) -> Texts:
    """Another in place of one that both sides have, or else one at the start or end."""
    number = str(random.randint(10 ** random.randint(1, 7)))
    if shared := set(_NUMBER.findall(pair[0])) & set(_NUMBER.findall(pair[1])):
        source, target = (re.sub(rf"\b{min(shared)}\b", number, side) for side in pair)
        return source, target
    form = ("{1}. {0}", "{1} {0}", "{0} ({1})")[random.randint(3)]
    return form.format(pair[0], number), form.format(pair[1], number)


KINDS = (capitals, missing_stop, typing_slips, joined, copied_number)


class Noise:
    def __init__(
        self,
        subwords: Subwords,
        rate: float,
        longest: int,
        starts: Sequence[tuple[list[int], list[int]]],
    ) -> None:
        """`starts`: for each direction, the pieces that tell it. They get no noise."""
        self._subwords, self._rate, self._longest = subwords, rate, longest
        tagged = [([BOS, *source], target) for source, target in starts]  # back-translated
        self._starts = [*tagged, *starts]

    def __call__(
        self, source: Sentences, target: Sentences, random: RandomState
    ) -> tuple[Sentences, Sentences]:
        """A share of the pairs gets one kind each. None grows past `longest`."""
        sources, targets = (
            [each[:-1].tolist() for each in np.split(side.tokens, np.cumsum(side.lengths)[:-1])]
            for side in (source, target)
        )
        clean = list(zip(sources, targets, strict=True))
        for index in np.flatnonzero(random.random_sample(len(clean)) < self._rate):
            start, texts = self._read(*clean[index])
            other_start, other = self._read(*clean[random.randint(len(clean))])
            kind = KINDS[random.randint(len(KINDS))]
            new = kind(texts, other if other_start == start else texts, random)
            noisy_source = start[0] + self._subwords.encode(new[:1])[0]
            noisy_target = start[1] + self._subwords.encode_target(new[1:])[0]
            if all(new) and max(len(noisy_source), len(noisy_target)) < self._longest:
                sources[index] = noisy_source
                targets[index] = targets[index] if new[1] == texts[1] else noisy_target
        return Sentences.of(sources), Sentences.of(targets)

    def _read(
        self, source: list[int], target: list[int]
    ) -> tuple[tuple[list[int], list[int]], Texts]:
        fits = (x for x in self._starts if (source[: len(x[0])], target[: len(x[1])]) == x)
        start = next(fits, ([], []))
        decode = self._subwords.decode
        return start, (decode(source[len(start[0]) :]), decode(target[len(start[1]) :]))
