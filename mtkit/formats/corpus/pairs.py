"""Read a corpus as blocks of sentence pairs, from two aligned files or one bilingual file."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.delimited import read_delimited
from mtkit.formats.corpus.formats import detect_format
from mtkit.formats.corpus.records import read_json_lines, read_parquet
from mtkit.formats.corpus.tables import Pair
from mtkit.formats.corpus.tmx import read_tmx
from mtkit.formats.corpus.wmt import read_wmt
from mtkit.formats.corpus.workbooks import read_workbook
from mtkit.formats.po import read_mo, read_po
from mtkit.formats.units import State, TranslationUnit, is_language
from mtkit.formats.xliff import read_xliff
from mtkit.text.lines import Reading, read_lines
from mtkit.util.errors import MtkitError
from mtkit.util.progress import format_count

log = logging.getLogger(__name__)

UNIT_SUFFIXES = (".tmx", "xlf", "xliff", ".po", ".mo")  # with dialects such as .sdlxliff
SUFFIXES = (".tsv", ".csv", ".xlsx", ".jsonl", ".parquet", *UNIT_SUFFIXES)

_BLOCK_LINES = 10_000
_SEGMENT = re.compile(r"<seg\b[^>]*>(.*)</seg>", re.IGNORECASE)
_TABLE_READERS: dict[str, Callable[[Path, Columns, Reading], Iterator[Pair]]] = {
    "delimited": read_delimited,
    "xlsx": read_workbook,
    "json": read_json_lines,
    "parquet": read_parquet,
}
_UNIT_READERS: dict[str, Callable[[Path, Reading], Iterator[TranslationUnit]]] = {
    "tmx": read_tmx,
    "xliff": read_xliff,
    "po": read_po,
    "mo": read_mo,
}


@dataclass(frozen=True)
class Block:
    sources: list[str]
    targets: list[str]
    lines: Sequence[int]  # where each pair starts in its file
    faults: dict[int, str] = field(default_factory=dict)  # by line: why it cannot be trusted
    verdicts: list[str] = field(default_factory=list)  # one for each pair of an audit file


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
            error.args = (str(error).replace(str(self.path), self.name),)
            raise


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
        lines, sources, targets, _, verdicts = map(list, zip(*block, strict=True))
        faults = {pair.line: pair.fault for pair in block if pair.fault}
        has_verdicts = any(verdict is not None for verdict in verdicts)
        yield Block(sources, targets, lines, faults, [x or "" for x in verdicts if has_verdicts])


def _segments(lines: Iterator[str], name: str) -> Iterator[str]:
    """WMT's SGML is not XML: a segment is one line, and sacreBLEU decodes no entity in it."""
    for number, line in enumerate(lines, 1):
        if match := _SEGMENT.search(line):
            yield match[1]
        elif line.lstrip().lower().startswith("<seg"):
            raise MtkitError(f"{name}, line {number}: no </seg>. Put each segment on one line.")


def read_bilingual(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    kind = detect_format(path, reading)
    if kind in _TABLE_READERS:
        return _TABLE_READERS[kind](path, columns, reading)
    if kind in _UNIT_READERS:
        return _confirmed_pairs(_UNIT_READERS[kind](path, reading), columns, str(path))
    if kind == "wmt":  # its documents in other languages are no part of the set
        pairs = _confirmed_pairs(read_wmt(path, reading), columns, str(path))
        return (pair for pair in pairs if pair.source or pair.target)
    raise MtkitError(
        f"{path} is XML, but neither TMX nor XLIFF nor a WMT test set. Export it as one of them."
    )


def _confirmed_pairs(
    units: Iterator[TranslationUnit], columns: Columns, name: str
) -> Iterator[Pair]:
    """A unit with no confirmed translation in the wanted languages has an empty side."""
    seen: dict[str, None] = {}

    @lru_cache(maxsize=1000)
    def find(stated: tuple[str, ...]) -> tuple[int, int] | None:
        languages = columns.completed(stated)
        seen.update(dict.fromkeys(languages if len(seen) < 100 else ()))
        where = f"{name}, line {unit.line}"
        # --columns may be meant for the tables of the same command.
        return columns.find(languages, where) or Columns(columns.languages).find(languages, where)

    has_pairs, unconfirmed, first_line = False, 0, 0
    for unit in units:
        places = find(unit.languages)
        has_pairs |= bool(places)
        if places and unit.state is State.UNCONFIRMED:
            unconfirmed, first_line = unconfirmed + 1, first_line or unit.line
        if unit.state is not State.LOCKED:
            texts = unit.texts if unit.state is State.TRANSLATED else (unit.texts[0], "")
            source, target = (texts[places[0]], texts[places[1]]) if places else ("", "")
            yield Pair(unit.line, source, target)
    if not has_pairs:
        raise columns.not_found(name, list(seen))
    if unconfirmed:
        log.warning(
            "%s: passing over %s, first at line %d. Confirm those that are right in your "
            "translation tool, and export again.",
            *(
                name,
                format_count(unconfirmed, "fuzzy, machine-made or rejected target"),
                first_line,
            ),
        )


def read_translations(path: Path, language: str | None = None) -> list[tuple[str, str]] | None:
    """The source and the target of each unit of a PO, MO, XLIFF or TMX file, whatever its state.

    Of several targets, the one in `language` counts. Any other file, or a pipe, gives None.
    """
    reading = Reading((language,) if language else (), quiet=True)
    kind = detect_format(path, reading) if path.is_file() else None
    if kind not in _UNIT_READERS:
        return None
    translations = []
    for unit in _UNIT_READERS[kind](path, reading):
        targets = list(unit.texts[1:])
        if kind == "tmx" and language:
            by_language = zip(unit.languages, unit.texts, strict=True)
            targets = [text for name, text in by_language if is_language(name, language)]
        if len(targets) > 1 and not language:
            raise MtkitError(f"{path} has {', '.join(unit.languages)}. Choose one with --lang.")
        translations.append((next(iter(unit.texts), ""), next(iter(targets), "")))
    return translations


def require_languages(path: Path, languages: tuple[str, str]) -> None:
    """Where several directions are read, a file must name the languages that it has."""

    def has_pairs(wanted: tuple[str, str], most: int | None) -> bool:
        pairs = read_bilingual(path, Columns(wanted), Reading(languages, quiet=True))
        return any(pair.source and pair.target for pair in islice(pairs, most))

    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))  # the real reading tells all that
    try:
        if not has_pairs(languages, None):
            raise MtkitError(f"{path} has no pairs in {'-'.join(languages)}. Correct --langs.")
        fits_any = False
        with suppress(MtkitError):
            fits_any = has_pairs(("qaa", "qab"), _BLOCK_LINES)  # codes that no language has
    finally:
        logging.disable(disabled)
    if fits_any:
        raise MtkitError(f"{path} does not name its languages. Add a header, as in en, de and fr.")
