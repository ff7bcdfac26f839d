"""Plain text. Its layout stays, and a sentence that is wrapped over lines is translated whole."""

import re

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.tags import fixed, tag, written
from mtkit.text.markup import Markup

_LAYOUT = re.compile(r"(\x1b\[[\d;]*m|\s{2,}|[^\S \xa0\u202f]|[\x01-\x1f])")
_SHORTEST_WRAPPED_LINE = 40  # characters; a shorter one is a heading, or an item of a list


class PlainText(TextDocument):
    def _read(self, text: str) -> None:
        start = end = 0
        for line in text.split("\n"):
            end += len(line) + 1
            is_wrapped = len(line) >= _SHORTEST_WRAPPED_LINE and line.rstrip()[-1:] not in ".!?"
            if not is_wrapped or end > len(text):
                self._read_passage(start, end - 1)
                start = end

    def _read_passage(self, start: int, end: int) -> None:
        markup: Markup = []
        for index, part in enumerate(_LAYOUT.split(self.template.text[start:end])):
            if index % 2 == 0:
                markup.append(part)
            else:
                markup.append(tag("space", part) if part.count("\n") == 1 else fixed(part))
        translated = self.add(markup, self.template.line(start))
        self.template.replace(start, end, lambda: written(translated(), str))
