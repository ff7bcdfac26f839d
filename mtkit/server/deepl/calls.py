"""What all of DeepL's routes read first: the caller's key and fields."""

from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request

from mtkit.server.glossaries import Glossaries
from mtkit.server.requests import read_fields, service_of


class _Call(NamedTuple):
    key: str
    fields: dict[str, Any]
    glossaries: Glossaries


async def _read(request: Request) -> _Call:
    fields = await read_fields(request)
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    key = key if scheme.lower() == "deepl-auth-key" else str(fields.get("auth_key", ""))
    return _Call(service_of(request).limits.check_key(key), fields, request.app.state.glossaries)


Call = Annotated[_Call, Depends(_read)]
