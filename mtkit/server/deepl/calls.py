"""What all of DeepL's routes read first: the caller's key and fields."""

import re
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request

from mtkit.server.glossaries import Glossaries
from mtkit.server.requests import read_fields, service_of


class _Call(NamedTuple):
    key: str
    fields: dict[str, Any]
    glossaries: Glossaries


async def _read(request: Request) -> _Call:
    fields, dictionaries = await read_fields(request), dict[str, dict[str, Any]]()
    for name, value in fields.items():  # the Node client spells this list out in a form
        if match := re.fullmatch(r"dictionaries\[(\d+)]\.(\w+)", name):
            dictionaries.setdefault(match[1], {})[match[2]] = value
    fields.setdefault("dictionaries", list(dictionaries.values()))
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    key = key if scheme.lower() == "deepl-auth-key" else str(fields.get("auth_key", ""))
    return _Call(service_of(request).limits.check_key(key), fields, request.app.state.glossaries)


Call = Annotated[_Call, Depends(_read)]
