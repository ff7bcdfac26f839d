"""From a line to the segments that a model translates, and from their hypotheses to a line."""

import heapq
import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate

from mtkit.backends.base import Hypothesis, Pair, Segment
from mtkit.config.options import Options
from mtkit.config.prompt import SEVERAL, TAG, Direction
from mtkit.store.model import Model
from mtkit.text.languages import space_of
from mtkit.text.lines import normalize
from mtkit.text.sentences import split_sentences
from mtkit.text.subwords import UNK
from mtkit.translate.glossary import Glossary
from mtkit.translate.mbr import by_agreement
from mtkit.util.errors import MtkitError, UsageError

_TAG = re.compile(r"(>>(\w+)<<) ?")


@dataclass
class Line:
    raw: str
    text: str  # normalised
    direction: Direction
    starts: Pair  # the pieces that tell the model that direction
    unknown: list[str] = field(default_factory=list)  # what each UNK of the source stands for
    segments: list[Segment] = field(default_factory=list)  # a blank line has none
    warnings: list[str] = field(default_factory=list)  # each goes on from "Line 7"


@dataclass(frozen=True)
class Candidate:
    """A translation, and the pieces that it was made from."""

    text: str
    score: float  # log P / length penalty, summed over the line's sentences
    pairs: tuple[Pair, ...] = ()


class Segmenter:
    def __init__(self, model: Model, options: Options) -> None:
        self._model, self._subwords, self._options = model, model.subwords, options
        self._prompt, self.direction = model.prompt_for(options.langs)
        if self.direction.source == SEVERAL and self._prompt.source != TAG:
            raise UsageError(f"This model has no single direction. {self._prompt.describe()}")
        self._starts = cache(partial(self._prompt.pieces, model.subwords))
        self._longest = min(model.config.max_source_length, model.max_pieces)
        self._glossary = Glossary.of(options.glossary or {}, self.direction)
        self._terms = {term: self._encode_term(term) for term in self._glossary.origins}

    def split(self, text: str, number: int) -> Line:
        line = self._line(text, number)
        start, prefix = line.starts
        longest = max(1, min(self._longest, self._model.max_pieces - len(start)))
        sentences = self._sentences(line)
        encoded = self._encode(sentences)
        if any(len(pieces) > longest for pieces in encoded):
            line.warnings.append(
                f" has a sentence of more than {longest} pieces, which is translated in parts."
            )
        if any(UNK in pieces for pieces in encoded):
            line.unknown = [
                x for sentence in sentences for x in self._subwords.unknown_text(sentence)
            ]
        parts = [part for pieces in encoded for part in self._within_limit(pieces, longest)]
        for index, (part, terms) in enumerate(zip(parts, self._terms_of(parts, line), strict=True)):
            most = len(part) + self._model.config.search.extra_length + sum(map(len, terms))
            limit = min(max(most, 2) + len(prefix), self._model.max_pieces)
            line.segments.append(Segment([*start, *part], limit, prefix, terms, (number, index)))
        return line

    def join(self, line: Line, found: Sequence[list[Hypothesis]]) -> list[Candidate]:
        """The line's n-best list, from the hypotheses of each of its segments."""
        count, space = self._options.nbest, space_of(line.direction.target)
        parts = [self._candidates(line, *each) for each in zip(line.segments, found, strict=True)]
        if not all(parts):
            line.warnings.append(" is left blank: its scores are not finite. Try --no-half.")
        if not (parts and all(parts)):
            return [Candidate("", -math.inf if parts else 0.0)] * count
        # Samples stay samples: the first of each part, then the second of each.
        ways = zip(*parts, strict=False) if self._options.samples else _best_ways(parts, count)
        return [
            Candidate(
                space.join(each.text for each in way),
                sum(each.score for each in way),
                tuple(pair for each in way for pair in each.pairs),
            )
            for way in ways
        ][:count]

    def pair(self, source: str, target: str, number: int) -> tuple[Pair, int]:
        """The pieces of a given pair, which is not split, and how many are forced."""
        line = self._line(source, number)
        sides = (
            self._subwords.encode([line.text]),
            self._subwords.encode_target([normalize(target)]),
        )
        return (line.starts[0] + sides[0][0], line.starts[1] + sides[1][0]), len(line.starts[1])

    def _line(self, raw: str, number: int) -> Line:
        """A tag at the start, such as >>deu<<, chooses the line's target language."""
        text, direction, warnings = normalize(raw), self.direction, []
        if tag := _TAG.match(text):
            if pieces := self._subwords.control(tag[1]):
                return Line(
                    raw, text[tag.end() :], Direction(direction.source, tag[2]), (pieces, [])
                )
            if found := self._prompt.find(direction.source, tag[2]):
                text, direction = text[tag.end() :], found
            else:
                warnings.append(f": the model has no language {tag[1]}, so that is read as text.")
        if direction.target == SEVERAL and text:
            raise UsageError(f"Line {number} names no language. {self._prompt.describe()}")
        return Line(raw, text, direction, self._starts(direction), warnings=warnings)

    def _sentences(self, line: Line) -> list[str]:
        if not self._options.split:
            return [line.text]
        return [each.strip() for each in split_sentences(line.text, line.direction.source)]

    def _encode(self, sentences: list[str]) -> list[list[int]]:
        return self._subwords.encode(sentences)

    def _decode(self, line: Line, segment: Segment, hypotheses: list[Hypothesis]) -> list[str]:
        if hypotheses and len(hypotheses[0].pieces) >= segment.limit:
            line.warnings.append(
                f": the translation is cut at its limit of {segment.limit} pieces."
            )
        count = segment.source.count(UNK)
        own, line.unknown = line.unknown[:count], line.unknown[count:]
        written = hypotheses[0].pieces.count(UNK) if hypotheses else count
        if written > count and len(set(own)) != 1:
            line.warnings.append(": the model's vocabulary lacks a character of the translation.")
        elif written < count:
            line.warnings.append(
                f": the model's vocabulary lacks {''.join(own)!r}, so some of that is lost."
            )
        fills = own * written if len(set(own)) == 1 else own
        return [self._subwords.decode(each.pieces, fills) for each in hypotheses]

    def _candidates(self, line: Line, segment: Segment, found: list[Hypothesis]) -> list[Candidate]:
        texts = self._decode(line, segment, found)
        order = by_agreement(texts) if self._options.mbr and texts else range(len(texts))
        return [
            Candidate(texts[i], found[i].score, ((segment.source, found[i].pieces),)) for i in order
        ]

    def _within_limit(self, pieces: list[int], longest: int) -> Iterator[list[int]]:
        start = 0
        while start < len(pieces):
            stop = start + longest
            if stop < len(pieces):
                cuts = (i for i in range(stop, start, -1) if self._subwords.starts_word(pieces[i]))
                stop = next(cuts, stop)
            yield pieces[start:stop]
            start = stop

    def _terms_of(self, parts: list[list[int]], line: Line) -> list[list[list[int]]]:
        """A term belongs to the part where it starts, even if a cut goes through it."""
        terms: list[dict[str, list[int]]] = [{} for _ in parts]
        if self._terms and parts:
            # Counted without spaces, which the cuts have taken.
            shown = (self._subwords.decode(part).replace(" ", "") for part in parts)
            ends = list(accumulate(map(len, shown)))[:-1]
            letters = [0, *accumulate(character != " " for character in line.text)]
            for start, term in self._glossary.find(line.text):
                own = terms[bisect_right(ends, letters[start])]
                needed = sum(map(len, (own | {term: self._terms[term]}).values()))
                if needed <= self._model.max_pieces:
                    own[term] = self._terms[term]
                else:
                    line.warnings.append(f" has no room for the term {term!r}.")
        return [list(own.values()) for own in terms]

    def _encode_term(self, term: str) -> list[int]:
        if space_of(self.direction.target):
            (pieces,) = self._subwords.encode_target([term])
        else:  # behind a character that joins no piece, the term gets no space in front
            lead, pieces = self._subwords.encode_target(["\ue000", f"\ue000{term}"])
            pieces = pieces[len(lead) :]
        if UNK in pieces or not pieces:
            raise MtkitError(
                f"{self._glossary.origins[term]}: the model cannot spell {term!r}. Remove the term."
            )
        return pieces


def _best_ways(parts: Sequence[list[Candidate]], count: int) -> list[Sequence[Candidate]]:
    """The `count` best ways to take one translation of each part."""
    if len(parts) == 1:
        return [[each] for each in parts[0]]
    scores, history = [0.0], []  # for each part, each way's choice and the way that it extends
    for choices in parts:
        ways = ((s + each.score, i, each) for i, s in enumerate(scores) for each in choices)
        history.append(heapq.nlargest(count, ways, key=lambda way: way[0]))
        scores = [score for score, *_ in history[-1]]
    found: list[Sequence[Candidate]] = []
    for index in range(len(scores)):
        backwards = []
        for step in reversed(history):
            _, index, choice = step[index]
            backwards.append(choice)
        found.append(backwards[::-1])
    return found
