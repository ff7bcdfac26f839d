"""What the server takes on, and from whom."""

import hmac
import io
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from mtkit.util.errors import UsageError

BODY_BYTES, FILE_BYTES, UNPACKED_BYTES = 1_000_000, 5_000_000, 20_000_000
BODY_SECONDS = 30
TEXTS, TEXT_CHARACTERS, FILE_CHARACTERS = 1000, 100_000, 500_000
QUEUED_CHARACTERS = 1_000_000
_SHORT = 2000  # characters; long texts never take the room of such a request


class Refusal(UsageError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


BUSY = "The server is busy. Try again shortly."


@dataclass
class Limits:
    requests: int = 128  # that are in progress at once
    keys: Sequence[str] = ()
    queued: int = 0  # characters
    translated: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def check_key(self, key: str | None) -> None:
        given = (key or "").encode(errors="replace")
        if self.keys and not any(hmac.compare_digest(given, each.encode()) for each in self.keys):
            raise Refusal(
                403, "The API key is not valid." if key else "This server needs an API key."
            )

    def check_file(self, content: bytes) -> None:
        try:
            size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        except Exception:  # it is no zip, or a damaged one, for which its reader has the message
            return
        if size > UNPACKED_BYTES:
            raise Refusal(413, f"A file may unpack to at most {UNPACKED_BYTES:,} bytes.")

    @contextmanager
    def admitting(self, texts: Sequence[str], is_file: bool = False) -> Iterator[None]:
        size, most = sum(map(len, texts)), FILE_CHARACTERS if is_file else TEXT_CHARACTERS
        if len(texts) > TEXTS:
            raise Refusal(413, f"A request may have at most {TEXTS:,} texts. Send it in parts.")
        if size > most:
            raise Refusal(
                413, f"A request may have at most {most:,} characters of text. Send it in parts."
            )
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
