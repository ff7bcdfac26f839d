"""From a line to the segments that a model translates, and from their hypotheses to a line."""

import heapq
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING

from mtkit.backends.base import Attention, Hypothesis, Pair, Segment
from mtkit.config.options import Options
from mtkit.config.prompt import SEVERAL, TAG, Direction
from mtkit.store.model import ModelSpec
from mtkit.text.casing import Style, Truecaser, style_of
from mtkit.text.languages import space_of
from mtkit.text.lines import normalize
from mtkit.text.markup import Markup, TaggedLine
from mtkit.text.sentences import split_sentences
from mtkit.text.subwords import UNK
from mtkit.translate.alignment import PieceAlignment, carried_over, piece_ends, word_alignment
from mtkit.translate.checks import check
from mtkit.translate.mbr import by_agreement
from mtkit.translate.protection import LETTERS, Protected, Slot, protect
from mtkit.translate.restoration import Restorer, Translated
from mtkit.translate.unknown import fill_unknown, word_with_gap
from mtkit.util.errors import UsageError

if TYPE_CHECKING:
    from mtkit.translate.glossary import Glossary

Attend = Callable[[Sequence[Pair]], list[Attention]]
Warnings = tuple[tuple[str, str], ...]  # each is a kind and a message
Links = tuple[tuple[int, int], ...]  # each is a source's word and a translation's
_LANGUAGE_TAG = re.compile(r"\s*(>>(\w+)<<)\s*")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass
class Sentence:
    """Or a part of one that is too long."""

    start: int  # in the line's protected text
    text: str  # as the model reads it
    style: Style | None = None  # that was taken off it
    pieces: list[int] = field(default_factory=list)  # without words it has none, and is copied
    unknown: list[str] = field(default_factory=list)  # what each UNK of those stands for


@dataclass
class Line:
    raw: str
    markup: Markup
    write: Callable[[Markup], str]
    protected: Protected
    direction: Direction
    starts: Pair  # the pieces that tell the model that direction
    warnings: Warnings = ()
    sentences: list[Sentence] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)  # one for each sentence with pieces


@dataclass(frozen=True)
class Output:
    """One translation of one sentence."""

    sentence: Sentence
    text: str
    score: float = 0.0
    pieces: list[int] = field(default_factory=list)
    unknown: Sequence[str] = ()


@dataclass(frozen=True)
class Candidate:
    """One translation of a line."""

    text: str
    score: float  # log P / length penalty, summed over the line's sentences
    markup: Markup
    links: Links = ()  # with the option `align`
    warnings: Warnings = ()


class Segmenter:
    def __init__(self, model: ModelSpec, options: Options) -> None:
        self._model, self._subwords, self._options = model, model.subwords, options
        self._prompt, self.direction = model.prompt_for(options.langs)
        if self.direction.source == SEVERAL and self._prompt.source != TAG:
            raise UsageError(f"This model has no single direction. {self._prompt.describe()}")
        self._starts = cache(partial(self._prompt.pieces, model.subwords))
        self._longest = min(model.config.max_source_length, model.max_pieces)
        knows_letters = bool(model.subwords.pieces_named([f"▁{LETTERS[0]}"]))
        self._protect = partial(protect, knows_letters=knows_letters)
        self._truecase = Truecaser(model.subwords)
        self.glossary: Glossary | None = None
        if options.glossary:
            from mtkit.translate import glossary  # slow to import

            self.glossary = glossary.Glossary.of(options.glossary, self.direction)

    def split(self, text: str | Markup, number: int) -> Line:
        """A line of text, or a unit of a document."""
        line = self._line(text, number, self._options.protect)
        (start, prefix), protected = line.starts, line.protected
        longest = max(1, min(self._longest, self._model.max_pieces - len(start)))
        for sentence in self._sentences(line):
            if len(sentence.pieces) > longest:
                message = f"a sentence has more than {longest} pieces, and is translated in parts."
                line.warnings = (*line.warnings, ("long", message))
            line.sentences += self._within_limit(sentence, longest)
        for index, pieces in enumerate(x.pieces for x in line.sentences if x.pieces):
            most = max(len(pieces) + self._model.config.search.extra_length, 2)
            limit = min(most + len(prefix), self._model.max_pieces)
            line.segments.append(Segment([*start, *pieces], limit, prefix, (number, index)))
        if self.glossary and line.segments:
            matches = self.glossary.find(protected.masked)
            protected.slots += [
                Slot(a, b, [targets[0]], targets=targets) for a, b, targets in matches
            ]
        return line

    def join(
        self, line: Line, found: Sequence[list[Hypothesis]], attend: Attend
    ) -> list[Candidate]:
        """The line's n-best list, from the hypotheses of each of its segments."""
        count, remaining = self._options.nbest, iter(found)
        if not all(found):
            failure = (
                "failed",
                "it is left blank, since its scores are not finite. Try --no-half.",
            )
            return [Candidate("", -math.inf, [], warnings=(failure,))] * count
        parts = [
            self._outputs(line, x, next(remaining))
            if x.pieces
            else [Output(x, x.text)] * (self._options.samples or 1)
            for x in line.sentences
        ]
        # Samples stay samples: the first of each part, then the second of each.
        ways = [*zip(*parts, strict=False)] if self._options.samples else _best_ways(parts, count)
        candidates = [self._candidate(line, way, attend) for way in ways[:count] or [[]]]
        return candidates if found else candidates[:1] * count

    def pair(self, source: str, target: str, number: int) -> tuple[Pair, int]:
        """The pieces of a given pair, which is not split, and how many are forced."""
        line = self._line(source, number, protects=False)
        (sources,), (targets,) = (
            self._subwords.encode([line.protected.text]),
            self._subwords.encode_target([normalize(target)]),
        )
        return (line.starts[0] + sources, line.starts[1] + targets), len(line.starts[1])

    def _line(self, raw: str | Markup, number: int, protects: bool) -> Line:
        """A tag at the start of a line, such as >>deu<<, chooses its target language."""
        if not isinstance(raw, str):
            return Line(
                "", raw, _text_of, self._protect(raw), self.direction, self._starts(self.direction)
            )
        text, direction, warnings = normalize(raw), self.direction, []
        starts: Pair | None = None
        if tag := _LANGUAGE_TAG.match(text):
            if pieces := self._subwords.control(tag[1]):
                text, direction, starts = (
                    text[tag.end() :],
                    Direction(direction.source, tag[2]),
                    (pieces, []),
                )
            elif found := self._prompt.find(direction.source, tag[2]):
                text, direction = text[tag.end() :], found
            else:
                warnings.append(
                    ("language", f"the model has no language {tag[1]}, so that is read as text.")
                )
        if direction.target == SEVERAL and text:
            raise UsageError(f"Line {number} names no language. {self._prompt.describe()}")
        rest = direction, starts or self._starts(direction), tuple(warnings)
        if not protects:
            return Line(raw, [text], _text_of, Protected(text), *rest)
        tagged = TaggedLine(text)
        return Line(raw, tagged.markup, tagged.write, self._protect(tagged.markup), *rest)

    def _sentences(self, line: Line) -> Iterator[Sentence]:
        text, language, end = line.protected.text, line.direction.source, 0
        masked = line.protected.masked
        for part in split_sentences(masked, language) if self._options.split else [masked]:
            start, end = end, end + len(part)
            sentence = Sentence(start, text[start:end].rstrip())
            if self._options.protect and (style := style_of(part)):
                cased = self._truecase(part.rstrip(), style, language)
                # Stand-ins were masked, and stay as they are.
                sentence.text = "".join(
                    new if new.isalpha() else old
                    for new, old in zip(cased, sentence.text, strict=True)
                )
                sentence.style = style if cased != part.rstrip() else None
            if _LETTER.search(part) or not self._options.protect:
                (sentence.pieces,) = self._subwords.encode([sentence.text])
            if UNK in sentence.pieces:
                sentence.unknown = self._subwords.unknown_text(sentence.text)
            if sentence.text:
                yield sentence

    def _within_limit(self, sentence: Sentence, longest: int) -> Iterator[Sentence]:
        pieces, unknown, start, position = sentence.pieces, sentence.unknown, 0, 0
        while len(pieces) - start > longest:
            cuts = (
                i
                for i in range(start + longest, start, -1)
                if self._subwords.starts_word(pieces[i])
            )
            own = pieces[start : (stop := next(cuts, start + longest))]
            text, count = self._subwords.decode(own, unknown), own.count(UNK)
            yield Sentence(sentence.start + position, text, sentence.style, own, unknown[:count])
            position += len(text) + self._subwords.starts_word(pieces[stop])
            start, unknown = stop, unknown[count:]
        text = self._subwords.decode(pieces[start:], unknown) if start else sentence.text
        yield Sentence(sentence.start + position, text, sentence.style, pieces[start:], unknown)

    def _outputs(
        self, line: Line, sentence: Sentence, hypotheses: list[Hypothesis]
    ) -> list[Output]:
        outputs = []
        for each in hypotheses:
            pieces = each.pieces[len(line.starts[1]) :]
            unknown = fill_unknown(self._subwords, pieces, sentence.text, sentence.unknown)
            text = self._subwords.decode(pieces, unknown)
            outputs.append(Output(sentence, text, each.score, pieces, unknown))
        if self._options.mbr:
            return [outputs[index] for index in by_agreement([each.text for each in outputs])]
        return outputs

    def _candidate(self, line: Line, outputs: Sequence[Output], attend: Attend) -> Candidate:
        protected, space = line.protected, space_of(line.direction.target)
        translated = [each for each in outputs if each.pieces]
        warnings = [
            x
            for pair in zip(translated, line.segments, strict=True)
            for x in self._check(line, *pair)
        ]
        markup: Markup = [space.join(each.text for each in outputs)]
        is_copy = all(x.text == x.sentence.text for x in outputs) and not any(
            x.targets for x in protected.slots
        )
        if is_copy:
            markup = line.markup
        elif protected.slots or protected.spans or any(x.sentence.style for x in outputs):
            sentences = [
                Translated(
                    x.sentence.start,
                    x.sentence.text,
                    x.text,
                    x.sentence.style,
                    partial(self._piece_alignment, line, x, attend),
                )
                for x in outputs
            ]
            restorer = Restorer(sentences, line.direction.target, space)
            markup = restorer.restore(protected, self.glossary)
            for slot in restorer.unplaced:
                name = line.write(slot.content) or "a code"
                warnings.append(
                    (
                        "term" if slot.targets else "placement",
                        f"the translation has no word for {name!r}, so check where that stands.",
                    )
                )
        text, score = line.write(markup), sum(each.score for each in outputs)
        links = self._align(line, outputs, text, attend)
        distinct = tuple(dict.fromkeys([*line.warnings, *warnings]))
        return Candidate(text, score, markup, links, distinct)

    def _align(self, line: Line, outputs: Sequence[Output], text: str, attend: Attend) -> Links:
        """For each word of `text`, the line's word that it comes from."""
        if not (self._options.align and line.raw):
            return ()
        outputs = [each for each in outputs if each.pieces]
        pairs = [(each.sentence.pieces, each.pieces) for each in outputs]
        links = word_alignment(self._subwords, pairs, _attention(line, outputs, attend))
        bare = " ".join(x.sentence.text for x in outputs), " ".join(x.text for x in outputs)
        return tuple(carried_over(links, bare, (line.raw, text)))

    def _check(self, line: Line, output: Output, segment: Segment) -> Iterator[tuple[str, str]]:
        sentence = output.sentence
        if len(line.starts[1]) + len(output.pieces) >= segment.limit:
            yield "cut", f"the translation is cut at its limit of {segment.limit} pieces."
        if "" in output.unknown:
            yield (
                "character",
                "the model's vocabulary lacks a character, which is left out of "
                f"{word_with_gap(self._subwords, output.pieces, output.unknown)!r}.",
            )
        if lost := "".join(
            x
            for x in dict.fromkeys(sentence.unknown)
            if output.unknown.count(x) < sentence.unknown.count(x)
        ):
            yield "character", f"the model's vocabulary lacks {lost!r}, so some of that is lost."
        source = sentence.text
        if line.protected.slots:  # a stand-in is no number
            source = line.protected.masked[sentence.start : sentence.start + len(source)]
        yield from check(source, output.text, (sentence.pieces, output.pieces))

    def _piece_alignment(self, line: Line, output: Output, attend: Attend) -> PieceAlignment:
        if not (sentence := output.sentence).pieces:
            return PieceAlignment.of_copy(len(output.text))
        sources = piece_ends(self._subwords, sentence.pieces, sentence.unknown, sentence.text)
        targets = piece_ends(self._subwords, output.pieces, output.unknown, output.text)
        return PieceAlignment.of(_attention(line, [output], attend)[0], sources, targets)


def _attention(line: Line, outputs: Sequence[Output], attend: Attend) -> list[Attention]:
    """Without the rows and columns of the prompt."""
    source, target = line.starts
    found = attend([(source + each.sentence.pieces, target + each.pieces) for each in outputs])
    return [cross[..., len(target) :, len(source) :] for cross in found]


def _text_of(markup: Markup) -> str:
    return "".join(item if isinstance(item, str) else item.text for item in markup)


def _best_ways(parts: Sequence[list[Output]], count: int) -> list[Sequence[Output]]:
    """The `count` best ways to take one translation of each part."""
    if len(parts) == 1:
        return [[each] for each in parts[0]]
    scores, history = [0.0], []  # for each part, each way's choice and the way that it extends
    for choices in parts:
        ways = ((s + each.score, i, each) for i, s in enumerate(scores) for each in choices)
        history.append(heapq.nlargest(count, ways, key=lambda way: way[0]))
        scores = [score for score, *_ in history[-1]]
    found: list[Sequence[Output]] = []
    for index in range(len(scores)):
        backwards = []
        for step in reversed(history):
            _, index, choice = step[index]
            backwards.append(choice)
        found.append(backwards[::-1])
    return found
