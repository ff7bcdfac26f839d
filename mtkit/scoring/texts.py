"""Read the texts to score, and check that their lines belong together."""

import logging
import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from mtkit.text.lines import Reading, normalize, read_blocks, read_lines
from mtkit.util.errors import MtkitError
from mtkit.util.progress import format_count

log = logging.getLogger(__name__)

TextOrFile = str | os.PathLike[str] | Iterable[str]


@dataclass(frozen=True)
class Text:
    name: str
    lines: list[str]


def read_text(given: TextOrFile, name: str, language: str | None) -> Text:
    """Read a file, or `-` for standard input. Lines that are given as such are called `name`."""
    reading = Reading((language,) if language else ())
    if not isinstance(given, str | os.PathLike):
        lines = [line.replace("\ufeff", "") for line in given]
    elif os.fspath(given) == "-":
        name = "standard input"
        lines = list(chain.from_iterable(read_blocks(sys.stdin.buffer, name, reading)))
    else:
        name, lines = os.fspath(given), list(read_lines(Path(given), reading))
    if changed := sum(not unicodedata.is_normalized("NFC", line) for line in lines):
        log.warning(
            "%s: changed %s to Unicode NFC, which sacreBLEU alone would not do.",
            name,
            format_count(changed, "line"),
        )
    return Text(name, [normalize(line) for line in lines])


def aligned(texts: Sequence[Text]) -> list[Text]:
    """Check that the texts fit the first, a reference, and return the lines to score."""
    reference = texts[0]
    if not any(reference.lines):
        raise MtkitError(
            f"{reference.name} has no text. Give a reference with one sentence a line."
        )
    count = min(len(text.lines) for text in texts)
    if not any(any(text.lines[count:]) for text in texts):  # blank lines at the end shift nothing
        return [replace(text, lines=text.lines[:count]) for text in texts]
    odd = next(text for text in texts if len(text.lines) != len(reference.lines))
    raise MtkitError(
        f"{odd.name} has {len(odd.lines):,} lines, but {reference.name} has "
        f"{len(reference.lines):,}. Each needs one line for each source sentence."
    )


def warn_if_tokenized(text: Text) -> None:
    if sum(line.endswith(" .") for line in text.lines) > max(2, len(text.lines) / 10):
        log.warning(
            "%s looks tokenised: many lines end in ' .'. Detokenise it, or the score "
            "compares with no other.",
            text.name,
        )
