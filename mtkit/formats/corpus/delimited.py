"""TSV and CSV, with whichever separator they have.

clevercsv does not choose the dialect, because prose misleads it: it takes the quote marks of a
plain TSV for quoting and drops them, and a sentence's commas for separators.
"""

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.tables import HEAD_ROWS, Pair, Row, find_header, table_pairs, with_text
from mtkit.text.lines import Reading, read_lines
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

FORMULA = re.compile(r"'*[=+\-@]")  # `as_text` puts an apostrophe before such a cell

_SEPARATORS = "\t;|,"  # the rarest in prose comes first
_MOST_LINES = 1000  # of a cell
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_QUOTED_RECORD = re.compile(rf'(?:{_QUOTED}|[^"\t]*)(?:\t(?:{_QUOTED}|[^"\t]*))*')


def read_delimited(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    def lines(quiet: bool) -> Iterator[str]:
        return read_lines(path, replace(reading, quiet=quiet))

    rows = split_rows(lines, find_separator(lines(True), columns, str(path)), str(path))
    return table_pairs(rows, columns, str(path), split=True)


def split_rows(lines: Callable[[bool], Iterable[str]], separator: str, name: str) -> Iterator[Row]:
    """`lines(quiet)` starts a pass over the file, of which a TSV needs two."""
    if separator == "\t" and not _has_quoted_cells(_without_returns(lines(True)), name):
        return enumerate((line.split("\t") for line in _without_returns(lines(False))), 1)
    return _csv_rows(_without_returns(lines(False)), separator, name)


def _without_returns(lines: Iterable[str]) -> Iterator[str]:
    return (line.removesuffix("\r").replace("\r", " ") for line in lines)


def find_separator(lines: Iterable[str], columns: Columns, name: str) -> str:
    """Choose the separator that shows a header, else the first that cuts most rows alike."""
    lines, evenness = list(islice(_without_returns(lines), 10 * HEAD_ROWS)), {}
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
    return next((each for each in evenness if evenness[each] > (0.8, 0.5)[each == "\t"]), "\t")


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


def _has_quoted_cells(lines: Iterator[str], name: str) -> bool:
    """Spreadsheets quote the cells of a TSV, and most programs do not. It counts as quoted only if
    every quote mark in it fits that, and something shows that they are not the text's own."""
    is_shown, is_first, tabs = False, True, 1
    # Excel quotes each cell that has its locale's list separator, and no other.
    separators, has_quotes = {",", ";"}, False
    for number, text in _records(lines):
        if '"' in text:
            cells = [cell[1:-1] for cell in re.findall(_QUOTED, text)]
            bare = re.sub(_QUOTED, "", text)
            # With a line break, more tabs than a row has are the next row's.
            swallows = "\n" in text and (
                bare.count("\t") > tabs or any("\n" in cell and "\t" in cell for cell in cells)
            )
            if swallows or not _QUOTED_RECORD.fullmatch(text):
                if is_shown:
                    log.warning(
                        "%s seems to quote its cells, but line %d has a quote mark that does not "
                        "fit. All quote marks are read as text; mend that line if they are not.",
                        *(name, number),
                    )
                return False
            is_shown |= any(re.search('["\t\n]', cell) for cell in cells)
            is_shown |= is_first and "\t" in bare and not bare.strip()
            separators = {mark for mark in separators if all(mark in cell for cell in cells)}
            text, has_quotes = bare, True
        separators = {mark for mark in separators if mark not in text}
        if "\t" in text:
            is_first, tabs = False, text.count("\t")
    return is_shown or (has_quotes and bool(separators))


def _records(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Join lines while a quote is open, and yield each record with its first line's number."""
    record: list[str] = []
    is_open, number = False, 0
    for number, line in enumerate(lines, 1):
        record.append(line)
        is_open ^= line.count('"') % 2 == 1
        if not is_open or len(record) > _MOST_LINES:
            yield number + 1 - len(record), "\n".join(record)
            record.clear()
    if record:
        yield number + 1 - len(record), "\n".join(record)


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell
