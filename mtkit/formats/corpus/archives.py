"""Take members out of a tar or zip archive in one pass."""

import difflib
import posixpath
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from mtkit.text.lines import open_input
from mtkit.util.errors import MtkitError

_ZIP_SUFFIXES = (".zip", ".mqxlz", ".xlz", ".sdlppx", ".sdlrpx")  # translation tools' packages too


def is_zip(path: Path) -> bool:
    """Only the name tells an archive, since a workbook is a zip too."""
    return path.suffix.lower() in _ZIP_SUFFIXES


def extract(archive: Path, destinations: Mapping[str, Path]) -> None:
    """Copy each named member to its destination. No path inside the archive is ever written."""
    wanted = {posixpath.normpath(name): path for name, path in destinations.items()}
    others = []
    try:
        for name, content in _members(archive):
            if path := wanted.pop(posixpath.normpath(name), None):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file, 1 << 20)
                if not wanted:
                    return
            else:
                others.append(name)
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise MtkitError(f"{archive} cannot be unpacked ({error}). Unpack it yourself.") from None
    except Exception as error:  # each kind of compression has errors of its own
        if isinstance(error, MtkitError) or getattr(error, "errno", None):
            raise
        raise MtkitError(
            f"{archive} is not a whole tar or zip archive ({error}). Copy it again."
        ) from None
    missing = next(iter(wanted))
    nearest = difflib.get_close_matches(missing, others, n=3, cutoff=0)
    raise MtkitError(
        f"{archive} has no member {missing}. Correct the dataset's description; "
        f"the nearest names are: {', '.join(nearest) or 'none'}."
    )


def zip_members(archive: Path) -> list[str]:
    """List a zip's files, but for the copies of their attributes that macOS adds."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            names = [entry.filename for entry in zipped.infolist() if not entry.is_dir()]
    except zipfile.BadZipFile as error:
        raise MtkitError(
            f"{archive} is not a whole zip archive ({error}). Copy it again."
        ) from None
    return [name for name in names if not name.startswith("__MACOSX/")]


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if is_zip(archive):
        with zipfile.ZipFile(archive) as zipped:
            for name in zipped.namelist():
                with zipped.open(name) as member:
                    yield name, member
        return
    with open_input(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for entry in tar:
            if entry.isfile() and (content := tar.extractfile(entry)):
                yield entry.name, content
