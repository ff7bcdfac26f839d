"""LibreTranslate's protocol."""

import re
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, WithJsonSchema
from starlette.datastructures import UploadFile

from mtkit.formats.documents.formats import SUFFIXES, format_of, output_name
from mtkit.server.limits import TEXT_CHARACTERS, Refusal
from mtkit.server.requests import Fields, checked, described, read_fields, service_of, while_awaited
from mtkit.server.service import Order
from mtkit.text.languages import english_name

router = APIRouter(tags=["LibreTranslate"])


class Keyed(BaseModel):
    api_key: str | None = None


class Text(Keyed):
    q: str | list[str]


class Languages(Keyed):
    source: str = Field(description="A language's code, or auto.")
    target: str


class Translate(Text, Languages):
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=10)
    align: bool = Field(False, description="Add word alignments. Only mtkit has this.")


class File(Languages):
    file: Annotated[Any, WithJsonSchema({"type": "string", "format": "binary"})]


async def _read(request: Request, schema: type[Fields]) -> Fields:
    fields = await read_fields(request)
    service_of(request).limits.check_key(checked(Keyed, fields).api_key)
    return checked(schema, fields)


@router.post("/translate", openapi_extra=described(Translate))
async def translate(request: Request) -> dict[str, Any]:
    """Translate a text, or a list of texts. Each field of the answer is then a list too."""
    asked = await _read(request, Translate)
    source = None if asked.source == "auto" else asked.source
    texts = [asked.q] if isinstance(asked.q, str) else asked.q
    if asked.align and asked.format == "html":
        raise Refusal(400, "align works only with the format text.")
    markup = "html-fragment" if asked.format == "html" else None
    order = Order(
        texts, source, asked.target, markup, alternatives=asked.alternatives, align=asked.align
    )
    answers = await while_awaited(request, partial(service_of(request).translate, order))
    fields: dict[str, list[Any]] = {"translatedText": [each.text for each in answers]}
    if source is None:
        fields["detectedLanguage"] = [_detected(each.source, each.confidence) for each in answers]
    if asked.alternatives:
        fields["alternatives"] = [each.alternatives for each in answers]
    if asked.align:
        fields["alignment"] = [each.alignment for each in answers]
    if any(each.warnings for each in answers):
        fields["warnings"] = [each.warnings for each in answers]
    return {
        name: values[0] if isinstance(asked.q, str) else values for name, values in fields.items()
    }


@router.get("/languages")
async def languages(request: Request) -> list[dict[str, Any]]:
    """Each language, with those that it can be translated into."""
    targets: dict[str, list[str]] = {}
    for source, target in service_of(request).directions:
        targets.setdefault(source, []).append(target)
        targets.setdefault(target, [])
    return [
        {"code": code, "name": english_name(code), "targets": codes}
        for code, codes in targets.items()
    ]


@router.post("/detect", openapi_extra=described(Text))
async def detect(request: Request) -> list[dict[str, Any]]:
    """The language of a text."""
    asked, service = await _read(request, Text), service_of(request)
    text = asked.q if isinstance(asked.q, str) else " ".join(asked.q)
    served = list(dict.fromkeys(code for direction in service.directions for code in direction))
    return [_detected(*await while_awaited(request, lambda _: service.detect(text, served)))]


@router.post("/translate_file", openapi_extra=described(File, "multipart/form-data"))
async def translate_file(request: Request) -> dict[str, Any]:
    """Translate a document. The answer says where to fetch it."""
    asked = await _read(request, File)
    if not isinstance(asked.file, UploadFile):
        raise Refusal(400, "Invalid request: file must be a file in a multipart form.")
    name = re.sub(r"[^\w. -]", "_", re.split(r"[/\\]", asked.file.filename or "")[-1])[-100:]
    if not format_of(name):
        raise Refusal(400, f"The file's name must end in one of: {' '.join(SUFFIXES)}")
    content, source = await asked.file.read(), None if asked.source == "auto" else asked.source
    await asked.file.close()
    work = partial(service_of(request).translate_file, content, name, source, asked.target)
    translated, warnings = await while_awaited(request, work)
    token = request.app.state.downloads.add(translated)
    new_name = output_name(name, asked.target)
    url = f"{request.base_url}download_file/{token}/{quote(new_name)}"
    return {"translatedFileUrl": url} | ({"warnings": warnings} if warnings else {})


@router.get("/download_file/{token}/{name}")
async def download_file(request: Request, token: str, name: str) -> Response:
    """A translated document, until it expires."""
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(
        request.app.state.downloads.get(token), 200, headers, "application/octet-stream"
    )


@router.get("/frontend/settings")
async def settings(request: Request) -> dict[str, Any]:
    """What a page needs to know of this server."""
    has_keys = bool(service_of(request).limits.keys)
    source, target = (
        {"code": x, "name": english_name(x)} for x in service_of(request).directions[0]
    )
    return {
        "apiKeys": has_keys,
        "keyRequired": has_keys,
        "charLimit": TEXT_CHARACTERS,
        "filesTranslation": True,
        "supportedFilesFormat": list(SUFFIXES),
        "language": {"source": source, "target": target},
    }


def _detected(language: str, confidence: float) -> dict[str, Any]:
    return {"language": language, "confidence": round(100 * confidence, 1)}
