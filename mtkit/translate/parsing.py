"""The segmenter of a constituency parser: words in, a tree out."""

from collections.abc import Sequence
from dataclasses import replace

from mtkit.backends.base import Hypothesis, Pair, Segment
from mtkit.config.options import Options
from mtkit.store.model import Model
from mtkit.text.trees import as_penn, from_sequence, parse_trees
from mtkit.translate.segmenter import Candidate, Line, Segmenter
from mtkit.util.errors import UsageError


class TreeSegmenter(Segmenter):
    def __init__(self, model: Model, options: Options) -> None:
        if options.glossary or options.no_repeat:
            raise UsageError("A parser takes neither --glossary nor --no-repeat.")
        super().__init__(model, options)

    def join(self, line: Line, found: Sequence[list[Hypothesis]]) -> list[Candidate]:
        return [
            replace(each, text=as_penn(from_sequence(each.text.split(), line.raw.split())))
            for each in super().join(line, found)
        ]

    def pair(self, source: str, target: str, number: int) -> tuple[Pair, int]:
        list(parse_trees([target], "The given trees", number))  # so that an error has its line
        return super().pair(source, target, number)

    def _sentences(self, line: Line) -> list[str]:
        return [line.text]

    def _encode(self, sentences: list[str]) -> list[list[int]]:
        """No word may be cut."""
        words = self._subwords.encode(sentences[0].split())
        return [[piece for word in words for piece in word[: self._longest]]]

    def _decode(self, line: Line, segment: Segment, hypotheses: list[Hypothesis]) -> list[str]:
        """One item for each bracket and word."""
        subwords = self._subwords
        items = (subwords.names(filter(subwords.starts_word, each.pieces)) for each in hypotheses)
        return [" ".join(name[1:] or "_" for name in names) for names in items]
