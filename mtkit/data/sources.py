"""Turn a description's corpora into files on this machine: download, extract or generate."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mtkit.data.demo import write_demo_corpus
from mtkit.data.description import Corpus, Description
from mtkit.data.download import bytes_to_fetch, fetch, local_path
from mtkit.data.folders import files_at, read_folder
from mtkit.formats.corpus.archives import extract
from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.pairs import Block, File, in_blocks, read_one_file, read_two_files
from mtkit.formats.corpus.tables import Pair
from mtkit.parsing.treebank import read_treebank
from mtkit.parsing.trees import tree_files
from mtkit.text.languages import COMPRESSED_SUFFIXES
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, cache_folder, free_bytes, nearest_existing, size_on_disk

_COMPRESSION_RATIO = 3  # of text under gzip, roughly


@dataclass(frozen=True)
class Sources:
    description: Description
    base: Path  # local paths are relative to this folder
    mirror: str | None
    work: Path

    @property
    def unpacked(self) -> Path:
        return self.work / "unpacked"

    def local_files(self) -> list[Path]:
        if self.description.generator:
            return []
        downloads = {download.name for download in self.description.downloads}
        names = [name for corpus in self.description.corpora for name in corpus.files]
        paths = [self.base / name for name in names if name not in downloads]
        list_files = tree_files if self.description.is_treebank else files_at
        paths = [file for path in paths for file in list_files(path)]
        for path in paths:
            if not path.is_file():
                raise MtkitError(
                    f"{path} is neither a file nor the name of a download. "
                    "Correct the dataset's description."
                )
        return paths

    def check_free_disk(self) -> None:
        """Estimate the peak: the unpacked members, the cleaned text and the token arrays."""
        sizes = {str(path): path.stat().st_size for path in self.local_files()}
        sizes |= {download.name: download.bytes or 0 for download in self.description.downloads}
        work_bytes = -size_on_disk(self.work)
        for name, size in sizes.items():
            is_packed = name.endswith((*COMPRESSED_SUFFIXES, ".tgz", ".tar", ".zip"))
            work_bytes += 2 * size * (_COMPRESSION_RATIO if is_packed else 1)
        cache_bytes = sum(bytes_to_fetch(item, self.mirror) for item in self.description.downloads)

        cache = cache_folder()
        if nearest_existing(cache).stat().st_dev == nearest_existing(self.work).stat().st_dev:
            work_bytes, cache_bytes = work_bytes + cache_bytes, 0
        for folder, needed, setting in (
            (self.work.parent, work_bytes, "--out"),
            (cache, cache_bytes, "MTKIT_CACHE"),
        ):
            if needed > (free := free_bytes(folder)):
                raise MtkitError(
                    f"{folder} needs about {progress.format_bytes(needed)}, but only "
                    f"{progress.format_bytes(free)} is free. Make room, or point {setting} "
                    "at another disk."
                )

    def download(self) -> None:
        needed = {
            name
            for corpus in self.description.corpora
            for name in corpus.files
            if not (corpus.archive and self._members_folder(name).exists())
        }
        # Small files first: a wrong address or proxy then shows within seconds.
        for download in sorted(self.description.downloads, key=lambda item: item.bytes or 0):
            if download.name in needed:
                fetch(download, self.mirror)

    def unpack(self) -> None:
        if self.description.generator and not self.unpacked.exists():
            with atomic_folder(self.unpacked) as folder:
                write_demo_corpus(folder, self.description.seed)
        members: dict[str, list[str]] = defaultdict(list)
        for corpus in self.description.corpora:
            if corpus.archive and not self._members_folder(corpus.archive).exists():
                members[corpus.archive] += corpus.members
        for archive, names in members.items():
            with (
                progress.track(f"Unpacking {archive}"),
                atomic_folder(self._members_folder(archive)) as folder,
            ):
                extract(self._path(archive), {name: folder / _safe(name) for name in names})

    def read(self, corpus: Corpus, mark_bad_bytes: bool = False) -> Iterator[tuple[str, Block]]:
        """Yield a corpus's pairs in blocks, each with the name of its file."""
        languages = self.description.languages
        columns = Columns(languages, corpus.columns)
        first, *others = (self._file(corpus.archive, name) for name in corpus.members)
        if others:
            blocks = read_two_files(first, others[0], languages, mark_bad_bytes)
        elif self.description.is_treebank:
            blocks = in_blocks(Pair(*tree) for tree in read_treebank(first.path))
        elif first.path.is_dir():
            return read_folder(first.path, columns, mark_bad_bytes)
        else:
            blocks = read_one_file(first, columns, mark_bad_bytes)
        return ((first.name, block) for block in blocks)

    def _file(self, archive: str | None, name: str) -> File:
        if archive:
            return File(self._members_folder(archive) / _safe(name), f"{archive}:{name}")
        return File(self._path(name), str(self._path(name)))

    def _path(self, name: str) -> Path:
        for download in self.description.downloads:
            if download.name == name:
                return local_path(download, self.mirror)
        return (self.unpacked if self.description.generator else self.base) / name

    def _members_folder(self, archive: str) -> Path:
        return self.unpacked / _safe(archive)


def _safe(name: str) -> str:
    """Make a file name that stands for any path."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]
