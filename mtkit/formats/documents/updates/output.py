"""One file that `translate-file` writes: anew, or over an earlier output whose edits it keeps."""

import hashlib
import logging
import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mtkit.formats.documents.base import Document
from mtkit.formats.documents.formats import check_readable, format_of, open_document, read_document
from mtkit.formats.documents.markdown.site import generator_of
from mtkit.formats.documents.updates.merge import Update
from mtkit.store.record import Record, read_record, recording
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import (
    Sources,
    atomic_file,
    cache_folder,
    check_file_replaceable,
    checksum,
    is_stream,
    write_bytes,
)

log = logging.getLogger(__name__)

_FORCE = "--force replaces it, and discards its edits."
_LOST = "%s: %s are not kept, since their source is changed or missing. The earlier file is now %s."
_LAID_OUT = "%s has your edits to its text, and the source's layout. The earlier file is now %s."
_MOST_LINES = 10  # that a warning names


def check_output(target: Path, force: bool, update: bool, inputs: Sources) -> None:
    if force and update:
        raise UsageError("--update keeps edits, and --force discards them. Give one of the two.")
    check_file_replaceable(target, "--output", True, inputs)
    if target.is_file() and not (force or update):
        raise MtkitError(
            f"{target} exists. --update translates only what is new or changed, keeps your edits, "
            f"and goes on where a run stopped. {_FORCE}"
        )


class Output:
    """A file that is copied as it is."""

    def __init__(
        self, source: Path, target: Path, languages: tuple[str, str], update: bool
    ) -> None:
        self.source, self.target, self.languages = source, target, languages
        self._earlier = checksum(target) if update and target.is_file() else None
        self._record = read_record(target) if self._earlier else None
        self._checksum, self._langs = checksum(source), "-".join(languages)
        if self._record and self._record.passages and self._record.langs != self._langs:
            raise MtkitError(
                f"{target} was translated {self._record.langs}, not {self._langs}. "
                "Choose another --output."
            )

    def write(self) -> bool:
        """Return whether the output had to change."""
        if self._record and self._record.source == self._checksum:
            return False
        if self._earlier and self._earlier != self._checksum:
            if not self._record:
                raise self._no_record()
            if self._is_edited:
                log.warning(_LOST, self.target, "its edits", self._back_up())
        is_new = not self.target.exists()
        record = Record(langs=self._langs, source=self._checksum, output=self._checksum)
        with (
            recording(self.target, record, self.source),
            atomic_file(self.target, self.source) as new,
        ):
            shutil.copyfile(self.source, new)
        if is_new:  # a script stays executable, for those who may read the copy
            mode = self.target.stat().st_mode
            self.target.chmod(mode | (self.source.stat().st_mode & (mode >> 2) & 0o111))
        return True

    @property
    def _is_edited(self) -> bool:
        is_as_written = self._record and self._record.output == self._earlier
        return bool(
            self._earlier and (not is_as_written or (self._record and self._record.has_edits))
        )

    def _back_up(self) -> Path:
        """Keep an edited output in the cache, since its own folder may be published."""
        folder = cache_folder() / "replaced"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        backup = folder / checksum(self.target)[:16] / self.target.name
        with atomic_file(backup, self.target) as new:
            shutil.copyfile(self.target, new)
        return backup

    def _no_record(self) -> MtkitError:
        return MtkitError(
            f"{self.target} has no record of its source in the .mtkit folder beside it. To keep "
            "its edits, move it away, translate the source that it was made from, move it back "
            f"over the result, and run --update. {_FORCE}"
        )


class TranslatedOutput(Output):
    """Its caller translates the `wanted` units of its `document`, and then has it written."""

    def __init__(
        self, source: Path, target: Path, languages: tuple[str, str], update: bool, **context: Any
    ) -> None:
        check_readable(source)
        super().__init__(source, target, languages, update)
        self._format = format_of(source.name)
        earlier = self._open(target.read_bytes(), context) if self._earlier else None
        self.document = read_document(source, languages, earlier=earlier, **context)
        if earlier and not (self._record or self.document.is_bilingual):
            raise self._no_record()
        self._update = Update(self.document, self._record.passages if self._record else [])
        self.wanted, self.skipped_fuzzy = self._update.wanted, self._update.skipped_fuzzy()

    def write(self) -> bool:
        content, passages = self._update.write()
        old, written = self._record, hashlib.sha256(content).hexdigest()
        is_same = old and (old.source, old.passages) == (self._checksum, passages)
        if is_same and not self.wanted:  # another program may have saved it in its own way
            return False
        if self._earlier and written != self._earlier and self._is_edited:
            self._open(content, {})  # a merge that the format's parser refuses is not written
            if lines := self._update.lost_edits():
                log.warning(_LOST, self.target, f"the edits in {_named(lines)}", self._back_up())
            elif self.document.UPDATES_BY != "flow":
                log.info(_LAID_OUT, self.target, self._back_up())
        record = Record(
            langs=self._langs,
            source=self._checksum,
            output=written,
            has_edits=self._is_edited,
            passages=passages,
        )
        with (
            nullcontext() if is_stream(self.target) else recording(self.target, record, self.source)
        ):
            write_bytes(self.target, content, like=self.source)
        return written != self._earlier

    def _open(self, content: bytes, context: dict[str, Any]) -> Document:
        """An output's text is in the target language, unless it holds both."""
        languages = self.languages if self._format in ("po", "xliff") else self.languages[::-1]
        site = {"generator": generator_of(self.source)}
        return open_document(content, str(self.target), languages, self._format, **site, **context)


def _named(lines: list[int]) -> str:
    shown = ", ".join(map(str, lines[:_MOST_LINES])) + " and more" * (len(lines) > _MOST_LINES)
    return f"line{'s' * (len(lines) > 1)} {shown}"
