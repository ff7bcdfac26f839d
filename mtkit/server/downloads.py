"""Translated files that wait to be fetched. They are held in memory, so none outlives the
server."""

import asyncio
import secrets

from mtkit.server.limits import BUSY, Refusal

SECONDS = 600
_MOST_BYTES, _LEAST_BYTES = 200_000_000, 10_000  # of all, and what a file counts as


class Downloads:
    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def add(self, content: bytes) -> str:
        if (
            sum(max(len(each), _LEAST_BYTES) for each in (content, *self._files.values()))
            > _MOST_BYTES
        ):
            raise Refusal(429, BUSY)
        self._files[token := secrets.token_urlsafe(24)] = content
        asyncio.get_running_loop().call_later(SECONDS, self._files.pop, token)
        return token

    def get(self, token: str) -> bytes:
        if token not in self._files:
            raise Refusal(404, "There is no such file, or it has expired. Translate it again.")
        return self._files[token]
