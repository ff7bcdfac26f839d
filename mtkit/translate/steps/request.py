"""Turn a line, or a unit of a document, into a request: its text, tags and languages."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, TypeAlias

from mtkit.backends.base import Pair
from mtkit.config.options import Options
from mtkit.config.prompt import SEVERAL, TAG, Direction
from mtkit.store.model import ModelSpec
from mtkit.text.lines import normalize
from mtkit.text.markup import Markup, TaggedLine, visible_text
from mtkit.translate.doubts import Doubt
from mtkit.util.errors import UsageError

if TYPE_CHECKING:
    from mtkit.formats.documents.passages import Unit

Source: TypeAlias = "str | Markup | Unit"
_LANGUAGE_TAG = re.compile(r"\s*(>>(\w+)<<) *")


@dataclass(slots=True)
class Request:
    """All that is known about one line before the model reads it."""

    markup: Markup
    number: int  # of the line, from 1
    direction: Direction
    prompt: Pair  # the pieces that tell the model that direction
    write: Callable[[Markup], str]  # spells tags as the line does
    accepts: Callable[[Markup], bool] | None = None  # the check of a document's format
    doubts: tuple[Doubt, ...] = ()
    skipped_words: int = 0  # at the start of the line, where a language tag stood
    line: str = ""  # as it was given, unless it is part of a document


class Requests:
    """Makes the requests for one model and direction."""

    def __init__(self, model: ModelSpec, options: Options) -> None:
        self._subwords, self._reads_tags = model.subwords, options.protect
        self._prompt, self._own = model.prompt_for(options.langs)  # in the model's own codes
        self.direction = self._prompt.usual_direction(self._own, options.langs)
        if self.direction.source == SEVERAL and self._prompt.source != TAG:
            raise UsageError(f"This model has no single direction. {self._prompt.describe()}")
        self._prompt_pieces = cache(partial(self._prompt.pieces, model.subwords))

    def of(self, source: Source, number: int) -> Request:
        if isinstance(source, str):
            return self.of_line(source, number, self._reads_tags)
        markup, accepts = (
            (source, None) if isinstance(source, list) else (source.markup, source.accepts)
        )
        prompt = self._prompt_pieces(self._own)
        return Request(markup, number, self.direction, prompt, visible_text, accepts)

    def of_line(self, line: str, number: int, reads_tags: bool) -> Request:
        """A tag at the start of a line, such as >>deu<<, chooses its target language."""
        direction, own, prompt, text = self.direction, self._own, None, line
        doubts: tuple[Doubt, ...] = ()
        if tag := _LANGUAGE_TAG.match(line):
            if pieces := self._subwords.control(tag[1]):
                own, prompt = Direction(own.source, tag[2]), (pieces, list[int]())
                text = line[tag.end() :]
            elif known := self._prompt.find(own.source, tag[2]):
                own, text = known, line[tag.end() :]
            else:
                message = f"the model has no language {tag[1]}, so that is read as text."
                doubts = (Doubt("language", message),)
            direction = Direction(direction.source, self._prompt.usual_code(own.target))
        if direction.target == SEVERAL and text.strip():
            raise UsageError(f"Line {number} names no language. {self._prompt.describe()}")
        prompt = prompt or self._prompt_pieces(own)
        skipped = len(line.split()) - len(text.split()) if tag else 0
        markup: Markup = [normalize(text)]
        write: Callable[[Markup], str] = visible_text
        if reads_tags and ("<" in text or "\t" in text):
            tagged = TaggedLine("\t".join(map(normalize, text.split("\t"))))
            markup, write = tagged.markup, tagged.write
        return Request(markup, number, direction, prompt, write, None, doubts, skipped, text)
