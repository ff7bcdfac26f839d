"""TSV and CSV, with whichever separator they have."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mtkit.errors import MtkitError
from mtkit.text.columns import Columns
from mtkit.text.lines import read_lines
from mtkit.text.streams import Reading
from mtkit.text.tables import HEAD_ROWS, Pair, Row, find_header, table_pairs, with_text

_SEPARATORS = "\t,;|"
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_QUOTED_RECORD = re.compile(rf'(?:{_QUOTED}|[^"\t]*)(?:\t(?:{_QUOTED}|[^"\t]*))*')


def read_delimited(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    def lines(quiet: bool) -> Iterator[str]:
        found = read_lines(path, replace(reading, quiet=quiet))
        return (line.removesuffix("\r").replace("\r", " ") for line in found)

    separator = _separator(list(islice(lines(True), 10 * HEAD_ROWS)), columns, str(path))
    if separator == "\t" and not _has_quoted_cells(lines(True)):
        rows: Iterator[Row] = enumerate((line.split("\t") for line in lines(False)), 1)
    else:
        rows = _csv_rows(lines(False), separator, str(path))
    return table_pairs(rows, columns, str(path), split=True)


def _separator(lines: list[str], columns: Columns, name: str) -> str:
    """The one that shows a header, else the one that cuts the most rows alike."""
    evenness = {}
    for separator in _SEPARATORS:
        head: list[Row] = []
        with suppress(csv.Error):
            quote = None if separator == "\t" else '"'
            cut = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
            rows = ((cut.line_num, [cell.strip('"') for cell in cells]) for cells in cut)
            head.extend(islice(with_text(rows), HEAD_ROWS))
        if find_header(head, columns, name):
            return separator
        widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
        evenness[separator] = max(widths.values(), default=0) / max(len(head), 1)
    # Prose has commas, but hardly tabs.
    return "\t" if evenness["\t"] > 0.5 else max(evenness, key=lambda each: evenness[each])


def _csv_rows(lines: Iterable[str], separator: str, name: str) -> Iterator[Row]:
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise MtkitError(
            f"{name}, line {line}: a quoted cell does not end properly, or has more than "
            f"{csv.field_size_limit():,} characters ({error}). Put a cell that has quote marks "
            'in quotes, and double its own: "He said ""no""."'
        ) from None


def _has_quoted_cells(lines: Iterator[str]) -> bool:
    """Spreadsheets quote the cells of a TSV, and most programs do not. It counts as quoted only if
    every quote mark in it fits that, and something shows that they are not the text's own."""
    is_shown = False
    with_commas = {False: 0, True: 0}  # cells, by whether they are quoted
    quoted_without_comma = 0
    record: list[str] = []
    is_first, tabs, is_open = True, 0, False
    for line in lines:
        record.append(line)
        is_open ^= line.count('"') % 2 == 1
        if is_open:
            if len(record) > 1000:
                return False
            continue
        text = "\n".join(record)
        if '"' in text:
            # Lines that are whole rows by themselves are not one cell's line breaks.
            swallows = len(record) > 1 and all(each.count("\t") >= max(tabs, 1) for each in record)
            if swallows or not _QUOTED_RECORD.fullmatch(text):
                return False
            cells = [cell[1:-1] for cell in re.findall(_QUOTED, text)]
            text = re.sub(_QUOTED, "", text)
            is_shown |= any(re.search('["\t\n]', cell) for cell in cells)
            is_shown |= is_first and "\t" in text and not text.strip()
            with_commas[True] += sum("," in cell for cell in cells)
            quoted_without_comma += sum("," not in cell for cell in cells)
        with_commas[False] += "," in text
        if "\t" in text:
            is_first, tabs = False, text.count("\t")
        record.clear()
    # Excel also quotes each cell that has a comma, and no other.
    as_excel = with_commas[True] and not (with_commas[False] or quoted_without_comma)
    return not is_open and bool(is_shown or as_excel)
