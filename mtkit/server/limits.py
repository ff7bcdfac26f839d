"""What the server takes on, and from whom."""

import hmac
import io
import re
import threading
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate

from mtkit.util.errors import UsageError

BODY_BYTES, FILE_BYTES, UNPACKED_BYTES = 1_000_000, 5_000_000, 20_000_000
ARRIVAL_SECONDS = 30  # for a request's headers, and again for its body
TEXTS, TEXT_CHARACTERS, FILE_CHARACTERS = 1000, 100_000, 500_000
QUEUED_CHARACTERS = 1_000_000
FILES, DOWNLOAD_SECONDS = 16, 600  # that are being translated, and how long each then waits
GLOSSARIES, GLOSSARY_BYTES = 1000, 2_000_000  # of one key, and of one glossary
STORED_BYTES = 200_000_000  # of all downloads, and again of all glossaries
CORRECTION_BYTES = 20_000_000  # of their file
_LEAST_BYTES = 10_000  # what a stored file counts as, so that their number is bounded too
_PROSE = ("markdown", "mdx", "srt", "vtt")  # formats that are nearly all text, and slow to parse
_LETTERS = re.compile(r"base64,[\w+/=]+|<[^<>\n]{0,200}>|([^\W\d_]+)")  # outside images and tags
_SHORT = 2000  # characters; long texts never take the room of such a request


class Refusal(UsageError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def megabytes(size: int) -> str:
    return f"{size // 1_000_000} MB"


def stored(sizes: Iterable[int]) -> int:
    return sum(max(size, _LEAST_BYTES) for size in sizes)


BUSY = "The server is busy. Try again shortly."
TEXT_TOO_LONG = (
    f"A request may have at most {TEXT_CHARACTERS:,} characters of text, in "
    f"{megabytes(BODY_BYTES)}. Send it in parts, or as a file."
)
CORRECTIONS_FULL = (
    f"The file of corrections is full at {megabytes(CORRECTION_BYTES)}. Start the server with that "
    "file as a --memory, and a new one for --corrections."
)
GLOSSARY_TOO_LARGE = f"A glossary may have at most {megabytes(GLOSSARY_BYTES)}. Split it."
FILE_TOO_LARGE = (
    f"A file may have at most {megabytes(FILE_BYTES)}, and {FILE_CHARACTERS:,} characters of text. "
    "Split it, or use `mtkit translate-file`."
)


@dataclass
class Limits:
    requests: int = 128  # that are in progress at once
    keys: Sequence[str] = ()
    queued: int = 0  # characters
    translated: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def check_key(self, given: str | None) -> str:
        """Give the key without the white space that copying it may have added."""
        key = (given or "").strip()
        if self.keys and not any(hmac.compare_digest(key.encode(), x.encode()) for x in self.keys):
            raise Refusal(
                403, "The API key is not valid." if key else "This server needs an API key."
            )
        return key

    def check_characters(self, count: int) -> None:
        if count > FILE_CHARACTERS:
            raise Refusal(413, FILE_TOO_LARGE)

    def check_file(self, content: bytes, format: str) -> None:
        """Refuse what is plainly too much before it is parsed."""
        if format in _PROSE:
            words = _LETTERS.finditer(content.decode(errors="ignore"))
            for count in accumulate(len(word[1] or "") for word in words):
                self.check_characters(count)
        try:
            size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        except Exception:  # it is no zip, or a damaged one, for which its reader has the message
            return
        if size > UNPACKED_BYTES:
            raise Refusal(
                413, f"A file may unpack to at most {megabytes(UNPACKED_BYTES)}. Split it."
            )

    def check_texts(self, texts: Sequence[str]) -> None:
        if len(texts) > TEXTS:
            raise Refusal(413, f"A request may have at most {TEXTS:,} texts. Send it in parts.")
        if sum(map(len, texts)) > TEXT_CHARACTERS:
            raise Refusal(413, TEXT_TOO_LONG)

    @contextmanager
    def admitting(self, size: int) -> Iterator[None]:
        """Hold room for this many characters while they are translated."""
        with self._lock:
            if size > _SHORT and self.queued + size > QUEUED_CHARACTERS:
                raise Refusal(429, BUSY)
            self.queued += size
        done = 0
        try:
            yield
            done = size
        finally:
            with self._lock:
                self.queued, self.translated = self.queued - size, self.translated + done
