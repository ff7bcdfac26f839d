"""Compare a translation with its source, and list what is wrong with it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from mtkit.text.markup import Markup, Tag
from mtkit.text.numbers import changed_numbers, without_number_words
from mtkit.text.placeables import Literal, is_ordered, with_placeables
from mtkit.text.subwords import UNK
from mtkit.translate.doubts import Doubt, Kind
from mtkit.translate.steps.annotate import (
    DIGIT,
    LETTER,
    MASK,
    Annotated,
    Slot,
    Span,
    is_inside_word,
)
from mtkit.translate.steps.project import Projection
from mtkit.translate.steps.render import as_markup
from mtkit.translate.steps.search import Output
from mtkit.translate.steps.segment import words_with
from mtkit.translate.steps.unknown import unknown_in

_LONG_PIECES, _VERY_LONG_PIECES, _LEAST_SHARE = 12, 48, 0.4
_LOOP = re.compile(r"(.{1,12}?)\1{3}", re.DOTALL)
_LONG_NUMBER = re.compile(r"\b[1-9]\d{2,}")
_SIGN = re.compile(r"[#-&*/:<-@\[-`{-~]|www")  # with none of these, a text has no syntax
_MAY_BE_LOST = re.compile("[`´«»¿¡\xad\u200b-\u201f‹›「-』]")  # quotes, dashes and invisible marks


class Severity(IntEnum):
    FLAW = 1  # another hypothesis may do better
    SUSPICION = 2  # it is only reported, but no hypothesis is preferred that has more of these
    UNREADABLE = 3  # the line as a whole does not read back, so it must not be written
    BROKEN = 4  # one sentence must not be written


@dataclass(frozen=True)
class Fault:
    severity: Severity
    kind: Kind
    message: str
    start: int  # in the annotated text
    end: int
    lost: Sequence[str] = ()  # words of the source that the model could not copy

    @property
    def doubt(self) -> Doubt:
        return Doubt(self.kind, self.message)


def sentence_faults(output: Output, languages: tuple[str, str]) -> Iterator[Fault]:
    """Check what the model has written for one sentence."""
    if output.is_remembered or not output.searcher:
        return
    sentence, text = output.sentence, output.text
    source, pieces = sentence.pieces, output.pieces

    def fault(severity: Severity, kind: Kind, message: str, lost: Sequence[str] = ()) -> Fault:
        return Fault(severity, kind, message, sentence.start, sentence.end, lost)

    if output.is_cut:
        message = f"the translation is cut at its limit of {len(pieces)} pieces."
        # More room completes a translation, but not a loop.
        yield fault(Severity.SUSPICION if _loops(pieces) else Severity.FLAW, "cut", message)
    elif len(pieces) >= _VERY_LONG_PIECES and _breaks_off(sentence.text, text):
        # A model stops at about the length of its longest training sentences, even inside a word.
        yield fault(Severity.FLAW, "cut", "a long sentence's translation breaks off.")
    if word := output.damaged_word:
        message = f"the model's vocabulary lacks a character, which is left out of {word!r}."
        yield fault(Severity.FLAW, "character", message)
    if UNK in source and (words := _damaged_copies(output)):
        message = f"the model's vocabulary cannot spell {', '.join(map(repr, words))}."
        yield fault(Severity.BROKEN, "character", message, words)
    original, masked = sentence.masked(sentence.original), sentence.masked(text)
    if DIGIT.search(original):
        numbers = changed_numbers(original, masked, languages)
        if numbers and sentence.near:  # the user may say it in another way, as in "a dozen"
            entry = sentence.near.entry
            worded = changed_numbers(entry.source, entry.target, languages)
            numbers = [number for number in numbers if number not in worded]
        if numbers:
            message = f"the translation lacks the number {', '.join(numbers)}."
            yield fault(Severity.BROKEN, "number", message, numbers)
        before, after = (Counter(_LONG_NUMBER.findall(x)) for x in (original, masked))
        if numbers := [number for number in before if after[number] > before[number]]:
            message = f"the translation repeats the number {', '.join(numbers)}."
            yield fault(Severity.FLAW, "number", message)
    if not LETTER.search(masked) and _needs_words(original, masked, languages[0]):
        yield fault(Severity.BROKEN, "cut", "a sentence's translation has no words.")
    elif len(source) >= _LONG_PIECES and len(pieces) < _LEAST_SHARE * len(source):
        message = "a sentence's translation is far shorter than its source."
        yield fault(Severity.SUSPICION, "cut", message)
    if _loops(pieces) and not _loops(source):
        yield fault(Severity.SUSPICION, "repetition", "the translation repeats itself.")
    if text == sentence.text and sum(word.islower() for word in text.split()) > 1:
        yield fault(Severity.SUSPICION, "untranslated", "a sentence was copied, not translated.")


def placement_faults(line: Annotated, projection: Projection, items: Markup) -> Iterator[Fault]:
    """Check that the tags and placeables among the rendered `items` stand as in the source."""

    def fault(severity: Severity, content: Markup, problem: str, start: int, end: int) -> Fault:
        name = line.request.write(as_markup(content))
        name = repr(name) if name else "a tag"
        return Fault(severity, "placement", problem.format(name), start, end)

    for slot in projection.guessed:
        problem = "the model has not copied {}, so check where that stands."
        yield fault(Severity.FLAW, slot.content, problem, slot.start, slot.end)
    for item in projection.dropped:
        problem = "the translation has no word for {}."
        if isinstance(item, Slot):
            yield fault(Severity.BROKEN, item.content, problem, item.start, item.end)
        elif _holds_a_word(line, item):
            yield fault(Severity.BROKEN, item.opening, problem, item.start, item.end)

    parents, filled = _structure(line.items)
    new_parents, new_filled = _structure(items)
    ordered, new_ordered = ([x for x in y if is_ordered(x)] for y in (parents, new_parents))
    misplaced = [tag for tag in new_parents if new_parents[tag] is not parents[tag]]
    misplaced += [old for old, new in zip(ordered, new_ordered, strict=False) if old is not new]
    offsets = dict(line.offsets)
    for tag in misplaced:
        offset = offsets[tag]
        yield fault(Severity.BROKEN, [tag], "{} has changed its place.", offset, offset)
    for span in _pairs(line.spans):
        if span.opening[0] in filled - new_filled and _holds_a_word(line, span):
            yield fault(Severity.BROKEN, span.opening, "{} wraps no word.", span.start, span.end)


def reading_faults(line: Annotated, markup: Markup) -> Iterator[Fault]:
    """Read the finished translation back, as a line and as its document's format would."""
    texts = [x for x in markup if isinstance(x, str) and (line.offsets or _SIGN.search(x))]
    items = [item for text in texts for item in with_placeables(text, line.keep)]
    accepts = line.request.accepts
    if items and _syntax(items) != _syntax(line.items):
        message = "the translation's placeholders differ from those of its source."
    elif accepts and not accepts(markup):
        message = "the translation would break the file's syntax."
    else:
        return
    yield Fault(Severity.UNREADABLE, "placement", message, 0, len(line.text))


def _syntax(items: Markup) -> list[str]:
    return sorted([item.text for item in items if isinstance(item, Literal) and item.is_syntax])


def _structure(items: Markup) -> tuple[dict[Tag, Tag | None], set[Tag | None]]:
    """Give each tag's enclosing opening tag, and the opening tags whose pair holds a word."""
    parents: dict[Tag, Tag | None] = {}
    filled: set[Tag | None] = set()
    opened: list[Tag | None] = [None]
    for item in items:
        if isinstance(item, Tag):
            parents[item] = opened.pop() if item.kind == "close" else opened[-1]
            if item.kind == "open":
                opened.append(item)
        if item.kind == "word" if isinstance(item, Tag) else any(map(str.isalnum, item)):
            filled.update(opened)
    return parents, filled


def _pairs(spans: Sequence[Span]) -> Iterator[Span]:
    for span in spans:
        if span.closing:
            yield span
            yield from _pairs(span.children)


def _holds_a_word(line: Annotated, span: Span) -> bool:
    """A pair around a part of a word, such as an initial, may lose its place to a neighbour."""
    words = re.compile(rf"[\w{MASK}]+").finditer(line.text, span.start, span.end)
    return any(not any(is_inside_word(line.text, edge) for edge in x.span()) for x in words)


def _damaged_copies(output: Output) -> list[str]:
    """Find the source's words that have lost a character which the vocabulary lacks.

    A word with such a letter may well have been translated, unless the rest of it was copied.
    """
    source, text = output.sentence.text, output.text
    characters = {x for unknown in unknown_in(output.sentence) for x in unknown}
    lost = "".join(
        x
        for x in sorted(characters)
        if text.count(x) < source.count(x) and not _MAY_BE_LOST.match(x)
    )

    def is_damaged(word: str) -> bool:
        rest = max(re.split(f"[{re.escape(lost)}]", word), key=len)
        was_copied = not rest or not word.isalpha() or (len(rest) > 2 and rest in text)
        return was_copied and text.count(word) < source.count(word)

    return list(filter(is_damaged, dict.fromkeys(words_with(source, lost))))


def _needs_words(source: str, text: str, language: str) -> bool:
    """Whether a source says more than the digits of its translation can: 1847年 does not."""
    return bool(
        LETTER.search(without_number_words(source, language) if DIGIT.search(text) else source)
    )


def _breaks_off(source: str, text: str) -> bool:
    """Whether a sentence's translation lacks its stop. Some scripts without case have none."""
    return source[-1] in ".!?" and text.rstrip(" '’,()-")[-1:].islower()


def _loops(pieces: Sequence[int]) -> bool:
    """Whether a run of pieces stands four times in a row."""
    return len(set(pieces)) + 3 <= len(pieces) and bool(_LOOP.search("".join(map(chr, pieces))))
