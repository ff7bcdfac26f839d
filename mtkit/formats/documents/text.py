"""Plain text. Its layout stays, and a sentence that is wrapped over lines is translated whole."""

import re
from functools import partial
from itertools import pairwise

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.tags import fixed, tag, written
from mtkit.text.markup import Markup

_LAYOUT = re.compile(r"(\x1b\[[\d;]*m|\s{2,}|[^\S \xa0\u202f]|[\x01-\x1f])")
_SHORTEST_WRAPPED_LINE = 40  # characters; a shorter one is a heading, or an item of a list
_MOST_LINES = 100  # of one sentence


class PlainText(TextDocument):
    def _read(self, text: str) -> None:
        lines, first = text.split("\n"), 0
        for stop, (line, following) in enumerate(pairwise([*lines, ""]), 1):
            is_wrapped = len(line) >= _SHORTEST_WRAPPED_LINE and line.rstrip()[-1:] not in ".!?"
            if not (is_wrapped and following.lstrip()[:1].islower() and stop - first < _MOST_LINES):
                self._read_passage(lines[first:stop], first)
                first = stop

    def _read_passage(self, lines: list[str], first: int) -> None:
        markup: Markup = []
        for index, part in enumerate(_LAYOUT.split("\n".join(lines))):
            if index % 2 == 0:
                markup.append(part)
            else:
                markup.append(tag("space", part) if "\n" in part else fixed(part))
        translated = self.add(markup, first + 1)

        def write(index: int) -> str:
            return written(translated(), str).split("\n")[index]

        for index, line in enumerate(lines):  # each has its own edit, which an update finds again
            start = self.template.line_starts[first + index]
            self.template.replace(start, start + len(line), partial(write, index))
