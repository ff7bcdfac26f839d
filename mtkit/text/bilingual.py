"""One file that holds both languages. Its content tells its format."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mtkit.errors import MtkitError
from mtkit.text.columns import Columns
from mtkit.text.delimited import read_delimited
from mtkit.text.memories import read_tmx, read_xliff
from mtkit.text.records import read_json_lines, read_parquet
from mtkit.text.streams import DECOMPRESSION_ERRORS, NotTextError, Reading, open_input, read_text
from mtkit.text.tables import Pair
from mtkit.text.workbooks import read_workbook

Reader = Callable[[Path, Columns, Reading], Iterator[Pair]]

SUFFIXES = (".tsv", ".csv", ".xlsx", ".jsonl", ".parquet", ".tmx", ".xlf", "xliff")
_SNIFFED = 4096


def read_bilingual(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    return _reader(path, replace(reading, quiet=True))(path, columns, reading)


def _reader(path: Path, reading: Reading) -> Reader:
    magic, start = b"", ""
    with open_input(path) as stream, suppress(*DECOMPRESSION_ERRORS, OSError):
        magic = stream.read(4)  # a fault is for the reader to report
    if magic == b"PK\3\4":
        return read_workbook
    if magic == b"PAR1":
        return read_parquet
    if magic == b"\xd0\xcf\x11\xe0":
        raise MtkitError(f"{path} is an old or protected Office file. Save it as .xlsx, or as CSV.")
    with open_input(path) as stream, suppress(NotTextError):
        for text in read_text(stream, str(path), reading):
            if len(start := (start + text).lstrip()) > _SNIFFED:
                break
    if re.match(r"<(\?xml|!--|!DOCTYPE|(\w+:)?(tmx|xliff)\b)", start):
        root = re.search(r"<(?:\w+:)?(tmx|xliff)\b", start)
        if not root:
            raise MtkitError(f"{path} is XML, but neither TMX nor XLIFF. Export it as one of them.")
        return read_tmx if root[1] == "tmx" else read_xliff
    return read_json_lines if re.match(r'(\[\s*)?\{\s*"', start) else read_delimited
