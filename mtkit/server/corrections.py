"""The file of corrections: JSON Lines that only grow, and that several servers may share."""

import fcntl
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from mtkit.server import limits
from mtkit.server.limits import Refusal
from mtkit.util.errors import MtkitError
from mtkit.util.files import sync

_OPENING = b'{"source_lang": "'  # of each line that is written here
_CLOSING = re.compile(rb'(?<![\\ ])"}')  # neither an escaped quote nor an opening one


class Correction(NamedTuple):
    source_lang: str
    target_lang: str
    source: str
    target: str


class Corrections:
    def __init__(self, path: Path) -> None:
        """Make the file if it is new, and check it if not."""
        self._path = path
        self._position, self._last_line = 0, b""  # how far it has been read
        if path.exists() and not path.is_file():
            raise MtkitError(f"{path} is not a file. Give --corrections the name of one.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._locked() as file:
            *lines, last = file.read().split(b"\n")
            for number, line in enumerate(lines if _is_cut_off(last) else [*lines, last], 1):
                if line.strip() and not _parsed(line):
                    raise MtkitError(
                        f"{path}, line {number}: a correction is a JSON object with the strings "
                        f"{', '.join(Correction._fields)}. Mend the line, or give this file to "
                        "--memory and a new one to --corrections."
                    )
            _end_last_line(file)
        sync(path.resolve().parent)

    def add(self, corrections: Sequence[Correction]) -> None:
        """They are on the disk when this returns."""
        time = {"time": datetime.now(timezone.utc).isoformat(timespec="seconds")}
        lines = (json.dumps(each._asdict() | time, ensure_ascii=False) for each in corrections)
        content = "".join(f"{line}\n" for line in lines).encode()
        try:
            with self._locked() as file:
                if (size := _end_last_line(file)) + len(content) > limits.CORRECTION_BYTES:
                    raise Refusal(507, limits.CORRECTIONS_FULL)
                try:
                    while content:
                        content = content[file.write(content) :]
                    os.fsync(file.fileno())
                except OSError:
                    file.truncate(size)
                    raise
        except OSError as error:
            raise Refusal(507, f"The server cannot store it: {error.strerror}.") from None

    def news(self) -> Iterator[Correction]:
        """Yield what any server has added since the last call. One thread may call at a time."""
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(self._position - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # someone has edited the file
                self._position, self._last_line = file.seek(0), b""
            for line in file:
                if not line.endswith(b"\n"):  # it is still being written
                    break
                self._position, self._last_line = self._position + len(line), line
                if correction := _parsed(line):
                    yield correction

    @contextmanager
    def _locked(self) -> Iterator[IO[bytes]]:
        """A new file is private, since it holds users' text."""
        with open(self._path, "a+b", 0, opener=partial(os.open, mode=0o600)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            yield file


def _parsed(line: bytes) -> Correction | None:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        record = json.loads(line)
        if all(record[name].strip().encode() for name in Correction._fields):
            return Correction(*(record[name] for name in Correction._fields))
    return None


def _is_cut_off(line: bytes) -> bool:
    """Whether a last line is the start of one of ours. A power cut may leave zeros in its place."""
    return _OPENING.startswith(line.rstrip(b"\0")[: len(_OPENING)]) and not _CLOSING.search(line)


def _end_last_line(file: IO[bytes]) -> int:
    """Drop a line that a kill has cut off, which nobody was told is saved. Give the file's size."""
    size = file.seek(0, os.SEEK_END)
    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
        file.seek(0)
        last = file.read().rpartition(b"\n")[2]
        if _is_cut_off(last) and not _parsed(last):
            file.truncate(size - len(last))
        else:  # an editor has left out its line end
            file.write(b"\n")
    return file.seek(0, os.SEEK_END)
