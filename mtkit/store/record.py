"""What `translate-file --update` remembers of an output: checksums, and none of its text."""

import hashlib
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mtkit.store.header import Header, read_header
from mtkit.util.files import checksum, make_folder, write_text

FOLDER = ".mtkit"
_REMEDY = "Restore it, or replace the output with --force, which discards its edits."


class Fingerprint(NamedTuple):
    """The checksums of one passage of an output, or of a gap between two."""

    name: str  # of its key, in a file of keys
    source: str
    text: str  # as mtkit wrote it
    words: str | None  # a byte for each of some words, which an edited passage still has


class Record(Header):
    langs: str
    source: str  # the SHA-256 of each file
    output: str
    has_edits: bool = False  # whether `output` was written with a reviewer's edits in it
    passages: list[Fingerprint] = []  # noqa: RUF012


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def read_record(output: Path) -> Record | None:
    path, pending = _paths(output)
    if pending.is_file():  # its writer was killed, before or after it replaced the output
        if read_header(Record, pending, _REMEDY).output == checksum(output):
            pending.replace(path)
        pending.unlink(missing_ok=True)
    return read_header(Record, path, _REMEDY) if path.is_file() else None


@contextmanager
def recording(output: Path, record: Record, like: Path) -> Iterator[None]:
    """The block writes the output. Wherever it is killed, the output has its own record."""
    path, pending = _paths(output)
    if not path.parent.is_dir():
        make_folder(path.parent)
        path.parent.chmod(path.parent.stat().st_mode & ~stat.S_IRWXO)  # no web server may read it
    write_text(pending, record.model_dump_json() + "\n", like)
    yield
    pending.replace(path)


def _paths(output: Path) -> tuple[Path, Path]:
    """A record has neither the output's suffix, which tools look for, nor too long a name."""
    output = output.resolve()
    stem = output.parent / FOLDER / f"{output.name[:50]}.{digest(output.name)[:8]}"
    return Path(f"{stem}.record"), Path(f"{stem}.pending")
