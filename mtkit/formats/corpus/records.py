"""JSON Lines and Parquet: records with named fields, flat or under one such as `translation`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.tables import Pair
from mtkit.text.lines import BAD_CHARACTER, Reading, open_input, read_lines
from mtkit.util.errors import MtkitError, import_extra

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # an escape in JSON can spell these
_REMEDY = "Put one whole object on each line; `jq -c '.[]'` does that to an array."
_PARQUET_ROWS = 1024


def read_json_lines(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    def records() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, reading), 1):
            try:
                if line.strip():
                    yield number, json.loads(line, strict=False, parse_int=str, parse_float=str)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise MtkitError(f"{path}, line {number}: not JSON ({cause}). {_REMEDY}") from None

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
    @lru_cache(maxsize=1000)
    def places_to_read(keys: tuple[str, ...]) -> tuple[int, ...]:
        places = columns.find(keys, where)
        return columns.places_to_read(keys, *places) if places else ()

    first_keys, has_pairs = None, False
    for line, record in records:
        where = f"{name}, line {line}"
        if not isinstance(record, dict):
            raise MtkitError(f"{where}: not an object. {_REMEDY}")
        fields = dict(_fields(record))
        keys = tuple(fields)
        if columns.numbers and max(columns.numbers) < len(keys):  # of the first record's fields
            columns = replace(columns, chosen=(keys[columns.numbers[0]], keys[columns.numbers[1]]))
        texts = [_text(fields[keys[at]], keys[at], where) for at in places_to_read(keys)]
        first_keys, has_pairs = first_keys or (where, keys), has_pairs or bool(texts)
        yield Pair(line, *columns.oriented(*texts or ("", "")))
    if first_keys and not has_pairs:
        raise columns.not_found(*first_keys)


def _fields(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", text) for inner, text in value.items())
        else:
            yield key, value


def _text(value: Any, key: str, where: str) -> str:
    if isinstance(value, list | dict):
        raise MtkitError(f"{where}: {key} is not a string. Choose other fields with --columns.")
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    is_missing = value is None or value != value  # pandas writes NaN for it
    return "" if is_missing else _NOT_TEXT.sub(BAD_CHARACTER, str(value))
