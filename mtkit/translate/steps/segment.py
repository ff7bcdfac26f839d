"""Cut an annotated text into sentences, and those into pieces, keeping the offsets of both."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from mtkit.backends.base import Example
from mtkit.config.options import Options
from mtkit.memory.index import Entry
from mtkit.store.model import ModelSpec
from mtkit.text.casing import Style, Truecaser, style_of
from mtkit.text.languages import space_of
from mtkit.text.markup import Tag
from mtkit.text.numbers import respellings
from mtkit.text.placeables import StandIns, copied_kinds
from mtkit.text.sentences import split_sentences
from mtkit.text.subwords import UNK, Subwords
from mtkit.translate.steps.annotate import LETTER, MASK, Annotated, Slot, is_inside_word
from mtkit.translate.steps.request import Request

Edit = tuple[int, int, str]  # a start, an end, and the text that replaces what lies between
_LEADING_PUNCTUATION = re.compile(rf" ?[^\w{MASK} ]+")
_JOINING = r"A-Za-zÀ-ԯḀ-ῼ\d"  # digits, and the letters of scripts with spaces and case
_CLAUSE_END, _LONG = re.compile("[,;:] |[，；]"), 40  # pieces
_START = attrgetter("start")
_NAME, _NUMBER = Tag("word"), Tag("word", "%d")


class NearMatch(NamedTuple):
    """An entry of the memory that steers a sentence's first search."""

    entry: Entry
    example: Example


@dataclass(slots=True)
class Sentence:
    """A sentence as the model reads it, or a fragment of one."""

    start: int  # in the annotated text
    end: int
    original: str  # with its stand-ins
    text: str  # the same with its style taken off
    style: Style | None
    stand_ins: list[tuple[Slot, str]]
    offsets: Sequence[int]  # in `text`, of each annotated offset from `start` to `end`
    pieces: list[int]  # without words it has none, and is copied
    subwords: Subwords
    is_fragment: bool = False
    is_spaced: bool = True  # whether a space parts it from what comes before
    near: NearMatch | None = None

    def piece_ends(self) -> list[int]:
        """The offset in `text` at which each piece ends. Most sentences never need these."""
        return self.subwords.encoded_ends(self.text)[: len(self.pieces)]

    def masked(self, text: str) -> str:
        """Mask the stand-ins in this sentence or its translation: they are no words or numbers."""
        if not self.stand_ins:
            return text
        stand_ins = "|".join(re.escape(stand_in) for _, stand_in in self.stand_ins)
        pattern = rf"(?<![{_JOINING}])(?<!\d[.,])(?:{stand_ins})(?![{_JOINING}]|[.,]\d)"
        return re.sub(pattern, lambda match: MASK * len(match[0]), text)

    def offset(self, annotated_offset: int) -> int:
        """Convert an offset in the annotated text to the nearest one in this sentence's text."""
        return self.offsets[min(max(annotated_offset, self.start), self.end) - self.start]


class Segmenter:
    def __init__(self, model: ModelSpec, options: Options) -> None:
        self._model, self._subwords, self._options = model, model.subwords, options
        self._copied_kinds = copied_kinds(model.subwords)
        self.truecase = Truecaser(model.subwords)
        self._is_rewritten = cache(self._tokenizer_rewrites)
        self._is_unknown_letter = cache(
            lambda x: x.isalpha() and UNK in model.subwords.encode([x])[0]
        )

    def sentences(self, line: Annotated) -> Iterator[Sentence]:
        language = line.request.direction.source
        for start, end in pairwise([0, *line.cuts, len(line.text)]):
            text = line.text[start:end]
            for part in split_sentences(text, language) if self._options.split else [text]:
                if part.strip():
                    yield from self._read(line, start, start + len(part))
                start += len(part)

    def whole(self, line: Annotated) -> Sentence:
        """Read a line as one sentence. Of an overlong one, only the start has pieces."""
        sentence, longest = self._encoded(line, 0, len(line.text), ()), self.longest(line.request)
        sentence.is_fragment = len(sentence.pieces) > longest
        del sentence.pieces[longest:]
        return sentence

    def halves(self, line: Annotated, whole: Sentence, hidden: Collection[str]) -> list[Sentence]:
        """Cut a long sentence near its middle, between clauses, since a model drops its end."""
        ends = (match.end() for match in _CLAUSE_END.finditer(line.text, whole.start, whole.end))
        cuts = sorted(ends, key=lambda end: abs(2 * end - whole.start - whole.end))
        return self._parts(line, whole, cuts[:1] if len(whole.pieces) > _LONG else [], hidden)

    def fragments(
        self, line: Annotated, whole: Sentence, hidden: Collection[str]
    ) -> list[Sentence]:
        """Cut a sentence at each tag and slot, so that none of those can go astray."""
        edges = {x for _, x in line.offsets if whole.start < x < whole.end}
        for slot in self._slots(line, whole.start, whole.end, hidden):
            edges |= {slot.start, slot.end}
        for edge in list(edges):  # a fragment that starts with a comma confuses the model
            if punctuation := _LEADING_PUNCTUATION.match(line.text, edge, whole.end):
                edges.add(punctuation.end())
        cuts = [edge for edge in edges if not is_inside_word(line.text, edge)]
        return self._parts(line, whole, cuts, hidden)

    def _parts(
        self, line: Annotated, whole: Sentence, cuts: Collection[int], hidden: Collection[str]
    ) -> list[Sentence]:
        """Read a sentence in parts. They are spaced as in the source, if that has spaces."""
        parts = [
            part
            for start, end in pairwise(sorted({whole.start, *cuts, whole.end}))
            if line.text[start:end].strip()
            for part in self._read(line, start, end, hidden)
        ]
        has_spaces = space_of(line.request.direction.source)
        for part in parts:
            part.is_fragment = len(parts) > 1
            part.is_spaced = (
                line.text[part.start - 1] == " " if has_spaces else part.text[0].isalnum()
            )
        parts[0].is_spaced = whole.is_spaced
        return parts

    def _read(
        self, line: Annotated, start: int, end: int, hidden: Collection[str] = ()
    ) -> list[Sentence]:
        """Encode a stretch of the text, in chunks if it is overlong. `hidden` gets stand-ins."""
        sentence, longest = self._encoded(line, start, end, hidden), self.longest(line.request)
        if len(sentence.pieces) > longest and (cuts := list(self._cuts(sentence, longest))):
            return self._parts(line, sentence, cuts, hidden)
        has_words = LETTER.search(sentence.masked(sentence.text))
        del sentence.pieces[longest if has_words or not self._options.protect else 0 :]
        return [sentence]

    def longest(self, request: Request) -> int:
        """The most pieces that a sentence may have."""
        room = self._model.max_pieces - len(request.prompt[0])
        return max(1, min(self._model.config.max_source_length, room))

    def _encoded(self, line: Annotated, start: int, end: int, hidden: Collection[str]) -> Sentence:
        masked = line.text[start:end].strip()
        start += line.text[start] == " "
        end = start + len(masked)
        slots = self._slots(line, start, end, hidden)
        choose = StandIns(masked, self._copied_kinds) if slots else str
        stand_ins = [(slot, choose(slot.tag)) for slot in slots]
        edits = [(slot.start - start, slot.end - start, text) for slot, text in stand_ins]
        original, offsets = edited(masked, edits)
        text, style = original, style_of(masked) if self._options.protect else None
        if style:
            text, _ = edited(self.truecase(masked, style, line.request.direction.source), edits)
            style = style if text != original else None
        (pieces,) = self._subwords.encode([text])
        return Sentence(
            start, end, original, text, style, stand_ins, offsets, pieces, self._subwords
        )

    def _slots(self, line: Annotated, start: int, end: int, hidden: Collection[str]) -> list[Slot]:
        """The line's own slots, and one for each word that is hidden or unreadable."""
        low = bisect_left(line.slots, start, key=_START)
        slots = [*line.slots[low : bisect_left(line.slots, end, low, key=_START)]]
        text = line.text[start:end]
        if self._options.protect and not text.isascii():
            hidden = [*hidden, *self._unreadable(text)]
        if not hidden:
            return slots
        pattern = "|".join(map(re.escape, sorted(hidden, key=len, reverse=True)))
        numbers, offsets = edited(text, [*respellings(text, line.request.direction)])
        for match in re.finditer(rf"(?i)(?<!\d[.,])(?<!\d)(?:{pattern})(?![.,]?\d)", text):
            word = numbers[offsets[match.start()] : offsets[match.end()]]
            tag = _NUMBER if match[0][0].isdigit() else _NAME
            if word.isdigit() and tag is _NAME:  # the model gets to read 2006 for 平成18
                tag = Tag("word", word)
            slots.append(Slot(start + match.start(), start + match.end(), [word], tag, True))
        return sorted(slots, key=_START)

    def _unreadable(self, text: str) -> list[str]:
        """Find the words that the tokenizer would rewrite, and those in a script that it lacks."""
        characters = sorted(set(text))
        words = words_with(text, "".join(filter(self._is_rewritten, characters)))
        if letters := "".join(filter(self._is_unknown_letter, characters)):
            foreign = rf"(?<!\w)[{letters}]{{2,}}(?: [{letters}]+)*(?!\w)"
            if LETTER.search(re.sub(foreign, "", text)):  # or the line would be copied unnoticed
                words += re.findall(foreign, text)
        return words

    def _tokenizer_rewrites(self, character: str) -> bool:
        """Whether a number or symbol would lose its form, as ⁶ and ℃ do. A wide one may."""
        form = unicodedata.decomposition(character)
        matters = unicodedata.category(character)[0] in "NS" or form.startswith("<su")
        is_harmless = not matters or not form or form.startswith(("<wide>", "<narrow>"))
        return not is_harmless and character not in self._subwords.normalized(character)

    def _cuts(self, sentence: Sentence, longest: int) -> Iterator[int]:
        """Where to cut an overlong sentence: between words if possible, and never in a slot."""
        pieces, ends = sentence.pieces, sentence.piece_ends()
        first, last_cut = 0, sentence.start
        while len(pieces) - first > longest:
            stops = range(first + longest, first, -1)
            inside_word = first + max(longest - 2, 1)  # a chunk gains a piece for its space
            first = next((x for x in stops if self._subwords.starts_word(pieces[x])), inside_word)
            cut = sentence.start + bisect_left(sentence.offsets, ends[first - 1])
            if last_cut + 1 < cut < sentence.end:
                yield (last_cut := cut)


def edited(text: str, edits: Sequence[Edit]) -> tuple[str, Sequence[int]]:
    """Apply sorted edits. Give the new text, and the new offset for each old one."""
    if not edits:
        return text, range(len(text) + 1)
    parts, offsets, position, length = [], [0], 0, 0
    for start, end, replacement in [*edits, (len(text), len(text), "")]:
        parts += [text[position:start], replacement]
        offsets += range(length + 1, length + 1 + start - position)
        length += start - position + len(replacement)
        offsets += [length] * (end - start)
        position = end
    return "".join(parts), offsets


def words_with(text: str, characters: str) -> list[str]:
    """The words of a text that hold one of these characters."""
    word = rf"(?:[{_JOINING}{re.escape(characters)}]|(?<=\d)[.,](?=\d))+"
    words = re.findall(word, text) if characters else []
    return [word for word in words if not set(word).isdisjoint(characters)]
