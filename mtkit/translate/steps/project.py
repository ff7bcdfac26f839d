"""Put a line's slots and spans into its translation, at the words that correspond.

A slot takes the word where the model has copied its stand-in. A pair of tags takes the run of words
that comes most from the text that it wrapped. A lone tag stays with the word that it touched.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from mtkit.text.languages import space_of
from mtkit.text.markup import Markup, Tag
from mtkit.translate.steps.annotate import LETTER, MASK, Annotated, Slot, Span
from mtkit.translate.steps.search import Output

_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af"  # and Korean, whose particles join any word
_VOWEL_SIGNS = "\u0300-\u036f\u0591-\u05c7\u064b-\u0670\u0900-\u0963\u0971-\u0dff"
_WORD = (
    rf"(\s?)({MASK}+|www\.[\w.]*\w|"
    rf"(?:[^\W{_UNSPACED}]|[{_VOWEL_SIGNS}]|(?<=\d)[.,\xa0\u202f](?=\d))+"
    r"|\S[\u0e31-\u0e3a\u0e47-\u0e4e\u17b6-\u17d3]*)"
)
# Shares of a word that come from some text of the source:
_INSIDE = 0.45  # puts the word into that text's pair of tags
_LEAST_SHARE = 0.2  # if no word has this much, the model has left that text out
_NEAR_BEST = 0.6  # of the best word's share, for its neighbours
_NEW_PUNCTUATION = 0.19  # the most for a mark that a pair did not hold, so that words decide
_CERTAIN = 10.0  # for a slot, which must stay inside its pair
_SHORTEST_PART = 3  # letters, of a compound


@dataclass(eq=False)
class Word:
    """A word of a translation, or a punctuation mark."""

    text: str
    space: str  # before it
    output: Output
    start: int  # in the output's text
    end: int
    slot: Slot | None = None  # whose content takes its place


def project(line: Annotated, outputs: Sequence[Output]) -> "Projection":
    projection = Projection(line, outputs)
    pairs = [item for item in projection.dropped if isinstance(item, Span)]
    return Projection(line, outputs, pairs) if pairs else projection


class Projection:
    """`items` has a line's translated words, tags and spaces in order.

    The pairs `parting` may take a part of a compound, as in <b>Jahres</b><i>bericht</i>.
    """

    def __init__(
        self, line: Annotated, outputs: Sequence[Output], parting: Sequence[Span] = ()
    ) -> None:
        self.items: list[Word | Tag | str] = []
        self.guessed: list[Slot] = []  # the model has garbled or repeated their stand-ins
        self.dropped: list[Slot | Span] = []  # the translation has no word for them
        self._line, self._space = line, space_of(line.request.direction.target)
        self._words: list[Word] = []
        for output in outputs:
            words, sentence = self._with_slots(output), output.sentence
            for span in parting:
                if span.start < sentence.end and sentence.start < span.end:
                    shares = output.shares(sentence.offset(span.start), sentence.offset(span.end))
                    words = [part for word in words for part in _parted(word, shares)]
            if words:
                words[0].space = self._space if self._words and sentence.is_spaced else ""
                self._words += words
        self._write(line.spans, 0, len(self._words))

    def _with_slots(self, output: Output) -> list[Word]:
        """Cut an output into words, and give each slot of its sentence one of them."""
        sentence, missing = output.sentence, []
        words, originals = _words(output, output.text), _words(output, sentence.text)
        for slot, stand_in in sentence.stand_ins:
            copies = [word for word in words if word.text == stand_in and not word.slot]
            if not copies:
                missing.append(slot)
                continue
            best = int(np.argmax(_shares(copies, slot.start, slot.end))) if copies[1:] else 0
            copies.pop(best).slot = slot
            if copies and sum(word.text == stand_in for word in originals) == 1:
                words = [word for word in words if word not in copies]
                self.guessed.append(slot)
        for slot in missing:
            # A number that the source has too is no garbled stand-in.
            numbers = set(re.findall(r"\d+", sentence.masked(sentence.text)))
            free = [x for x in words if x.text[0].isalnum() and not x.slot]
            free = [x for x in free if numbers.isdisjoint(re.findall(r"\d+", x.text))]
            shares = _shares(free, slot.start, slot.end)
            if max(shares, default=0) < _LEAST_SHARE:
                self.dropped.append(slot)
            else:
                free[int(np.argmax(shares))].slot = slot
                self.guessed.append(slot)
        return words

    def _write(self, spans: Sequence[Span], low: int, high: int) -> None:
        """Write the words from `low` to `high`, with those spans among them."""
        for start, end, index in sorted(self._places(spans, low, high)):
            span = spans[index]
            self.items += self._words[low:start]
            if start < end:
                space = self._take_space(start)
                self.items += [" " * span.spaces[0] if span.separates else space, *span.opening]
                self._write(span.children, start, end)
                self.items += span.closing
                if span.separates and end < len(self._words):
                    self._words[end].space = " " * span.spaces[1]
            elif span.leads and start < len(self._words):
                self.items += [self._take_space(start), *_tags(span)]
            else:
                self._write_between(span, start)
            low = end
        self.items += self._words[low:high]

    def _take_space(self, index: int) -> str:
        space, self._words[index].space = self._words[index].space, ""
        return space

    def _write_between(self, span: Span, index: int) -> None:
        """Write tags that wrap no word. They keep the spaces that they had."""
        before, after = span.spaces
        self.items += [" " if before and self.items else "", *_tags(span)]
        if index < len(self._words):
            word = self._words[index]
            if span.separates or index == 0 or (before and word.space):
                word.space = " " if after else ""

    def _places(self, spans: Sequence[Span], low: int, high: int) -> Iterator[tuple[int, int, int]]:
        """Yield each span's first word, last word + 1, and index. The surest pair chooses first."""
        windows = [self._window(span, low, high) for span in spans]
        pairs = {
            index: self._pair_shares(span, self._words[slice(*windows[index])])
            for index, span in enumerate(spans)
            if span.start < span.end
        }
        is_taken = np.zeros(high - low, dtype=bool)
        is_inside_pair = np.zeros(high - low + 1, dtype=bool)  # for the places between words
        unplaced = dict(enumerate(windows))
        for index in sorted(pairs, key=lambda x: -_best_run(pairs[x], _INSIDE)[2]):
            first, last = windows[index]
            shares = np.where(is_taken[first - low : last - low], -math.inf, pairs[index])
            if (best := shares.max(initial=-1)) < _LEAST_SHARE:
                self.dropped.append(spans[index])
            if best >= 0:
                start, end, _ = _best_run(shares, min(_INSIDE, _NEAR_BEST * best))
                is_taken[first + start - low : first + end - low] = True
                is_inside_pair[first + start + 1 - low : first + end - low] = True
                del unplaced[index]
                yield first + start, first + end, index
        for index, (first, last) in unplaced.items():
            place = first + self._place_between(spans[index], self._words[first:last])
            while is_inside_pair[place - low]:
                place += 1
            yield place, place, index

    def _pair_shares(self, span: Span, words: list[Word]) -> np.ndarray:
        """A pair holds the slots that it held and no others."""
        shares, text = _shares(words, span.start, span.end), self._line.text[span.start : span.end]
        for index, word in enumerate(words):
            if word.slot:
                shares[index] = _CERTAIN if shares[index] else -math.inf
            elif not word.text[0].isalnum() and word.text not in text and LETTER.search(text):
                shares[index] = min(shares[index], _NEW_PUNCTUATION)
        return np.array(shares)

    def _window(self, span: Span, low: int, high: int) -> tuple[int, int]:
        """Narrow a range of words to the sentences that a span touches."""
        words = self._words
        first = bisect_right(words, span.start, low, high, key=lambda x: x.output.sentence.end)
        return first, bisect_left(
            words, span.end, first, high, key=lambda x: x.output.sentence.start
        )

    def _place_between(self, span: Span, words: list[Word]) -> int:
        """A mark stays with its word. A break goes where most of what came before it ends."""
        text, start = self._line.text, span.start
        if span.leads:
            neighbour = re.match(rf" ?[\w{MASK}]+", text[start : start + 50])
        else:
            neighbour = re.match(rf"[\w{MASK}]+", text[max(start - 50, 0) : start][::-1])
        if neighbour and not span.separates:
            length = neighbour.end()
            ends = (start, start + length) if span.leads else (start - length, start)
            if (best := max(shares := _shares(words, *ends), default=0)) >= _LEAST_SHARE:
                first, last, _ = _best_run(shares, _NEAR_BEST * best)
                return first if span.leads else last
        gains = np.cumsum([0, *(share - 0.5 for share in _shares(words, 0, start))])
        for index, word in enumerate(words[1:], 1):
            if self._space and not word.space and word.text[0].isalnum():
                gains[index] = -math.inf  # as after the apostrophe of l'eau
        return int(gains.argmax())


def _words(output: Output, text: str) -> list[Word]:
    """Cut a text into words. A stand-in is one word, whatever it is made of."""
    matches = re.finditer(_WORD, output.sentence.masked(text))
    return [Word(text[slice(*x.span(2))], x[1], output, *x.span(2)) for x in matches]


def _shares(words: Sequence[Word], start: int, end: int) -> list[float]:
    """For each word, how much of it comes from the annotated text between `start` and `end`."""
    shares: list[float] = []
    for _, run in groupby(words, lambda word: id(word.output)):
        output = (sentence_words := list(run))[0].output
        low, high = output.sentence.offset(start), output.sentence.offset(end)
        is_partly = 0 < high - low < len(output.sentence.text)  # or no alignment is needed
        letters = output.shares(low, high) if is_partly else np.full(len(output.text), low < high)
        shares += [
            float(start <= x.slot.start < end if x.slot else letters[x.start : x.end].mean())
            for x in sentence_words
        ]
    return shares


def _parted(word: Word, shares: np.ndarray) -> list[Word]:
    """Cut a word in two where the shares of its characters change, if they do so clearly."""
    letters = shares[word.start : word.end]
    cuts = range(_SHORTEST_PART, len(letters) - _SHORTEST_PART + 1) if word.text.isalpha() else ()
    contrasts = {cut: abs(letters[:cut].mean() - letters[cut:].mean()) for cut in cuts}
    if word.slot or max(contrasts.values(), default=0) < _LEAST_SHARE:
        return [word]
    cut = max(contrasts, key=contrasts.__getitem__)
    head = replace(word, text=word.text[:cut], end=word.start + cut)
    return [head, replace(word, text=word.text[cut:], space="", start=head.end)]


def _tags(span: Span) -> Markup:
    return [*span.opening, *(tag for child in span.children for tag in _tags(child)), *span.closing]


def _best_run(shares: Sequence[float] | np.ndarray, threshold: float) -> tuple[int, int, float]:
    """Find the run that is furthest above the threshold in sum, and that sum (Kadane's method)."""
    best, start, total = (0, 0, -math.inf), 0, 0.0
    for index, share in enumerate(shares):
        if total <= 0:
            start, total = index, 0.0
        total += share - threshold
        if total > best[2]:
            best = start, index + 1, total
    return best
