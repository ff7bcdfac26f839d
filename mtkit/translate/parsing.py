"""The segmenter of a constituency parser: words in, a tree out."""

from collections.abc import Iterator, Sequence

from mtkit.backends.base import Pair
from mtkit.config.options import Options
from mtkit.parsing.trees import as_penn, from_sequence, parse_trees
from mtkit.store.model import ModelSpec
from mtkit.translate.segmenter import Attend, Candidate, Line, Output, Segmenter, Sentence
from mtkit.util.errors import UsageError


class TreeSegmenter(Segmenter):
    def __init__(self, model: ModelSpec, options: Options) -> None:
        if options.glossary or options.no_repeat:
            raise UsageError("A parser takes neither --glossary nor --no-repeat.")
        super().__init__(model, options.updated({"protect": False}))

    def pair(self, source: str, target: str, number: int) -> tuple[Pair, int]:
        list(parse_trees([target], "The given trees", number))  # so that an error has its line
        return super().pair(source, target, number)

    def _sentences(self, line: Line) -> Iterator[Sentence]:
        """No word may be cut."""
        if words := self._subwords.encode(line.protected.text.split()):
            yield Sentence(
                0, line.protected.text, pieces=[x for word in words for x in word[: self._longest]]
            )

    def _candidate(self, line: Line, outputs: Sequence[Output], attend: Attend) -> Candidate:
        # One item for each bracket and word. A word's own text may be blank, or fall in two.
        starts = (x for each in outputs for x in each.pieces if self._subwords.starts_word(x))
        items = [name[1:] or "_" for name in self._subwords.names(starts)]
        tree = as_penn(from_sequence(items, line.raw.split()))
        links = self._align(line, outputs, tree, attend)
        return Candidate(tree, sum(each.score for each in outputs), [tree], links, line.warnings)
