"""Results go to stdout; progress, warnings and errors to stderr. No text is read as markup."""

import errno
import io
import logging
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from rich.cells import cell_len

from mtkit.cli.display import STDERR, show
from mtkit.util import progress
from mtkit.util.errors import MtkitError, StoppedError, UsageError

log = logging.getLogger("mtkit")

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NO_ROOM = "Free some disk space and run the same command: all that was saved is intact."
_REMEDIES = {
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
    errno.EFBIG: "Raise the limit on file size and run the same command.",
    errno.EACCES: "Check its permissions.",
    errno.EROFS: "Choose a place that can be written.",
}


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label, style = {
            logging.ERROR: ("Error: ", "red"),
            logging.WARNING: ("Warning: ", "yellow"),
        }.get(record.levelno, ("", ""))
        STDERR.out(label + printable(record.getMessage()), style=style, highlight=False)


def set_up() -> None:
    """Show the library's progress and log on stderr."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # the locale decides nothing
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO)
    progress.display, progress.set_up = show, set_up


@contextmanager
def reporting() -> Iterator[None]:
    """End each error of the library with one message and a status."""
    set_up()
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except StoppedError as stop:
        log.info("%s", stop)
        sys.exit(128 + stop.signal_number)
    except MtkitError as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:
        exit_quietly()
    except OSError as error:
        _drop_stdout()
        place = f"{error.filename}: " if error.filename else ""
        remedy = _REMEDIES.get(error.errno or 0, "Check the path.")
        log.error("%s", f"{place}{error.strerror}. {remedy}" if error.strerror else error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def printable(text: str) -> str:
    """A control character in a file's name would command the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def exit_quietly() -> NoReturn:
    """The reader has what it wanted, as in `| head`."""
    _drop_stdout()
    sys.exit(0)


def suggest(*command: object) -> None:
    log.info("Next: %s", shlex.join(["mtkit", *map(str, command)]))


def print_table(rows: Sequence[Sequence[str]], align: str) -> None:
    """Plain columns, which no terminal's width cuts. `align` has `<` or `>` for each."""
    rows = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for cell, width, side in zip(row, widths, align, strict=True):
            gap = " " * (width - cell_len(cell))
            cells.append(cell + gap if side == "<" else gap + cell)
        print("  ".join(cells).rstrip())


def _drop_stdout() -> None:
    """Python flushes stdout again as it exits, and would report the same failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
