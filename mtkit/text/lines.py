"""The one reader of users' text: compression, encoding and line ends.

Only LF ends a line, or CR in a file with no LF at all. Python's own text files also break at a
lone CR, and `str.splitlines` at U+2028 and others, which would shift every later pair.
"""

import codecs
import logging
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from mtkit.text.languages import fits_windows_1252
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
BAD_CHARACTER = "\ufffd"

_CHUNK_BYTES = 1 << 19
_HEAD_BYTES = 20_000  # within which a file may declare its encoding
_MOST_ZEROS = 8  # in a line of text; a binary file has more
_NOT_TEXT = "zero bytes, so this is not plain text. Save it as UTF-8 text."
_RIVALS = ("mac-roman", "cp850", "cp1251")  # what Windows-1252 must be likelier than
_DECLARATION = re.compile(  # of XML, HTML and PO
    rb"""(?i)(?:<\?xml|<meta|"Content-Type:)[^<>]{0,80}?(?:encoding|charset)\s*=\s*["']?([\w.-]+)"""
)
_LINE_BEYOND_ASCII = re.compile(rb"(?<![^\r\n])[^\r\n\x80-\xff]*([\x80-\xff][^\r\n]*)")


@dataclass(frozen=True)
class Reading:
    """How to take bytes that are not UTF-8."""

    languages: tuple[str, ...] = ()  # of the text, if known: Windows-1252 suits only some
    mark_bad_bytes: bool = False  # as BAD_CHARACTER, with no error
    quiet: bool = False  # on a second pass


_UNICODE_ONLY = Reading()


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
    """Yield the text that has arrived. All text before a bad byte comes before its error."""
    errors = "replace" if reading.mark_bad_bytes else "strict"
    encoding, head, is_ascii, line = "utf-8", b"", True, 1
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    for chunk in chain(_chunks(stream, name), [b""]):
        # ASCII fits most encodings, so the choice waits for the first byte beyond it.
        data, head, is_last = decoder.getstate()[0] + chunk, head or chunk[:_HEAD_BYTES], not chunk
        if is_ascii and (_is_wide(head) or not _is_utf8(data, is_last)):
            encoding, is_ascii = _encoding_of(data, head, name, reading), False
            decoder, chunk = codecs.getincrementaldecoder(encoding)(errors), data
        fault = None
        try:
            end = _start_of_utf8(chunk) if encoding == "cp1252" else None
            text = decoder.decode(chunk[:end], is_last)
            if end is not None:
                raise UnicodeDecodeError(encoding, chunk, end, end + 1, "")
        except UnicodeDecodeError as error:
            text = error.object[: error.start].decode(encoding, "ignore")
            fault = (
                f"byte 0x{error.object[error.start]:02X} does not fit {encoding.upper()}, so the "
                "file has another encoding, or several. Save it as UTF-8, or convert it: "
                "iconv -f ENCODING -t UTF-8, with an ENCODING such as MACINTOSH or WINDOWS-1250"
            )
            fault = _NOT_TEXT if encoding == "utf-8" and b"\0" in chunk else fault
        is_ascii &= text.isascii()
        line += text.count("\n") or text.count("\r")
        if reading.mark_bad_bytes:
            text = text.replace("\0", BAD_CHARACTER)
        yield text.replace("\ufeff", "")  # joined files have byte-order marks in the middle too
        if fault:
            raise MtkitError(f"{name}, line {line}: {fault}")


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


def _is_wide(head: bytes) -> bool:
    """UTF-16 and UTF-32 may pass for UTF-8, but their spaces and Latin letters hold zeros."""
    return head.startswith((b"\xff\xfe", b"\xfe\xff")) or 4 * head.count(0) > len(head) > 2


def _is_utf8(data: bytes, final: bool = True) -> bool:
    with suppress(UnicodeDecodeError):
        return bool(codecs.utf_8_decode(data, "strict", final))
    return False


def _start_of_utf8(chunk: bytes) -> int | None:
    """Where two files were joined, Windows-1252 would garble the UTF-8 one without an error."""
    lines = _LINE_BEYOND_ASCII.finditer(chunk)
    return next((line.start(1) for line in lines if _is_utf8(line[1])), None)


def _encoding_of(data: bytes, head: bytes, name: str, reading: Reading) -> str:
    """The encoding that a file declares, or else chardet's choice.

    Its guesses beyond UTF-16 and Windows-1252 garble some text unseen. In their place the result
    is UTF-8, which then fails at the first byte that does not fit.
    """
    import chardet  # charset-normalizer takes more Mac Roman for Windows-1252, and the reverse

    is_western = reading.languages and all(map(fits_windows_1252, reading.languages))
    if _is_wide(head):
        candidates = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    elif declared := _declared_encoding(head):
        return declared
    elif is_western and not reading.mark_bad_bytes and _start_of_utf8(data) is None:
        candidates = ["cp1252", *_RIVALS]
        # Long stretches of ASCII would drown the few bytes that tell them apart.
        data = b" ".join(re.findall(rb".{0,30}[\x80-\xff]+.{0,30}", head + b"\n" + data))
    else:
        return "utf-8"
    guess = chardet.detect(
        data, include_encodings=candidates, compat_names=False, no_match_encoding=None
    )["encoding"]
    if guess == "cp1252" and not reading.quiet:
        word = re.findall(r"\S{0,20}[^\0-\x7f]\S{0,20}", data.decode(guess, "replace"))[0]
        log.warning("%s is not UTF-8. Reading it as Windows-1252, which gives %r.", name, word)
    return guess if guess and guess not in _RIVALS else "utf-8"


def _declared_encoding(head: bytes) -> str | None:
    """Editors leave a declaration of Unicode as it is when they save in another encoding."""
    with suppress(LookupError, UnicodeError):  # a PO template has the word CHARSET
        if (match := _DECLARATION.search(head)) and "a".encode(match[1].decode()) == b"a":
            name = codecs.lookup(match[1].decode()).name
            # Browsers, too, read Latin-1 as Windows-1252.
            return {"iso8859-1": "cp1252", "ascii": None, "utf-8": None}.get(name, name)
    return None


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
        # A chunk is shorter than the limit, so only a line that spans chunks can pass it.
        if len(lines[0] if lines else pending) > MAX_LINE_CHARACTERS:
            raise MtkitError(
                f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                "Put one sentence or paragraph on each line."
            )
        if lines:
            yield _without_zeros(lines, count + 1, name, reading)
            count += len(lines)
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
