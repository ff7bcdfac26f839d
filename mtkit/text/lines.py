"""The one reader of users' text: compression, encoding and line ends.

Only LF ends a line, or CR in a file with no LF at all. Python's own text files also break at a
lone CR, and `str.splitlines` at U+2028 and others, which would shift every later pair.
"""

import bz2
import codecs
import gzip
import io
import lzma
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import cast

from mtkit.errors import MtkitError

MAX_LINE_CHARACTERS = 1_000_000
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)
BAD_CHARACTER = "\ufffd"

_CHUNK_BYTES = 1 << 19
_BYTE_ORDER_MARKS = {  # UTF-32 first: its little-endian mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def normalize(line: str) -> str:
    """NFC, with each run of white space (stray line breaks too) as one space."""
    return unicodedata.normalize("NFC", " ".join(line.split()))


def read_lines(path: Path, *, mark_bad_bytes: bool = False) -> Iterator[str]:
    with open_input(path) as stream:
        yield from chain.from_iterable(read_blocks(stream, str(path), mark_bad_bytes))


@contextmanager
def open_input(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open a file for its bytes. Its content, not its name, tells whether it is compressed."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise MtkitError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise MtkitError(f"{path} is a folder. Name a file in it.") from None
    with file:
        start = file.peek(10)
        if start.startswith(b"\x1f\x8b"):
            yield gzip.GzipFile(fileobj=file)
        elif re.match(rb"BZh\d1AY&SY", start):
            yield bz2.BZ2File(file)
        elif start.startswith(b"\xfd7zXZ\0"):
            yield cast(io.BufferedIOBase, lzma.LZMAFile(file))  # noqa: SIM115
        else:
            yield file


def read_blocks(
    stream: io.BufferedIOBase, name: str, mark_bad_bytes: bool = False
) -> Iterator[list[str]]:
    """Yield the lines that have arrived: thousands from a file, maybe one from a pipe.

    Bad bytes are an error, or become `BAD_CHARACTER` under `mark_bad_bytes`.
    """
    line_end: str | None = None
    pending, count = "", 0
    try:
        for text in _decode(_chunks(stream, name), mark_bad_bytes):
            pending += text
            if "\n" in text:
                if line_end == "\r":
                    raise MtkitError(
                        f"{name}, line {count + 1}: the line ends change from CR to LF. "
                        "Save the file with one kind."
                    )
                line_end = "\n"
            elif line_end is None and len(pending) > MAX_LINE_CHARACTERS and "\r" in pending:
                line_end = "\r"
            *lines, pending = pending.split(line_end or "\n")
            # A chunk is shorter than the limit, so only a line that spans chunks can pass it.
            if len(lines[0] if lines else pending) > MAX_LINE_CHARACTERS:
                raise MtkitError(
                    f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                    "Put one sentence or paragraph on each line."
                )
            if lines:
                count += len(lines)
                yield lines
    except _NotTextError as error:
        line = count + 1 + pending.count(line_end or ("\n" if "\n" in pending else "\r"))
        raise MtkitError(f"{name}, line {line}: {error}") from None
    if pending:
        yield pending.removesuffix("\r").split("\r") if line_end is None else [pending]


class _NotTextError(Exception):
    """Raised once all text before the fault has been yielded."""


def _chunks(stream: io.BufferedIOBase, name: str) -> Iterator[bytes]:
    try:
        while chunk := stream.read1(_CHUNK_BYTES):
            yield chunk
    except (*DECOMPRESSION_ERRORS, OSError) as error:
        raise MtkitError(f"{name} cannot be read to its end ({error}). Copy it again.") from None


def _decode(chunks: Iterator[bytes], mark_bad_bytes: bool) -> Iterator[str]:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= 4 or b"\n" in start:  # a pipe's first line may be all there is for now
            break
    encoding = _guess_encoding(start)
    decoder = codecs.getincrementaldecoder(encoding)("replace" if mark_bad_bytes else "strict")
    for chunk in chain([start], chunks, [b""]):
        fault = None
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            text = error.object[: error.start].decode(encoding)
            fault = (
                f"byte 0x{error.object[error.start]:02X} is not valid {encoding.upper()}. Save "
                "the text as UTF-8; from Windows-1252, `iconv -f CP1252 -t UTF-8` does it."
            )
        if mark_bad_bytes:
            text = text.replace("\0", BAD_CHARACTER)
        elif "\0" in text:
            text = text[: text.index("\0")]
            fault = "a zero byte, so this is not plain text. Save it as UTF-8 text."
        yield text.replace("\ufeff", "")  # joined files have byte-order marks in the middle too
        if fault:
            raise _NotTextError(fault)


def _guess_encoding(start: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # UTF-16 without a mark: spaces and Latin letters put zeros at every other byte.
    even, odd = start[0:1024:2].count(0), start[1:1024:2].count(0)
    if max(even, odd) > max(10 * min(even, odd), len(start[:1024]) // 4):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
