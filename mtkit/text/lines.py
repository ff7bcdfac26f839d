"""The one reader of users' lines.

Only LF ends a line, or CR in a file with no LF at all. Python's own text files also break at a
lone CR, and `str.splitlines` at U+2028 and others, which would shift every later pair.
"""

import io
import unicodedata
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mtkit.errors import MtkitError
from mtkit.text.streams import NotTextError, Reading, open_input, read_text

MAX_LINE_CHARACTERS = 1_000_000
_UNICODE_ONLY = Reading()


def normalize(line: str) -> str:
    """NFC, with each run of white space (stray line breaks too) as one space."""
    return unicodedata.normalize("NFC", " ".join(line.split()))


def read_lines(path: Path, reading: Reading = _UNICODE_ONLY) -> Iterator[str]:
    with open_input(path) as stream:
        yield from chain.from_iterable(read_blocks(stream, str(path), reading))


def read_blocks(
    stream: io.BufferedIOBase, name: str, reading: Reading = _UNICODE_ONLY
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
            # A chunk is shorter than the limit, so only a line that spans chunks can pass it.
            if len(lines[0] if lines else pending) > MAX_LINE_CHARACTERS:
                raise MtkitError(
                    f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                    "Put one sentence or paragraph on each line."
                )
            if lines:
                count += len(lines)
                yield lines
    except NotTextError as error:
        line = count + 1 + pending.count(line_end or ("\n" if "\n" in pending else "\r"))
        raise MtkitError(f"{name}, line {line}: {error}") from None
    if pending:
        yield pending.removesuffix("\r").split("\r") if line_end is None else [pending]
