"""From a line to the segments that a model translates, and from their hypotheses to a line."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from mtkit.backends.base import Hypothesis, Pair, Segment
from mtkit.config.options import Options
from mtkit.store.model import Model
from mtkit.text.languages import space_of
from mtkit.text.lines import normalize
from mtkit.text.sentences import split_sentences
from mtkit.text.subwords import UNK
from mtkit.translate.glossary import Glossary
from mtkit.translate.mbr import by_agreement
from mtkit.util.errors import MtkitError


@dataclass
class Line:
    raw: str
    text: str  # normalised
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
        self._longest = min(model.config.max_source_length, model.max_pieces)
        self._glossary = Glossary.of(options.glossary or {}, model.config.languages)
        self._terms = {term: self._encode_term(term) for term in self._glossary.origins}

    def split(self, text: str, number: int) -> Line:
        line = Line(text, normalize(text))
        sentences = self._encode(line.text)
        if any(len(pieces) > self._longest for pieces in sentences):
            line.warnings.append(
                f" has a sentence of more than {self._longest} pieces, "
                "which is translated in parts."
            )
        parts = [part for pieces in sentences for part in self._within_limit(pieces)]
        if parts and self._subwords.is_language_tag(parts[0][0]):
            tag = parts[0].pop(0)
            parts = [[tag, *part] for part in parts if part]
        for index, (part, terms) in enumerate(zip(parts, self._terms_of(parts, line), strict=True)):
            most = len(part) + self._model.config.search.extra_length + sum(map(len, terms))
            limit = min(max(most, 2), self._model.max_pieces)
            line.segments.append(Segment(part, limit, (), terms, (number, index)))
        return line

    def join(self, line: Line, found: Sequence[list[Hypothesis]]) -> list[Candidate]:
        """The line's n-best list, from the hypotheses of each of its segments."""
        count, space = self._options.nbest, space_of(self._model.config.target_language)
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

    def pair(self, source: str, target: str, number: int) -> Pair:
        """The pieces of a given translation, which is not split."""
        subwords = self._subwords
        return subwords.encode([normalize(source)])[0], subwords.encode_target([normalize(target)])[
            0
        ]

    def _encode(self, text: str) -> list[list[int]]:
        language = self._model.config.source_language
        sentences = split_sentences(text, language) if self._options.split else [text]
        return self._subwords.encode(sentence.strip() for sentence in sentences)

    def _decode(self, line: Line, segment: Segment, hypotheses: list[Hypothesis]) -> list[str]:
        if hypotheses and len(hypotheses[0].pieces) >= segment.limit:
            line.warnings.append(
                f": the translation is cut at its limit of {segment.limit} pieces."
            )
        return [self._subwords.decode(each.pieces) for each in hypotheses]

    def _candidates(self, line: Line, segment: Segment, found: list[Hypothesis]) -> list[Candidate]:
        texts = self._decode(line, segment, found)
        order = by_agreement(texts) if self._options.mbr and texts else range(len(texts))
        return [
            Candidate(texts[i], found[i].score, ((segment.source, found[i].pieces),)) for i in order
        ]

    def _within_limit(self, pieces: list[int]) -> Iterator[list[int]]:
        start = 0
        while start < len(pieces):
            stop = start + self._longest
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
        if space_of(self._model.config.target_language):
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
