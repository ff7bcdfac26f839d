"""Excel workbooks (xlsx). Every visible sheet that has the header is read."""

import datetime
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.tables import (
    HEAD_ROWS,
    Pair,
    Row,
    check_width,
    find_header,
    table_pairs,
    with_text,
)
from mtkit.text.lines import Reading, open_input
from mtkit.util.errors import MtkitError, import_extra

log = logging.getLogger(__name__)

_ESCAPED_CONTROL = re.compile("_x00[01][0-9A-Fa-f]_")  # as Excel writes a CR
T = TypeVar("T")


def read_workbook(path: Path, columns: Columns, _: Reading) -> Iterator[Pair]:
    return read_sheets(
        path, columns, lambda rows, name: table_pairs(rows, columns, name, split=False)
    )


def read_sheets(
    path: Path, columns: Columns, read: Callable[[Iterator[Row], str], Iterator[T]]
) -> Iterator[T]:
    """Yield what `read` makes of each sheet's rows and name."""
    import_extra("defusedxml", "xlsx")  # with it, openpyxl expands no entities
    openpyxl = import_extra("openpyxl", "xlsx")
    try:
        with open_input(path) as stream, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheets = {f"{path}, sheet {sheet.title!r}": sheet for sheet in book.worksheets}
            for name in [name for name in sheets if sheets[name].sheet_state != "visible"]:
                log.info("Passing over %s, which is hidden.", name)
                del sheets[name]
            heads = {n: list(islice(with_text(_rows(s, n)), HEAD_ROWS)) for n, s in sheets.items()}
            filled = [name for name in sheets if heads[name]]
            chosen = [name for name in filled if find_header(heads[name], columns, name)]
            for name in filled:
                if name in (chosen or filled[:1]):
                    yield from read(_rows(sheets[name], name), name)
                else:
                    log.warning("Passing over %s, which has no header for both languages.", name)
    except MtkitError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise MtkitError(
            f"{path} is not a whole Excel workbook ({error}). Save it again as .xlsx, or as CSV. "
            "If it is an archive, unpack it."
        ) from None


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state too few rows
    for number, cells in enumerate(sheet.iter_rows(), 1):
        check_width(row := (number, [_text(cell) for cell in cells]), name)
        yield row


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # such as #N/A
        return ""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return _ESCAPED_CONTROL.sub(" ", str(value))
