"""Read the texts to score, and check that their lines belong together."""

import logging
import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, pairwise
from pathlib import Path

from mtkit.formats.corpus.pairs import read_translations
from mtkit.formats.documents.formats import looks_like_document
from mtkit.text.lines import Reading, normalize, read_blocks, read_lines
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.progress import format_count

log = logging.getLogger(__name__)

TextOrFile = str | os.PathLike[str] | Iterable[str]


@dataclass(frozen=True)
class Text:
    name: str
    lines: list[str]
    sources: Sequence[str] = ()  # if its file has both languages


def read_text(given: TextOrFile, name: str, language: str | None) -> Text:
    """Read a file, or `-` for standard input. Lines that are given as such are called `name`."""
    sources = []
    if not isinstance(given, str | os.PathLike):
        lines = list(given)
        if not all(isinstance(line, str) for line in lines):
            raise UsageError("A text is one file or one list of lines. For several, use compare.")
        lines = [line.replace("\ufeff", "") for line in lines]
    elif (units := read_translations(Path(given), language)) is not None:
        name, lines = os.fspath(given), [target for _, target in units]
        sources = [normalize(source) for source, _ in units]
    else:
        name, lines = _read_plain(Path(given), Reading((language,) if language else ()))
    if changed := sum(not unicodedata.is_normalized("NFC", line) for line in lines):
        log.warning(
            "%s: changed %s to Unicode NFC, which sacreBLEU alone would not do.",
            name,
            format_count(changed, "line"),
        )
    return Text(name, [normalize(line) for line in lines], sources)


def aligned(texts: Sequence[Text]) -> list[Text]:
    """Check that the texts fit the first, a reference, and return only the lines to score."""
    reference = texts[0]
    if not any(reference.lines):
        raise MtkitError(f"{reference.name} has no translations. Give another --ref.")
    count = min(len(text.lines) for text in texts)
    if any(any(text.lines[count:]) for text in texts):  # blank lines at the end shift nothing
        odd = next(text for text in texts if len(text.lines) != len(reference.lines))
        raise MtkitError(
            f"{odd.name} has {len(odd.lines):,} lines, but {reference.name} has "
            f"{len(reference.lines):,}. Each needs one line for each source sentence."
        )
    for first, second in pairwise(text for text in texts if text.sources):
        _check_same_sources(first, second)
    is_scored = [bool(line or not reference.sources) for line in reference.lines[:count]]
    if untranslated := is_scored.count(False):
        units = format_count(untranslated, "unit")
        log.info("Not scoring %s that %s leaves untranslated.", units, reference.name)
    return [
        Text(x.name, [*compress(x.lines, is_scored)], [*compress(x.sources, is_scored)])
        for x in texts
    ]


def warn_if_tokenized(text: Text) -> None:
    if sum(line.endswith(" .") for line in text.lines) > max(2, len(text.lines) / 10):
        log.warning(
            "%s looks tokenised: many lines end in ' .'. Detokenise it, or the score "
            "compares with no other.",
            text.name,
        )


def _read_plain(path: Path, reading: Reading) -> tuple[str, list[str]]:
    if str(path) == "-":
        name = "standard input"
        lines = list(chain.from_iterable(read_blocks(sys.stdin.buffer, name, reading)))
    else:
        name, lines = str(path), list(read_lines(path, reading))
    if (kind := looks_like_document(name, lines)) not in (None, "markdown"):
        raise MtkitError(
            f"{name} is a document ({kind}), whose syntax would count as well translated. Give "
            "its text alone, with one sentence a line, or name a PO, XLIFF or TMX file."
        )
    return name, lines


def _check_same_sources(first: Text, second: Text) -> None:
    for number, (one, other) in enumerate(zip(first.sources, second.sources, strict=False), 1):
        if one != other:
            raise MtkitError(
                f"Unit {number:,} translates {one[:60]!r} in {first.name}, but {other[:60]!r} in "
                f"{second.name}. Both need the same units in the same order."
            )
