"""A text in which some spans are replaced."""

import re
import sys
from bisect import bisect_right, insort
from collections.abc import Iterator
from functools import cached_property

from mtkit.formats.documents.tags import (
    Piece,
    text_of,
)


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
