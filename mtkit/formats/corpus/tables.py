"""Pairs from rows of cells: find the header below any title, then take two columns."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from mtkit.formats.corpus.columns import Columns, Fit
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

HEAD_ROWS = 30  # where a header may be
MAX_COLUMNS = 2000
Row = tuple[int, list[str]]  # its line, and its cells


class Pair(NamedTuple):
    line: int
    source: str
    target: str
    fault: str = ""  # why the cells cannot be trusted
    verdict: str | None = None  # in a table with such a column, as an audit file has


def find_header(head: Sequence[Row], columns: Columns, name: str) -> tuple[int, int, int] | None:
    """Return the header's index among the rows, and the places of source and target.

    A title may name the languages too, and so may a row of data. So a lower row takes over only if
    no data has come yet, and if it is wider or fits as well.
    """
    best, best_fit, best_width = None, Fit.NONE, 0
    widths = [width_of(cells) for _, cells in head]
    for index, (line, cells) in enumerate(head):
        if widths[index] > MAX_COLUMNS:
            continue
        if best and any(
            widths[between] >= widths[index] and all(_cells_at(head[between][1], best[1:]))
            for between in range(best[0] + 1, index)
        ):
            continue
        is_wider = widths[index] > best_width
        try:
            places = _named_places(cells, columns, f"{name}, line {line}")
        except MtkitError:
            if is_wider:
                raise
            continue
        if not places or _is_data(cells, places, head):
            continue
        fit = min(Fit.VARIANT, *(columns.fit(cells[at], side) for side, at in enumerate(places)))
        if is_wider or fit >= best_fit:
            is_form = any(cell.rstrip().endswith(":") for cell in cells)  # Source:, English
            best, best_width = (index, *places), widths[index]
            best_fit = Fit.NONE if is_form else fit
            if columns.stated_languages(cells):  # the rows below name languages, as data
                break
    return best


def log_header(header: Row, places: Sequence[int], name: str) -> list[str]:
    """Say which columns were chosen, and return the header's cells."""
    line, cells = header
    log.info(
        "%s: taking the columns %r and %r, named in line %d.", name, *_cells_at(cells, places), line
    )
    return cells


def _named_places(cells: list[str], columns: Columns, where: str) -> tuple[int, int] | None:
    if places := columns.numbers:
        return places if columns.find(_cells_at(cells, places), where) else None
    return columns.find(cells, where)


def _is_data(cells: list[str], places: Sequence[int], head: Sequence[Row]) -> bool:
    """What different rows hold in the same columns is data, such as each row's languages."""
    names = _cells_at(cells, places)
    return any(other != cells and _cells_at(other, places) == names for _, other in head)


def _cells_at(cells: list[str], places: Sequence[int]) -> list[str]:
    return [cells[place].strip() if place < len(cells) else "" for place in places]


def with_text(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if any(cell.strip() for cell in row[1]))


def table_pairs(rows: Iterator[Row], columns: Columns, name: str, split: bool) -> Iterator[Pair]:
    """If the rows were `split` at a separator, a cell too many means that they have shifted."""
    rows = with_text(rows)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    header: list[str] = []
    if heading := find_header(head, columns, name):
        index, source, target = heading
        header = log_header(head[index], (source, target), name)
        head, width = head[index + 1 :], width_of(header)
    else:
        widths = sorted(width_of(cells) for _, cells in head)
        width = widths[len(widths) // 2]
        source, target = _without_header(head, width, columns, name)
        width = max(width, *(len(cells) for _, cells in head if width_of(cells) == width))
    # If rows are as long as the header and may end in an empty cell, an empty extra one counts.
    is_exact = 2 * sum(len(cells) == width for _, cells in head) > len(head)
    count = len if is_exact and max(source, target) + 1 < width else width_of
    places = columns.places_to_read(header, source, target)
    names = [cell.strip().lower() for cell in header]
    for line, cells in chain(head, rows):
        if cells != header:  # joined files repeat it
            is_shifted = split and count(cells) > width
            fault = f"{count(cells)} cells, where the table has {width}" if is_shifted else ""
            cells = cells + [""] * (max(width, source + 1, target + 1) - len(cells))
            texts = columns.oriented(*(cells[place] for place in places))
            verdict = cells[names.index("verdict")] if "verdict" in names else None
            yield Pair(line, *texts, fault, verdict)


def check_width(row: Row, name: str) -> None:
    if any(cell.strip() for cell in row[1][MAX_COLUMNS:]):
        raise MtkitError(
            f"{name}, line {row[0]}: more than {MAX_COLUMNS:,} columns. Put one pair on each row, "
            "and remove the columns that you do not need."
        )


def width_of(cells: list[str]) -> int:
    return next(count for count in range(len(cells), 0, -1) if cells[count - 1].strip())


def _without_header(head: list[Row], width: int, columns: Columns, name: str) -> tuple[int, int]:
    line, first = next(row for row in head if width_of(row[1]) >= width)
    check_width((line, first), name)
    if columns.numbers and max(columns.numbers) < max(len(cells) for _, cells in head):
        return columns.numbers
    is_header = any(columns.fit(cell, side) for cell in first for side in range(2)) or all(
        re.fullmatch(r"[a-z]{2}([_-]\w+)?", cell) for cell in first
    )
    if columns.chosen or is_header or width != 2:
        raise columns.not_found(f"{name}, line {line}", first)
    log.warning(
        "%s has no header that names its languages. Taking column 1 as %s and column 2 as %s; "
        "--columns chooses otherwise.",
        name,
        *columns.languages,
    )
    return 0, 1
