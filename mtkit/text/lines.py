"""The one reader of users' text: compression, encoding and line ends.

Only LF ends a line, or CR in a file with no LF at all. Python's own text files also break at a
lone CR, and `str.splitlines` at U+2028 and others, which would shift every later pair.
"""

import codecs
import logging
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from mtkit.text.languages import fits_windows_1252
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
BAD_CHARACTER = "\ufffd"

_CHUNK_BYTES = 1 << 19
_MOST_ZEROS = 8  # in a line of text; a binary file has more
_NOT_TEXT = "zero bytes, so this is not plain text. Save it as UTF-8 text."
_LINE_BEYOND_ASCII = re.compile(rb"(?<![^\r\n])[^\r\n\x80-\xff]*[\x80-\xff][^\r\n]*")


@dataclass(frozen=True)
class Reading:
    """How to take bytes that are not UTF-8."""

    languages: tuple[str, ...] = ()  # of the text, if known: Windows-1252 suits only some
    mark_bad_bytes: bool = False  # as BAD_CHARACTER, with no error
    quiet: bool = False  # on a second pass
    declared: str | None = None  # the encoding that the file itself names


_UNICODE_ONLY = Reading()


class NotTextError(Exception):
    """Raised once all text before the fault has been yielded."""


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for its bytes, decompressed."""
    from xopen import xopen

    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise MtkitError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise MtkitError(f"{path} is a folder. Name a file in it.") from None
    # Without a name, xopen goes by the content.
    with file, open(file.fileno(), "rb", closefd=False) as nameless:
        stream: Any = xopen(nameless, "rb", threads=0)
        yield stream


def read_text(stream: IO[bytes], name: str, reading: Reading) -> Iterator[str]:
    """Yield the text that has arrived."""
    errors = "replace" if reading.mark_bad_bytes else "strict"
    encoding, decoder = "utf_8", codecs.getincrementaldecoder("utf_8")(errors)
    is_open, is_first = True, True  # the encoding is open while all text is ASCII
    for chunk in chain(_chunks(stream, name), [b""]):
        # UTF-16 and UTF-32 may pass for UTF-8, but their spaces and Latin letters hold zeros.
        is_wide = is_first and 4 * chunk[:1024].count(0) > len(chunk[:1024]) > 2
        if is_open and (is_wide or not _is_utf8(chunk)):
            encoding = _encoding_of(chunk, is_wide, name, reading)
            decoder = codecs.getincrementaldecoder(encoding)(errors)
        fault = None
        try:
            for line in _LINE_BEYOND_ASCII.finditer(chunk) if encoding == "cp1252" else ():
                if _is_utf8(line[0] + b"\n"):  # two files were joined, and it would be garbled
                    start = line.start() + len(re.split(rb"[\x80-\xff]", line[0])[0])
                    decoder.decode(chunk[:start])  # an earlier fault comes first
                    raise UnicodeDecodeError(encoding, chunk, start, start + 1, "")
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            text = error.object[: error.start].decode(encoding, "ignore")
            fault = (
                f"byte 0x{error.object[error.start]:02X} does not fit "
                f"{codecs.lookup(encoding).name.upper()}, so the file has another encoding, or "
                "several. Save it as UTF-8, or convert it: iconv -f ENCODING -t UTF-8"
            )
            fault = _NOT_TEXT if encoding == "utf_8" and b"\0" in chunk else fault
        is_open, is_first = is_open and encoding == "utf_8" and chunk.isascii(), False
        if reading.mark_bad_bytes:
            text = text.replace("\0", BAD_CHARACTER)
        yield text.replace("\ufeff", "")  # joined files have byte-order marks in the middle too
        if fault:
            raise NotTextError(fault)


def _chunks(stream: Any, name: str) -> Iterator[bytes]:
    chunk = b""
    try:
        while more := stream.read1(_CHUNK_BYTES):
            chunk += more
            if len(chunk) >= 4 or b"\n" in more:  # enough for a byte-order mark, or a pipe's line
                yield chunk
                chunk = b""
    except Exception as error:  # each kind of compression has errors of its own
        raise MtkitError(f"{name} cannot be read to its end ({error}). Copy it again.") from None
    yield from [chunk] if chunk else []


def _is_utf8(chunk: bytes) -> bool:
    """It may end inside a character."""
    try:
        codecs.utf_8_decode(chunk)
    except UnicodeDecodeError:
        return False
    return True


def _encoding_of(chunk: bytes, is_wide: bool, name: str, reading: Reading) -> str:
    """With more candidates than these, the library garbles some text unseen."""
    from charset_normalizer import from_bytes

    is_western = reading.languages and all(map(fits_windows_1252, reading.languages))
    candidates, most_mess = ["utf_8"], 1e9
    if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        candidates = ["utf_16", "utf_32"]
    elif is_wide:
        candidates = ["utf_16_be" if chunk[::2].count(0) > chunk[1::2].count(0) else "utf_16_le"]
    elif reading.declared and not reading.mark_bad_bytes:
        candidates = [reading.declared]
    elif is_western and not reading.mark_bad_bytes:
        candidates, most_mess = ["cp1252"], 1.0  # which refuses another script's code page
    # A chunk may end inside a character. Two bytes that look like ASCII never do.
    ends = (end for end in range(1024, len(chunk), 4) if chunk[end - 2 : end].isascii())
    sample = chunk if "cp1252" in candidates else chunk[: next(ends, None)]
    best = from_bytes(sample, cp_isolation=candidates, threshold=most_mess, chunk_size=4096).best()
    if best and best.encoding == "cp1252" and not (reading.quiet or reading.declared):
        word = re.findall(r"\S{0,20}[^\0-\x7f]\S{0,20}", str(best))[0]
        log.warning("%s is not UTF-8. Reading it as Windows-1252, which gives %r.", name, word)
    return best.encoding if best else "utf_8"


def normalize(line: str) -> str:
    """NFC, with each run of white space (stray line breaks too) as one space."""
    return unicodedata.normalize("NFC", " ".join(line.split()))


def read_lines(path: Path, reading: Reading = _UNICODE_ONLY) -> Iterator[str]:
    with open_input(path) as stream:
        yield from chain.from_iterable(read_blocks(stream, str(path), reading))


def read_blocks(
    stream: IO[bytes], name: str, reading: Reading = _UNICODE_ONLY
) -> Iterator[list[str]]:
    """Yield the lines that have arrived: thousands from a file, maybe one from a pipe."""
    line_end: str | None = None
    pending, count = "", 0
    try:
        for text in read_text(stream, name, reading):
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
            if pending.count("\0") > _MOST_ZEROS:
                _without_zeros([*lines, pending], count + 1, name, replace(reading, quiet=True))
            # A chunk is shorter than the limit, so only a line that spans chunks can pass it.
            if len(lines[0] if lines else pending) > MAX_LINE_CHARACTERS:
                raise MtkitError(
                    f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                    "Put one sentence or paragraph on each line."
                )
            if lines:
                yield _without_zeros(lines, count + 1, name, reading)
                count += len(lines)
    except NotTextError as error:
        line = count + 1 + pending.count(line_end or ("\n" if "\n" in pending else "\r"))
        raise MtkitError(f"{name}, line {line}: {error}") from None
    if pending:
        lines = pending.removesuffix("\r").split("\r") if line_end is None else [pending]
        yield _without_zeros(lines, count + 1, name, reading)


def _without_zeros(lines: list[str], first: int, name: str, reading: Reading) -> list[str]:
    for index in [index for index, line in enumerate(lines) if "\0" in line]:
        if lines[index].count("\0") > _MOST_ZEROS:
            raise MtkitError(f"{name}, line {first + index}: {_NOT_TEXT}")
        if not reading.quiet:
            log.warning("%s, line %d: a zero byte is read as a space.", name, first + index)
        lines[index] = lines[index].replace("\0", " ")
    return lines
