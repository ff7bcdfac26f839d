"""The parts of a document that are translated, and what becomes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mtkit.formats.documents.tags import (
    Piece,
    text_of,
)
from mtkit.text.markup import Markup

# It tells whether a translation can be written so that the format's parser reads it back the same.
Check = Callable[[Markup], bool]


@dataclass(frozen=True)
class Unit:
    """A stretch of text that is translated as a whole."""

    markup: Markup
    line: int  # in the user's file; in DOCX, the paragraph's number
    accepts: Check = lambda translation: True


@dataclass(frozen=True)
class Compound:
    """A message of several units, which a memory holds as one text."""

    text: str
    units: range
    take: Callable[[str], bool]  # a translation of all of it, and tell whether that is fit


@dataclass(frozen=True)
class Outcome:
    """A unit's translation, and what a reviewer should know about it."""

    markup: Markup
    warnings: tuple[str, ...] = ()  # each has a kind, a colon and a message
    confidence: float = 0
    match: int = 0  # with the memory, from 0 to 100
    entry: tuple[str, ...] = ()  # the source, the target and the origin of that match


@dataclass(eq=False)
class Passage:
    """The least that an update keeps or replaces: a paragraph, a subtitle's line or an entry."""

    text: str  # as the file spells it
    write: Piece
    line: int
    units: Sequence[int] = ()
    source: str = ""  # if this changes, it is translated again
    name: str = ""  # in a file of keys
    is_gap: bool = False  # it is syntax between two passages, which a reviewer may edit too
    is_open: bool = False  # it is a catalogue's entry that has no translation to keep
    fuzzy: int = 0  # how many unconfirmed translations it leaves as they are
    node: Any = None  # whatever its format needs to adopt it
    adopt: Callable[[list["Passage"]], str] = lambda kept: "".join([x.text for x in kept])
    kept: list["Passage"] | None = None  # of an earlier output, which take its place

    def __call__(self) -> str:
        return text_of(self.write) if self.kept is None else self.adopt(self.kept)
