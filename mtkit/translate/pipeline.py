"""The way of a line: the steps before its search, and those after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mtkit.backends.base import Backend, Hypothesis, Pair, Segment
from mtkit.config.options import Options
from mtkit.memory.index import Entry, Memory
from mtkit.store.model import ModelSpec
from mtkit.text.lines import normalize
from mtkit.text.markup import Markup
from mtkit.translate.confidence import confidence
from mtkit.translate.doubts import Doubt
from mtkit.translate.ranking import ranked
from mtkit.translate.steps.annotate import annotate
from mtkit.translate.steps.fallback import UNFIT, Draft, Drafter
from mtkit.translate.steps.links import Links, word_links
from mtkit.translate.steps.project import project
from mtkit.translate.steps.recall import Recalled, recall
from mtkit.translate.steps.request import Requests, Source
from mtkit.translate.steps.search import SearchAgain, Searcher
from mtkit.translate.steps.segment import Segmenter
from mtkit.translate.steps.stale import without_stale

if TYPE_CHECKING:
    from mtkit.translate.glossary import Glossary


@dataclass(frozen=True)
class Candidate:
    """One translation of a line."""

    text: str
    score: float  # log P / length penalty, summed over the line's sentences
    markup: Markup
    links: Links = ()  # with the option `align`
    warnings: tuple[Doubt, ...] = ()
    confidence: float = 0.0
    match: int = 0
    entry: Entry | None = None


class Pending(NamedTuple):
    """A line that waits for search."""

    segments: list[Segment]
    finish: Callable[[Sequence[list[Hypothesis]]], list[Candidate]]  # gives its n-best list


class Pipeline:
    """Takes lines to a model and back, with one set of options."""

    def __init__(self, model: ModelSpec, options: Options) -> None:
        self._model, self._options = model, options
        self._requests, self._segmenter = Requests(model, options), Segmenter(model, options)
        self.direction, self.nbest = self._requests.direction, options.nbest
        self._alpha = model.config.search.alpha if options.alpha is None else options.alpha
        self.glossary: Glossary | None = None
        if options.glossary:
            from mtkit.translate import glossary  # slow to import

            self.glossary = glossary.Glossary.of(options.glossary, self.direction)

    def start(
        self, source: Source, number: int, memory: Memory, backend: Backend, search: SearchAgain
    ) -> Pending:
        request, protects = self._requests.of(source, number), self._options.protect
        line = annotate(request, protects or not isinstance(source, str), self._options.keep)
        is_other_language = request.direction != self.direction  # by a tag at the line's start
        recalled = recall(line, Memory() if is_other_language else memory, self._segmenter)
        searcher = Searcher(self._model, request, backend, search, protects, self.glossary)
        searched = [sentence for sentence in recalled.unknown if sentence.pieces]
        if any(sentence.is_fragment for sentence in searched):
            request.doubts += (too_long(self._segmenter.longest(request)),)
        segments = [searcher.segment(x, index, is_steered=True) for index, x in enumerate(searched)]
        drafter = Drafter(line, recalled.sentences, self._segmenter, searcher)
        return Pending(segments, partial(self._finish, drafter, recalled))

    def pair(self, source: str, target: str, number: int) -> tuple[Pair, int]:
        """Give the pieces of a pair, which is not split, and how many of them are forced."""
        request, subwords = self._requests.of_line(source, number, False), self._model.subwords
        (sources,) = subwords.encode([request.write(request.markup)])
        (targets,) = subwords.encode_target([normalize(target)])
        return (request.prompt[0] + sources, request.prompt[1] + targets), len(request.prompt[1])

    def _finish(
        self, drafter: Drafter, recalled: Recalled, hypotheses: Sequence[list[Hypothesis]]
    ) -> list[Candidate]:
        searcher = drafter.searcher
        choices = [
            without_stale(x, searcher) for x in searcher.outputs(recalled.unknown, hypotheses)
        ]
        for index, text in recalled.known.items():
            choices.insert(index, [searcher.remembered(recalled.sentences[index], text)])
        if recalled.markup:
            draft = Draft(choices, [], recalled.markup)
            return [self._candidate(drafter, recalled, draft)] * self.nbest
        drafts = [
            drafter.draft([[searcher.with_terms(output)] for output in outputs])
            for outputs in ranked(choices, self._options, lambda output: output.text)
        ]
        if drafter.line.is_protected and any(any(draft.faults) for draft in drafts):
            best = drafter.repaired(drafts[0])
            fit = [best, *(x for x in drafts[1:] if not x.having(UNFIT))]
            if best is not drafts[0]:  # it may now be one of the others
                fit[1:] = [x for x in fit[1:] if x.markup != best.markup]
            drafts = fit + fit[-1:] * (len(drafts) - len(fit))
        return [self._candidate(drafter, recalled, draft) for draft in drafts]

    def _candidate(self, drafter: Drafter, recalled: Recalled, draft: Draft) -> Candidate:
        line, request, outputs = drafter.line, drafter.line.request, draft.outputs
        text, score = request.write(draft.markup), sum([x.score for x in outputs], 0.0)
        links: Links = ()
        if self._options.align and draft.is_source:
            links = tuple((request.skipped_words + x, x) for x in range(len(text.split())))
        elif self._options.align:
            links = word_links(line, project(line, outputs).items)
        doubts = [*request.doubts, *(doubt for output in outputs for doubt in output.doubts)]
        doubts += [fault.doubt for faults in draft.faults for fault in faults]
        warnings = tuple(dict.fromkeys(doubts))
        sureness = confidence(outputs, self._alpha, recalled.match, bool(warnings))
        return Candidate(
            text, score, draft.markup, links, warnings, sureness, recalled.match, recalled.entry
        )


def too_long(longest: int) -> Doubt:
    return Doubt("long", f"a sentence has more than {longest} pieces, and is translated in parts.")
