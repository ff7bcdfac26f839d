"""Assemble and verify a line's translation. Where a sentence fails, try plainer ways in turn."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice

from mtkit.text.languages import space_of
from mtkit.text.markup import Markup
from mtkit.translate.doubts import Doubt, Kind
from mtkit.translate.steps.annotate import Annotated
from mtkit.translate.steps.project import project
from mtkit.translate.steps.render import as_markup, rendered
from mtkit.translate.steps.search import Output, Searcher
from mtkit.translate.steps.segment import Segmenter, Sentence
from mtkit.translate.steps.verify import (
    Fault,
    Severity,
    placement_faults,
    reading_faults,
    sentence_faults,
)

Part = list[Output]  # the translation of one sentence: whole, or in fragments
UNFIT = (Severity.BROKEN, Severity.UNREADABLE)
_IMPROVABLE = (*UNFIT, Severity.FLAW)
_HYPOTHESES = 5  # of a second search


@dataclass(slots=True)
class Draft:
    """A translation of a line. `parts` and `faults` have an entry for each sentence."""

    parts: Sequence[Part]
    faults: list[list[Fault]]
    markup: Markup
    is_source: bool = False

    @property
    def outputs(self) -> list[Output]:
        return [output for part in self.parts for output in part]

    def having(self, severities: Sequence[Severity]) -> list[int]:
        """The sentences that have such a fault."""
        return [i for i, x in enumerate(self.faults) if any(y.severity in severities for y in x)]

    def lost(self, index: int) -> list[str]:
        """The words of a sentence that the model could not copy."""
        return [word for fault in self.faults[index] for word in fault.lost]

    def badness(self, index: int) -> list[Severity]:
        """Of two translations of a sentence, the one with the lesser list is better."""
        return sorted((fault.severity for fault in self.faults[index]), reverse=True)


@dataclass(slots=True)
class Drafter:
    """Makes the drafts of one line."""

    line: Annotated
    sentences: list[Sentence]
    segmenter: Segmenter
    searcher: Searcher

    def draft(self, parts: Sequence[Part]) -> Draft:
        line, direction = self.line, self.line.request.direction
        outputs = [output for part in parts for output in part]
        faults = [
            [fault for x in part for fault in sentence_faults(x, direction)] for part in parts
        ]
        if all(output.text == output.sentence.original for output in outputs):
            return Draft(parts, faults, line.request.markup, is_source=True)
        sentences = [output.sentence for output in outputs]
        if line.offsets or any(x.stand_ins or x.style or x.is_fragment for x in sentences):
            projection = project(line, outputs)
            items = [x for part in rendered(projection.items, direction.target) for x in part]
            self._blame(placement_faults(line, projection, items), faults)
        else:  # most lines
            items = [space_of(direction.target).join([output.text for output in outputs])]
        draft = Draft(parts, faults, as_markup(items))
        if line.is_protected and not (any(faults) and draft.having(UNFIT)):
            self._blame(reading_faults(line, draft.markup), faults)
        return draft

    def repaired(self, draft: Draft) -> Draft:
        """Give a draft that has no unfit sentence."""
        line, sentences, segmenter = self.line, self.sentences, self.segmenter
        scores = [part[0].score for part in draft.parts]

        # First, the model's other hypotheses.
        whole = {i: [sentences[i]] for i in draft.having(_IMPROVABLE)}
        draft = self._improved(draft, self._searched(whole, _HYPOTHESES))

        # Then its halves, with stand-ins for the numbers and words that it could not copy.
        lost = [draft.lost(i) for i in range(len(sentences))]
        halves = {
            i: segmenter.halves(line, sentences[i], lost[i])
            for i in draft.having(_IMPROVABLE)
            if lost[i] or any(fault.kind == "cut" for fault in draft.faults[i])
        }
        draft = self._improved(draft, self._searched(halves, _HYPOTHESES))

        # Then the text between the tags, fragment by fragment.
        fragments = {
            i: segmenter.fragments(line, sentences[i], lost[i] + draft.lost(i))
            for i in draft.having(UNFIT)
        }
        alternatives = self._searched({i: x for i, x in fragments.items() if len(x) > 1}, 1)
        for i, parts in alternatives.items():
            doubt = _because(draft, i, "fragments", "translated in fragments")
            alternatives[i] = [_noted(part, scores[i], doubt) for part in parts]
        draft = self._improved(draft, alternatives)

        # At last the source: of those sentences, or else of the whole line.
        if unfit := draft.having(UNFIT):
            doubts = {i: _because(draft, i, "kept", "left untranslated") for i in unfit}
            copies = {i: [Output(_unstyled(x), x.original)] for i, x in enumerate(sentences)}
            kept = {i: _noted(copies[i], scores[i], doubts[i]) for i in unfit}
            draft = self._with(draft, kept)
            if draft.having(UNFIT):
                draft = self._with(draft, copies | kept)
        return draft

    def _searched(self, readings: Mapping[int, list[Sentence]], most: int) -> dict[int, list[Part]]:
        """Find up to `most` translations of some sentences, each of which may be in parts."""
        searcher = replace(self.searcher, room=2)  # the first search may have reached its limit
        choices = iter(searcher.search([*chain(*readings.values())], most))
        return {
            index: list(map(list, zip(*islice(choices, len(parts)), strict=False)))
            for index, parts in readings.items()
        }

    def _improved(self, draft: Draft, alternatives: Mapping[int, list[Part]]) -> Draft:
        """Try each faulty sentence's alternatives in order, and take those that are better."""
        for rank in count():
            faulty = (i for i in draft.having(_IMPROVABLE) if alternatives.get(i, [])[rank:])
            tried = {i: list(map(self.searcher.with_terms, alternatives[i][rank])) for i in faulty}
            if not tried:
                break
            trial = self._with(draft, tried)
            if better := {i: x for i, x in tried.items() if trial.badness(i) < draft.badness(i)}:
                draft = trial if len(better) == len(tried) else self._with(draft, better)
        return draft

    def _with(self, draft: Draft, parts: Mapping[int, Part]) -> Draft:
        return self.draft([parts.get(index, part) for index, part in enumerate(draft.parts)])

    def _blame(self, faults: Iterable[Fault], by_sentence: list[list[Fault]]) -> None:
        """Add each fault to the sentences that it touches, or else to the nearest one."""
        for fault in faults:
            first = bisect_right(
                self.sentences, fault.start, hi=len(by_sentence) - 1, key=lambda x: x.end
            )
            last = bisect_left(self.sentences, fault.end, first + 1, key=lambda x: x.start)
            for index in range(first, last):
                by_sentence[index].append(fault)


def _because(draft: Draft, index: int, kind: Kind, outcome: str) -> Doubt:
    worst = max(draft.faults[index], key=lambda fault: fault.severity)
    return Doubt(kind, f"a sentence is {outcome}. The first try failed, since {worst.message}")


def _noted(part: Part, score: float, doubt: Doubt) -> Part:
    """Give a last resort its warning, and the score of the hypothesis that failed."""
    first, *rest = (replace(output, score=0.0) for output in part)
    return [replace(first, score=score, doubts=(*first.doubts, doubt)), *rest]


def _unstyled(sentence: Sentence) -> Sentence:
    return replace(sentence, text=sentence.original, style=None)
