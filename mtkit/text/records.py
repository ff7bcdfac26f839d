"""JSON Lines and Parquet: records with named fields, flat or under one such as `translation`."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from mtkit.errors import MtkitError
from mtkit.extras import import_extra
from mtkit.text.columns import Columns
from mtkit.text.lines import read_lines
from mtkit.text.streams import BAD_CHARACTER, Reading, open_input
from mtkit.text.tables import Pair

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # an escape in JSON can spell these
_MOST_LAYOUTS = 1000
_PARQUET_ROWS = 1024


def read_json_lines(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    def records() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, reading), 1):
            try:
                if line.strip():
                    yield number, json.loads(line, strict=False, parse_int=str, parse_float=str)
            except (ValueError, RecursionError) as error:
                raise MtkitError(
                    f"{path}, line {number}: not JSON ({getattr(error, 'msg', error)}). Put one "
                    "whole object on each line; `jq -c '.[]'` does that to an array."
                ) from None

    return _pairs(records(), columns, str(path))


def read_parquet(path: Path, columns: Columns, _: Reading) -> Iterator[Pair]:
    arrow, parquet = (import_extra(module, "parquet") for module in ("pyarrow", "pyarrow.parquet"))
    with open_input(path) as stream:
        try:
            batches = parquet.ParquetFile(stream).iter_batches(_PARQUET_ROWS)
            records = chain.from_iterable(batch.to_pylist() for batch in batches)
            yield from _pairs(enumerate(records, 1), columns, str(path))
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            raise MtkitError(f"{path} is not whole Parquet ({error}). Copy it again.") from None


def _pairs(records: Iterator[tuple[int, Any]], columns: Columns, name: str) -> Iterator[Pair]:
    layouts: dict[tuple[str, ...], tuple[int, int] | None] = {}  # by a record's keys
    first_keys, has_pairs = None, False
    for line, record in records:
        where = f"{name}, line {line}"
        if not isinstance(record, dict):
            raise MtkitError(
                f'{where}: not an object. Write one such as {{"en": "...", "de": "..."}} on each '
                "line; `jq -c '.[]'` does that to an array."
            )
        fields = dict(_fields(record, columns))
        keys, values = tuple(fields), list(fields.values())
        if keys not in layouts:
            if len(layouts) > _MOST_LAYOUTS:
                layouts.clear()
            fits = columns.numbers and max(columns.numbers) < len(keys)
            layouts[keys] = columns.numbers if fits else columns.find(keys, where)
        first_keys = first_keys or (where, keys)
        if places := layouts[keys]:
            has_pairs = True
            yield Pair(line, *(_text(values[i], keys[i], where) for i in places))
        else:
            yield Pair(line, "", "")
    if first_keys and not has_pairs:
        raise columns.not_found(*first_keys)


def _fields(record: dict[str, Any], columns: Columns) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            for inner, text in value.items():
                # --columns may name an inner field with its outer one, or without.
                yield inner if inner in (columns.chosen or ()) else f"{key}.{inner}", text
        else:
            yield key, value


def _text(value: Any, key: str, where: str) -> str:
    if isinstance(value, list | dict):
        raise MtkitError(f"{where}: {key} is not a string. Choose other fields with --columns.")
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    is_missing = value is None or value != value  # pandas writes NaN for it
    return "" if is_missing else _NOT_TEXT.sub(BAD_CHARACTER, str(value))
