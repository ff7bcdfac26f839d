"""Glossaries: tables, OmegaT's text files, and TBX."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtkit.formats.corpus.columns import Columns, Fit
from mtkit.formats.corpus.delimited import find_separator, split_rows
from mtkit.formats.corpus.formats import detect_format
from mtkit.formats.corpus.tables import HEAD_ROWS, Row, find_header, log_header, width_of, with_text
from mtkit.formats.corpus.tbx import Concept, read_tbx
from mtkit.formats.corpus.workbooks import read_sheets
from mtkit.text.languages import is_language_name
from mtkit.text.lines import Reading, normalize, read_lines
from mtkit.util.errors import MtkitError
from mtkit.util.progress import format_count

log = logging.getLogger(__name__)

_COMMENT = re.compile(r"#( [^\t]*|[^\t;|,]*)")  # says nothing about the separator


@dataclass(frozen=True)
class Entry:
    origin: str  # the file and line where the source term first stands
    source: str
    targets: tuple[str, ...]  # the preferred one first


def read_glossary(path: Path, languages: tuple[str, str]) -> list[Entry]:
    """One entry for each source term, in the file's order. Terms are normalised."""
    merged: dict[str, tuple[str, dict[str, None]]] = {}
    for origin, sources, targets in _concepts(path, _TermColumns(languages), Reading(languages)):
        for source in map(normalize, sources):
            merged.setdefault(source, (origin, {}))[1].update(
                dict.fromkeys(map(normalize, targets))
            )
    if not merged:
        log.warning("%s has no terms in both %s and %s.", path, *languages)
    return [Entry(origin, source, tuple(targets)) for source, (origin, targets) in merged.items()]


class _TermColumns(Columns):
    """A language may have several columns, for synonyms."""

    def fit(self, name: str, side: int) -> Fit:
        return Fit.ROLE if side == 0 and name.strip().lower() == "term" else super().fit(name, side)

    def best_fits(self, names: Sequence[str]) -> list[list[int]]:
        # But a second "Source" column says where a term was found.
        return [
            places[:1] if places and self.fit(names[places[0]], side) <= Fit.ROLE else places
            for side, places in enumerate(super().best_fits(names))
        ]

    def find(self, names: Sequence[str], where: str) -> tuple[int, int] | None:
        sources, targets = self.best_fits(names)
        return (sources[0], targets[0]) if sources and targets and sources != targets else None


def _concepts(path: Path, columns: Columns, reading: Reading) -> Iterator[Concept]:
    kind = detect_format(path, reading) if path.is_file() else "delimited"  # a pipe is read once
    if kind == "tbx":
        return read_tbx(path, columns, reading)
    if kind == "xlsx":
        return read_sheets(path, columns, lambda rows, name: _table(_filled(rows), columns, name))
    lines = list(read_lines(path, reading))
    data = [line for line in lines if line.strip() and not _COMMENT.fullmatch(line)]
    if 2 * sum("\t" in line.strip() for line in data) > len(data):
        separator = "\t"  # even if a term looks like JSON or XML, or has a comma
    elif kind == "delimited":
        separator = find_separator(data, columns, str(path))
    else:
        raise MtkitError(f"{path} is not a glossary. Save it as TSV, CSV, xlsx or TBX.")
    rows = _filled(split_rows(lambda _: lines, separator, str(path)))
    if separator == "\t" and all(len(_texts(cells)) <= 2 for _, cells in rows):
        rows = [(line, _texts(cells)) for line, cells in rows]  # tabs may line the terms up
    return _table(rows, columns, str(path), separator)


def _filled(rows: Iterator[Row]) -> list[Row]:
    """Drop blank rows and comments. Beside a second cell, #hashtag is a term."""
    return [row for row in with_text(rows) if not (row[1][0][:1] == "#" and width_of(row[1]) == 1)]


def _texts(cells: list[str], places: Sequence[int] | None = None) -> list[str]:
    chosen = cells if places is None else [cells[at] for at in places if at < len(cells)]
    return [cell for cell in chosen if cell.strip()]


def _table(rows: list[Row], columns: Columns, name: str, separator: str = "") -> Iterator[Concept]:
    # In a plain list of terms, no row is a title.
    is_plain = separator == "\t" and all(len(cells) == 2 for _, cells in rows)
    heading = find_header(rows[: 1 if is_plain else HEAD_ROWS], columns, name)
    if not heading:
        yield from _without_header(rows, columns, name, separator)
        return
    header, rows = log_header(rows[heading[0]], heading[1:], name), rows[heading[0] + 1 :]
    places, lacking = columns.best_fits(header), []
    for line, cells in rows:
        if separator not in ("", "\t") and width_of(cells) > len(header):
            raise MtkitError(
                f"{name}, line {line}: {width_of(cells)} cells, where the table has {len(header)}. "
                f"Put the cell that has {separator!r} in quotes."
            )
        sources, targets = (_texts(cells, side) for side in places)
        if not (sources and targets):
            lacking.append(line)
        elif cells != header:  # joined files repeat it
            yield f"{name}, line {line}", sources, targets
    _warn_of_lacking(name, lacking)


def _without_header(
    rows: list[Row], columns: Columns, name: str, separator: str
) -> Iterator[Concept]:
    """Each row has a source and a target. After a tab, a comment may follow, as in OmegaT."""
    remedy = f"Name the columns in a first row, as in {' and '.join(columns.languages)}."
    if rows and _names_one_language(rows[0][1], columns):
        where = f"{name}, line {rows[0][0]}"
        is_header = all(is_language_name(cell.strip()) for cell in rows[0][1])
        if is_header or any(width_of(cells) > 2 for _, cells in rows):
            raise MtkitError(f"{where}: this header lacks one of the model's languages. {remedy}")
        log.warning("%s: taking this row as terms, not as a header. %s", where, remedy)
    log.info(
        "%s has no header. Taking column 1 as %s and column 2 as %s.", name, *columns.languages
    )
    is_numbered = all(cells[0].strip().isdigit() for _, cells in rows)
    most = 3 if separator == "\t" and not is_numbered else 2
    lacking = []
    for line, cells in rows:
        where = f"{name}, line {line}"
        if width_of(cells) > most:
            raise MtkitError(f"{where}: {width_of(cells)} cells, and no header. {remedy}")
        if len(_texts(cells)) < 2:
            raise MtkitError(f"{where}: write a source term, a tab, and its target term.")
        if len(_texts(cells, (0, 1))) < 2:
            lacking.append(line)
        else:
            yield where, cells[:1], cells[1:2]
    _warn_of_lacking(name, lacking)


def _names_one_language(cells: list[str], columns: Columns) -> bool:
    """A row such as "English, French" does. "English, Englisch" and "source, Quelle" are terms."""
    return sum(columns.fit(cell, side) > Fit.ROLE for cell in cells for side in range(2)) == 1


def _warn_of_lacking(name: str, lines: list[int]) -> None:
    if lines:
        log.warning(
            "%s: passing over %s with no source or no target term, first at line %d.",
            *(name, format_count(len(lines), "row"), lines[0]),
        )
