"""What all formats share. A document is its own text, in which some spans are replaced.

No file is parsed and written anew, so whatever is not translated stays byte for byte.
"""

import codecs
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Literal

from mtkit.formats.documents.edits import Template
from mtkit.formats.documents.passages import Check, Compound, Outcome, Passage, Unit
from mtkit.formats.documents.tags import (
    LETTER,
    Piece,
    boundaries,
    kind_of,
    merged,
    plain,
    tag,
    text_of,
    trim,
)
from mtkit.text.lines import Reading, read_text
from mtkit.text.markup import Markup, Tag
from mtkit.text.numbers import number_edits
from mtkit.util.errors import MtkitError

MAX_BYTES = 30_000_000  # of text
MAX_PACKED_BYTES = 300_000_000  # of a file that holds images too
MAX_PASSAGE = 200_000  # characters; some parsers take quadratic time in a paragraph or message
MAX_ELEMENT_DEPTH = 256
MAX_DEPTH = 50  # of all else that nests, which takes more of Python's stack for each level

# White space, and what XML, UTF-8 or a format of lines cannot hold.
_BLANK = re.compile("[\0- \x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]+")
_SURROGATES = re.compile("([\ud800-\udfff]+)")
_GAP = re.compile(r"(?:(?!</)[^\n])*(?:</[^<>\n]*>?)?\n*")  # up to an end tag or a line's end
_LEAST_MATCH = 60  # that is worth showing to a reviewer


@dataclass(frozen=True)
class Context:
    """What the caller knows about a file, beyond its content."""

    generator: str = ""  # of its site: "hugo" or "docusaurus"; the others need nothing special
    anchors: frozenset[str] = frozenset()  # those that the site's other pages link to
    ignore_tags: Collection[str] = ()  # the kept elements of an XML fragment
    keeps_lines: bool = False  # whether a line break in an XML fragment's text ends a passage
    check_size: Callable[[int], None] = lambda _: None  # it may raise, given the characters so far
    redo_fuzzy: bool = False  # whether a catalogue's unconfirmed translations are replaced
    earlier: "Document | None" = None  # the output that is being updated


class Document(ABC):
    """A format reads its file when it is made, and adds the text that it finds."""

    # How an update finds a passage again: by its "name" or by its "place". In a "flow" of text,
    # it also goes by the place, and keeps the edits between the passages too.
    UPDATES_BY: Literal["name", "place", "flow"] = "flow"
    UNSEEN = "(?!)"  # what a program may rewrite in a passage, though nobody has edited it
    is_bilingual = False  # whether its translation holds its source too

    def __init__(
        self, content: bytes, name: str, languages: tuple[str, str], context: Context
    ) -> None:
        self.name, self.languages, self.context = name, languages, context
        self.target = languages[1].replace("_", "-")  # as BCP 47 spells it
        self.units: list[Unit] = []
        self.compounds: list[Compound] = []
        self.warnings: list[tuple[int, str]] = []  # each has a line; `render` may add some
        self.characters = 0  # of the units' text
        self.confirmed: list[tuple[str, str]] = []  # the translations that it has already
        self.outcomes: dict[int, Outcome] = {}  # by the unit; one that has none keeps its source
        self._passages: list[Passage] = []
        self._written_units: set[int] = set()
        self._open(content)

    @abstractmethod
    def _open(self, content: bytes) -> None: ...

    def render(self, translations: Sequence[Markup]) -> bytes:
        """Write the file, given one translation for each unit."""
        for index, markup in zip(range(len(self.units)), translations, strict=True):
            self.accept(index, Outcome(markup))
        return self.write()

    def accept(self, index: int, outcome: Outcome) -> None:
        markup = _cleaned(outcome.markup) or self.units[index].markup
        self.outcomes[index] = replace(outcome, markup=markup)

    @abstractmethod
    def write(self) -> bytes: ...

    def passages(self, as_is: bool = False) -> list[Passage]:
        """List what an update compares. An earlier output is taken `as_is`."""
        return self._passages

    def assemble(self, passages: list[Passage]) -> bytes:
        """Write an update. In a flow, the passages and gaps are the whole file."""
        return self.write()

    def messages(self) -> list[tuple[int, str]]:
        """List the warnings about its syntax and about its translations, each with its line."""
        lists = ((self.units[index].line, x.warnings) for index, x in self.outcomes.items())
        doubts = {(line, x.partition(": ")[2]) for line, warnings in lists for x in warnings}
        return sorted(doubts.union(self.warnings))

    def summary(self, units: Sequence[int]) -> Outcome:
        """Join the outcomes of a catalogue's entry: all warnings, and the weakest match."""
        outcomes = [self.outcomes[index] for index in units if index in self.outcomes]
        warnings = {_BLANK.sub(" ", x): None for outcome in outcomes for x in outcome.warnings}
        weakest = min(outcomes, key=lambda outcome: outcome.match, default=Outcome([]))
        entry = [_BLANK.sub(" ", x) for x in weakest.entry] * (weakest.match >= _LEAST_MATCH)
        return replace(weakest, warnings=tuple(warnings), entry=tuple(entry))

    def add(self, markup: Markup, line: int, accepts: Check | None = None) -> Callable[[], Markup]:
        """Cut a passage into units. While rendering, the result gives the passage translated.

        `accepts` is asked about each unit's translation, with the tags that surround the unit.
        """
        markup = merged(part for each in merged(markup) for part in _without_surrogates(each))
        parts: list[Markup | int] = []
        for low, high in pairwise([-1, *boundaries(markup), len(markup)]):
            before, core, after = trim(markup[low + 1 : high])
            steps = ({"open": 1, "close": -1}.get(kind_of(x), 0) for x in (*before, *core))
            self.limit(max(accumulate(steps, initial=0)), MAX_ELEMENT_DEPTH, "nested tags", line)
            parts += [before, core, after, markup[high : high + 1]]
            if self.needs_translation(core):
                parts[-3] = len(self.units)
                self.units.append(Unit(core, line, partial(_fits, accepts, before, after)))
                self.characters += len(plain(core))
                self.context.check_size(self.characters)
        return lambda: merged(
            each for x in parts for each in (self._translation_of(x) if isinstance(x, int) else x)
        )

    def _translation_of(self, index: int) -> Markup:
        self._written_units.add(index)
        return (self.outcomes.get(index) or self.units[index]).markup

    def needs_translation(self, markup: Markup) -> bool:
        """Whether it has words, or a number that the target language writes in another way."""
        text = plain(markup)
        return bool(LETTER.search(text) or number_edits(text, text, self.languages))

    def decode(self, content: bytes) -> str:
        text = "".join(read_text(io.BytesIO(content), self.name, Reading(self.languages[:1])))
        if "\0" in text:
            raise self.error(None, "it has zero bytes, so it is not text. Save it as UTF-8.")
        return text

    def error(self, line: int | None, message: str) -> MtkitError:
        return MtkitError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def limit(self, value: int, most: int, what: str, line: int | None = None) -> None:
        if value > most:
            raise self.error(line, f"more than {most:,} {what}. Split or simplify it.")


class TextDocument(Document):
    """A file of text. It is written as UTF-8, with its kind of line end and byte-order mark."""

    # Its first group finds the name of the file's encoding, which is changed to UTF-8.
    ENCODING = r"(?!)"

    def _open(self, content: bytes) -> None:
        self.limit(len(content), MAX_BYTES, "bytes")
        text = self.decode(content)
        marks = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        self._mark = "\ufeff" * content.startswith(marks)
        self._line_end = end[0] if (end := re.search("\r\n?|\n", text)) else "\n"
        text = re.sub("\r\n?", "\n", text)
        declared = re.search(self.ENCODING, text[:20_000])
        if declared and declared[1].lower() != "utf-8":
            text = f"{text[: declared.start(1)]}UTF-8{text[declared.end(1) :]}"
        self.template = Template(text)
        self._read(text)

    @abstractmethod
    def _read(self, text: str) -> None: ...

    def write(self) -> bytes:
        return self._encoded(self.revealed("".join(x.write() for x in self._templates())))

    def passages(self, as_is: bool = False) -> list[Passage]:
        """In a flow, each edit that writes units is a passage, and all the rest is gaps."""
        if self.UPDATES_BY != "flow":
            return self._passages
        passages: list[Passage] = []
        line = 1
        for is_gap, run in groupby(self._stretches(as_is), lambda stretch: not stretch[2]):
            stretches = list(run)
            if is_gap:
                gaps = _GAP.findall("".join([text for text, _, _ in stretches]))
                stretches = [(text, text, []) for text in gaps if text]
            for text, piece, units in stretches:
                write = partial(self._revealed_piece, piece)
                # A subtitle's line depends on all of its sentence.
                source = "\0".join([text, *(plain(self.units[index].markup) for index in units)])
                passages.append(Passage(text, write, line, units, source, is_gap=is_gap))
                line += text.count("\n")
        return passages

    def assemble(self, passages: list[Passage]) -> bytes:
        if self.UPDATES_BY != "flow":
            return self.write()
        return self._encoded("".join([passage() for passage in passages]))

    def revealed(self, text: str) -> str:
        """Put back what was hidden from the format's parser."""
        return text

    def _revealed_piece(self, piece: Piece) -> str:
        return self.revealed(text_of(piece))

    def _templates(self) -> list[Template]:
        return [self.template]

    def _stretches(self, as_is: bool) -> Iterator[tuple[str, Piece, list[int]]]:
        """Give each edit and each stretch between two. Writing an edit tells which units it has."""
        known = len(self.warnings)
        for template in self._templates():
            position = 0
            for start, end, piece in template.edits():
                yield self.revealed(template.text[position:start]), "", []
                self._written_units = set()
                text, position = text_of(piece), end
                text = template.text[start:end] if as_is or self._written_units else text
                yield self.revealed(text), piece, sorted(self._written_units)
            yield self.revealed(template.text[position:]), "", []
        del self.warnings[known:]

    def _encoded(self, text: str) -> bytes:
        """An update keeps the line ends and the byte-order mark of the reviewer's editor."""
        model = self.context.earlier if isinstance(self.context.earlier, TextDocument) else self
        text = model._mark + text.replace("\n", model._line_end)
        return text.encode(errors="backslashreplace")  # JSON may spell half a surrogate pair


def _cleaned(translation: Markup) -> Markup:
    parts = [_BLANK.sub(" ", x) if isinstance(x, str) else x for x in merged(translation)]
    if parts and isinstance(parts[0], str):
        parts[0] = parts[0].lstrip()
    if parts and isinstance(parts[-1], str):
        parts[-1] = parts[-1].rstrip()
    return merged(parts)


def _fits(accepts: Check | None, before: Markup, after: Markup, translation: Markup) -> bool:
    return accepts is None or accepts(merged([*before, *_cleaned(translation), *after]))


def _without_surrogates(part: str | Tag) -> Markup:
    """JSON can spell half a surrogate pair, which is no text. It becomes a tag, and stays."""
    if isinstance(part, Tag):
        return [part]
    return [tag("mark", x) if i % 2 else x for i, x in enumerate(_SURROGATES.split(part))]
