"""What all formats share. A document is its own text, in which some spans are replaced.

No file is parsed and written anew, so whatever is not translated stays byte for byte.
"""

import codecs
import io
import re
import sys
from abc import ABC, abstractmethod
from bisect import bisect_right, insort
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise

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

# It tells whether a translation can be written so that the format's parser reads it back the same.
Check = Callable[[Markup], bool]


@dataclass(frozen=True)
class Unit:
    """A stretch of text that is translated as a whole."""

    markup: Markup
    line: int  # in the user's file; in DOCX, the paragraph's number
    accepts: Check = lambda translation: True


@dataclass(frozen=True)
class Context:
    """What the caller knows about a file, beyond its content."""

    generator: str = ""  # of its site: "hugo" or "docusaurus"; the others need nothing special
    anchors: frozenset[str] = frozenset()  # those that the site's other pages link to
    ignore_tags: Collection[str] = ()  # the kept elements of an XML fragment
    keeps_lines: bool = False  # whether a line break in an XML fragment's text ends a passage
    check_size: Callable[[int], None] = lambda _: None  # it may raise, given the characters so far


class Template:
    """A text and its edits. An edit may quote a span of the text that has edits of its own."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        self.text, self._first_line = text, first_line
        self._edits: list[tuple[int, int, Piece]] = []

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(end.end() for end in re.finditer("\n", self.text))]

    def line(self, offset: int) -> int:
        return self._first_line + bisect_right(self.line_starts, offset) - 1

    def replace(self, start: int, end: int, piece: Piece) -> None:
        """An insertion goes before the replacement that starts at the same place."""
        insort(self._edits, (start, end, piece), key=lambda edit: (edit[0], edit[1] > edit[0]))

    def edits(self, after: int = -1, last: int = sys.maxsize) -> Iterator[tuple[int, int, Piece]]:
        """Give the edits that start in a range, and that lie inside no other one."""
        position = 0
        low, high = (bisect_right(self._edits, x, key=lambda edit: edit[0]) for x in (after, last))
        for start, end, piece in self._edits[low:high]:
            if start >= position:
                yield start, end, piece
                position = end

    def span(self, start: int, end: int) -> Piece:
        """Quote a span of the text, with the edits that start after its first character."""
        return lambda: self._write(start, end, start, end - 1)

    def write(self) -> str:
        return self._write(0, len(self.text), -1, len(self.text))

    def _write(self, position: int, stop: int, after: int, last: int) -> str:
        parts = []
        for start, end, piece in self.edits(after, last):
            parts += [self.text[position:start], text_of(piece)]
            position = end
        return "".join(parts) + self.text[position:stop]


class Document(ABC):
    """A format reads its file when it is made, and adds the text that it finds."""

    def __init__(
        self, content: bytes, name: str, languages: tuple[str, str], context: Context
    ) -> None:
        self.name, self.languages, self.context = name, languages, context
        self.target = languages[1].replace("_", "-")  # as BCP 47 spells it
        self.units: list[Unit] = []
        self.warnings: list[tuple[int, str]] = []  # each has a line; `render` may add some
        self._translations: list[Markup] = []
        self.characters = 0  # of the units' text
        self._open(content)

    @abstractmethod
    def _open(self, content: bytes) -> None: ...

    def render(self, translations: Sequence[Markup]) -> bytes:
        """Write the file, given one translation for each unit."""
        pairs = zip(translations, self.units, strict=True)
        self._translations = [_cleaned(translation) or unit.markup for translation, unit in pairs]
        return self._write()

    @abstractmethod
    def _write(self) -> bytes: ...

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
            each for x in parts for each in (self._translations[x] if isinstance(x, int) else x)
        )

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

    def _text(self) -> str:
        return self.template.write()

    def _write(self) -> bytes:
        text = self._mark + self._text().replace("\n", self._line_end)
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
