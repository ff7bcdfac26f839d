"""Put tags, literals and terms into a translation, at the words that correspond."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from mtkit.text.casing import Style, styled
from mtkit.text.markup import Markup
from mtkit.translate.alignment import PieceAlignment
from mtkit.translate.protection import Protected, Slot, Span

if TYPE_CHECKING:
    from mtkit.translate.glossary import Glossary

_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af"  # and Korean, whose particles join any word
_VOWEL_SIGNS = "\u0300-\u036f\u0591-\u05c7\u064b-\u0670\u0900-\u0963\u0971-\u0dff"
_WORD = (
    rf"( ?)((?:[^\W{_UNSPACED}]|[{_VOWEL_SIGNS}])+|\S[\u0e31-\u0e3a\u0e47-\u0e4e\u17b6-\u17d3]*)"
)
# Shares of a word's attention:
_INSIDE = 0.45  # puts it into a pair of tags
_LEAST_SHARE = 0.2  # below this, the model has left the source's word out
_NEAR_BEST = 0.6  # of the best word's share, for its neighbours
_SHORTEST_PART = 4  # letters, of a compound


@dataclass
class Word:
    text: str
    space: str  # before it
    start: int  # in its sentence's translation
    slot: Slot | None = None  # that has taken it
    content: Markup = field(default_factory=list)  # then this stands in its place

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass
class Translated:
    """A sentence and its translation."""

    start: int  # in the protected line
    source: str
    text: str
    style: Style | None
    align: Callable[[], PieceAlignment]  # which costs a pass through the model

    @property
    def end(self) -> int:
        return self.start + len(self.source)

    @cached_property
    def words(self) -> list[Word]:
        return [Word(x[2], x[1], x.start(2)) for x in re.finditer(_WORD, self.text)]

    @cached_property
    def _alignment(self) -> PieceAlignment:
        return self.align()

    def letter_shares(self, start: int, end: int) -> np.ndarray:
        """For each character of the translation, how much it comes from that part of the line."""
        return self._alignment.shares(start - self.start, end - self.start)

    def shares(self, start: int, end: int) -> list[float]:
        """The same for each word."""
        if start >= self.end or end <= self.start or (start <= self.start and end >= self.end):
            return [float(start < self.end and end > self.start)] * len(self.words)
        letters = self.letter_shares(start, end)
        return [
            float(
                start < x.slot.end and x.slot.start < end
                if x.slot
                else letters[x.start : x.end].mean()
            )
            for x in self.words
        ]


class Restorer:
    def __init__(self, sentences: Sequence[Translated], language: str, space: str) -> None:
        self._sentences, self._language, self._space = sentences, language, space
        self._starts = [sentence.start for sentence in sentences]
        self.unplaced: list[Slot] = []  # for which the translation had no word

    def restore(self, line: Protected, glossary: "Glossary | None") -> Markup:
        missing = [slot for slot in line.slots if not self._claim(slot, glossary)]
        for slot in missing:
            self._replace_or_insert(slot)
        self._words: list[Word] = []
        self._firsts: list[int] = []  # each sentence's first word
        for sentence in self._sentences:
            self._firsts.append(len(self._words))
            for index, word in enumerate(sentence.words):
                word.space = word.space if index else self._space * bool(self._words)
                if sentence.style and not (word.slot and word.slot.stand_in):
                    before = "" if word.space or not index else self._words[-1].text
                    word.content = [
                        styled(str(x), sentence.style, self._language, before)
                        for x in word.content or [word.text]
                    ]
                self._words.append(word)
        self._firsts.append(len(self._words))
        self._output: Markup = []
        self._write(line.spans, 0, len(self._words))
        runs = groupby(self._output, lambda item: isinstance(item, str))
        return [
            x for is_text, run in runs for x in (["".join(map(str, run))] if is_text else run) if x
        ]

    def _sentence_at(self, offset: int) -> Translated:
        return self._sentences[max(bisect_right(self._starts, offset) - 1, 0)]

    def _claim(self, slot: Slot, glossary: "Glossary | None") -> bool:
        """Take the place where the model has copied the stand-in, or has used the term."""
        sentence = self._sentence_at(slot.start)
        if glossary and slot.targets:
            places = glossary.occurrences(slot.targets, sentence.text)
        else:
            places = [
                (word.start, word.end) for word in sentence.words if word.text == slot.stand_in
            ]
        runs = [
            [word for word in sentence.words if start < word.end and word.start < end]
            for start, end in places
        ]
        # One compound may hold two terms.
        free = [
            run
            for run in runs
            if not any(x.slot and (x.slot.stand_in or x.slot.targets == slot.targets) for x in run)
        ]
        if len(free) > 1:
            letters = sentence.letter_shares(slot.start, slot.end)
            free.sort(key=lambda run: -letters[run[0].start : run[-1].end].max())
        for word in free[0] if free else ():
            word.slot, word.content = slot, slot.content if slot.stand_in else word.content
        if (
            slot.stand_in
            and sum(x[2] == slot.stand_in for x in re.finditer(_WORD, sentence.source)) == 1
        ):
            for (repeated,) in free[1:]:
                sentence.words.remove(repeated)
        return bool(free)

    def _replace_or_insert(self, slot: Slot) -> None:
        sentence = self._sentence_at(slot.start)
        words, letters = sentence.words, sentence.letter_shares(slot.start, slot.end)
        shares = [_share_of(word, letters) for word in words]
        if max(shares, default=0) < _LEAST_SHARE:
            self.unplaced.append(slot)
            is_open = [True, *(word.text[0].isalnum() or word is not words[-1] for word in words)]
            at = _best_cut(sentence.shares(sentence.start, slot.start), is_open)
            words.insert(at, Word("_", self._space, 0, slot, slot.content))
            if at + 1 < len(words) and words[at + 1].text[0].isalnum():
                words[at + 1].space = self._space
            return
        low, high, _ = _best_run(shares, _NEAR_BEST * max(shares))
        # An article attends to its noun, but the term has only so many words.
        most = sentence.source[slot.start - sentence.start : slot.end - sentence.start].count(" ")
        while sum(bool(word.space) for word in words[low + 1 : high]) > most:
            first, last = (letters[x.start : x.end].sum() for x in (words[low], words[high - 1]))
            low, high = (low + 1, high) if first < last else (low, high - 1)
        start, end = words[low].start, words[high - 1].end
        own, content = sentence.text[start:end], slot.content
        if slot.targets:
            content = [_fitted(slot.targets, own, letters[start:end], not low)]
        words[low:high] = [Word(own, words[low].space, start, slot, content)]

    def _write(self, spans: list[Span], low: int, high: int) -> None:
        """The words from `low` to `high`, with those spans among them."""
        for start, end, _, span in sorted(self._places(spans, low, high), key=lambda x: x[:3]):
            self._write_words(low, start)
            if start < end:
                self._output += [self._words[start].space, *span.opening]
                self._words[start].space = ""
                self._write(span.children, start, end)
                self._output += span.closing
            else:
                self._write_between(span, start)
            low = end
        self._write_words(low, high)

    def _write_words(self, low: int, high: int) -> None:
        for word in self._words[low:high]:
            self._output += [word.space, *(word.content or [word.text])]

    def _write_between(self, span: Span, at: int) -> None:
        """Tags that wrap no word. They keep the spaces that they had."""
        before, after = span.spaces
        if span.leads and at < len(self._words):
            self._output += [self._words[at].space, *_tags(span)]
            self._words[at].space = ""
            return
        self._output += [" " * (before and any(self._output[-2:])), *_tags(span)]
        if at < len(self._words) and ((word := self._words[at]).space or not at or span.separates):
            word.space = " " * after if before or span.separates or not at else word.space

    def _places(
        self, spans: list[Span], low: int, high: int
    ) -> Iterator[tuple[int, int, int, Span]]:
        """Runs of words that do not overlap. The surest span chooses first."""
        taken = np.zeros(high - low, dtype=bool)
        inner = np.zeros(high - low + 1, dtype=bool)  # the cuts inside a span
        windows = {index: self._window(span, low, high) for index, span in enumerate(spans)}
        wrapping = {
            i: self._shares(spans[i].start, spans[i].end, *windows[i])
            for i in windows
            if spans[i].start < spans[i].end
        }
        for index in sorted(wrapping, key=lambda i: -_best_run(wrapping[i], _INSIDE)[2]):
            first, last = windows[index]
            shares = np.where(taken[first - low : last - low], -math.inf, wrapping[index]).tolist()
            if max(shares, default=-1) >= 0:
                start, end, _ = _best_run(shares, min(_INSIDE, _NEAR_BEST * max(shares)))
                taken[first + start - low : first + end - low] = True
                inner[first + start + 1 - low : first + end - low] = True
                del windows[index]
                yield first + start, first + end, index, spans[index]
        for index, (first, last) in windows.items():
            at = self._place_between(spans[index], first, last)
            while inner[at - low]:
                at += 1
            yield at, at, index, spans[index]

    def _place_between(self, span: Span, first: int, last: int) -> int:
        """A mark stays with its word. A break goes where most of what came before it ends."""
        sentence, words = self._sentence_at(span.start), self._words[first:last]
        before, after = (
            sentence.source[: span.start - sentence.start],
            sentence.source[span.start - sentence.start :],
        )
        own = re.match(r" ?\w+", after) if span.leads else re.match(r"\w+", before[::-1])
        if own and before and after and not span.separates:
            start = span.start
            ends = (start, start + own.end()) if span.leads else (start - own.end(), start)
            if max(shares := self._shares(*ends, first, last), default=0) >= _LEAST_SHARE:
                begin, end = _best_run(shares, _NEAR_BEST * max(shares))[:2]
                return first + (begin if span.leads else end)
        is_open = [
            True,
            *(bool(x.space) or not self._space or not x.text[0].isalnum() for x in words[1:]),
            True,
        ]
        return first + _best_cut(
            self._shares(0, span.start, first, last), is_open[: len(words) + 1]
        )

    def _window(self, span: Span, low: int, high: int) -> tuple[int, int]:
        """The words of the sentences that the span touches."""
        first = max(bisect_right(self._starts, span.start + (span.start < span.end)) - 1, 0)
        last = max(bisect_left(self._starts, span.end), first + 1)
        return min(max(self._firsts[first], low), high), max(min(self._firsts[last], high), low)

    def _shares(self, start: int, end: int, low: int, high: int) -> list[float]:
        first, last = bisect_right(self._firsts, low) - 1, bisect_left(self._firsts, high)
        shares = [
            x for sentence in self._sentences[first:last] for x in sentence.shares(start, end)
        ]
        return shares[low - self._firsts[first] :][: high - low]


def _share_of(word: Word, letters: np.ndarray) -> float:
    """How much of a word, or of a compound's best part, may be replaced."""
    if word.slot or not word.text[0].isalnum():
        return 0.0 if word.text == "-" else -math.inf
    size = min(len(word.text), _SHORTEST_PART)
    return float(np.convolve(letters[word.start : word.end], np.ones(size), "valid").max()) / size


def _tags(span: Span) -> Markup:
    return [*span.opening, *(tag for child in span.children for tag in _tags(child)), *span.closing]


def _best_run(shares: Sequence[float], threshold: float) -> tuple[int, int, float]:
    """Kadane's algorithm: the run that is furthest above the threshold in sum, and that sum."""
    best, start, total = (0, 0, -math.inf), 0, 0.0
    for index, share in enumerate(shares):
        if total <= 0:
            start, total = index, 0.0
        total += share - threshold
        best = (start, index + 1, total) if total > best[2] else best
    return best


def _best_cut(shares: Sequence[float], is_open: Sequence[bool] | bool = True) -> int:
    """The place that has most of the share before it."""
    gains = np.cumsum([0, *(share - 0.5 for share in shares)])
    return int(np.where(is_open, gains, -math.inf).argmax())


def _fitted(targets: Sequence[str], own: str, shares: np.ndarray, starts_sentence: bool) -> str:
    """The term in place of the model's `own` words. Of a compound, the other parts stay.

    Of several targets it takes one that resembles those words, or else the first.
    """
    term = max(
        targets, key=lambda x: max(SequenceMatcher(None, x.lower(), own.lower()).ratio(), 0.5)
    )
    meant = np.flatnonzero(shares > _NEAR_BEST * shares.max())
    head, tail = own[: meant[0]], own[meant[-1] + 1 :]
    if len(head) >= _SHORTEST_PART and head.isalpha() and term.isalpha():
        term = head + term.lower()
    if len(tail) >= _SHORTEST_PART and tail.isalpha():
        term += tail
    return (
        term[0].upper() + term[1:]
        if starts_sentence and own[0].isupper() and term.split()[0].islower()
        else term
    )
