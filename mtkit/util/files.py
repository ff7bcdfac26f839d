"""Files and folders that appear whole or not at all, and the checks around them."""

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from mtkit.util.errors import DamagedError, MtkitError

_SLOW_TO_HASH = 1 << 29  # bytes
_TEMPORARY = ".mtkit-tmp"
_LONGEST_STEM = 200  # bytes of a hidden name, since file systems allow only 255

# The files that an output is made from. Whoever may not read one of them may not read it.
Sources = Path | Iterable[Path]
# One path or several, as a caller of the API gives them.
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths or ()))


class Layout(NamedTuple):
    """The files that we write into one kind of folder."""

    always: tuple[str, ...]
    maybe: tuple[str, ...]  # patterns

    def is_in(self, folder: Path) -> bool:
        return all((folder / name).is_file() for name in self.always)


@contextmanager
def atomic_file(path: Path, like: Sources = ()) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds.

    A replaced file keeps its mode. A link, a pipe or a device is written through.
    """
    if is_stream(path):
        with tempfile.NamedTemporaryFile() as whole:
            yield Path(whole.name)
            with blaming(path), path.open("wb") as stream:
                shutil.copyfileobj(whole, stream)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(target)
    try:
        with blaming(path):
            temporary.touch()
            mode = _permissions(temporary, target, like)
            temporary.chmod(stat.S_IRUSR | stat.S_IWUSR)
            yield temporary
            sync(temporary)
            temporary.chmod(mode)
            temporary.replace(target)
            sync(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, like: Sources = ()) -> Iterator[Path]:
    """Yield an empty folder, which takes the place and the mode of `path` if the block succeeds."""
    path = path.resolve()  # a link to another disk stays a link
    temporary = _temporary_beside(path)
    try:
        with blaming(path):
            temporary.mkdir(parents=True)
            temporary.chmod(_permissions(temporary, path, like) | stat.S_IRWXU)
            yield temporary
            for written in (*temporary.iterdir(), temporary):
                sync(written)
                if (replaced := path / written.name).is_file():
                    written.chmod(_permissions(written, replaced, like))
            old = _set_aside(path) if path.exists() else None
            temporary.rename(path)
            sync(path.parent)
            if old:  # last, since it takes time, and fails on NFS if a job has the files open
                shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def make_folder(path: Path, like: Sources = ()) -> None:
    """Make a folder that is no more readable than its sources. One that exists stays as it is."""
    if not path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(_permissions(path, path, like))


def write_text(path: Path, text: str, like: Sources = ()) -> None:
    write_bytes(path, text.encode(), like)


def write_bytes(path: Path, content: bytes, like: Sources = ()) -> None:
    with atomic_file(path, like) as temporary:
        temporary.write_bytes(content)


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which a rename would replace and not write to."""
    return path.exists() and not (path.is_file() or path.is_dir())


def hidden_beside(path: Path, ending: str) -> Path:
    stem = os.fsdecode(os.fsencode(path.name)[:_LONGEST_STEM])
    return path.with_name(f".{stem}.{ending}")


def remove_folder(path: Path) -> None:
    """Rename first, so that a kill never leaves half a folder under its real name."""
    shutil.rmtree(_set_aside(path))


def remove_leftovers(folder: Path, name: str = "*") -> None:
    """Delete what killed writers left in `folder`. The caller holds the lock on those names."""
    for leftover in folder.glob(f".{name}.*{_TEMPORARY}"):
        if leftover.is_dir():
            shutil.rmtree(leftover)
        else:
            leftover.unlink()


def check_file_replaceable(path: Path, option: str, force: bool, inputs: Sources = ()) -> None:
    """Refuse to write over a file without `force`, and over one of the `inputs` even with it."""
    if path.is_dir():
        raise MtkitError(f"{path} is a folder. Give {option} the name of a file.")
    if path.is_file() and any(source.samefile(path) for source in _existing(inputs)):
        raise MtkitError(f"{path} is read by this command, so it stays. Choose another {option}.")
    if path.is_file() and not force:
        raise MtkitError(f"{path} exists. Choose another {option}, or replace it with --force.")


def check_folder_replaceable(folder: Path, layout: Layout, force: bool) -> None:
    """Refuse to write over a folder, unless all that it holds is ours and `force` is set."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not layout.is_in(folder):
        raise MtkitError(f"{folder} exists and holds other files. Choose another --out.")
    for path in sorted(folder.iterdir()):
        if path.is_dir() or not any(map(path.match, (*layout.always, *layout.maybe))):
            raise MtkitError(
                f"{folder} cannot be replaced, since it also holds {path.name}. "
                "Move that elsewhere, or choose another --out."
            )
    if not force:
        raise MtkitError(f"{folder} exists. Choose another --out, or replace it with --force.")


@contextmanager
def exclusive(folder: Path, busy_message: str) -> Iterator[None]:
    """Hold the folder's lock. The system frees it when the process dies, however it dies."""
    import filelock  # slow to import

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise MtkitError(busy_message) from None
    with held:
        yield


def is_locked(folder: Path) -> bool:
    """Whether a process is inside `exclusive`. filelock cannot tell without writing."""
    try:
        with (folder / ".lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def checksum(path: Path, algorithm: str = "sha256") -> str:
    """A file that has not changed is hashed once in a process, and a large one once for all.

    A change shows in its time stamp, unless that is so recent that the clock may not have moved on.
    """
    status = path.stat()
    if time.time() - status.st_ctime < 2:
        return _digest(path, algorithm)
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    return _settled_digest(path, algorithm, stamp, status.st_size > _SLOW_TO_HASH)


@lru_cache(maxsize=64)
def _settled_digest(path: Path, algorithm: str, stamp: object, is_large: bool) -> str:
    compute = partial(_digest, path, algorithm)
    return remembered((algorithm, stamp), compute) if is_large else compute()


def _digest(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def verify(path: Path, sha256: str | None, remedy: str) -> None:
    if not path.is_file():
        raise DamagedError(f"{path} is missing", remedy)
    if checksum(path) != sha256:
        raise DamagedError(
            f"{path} is damaged or does not belong in this folder: its checksum differs", remedy
        )


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def nearest_existing(path: Path) -> Path:
    path = path.resolve()
    return next(folder for folder in (path, *path.parents) if folder.exists())


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(nearest_existing(path)).free


def _existing(sources: Sources) -> list[Path]:
    paths = [sources] if isinstance(sources, Path) else sources
    return [path for path in paths if path.exists() and not is_stream(path)]


def _permissions(new: Path, replaced: Path, like: Sources) -> int:
    """Give `new` the owner of what it replaces, and return the mode that it should have."""
    status = (replaced if replaced.exists() else new).stat()
    for owner in (-1, status.st_uid):  # only root may give a file away
        with suppress(OSError):
            os.chown(new, owner, status.st_gid)
    mode, group = stat.S_IMODE(status.st_mode), new.stat().st_gid
    if group != status.st_gid:
        mode &= ~stat.S_IRWXG
    own_folders = set(new.resolve().parents)
    is_hidden = any(not x.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for x in own_folders)
    for source in map(Path.resolve, _existing(like)):
        mode &= _allowed_by(source, stat.S_IROTH, stat.S_IRGRP, group)
        # A folder may guard the source and not the output.
        for folder in () if is_hidden else set(source.parents) - own_folders:
            mode &= _allowed_by(folder, stat.S_IXOTH, stat.S_IXGRP, group)
    return mode


def _allowed_by(path: Path, for_others: int, for_group: int, group: int) -> int:
    """Return a mask that shuts out whoever lacks that right on `path`."""
    status = path.stat()
    if status.st_mode & for_others:
        return ~0
    return ~stat.S_IRWXO if status.st_mode & for_group and status.st_gid == group else stat.S_IRWXU


def _set_aside(folder: Path) -> Path:
    return folder.rename(_temporary_beside(folder))


def _temporary_beside(path: Path) -> Path:
    return hidden_beside(path, f"{os.urandom(4).hex()}.{os.getpid()}{_TEMPORARY}")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """A failed write names no file, or a temporary one. Name the one that the user knows."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or ".mtkit-" in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("MTKIT_CACHE") or user_cache_path("mtkit"))


def remembered(key: object, compute: Callable[[], object]) -> str:
    """Return a result as text, from the cache if it has one for this key. Errors are not kept."""
    record = cache_folder() / "checks" / hashlib.sha256(repr(key).encode()).hexdigest()
    with suppress(OSError, ValueError):
        return record.read_text()
    result = str(compute())
    with suppress(OSError, MtkitError):  # without a cache, it is computed each time
        record.parent.mkdir(parents=True, exist_ok=True)
        write_text(record, result)
    return result
