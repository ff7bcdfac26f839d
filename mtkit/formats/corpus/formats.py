"""Tell a file's format by its content."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mtkit.text.lines import Reading, open_input, read_text
from mtkit.util.errors import MtkitError

_SNIFFED = 1 << 16
_MAGIC = {
    b"PK\3\4": "xlsx",
    b"PAR1": "parquet",
    b"\xde\x12\x04\x95": "mo",
    b"\x95\x04\x12\xde": "mo",
}
_ROOTS = {
    "tmx": "tmx",
    "xliff": "xliff",
    "dataset": "wmt",
    "martif": "tbx",
    "tbx": "tbx",
    "TBX": "tbx",
}
_ROOT = rf"<(?:\w+:)?({'|'.join(_ROOTS)})\b"


def detect_format(path: Path, reading: Reading) -> str:
    """A fault in the file is left for the format's reader to report."""
    magic, start = b"", ""
    with open_input(path) as stream, suppress(Exception):
        magic = stream.read(4)
    if magic in _MAGIC:
        return _MAGIC[magic]
    if magic == b"\xd0\xcf\x11\xe0":
        raise MtkitError(f"{path} is an old or protected Office file. Save it as .xlsx, or as CSV.")
    with open_input(path) as stream, suppress(MtkitError):
        for text in read_text(stream, str(path), replace(reading, quiet=True)):
            if len(start := (start + text).lstrip()) > _SNIFFED:
                break
    if re.match(rf"<(\?xml|!--|!DOCTYPE)|{_ROOT}", start):
        root = re.search(_ROOT, start)
        return _ROOTS[root[1]] if root else "xml"
    lines = map(str.strip, re.split("[\r\n]", start[:_SNIFFED]))
    if re.match(r'msg(id|ctxt) +"', next((x for x in lines if x and not x.startswith("#")), "")):
        return "po"
    return "json" if re.match(r'(\[\s*)?\{\s*"', start) else "delimited"
