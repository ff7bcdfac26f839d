"""The way of a line for a constituency parser: words in, a tree out."""

import math
from collections.abc import Sequence

from mtkit.backends.base import Backend, Hypothesis, Pair, Segment, length_penalty
from mtkit.config.options import Options
from mtkit.memory.index import Memory
from mtkit.parsing.sequences import source_chunks, tree_of
from mtkit.parsing.subwords import ParserSubwords
from mtkit.parsing.trees import parse_trees
from mtkit.store.model import ModelSpec
from mtkit.translate.pipeline import Candidate, Pending, Pipeline, too_long
from mtkit.translate.ranking import ranked
from mtkit.translate.steps.request import Source
from mtkit.translate.steps.search import SearchAgain, output_limit
from mtkit.util.errors import UsageError


def is_parser(model: ModelSpec) -> bool:
    return isinstance(model.subwords, ParserSubwords)


class TreePipeline(Pipeline):
    def __init__(self, model: ModelSpec, options: Options) -> None:
        if options.glossary or options.memory or options.no_repeat or options.keep:
            raise UsageError("A parser takes no --glossary, --memory, --no-repeat or --keep.")
        super().__init__(model, options.updated({"protect": False}))

    def start(
        self, source: Source, number: int, memory: Memory, backend: Backend, search: SearchAgain
    ) -> Pending:
        request, model, options = self._requests.of(source, number), self._model, self._options
        words = (source if isinstance(source, str) else request.write(request.markup)).split()
        longest = self._segmenter.longest(request)
        chunks = source_chunks(model.subwords, words, longest)
        segments = [
            Segment(x, output_limit(model, x), (), (number, i)) for i, x in enumerate(chunks)
        ]
        doubts = (too_long(longest),) if chunks[1:] else ()

        def candidate(parts: Sequence[Hypothesis]) -> Candidate:
            tree = tree_of(model.subwords, [x for part in parts for x in part.pieces], words)
            lengths = [len(part.pieces) + 1 for part in parts]
            penalties = (length_penalty(length, self._alpha) for length in lengths)
            log_p = sum(part.score * x for part, x in zip(parts, penalties, strict=True))
            score, per_piece = sum(x.score for x in parts), math.exp(log_p / max(sum(lengths), 1))
            return Candidate(tree, score, [tree], (), doubts, per_piece)

        def finish(choices: Sequence[list[Hypothesis]]) -> list[Candidate]:
            ways = ranked(choices, options, lambda part: model.subwords.decode(part.pieces))
            return list(map(candidate, ways))

        return Pending(segments, finish)

    def pair(self, source: str, target: str, number: int) -> tuple[Pair, int]:
        list(parse_trees([target], "The given trees", number))  # so that an error has its line
        return super().pair(source, target, number)
