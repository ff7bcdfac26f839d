"""Files that are being translated, or wait to be fetched.

They are held in memory, so none outlives the server.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import quote

from fastapi import Response

from mtkit.server import limits
from mtkit.server.limits import Refusal
from mtkit.server.service import TranslatedFile


@dataclass
class _Download:
    owner: str | None  # an API key. Without one, the token is enough
    size: int
    job: asyncio.Future[TranslatedFile]


class Downloads:
    def __init__(self) -> None:
        self._files: dict[str, _Download] = {}

    def start(
        self, translate: Callable[[], Awaitable[TranslatedFile]], size: int, owner: str | None
    ) -> str:
        """Start to translate a file of this size, and give the token that finds it."""
        sizes = (size, *(each.size for each in self._files.values()))
        running = sum(not each.job.done() for each in self._files.values())
        if running >= limits.FILES or limits.stored(sizes) > limits.STORED_BYTES:
            raise Refusal(429, limits.BUSY)
        token = secrets.token_urlsafe(24)
        self._files[token] = download = _Download(owner, size, asyncio.ensure_future(translate()))

        def finish(job: asyncio.Future[TranslatedFile]) -> None:
            if not (job.cancelled() or job.exception()):
                download.size = len(job.result().content)
            job.get_loop().call_later(limits.DOWNLOAD_SECONDS, self.drop, token)

        download.job.add_done_callback(finish)
        return token

    def job(self, token: str, owner: str | None) -> asyncio.Future[TranslatedFile]:
        if token not in self._files or self._files[token].owner != owner:
            raise Refusal(404, "There is no such file, or it has expired. Translate it again.")
        return self._files[token].job

    async def wait(self, token: str, seconds: float | None = None) -> None:
        """Wait for a new file. If it fails in that time, forget it and raise its error."""
        done, _ = await asyncio.wait([self._files[token].job], timeout=seconds)
        if done and (error := done.pop().exception()):
            self.drop(token)
            raise error

    def drop(self, token: str) -> None:
        self._files.pop(token, None)


def attachment(file: TranslatedFile) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"}
    return Response(file.content, 200, headers, "application/octet-stream")
