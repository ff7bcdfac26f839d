"""Read a corpus as blocks of sentence pairs, from two aligned files or one bilingual file."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.delimited import read_delimited
from mtkit.formats.corpus.formats import Format, detect_format
from mtkit.formats.corpus.po import read_po
from mtkit.formats.corpus.records import read_json_lines, read_parquet
from mtkit.formats.corpus.tables import Pair
from mtkit.formats.corpus.tmx import read_tmx
from mtkit.formats.corpus.wmt import read_wmt
from mtkit.formats.corpus.workbooks import read_workbook
from mtkit.formats.corpus.xliff import read_xliff
from mtkit.text.lines import Reading, read_lines
from mtkit.util.errors import MtkitError

_BLOCK_LINES = 10_000
_SEGMENT = re.compile(r"<seg\b[^>]*>(.*)</seg>", re.IGNORECASE)
_READERS: dict[Format, Callable[[Path, Columns, Reading], Iterator[Pair]]] = {
    "delimited": read_delimited,
    "xlsx": read_workbook,
    "json": read_json_lines,
    "parquet": read_parquet,
    "tmx": read_tmx,
    "xliff": read_xliff,
    "wmt": read_wmt,
    "po": read_po,
}

SUFFIXES = (".tsv", ".csv", ".xlsx", ".jsonl", ".parquet", ".tmx", ".xlf", "xliff", ".po")


@dataclass(frozen=True)
class Block:
    sources: list[str]
    targets: list[str]
    lines: Sequence[int]  # where each pair starts in its file
    faults: dict[int, str] = field(default_factory=dict)  # by line: why it cannot be trusted


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # as the user knows it: an archive's member is stored under a name of ours

    def lines(self, reading: Reading) -> Iterator[str]:
        lines = read_lines(self.path, reading)
        with self.blamed():
            yield from _segments(lines, self.name) if ".sgm" in Path(self.name).suffixes else lines

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except MtkitError as error:
            raise MtkitError(str(error).replace(str(self.path), self.name)) from None


def read_one_file(file: File, columns: Columns, mark_bad_bytes: bool) -> Iterator[Block]:
    with file.blamed():
        reading = Reading(columns.languages, mark_bad_bytes)
        yield from in_blocks(read_bilingual(file.path, columns, reading))


def read_two_files(
    source: File, target: File, languages: tuple[str, str], mark_bad_bytes: bool
) -> Iterator[Block]:
    sources = source.lines(Reading(languages[:1], mark_bad_bytes))
    targets = target.lines(Reading(languages[1:], mark_bad_bytes))
    count = 0
    while True:
        block = list(islice(sources, _BLOCK_LINES)), list(islice(targets, _BLOCK_LINES))
        if len(block[0]) != len(block[1]):
            shared = min(map(len, block))
            totals, has_surplus_text = [count + shared] * 2, False
            for side, rest in enumerate((sources, targets)):
                for line in chain(block[side][shared:], rest):
                    totals[side] += 1
                    has_surplus_text |= bool(line.strip())
            if has_surplus_text:  # blank lines that an editor left at the end shift nothing
                raise MtkitError(
                    f"{source.name} has {totals[0]:,} lines, but {target.name} has "
                    f"{totals[1]:,}. Line N of one must translate line N of the other: "
                    "add or remove lines until they match."
                )
            block = block[0][:shared], block[1][:shared]
        if not block[0]:
            return
        yield Block(*block, range(count + 1, count + len(block[0]) + 1))
        count += len(block[0])


def in_blocks(pairs: Iterator[Pair]) -> Iterator[Block]:
    while block := list(islice(pairs, _BLOCK_LINES)):
        lines, sources, targets, _ = map(list, zip(*block, strict=True))
        yield Block(
            sources, targets, lines, {pair.line: pair.fault for pair in block if pair.fault}
        )


def _segments(lines: Iterator[str], name: str) -> Iterator[str]:
    """WMT's SGML is not XML: a segment is one line, and sacreBLEU decodes no entity in it."""
    for number, line in enumerate(lines, 1):
        if match := _SEGMENT.search(line):
            yield match[1]
        elif line.lstrip().lower().startswith("<seg"):
            raise MtkitError(f"{name}, line {number}: no </seg>. Put each segment on one line.")


def read_bilingual(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    if read := _READERS.get(detect_format(path, reading)):
        return read(path, columns, reading)
    raise MtkitError(
        f"{path} is XML, but neither TMX nor XLIFF nor a WMT test set. Export it as one of them."
    )


def require_languages(path: Path, languages: tuple[str, str]) -> None:
    """Where several directions are read, a file must name the languages that it has."""

    def has_pairs(wanted: tuple[str, str], most: int | None) -> bool:
        pairs = read_bilingual(path, Columns(wanted), Reading(languages, quiet=True))
        return any(pair.source and pair.target for pair in islice(pairs, most))

    logging.disable(logging.WARNING)  # the real reading tells all that
    try:
        if not has_pairs(languages, None):
            raise MtkitError(f"{path} has no pairs in {'-'.join(languages)}. Correct --langs.")
        fits_any = False
        with suppress(MtkitError):
            fits_any = has_pairs(("qaa", "qab"), _BLOCK_LINES)  # codes that no language has
    finally:
        logging.disable(logging.NOTSET)
    if fits_any:
        raise MtkitError(f"{path} does not name its languages. Add a header, as in en, de and fr.")
