"""Pairs from rows of cells: find the header below any title, then take two columns."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from mtkit.text.columns import Columns

log = logging.getLogger(__name__)

HEAD_ROWS = 30  # where a header may be
Row = tuple[int, list[str]]  # its line, and its cells


class Pair(NamedTuple):
    line: int
    source: str
    target: str
    fault: str = ""  # why the cells cannot be trusted


def find_header(head: Sequence[Row], columns: Columns, name: str) -> tuple[int, int, int] | None:
    """Which of the rows it is, and the places of source and target."""
    for index, (line, cells) in enumerate(head):
        if columns.numbers:
            named = (cells[place] if place < len(cells) else "" for place in columns.numbers)
            if all(columns.fit(cell, 0) or columns.fit(cell, 1) for cell in named):
                return index, *columns.numbers
        elif places := columns.find(cells, f"{name}, line {line}"):
            return index, *places
    return None


def with_text(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if any(cell.strip() for cell in row[1]))


def table_pairs(rows: Iterator[Row], columns: Columns, name: str, split: bool) -> Iterator[Pair]:
    """`split`: the cells were cut at a separator, so one too many means that they have shifted."""
    rows = with_text(rows)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    header: list[str] = []
    if found := find_header(head, columns, name):
        index, source, target = found
        header, head = head[index][1], head[index + 1 :]
        width = len(header)
    else:
        widths = sorted(_width(cells) for _, cells in head)
        width = widths[len(widths) // 2]
        source, target = _without_header(head, width, columns, name)
        width = max(width, *(len(cells) for _, cells in head if _width(cells) == width))
    for line, cells in chain(head, rows):
        if cells != header:  # joined files repeat it
            fault = ""
            if split and (count := _width(cells)) > width:
                fault = f"{count} cells, where the table has {width}"
            padded = cells + [""] * (max(source, target) + 1 - len(cells))
            yield Pair(line, padded[source], padded[target], fault)


def _width(cells: list[str]) -> int:
    return next(count for count in range(len(cells), 0, -1) if cells[count - 1].strip())


def _without_header(head: list[Row], width: int, columns: Columns, name: str) -> tuple[int, int]:
    line, first = next(row for row in head if _width(row[1]) >= width)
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
