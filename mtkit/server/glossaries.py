"""The glossaries that DeepL's clients upload, each in a JSON file.

They are on disk since a client keeps a glossary's id, and expects it to hold after a restart.
"""

import csv
import hashlib
import io
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from mtkit.server import limits
from mtkit.server.limits import Refusal
from mtkit.text.languages import base_language
from mtkit.util.files import write_bytes


class Glossary(BaseModel):
    format_version: Literal[1] = 1
    glossary_id: str = Field(default_factory=lambda: str(uuid.uuid4()))
    name: str
    creation_time: str = Field(
        default_factory=lambda: f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"
    )
    dictionaries: dict[str, dict[str, str]]  # the terms of each direction, such as en-de

    def terms(self, direction: str) -> dict[str, str]:
        if direction not in self.dictionaries:
            raise Refusal(400, f"This glossary has no terms for {direction[:20]}.")
        return self.dictionaries[direction]


def direction_of(source: str, target: str) -> str:
    """A glossary holds for all variants of its languages."""
    return f"{base_language(source)}-{base_language(target)}"


def parse_terms(entries: str, format: str, direction: str) -> dict[str, str]:
    """Read a source and a target term from each row. In CSV, their languages may follow."""
    text, terms = io.StringIO(entries.removeprefix("\ufeff"), newline=""), dict[str, str]()
    is_csv = format == "csv"
    rows = csv.reader(text) if is_csv else csv.reader(text, "excel-tab", quoting=csv.QUOTE_NONE)
    try:
        for row in rows:
            cells = [" ".join(cell.split()) for cell in row]
            names_languages = is_csv and len(cells) == 4 and all(cells[2:])
            if not any(cells) or (names_languages and direction_of(*cells[2:]) != direction):
                continue
            if len(cells) < 2 or not all(cells[:2]) or (any(cells[2:]) and not names_languages):
                raise csv.Error("write one source term and one target term")
            if terms.setdefault(cells[0], cells[1]) != cells[1]:
                raise csv.Error("an earlier line has another target for this term. Keep one")
    except csv.Error as error:
        raise Refusal(400, f"Invalid entries, line {rows.line_num}: {error}.") from None
    if not terms:
        raise Refusal(400, f"The entries hold no term for {direction}.")
    return terms


class Glossaries:
    """Each belongs to the API key that made it. Several servers may share the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.RLock()

    def get(self, key: str, glossary_id: str) -> Glossary:
        try:
            content = self._path(key, str(uuid.UUID(glossary_id))).read_bytes()
        except (ValueError, FileNotFoundError):
            raise Refusal(404, "There is no such glossary. Create it again.") from None
        return Glossary.model_validate_json(content)

    def all(self, key: str) -> Iterator[Glossary]:
        for path in self._paths(key):
            with suppress(FileNotFoundError):  # it has just been deleted
                yield Glossary.model_validate_json(path.read_bytes())

    def save(self, key: str, glossary: Glossary) -> None:
        path, content = self._path(key, glossary.glossary_id), glossary.model_dump_json().encode()
        if len(content) > limits.GLOSSARY_BYTES:
            raise Refusal(413, limits.GLOSSARY_TOO_LARGE)
        with self._lock:
            sizes = [each.stat().st_size for each in self._folder.glob("*.json") if each != path]
            is_new = not path.exists()
            if limits.stored([len(content), *sizes]) > limits.STORED_BYTES or (
                is_new and len(self._paths(key)) >= limits.GLOSSARIES
            ):
                raise Refusal(456, "There is no room for more glossaries. Delete some.")
            try:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                write_bytes(path, content)
            except OSError as error:
                remedy = "Give the server a --glossary-dir that it can write to."
                raise Refusal(507, f"Cannot store a glossary: {error.strerror}. {remedy}") from None

    @contextmanager
    def changing(self, key: str, glossary_id: str) -> Iterator[Glossary]:
        with self._lock:
            yield (glossary := self.get(key, glossary_id))
            self.save(key, glossary)

    def delete(self, key: str, glossary_id: str) -> None:
        with self._lock:
            self._path(key, self.get(key, glossary_id).glossary_id).unlink(missing_ok=True)

    def _paths(self, key: str) -> list[Path]:
        return sorted(self._folder.glob(self._path(key, "*").name))

    def _path(self, key: str, glossary_id: str) -> Path:
        owner = hashlib.sha256(key.encode()).hexdigest()
        return self._folder / f"{owner}.{glossary_id}.json"
