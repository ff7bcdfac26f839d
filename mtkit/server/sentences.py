"""Cut what a person has typed or pasted into the sentences that the page shows."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from mtkit.config.prompt import Direction
from mtkit.text.languages import space_of
from mtkit.text.sentences import split_sentences

_WRAPPED = range(40, 121)  # characters in a line; a shorter one is a heading or an address
_STOPS = tuple(".!?:。！？")
_LINE = re.compile(r"(?P<text>\S.*)\s*")
_LIST_ITEM = re.compile(r"[-–—*•>#|]|(\d{1,2}|[a-z])[.)] ")
_LINE_BREAK = re.compile(r"(?<!\s)\s*\n\s*")


class Sentence(NamedTuple):
    original: str  # as it stands in the text. All of them, in order, make up the text
    text: str  # on one line
    after: str  # the white space that follows its translation


def sentences_of(text: str, direction: Direction, splits: bool) -> list[Sentence]:
    """Without `splits`, each paragraph is one sentence."""
    sentences = []
    for rest in _paragraphs(text) if text.strip() else ():
        spaced = re.sub(r"\s", " ", rest)
        for part in split_sentences(spaced, direction.source) if splits else [spaced]:
            original, rest = rest[: len(part)], rest[len(part) :]
            line = _LINE_BREAK.sub(space_of(direction.source), original.strip())
            after = space_of(direction.target) if rest else original[len(part.rstrip()) :]
            sentences.append(Sentence(original, line, after))
    return sentences


def _paragraphs(text: str) -> Iterator[str]:
    """Cut after each line break, unless it only wraps a sentence."""
    start = 0
    for line, following in pairwise(_LINE.finditer(text)):
        is_wrapped = (
            len(line["text"]) in _WRAPPED
            and line[0].count("\n") == 1
            and not (line["text"].rstrip().endswith(_STOPS) or "\t" in line["text"])
            and not _LIST_ITEM.match(following[0])
        )
        if not is_wrapped:
            yield text[start : line.end()]
            start = line.end()
    yield text[start:]
