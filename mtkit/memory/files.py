"""Read a memory from the files that `prepare` takes. The index of a large one is cached."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mtkit import __version__
from mtkit.config.prompt import SEVERAL, Direction
from mtkit.data.own_files import describe_files
from mtkit.data.sources import Sources
from mtkit.formats.corpus.columns import MissingLanguagesError
from mtkit.formats.corpus.pairs import require_languages
from mtkit.memory.index import Index, Memory
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import atomic_file, cache_folder, checksum

log = logging.getLogger(__name__)

MAX_PAIRS, MAX_BYTES = 500_000, 1_000_000_000
_LEAST_CACHED = 10_000  # pairs; fewer are indexed within a second
_REMEDY = "Keep the part that suits your texts, or fine-tune the model on it."


def read_memory(paths: Sequence[Path], direction: Direction, is_meant: bool) -> Memory:
    """Read one direction. Unless the files are meant for it, each must name its languages."""
    memory, unfit = Memory(), list[MtkitError]()
    for path in paths:
        try:
            sources = _sources(path, direction)
            if not is_meant and path.is_file() and sources.description.train[0].file == str(path):
                require_languages(path, sources.description.languages)
            index = _index(path, sources, MAX_PAIRS - len(memory))
        except MtkitError as error:
            if is_meant and not isinstance(error, MissingLanguagesError):
                raise
            unfit.append(error)
        else:
            memory = Memory((*memory.parts, (path.name, index)))
    if is_meant and unfit and not memory.parts:
        raise unfit[0]
    for problem in unfit:
        log.warning("A memory is not used for %s: %s", direction, problem)
    return memory


def files_of(paths: Sequence[Path], direction: Direction) -> list[Path]:
    """List the files that these prefixes, folders and files stand for."""
    return [file for path in paths for file in _sources(path, direction).local_files()]


def _sources(path: Path, direction: Direction) -> Sources:
    if SEVERAL in direction:
        raise UsageError("A memory is for one direction. Name that with --langs.")
    return Sources(describe_files(str(direction), [path]), Path(), None, Path())


def _index(path: Path, sources: Sources, room: int) -> Index:
    files, langs = sources.local_files(), sources.description.langs
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise MtkitError(f"{path} has more than {progress.format_bytes(MAX_BYTES)}. {_REMEDY}")
    # It is named by the path, so that a changed memory replaces its old index.
    name = hashlib.sha256(repr((path.resolve(), langs)).encode()).hexdigest()[:32]
    cached = cache_folder() / "memories" / f"{name}.npz"
    stamp = " ".join([__version__, *map(checksum, files)])
    with suppress(Exception), np.load(cached) as stored:  # a damaged one is made again
        if stored["stamp"] == stamp and len(stored["lengths"]) <= room:
            return Index(*(stored[field] for field in Index._fields))

    pairs = _pairs(path, sources, room)
    with progress.track(f"Indexing {path.name}", "pairs", len(pairs)) as task:
        index = Index.of_pairs(_draining(pairs, task))
    if not index.size:
        log.warning("%s has no confirmed translation.", path)
    if index.size >= _LEAST_CACHED:
        with suppress(OSError), atomic_file(cached, like=files) as new, new.open("wb") as stream:
            np.savez(stream, stamp=stamp, **index._asdict())
    return index


def _pairs(path: Path, sources: Sources, room: int) -> list[tuple[str, str]]:
    """Read all pairs before any is indexed, so that too many are refused soon."""
    pairs: list[tuple[str, str]] = []
    with TemporaryDirectory() as work:
        sources = replace(sources, work=Path(work))
        sources.unpack()
        for name, block in (x for each in sources.description.train for x in sources.read(each)):
            for line, fault in block.faults.items():
                log.warning("%s, line %d is not used: %s", name, line, fault)
            rows = zip(block.lines, block.sources, block.targets, strict=True)
            pairs += [(x, y) for line, x, y in rows if x and y and line not in block.faults]
            if len(pairs) > room:
                message = f"With {path}, the memory has more than {MAX_PAIRS:,} pairs."
                raise MtkitError(f"{message} {_REMEDY}")
    return pairs


def _draining(pairs: list[tuple[str, str]], task: progress.Task) -> Iterator[tuple[str, str]]:
    pairs.reverse()
    while pairs:
        task.done += 1
        yield pairs.pop()
