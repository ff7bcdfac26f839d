"""LibreTranslate's protocol."""

from functools import partial
from typing import Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from mtkit.formats.documents.formats import SUFFIXES
from mtkit.server.downloads import attachment
from mtkit.server.limits import FILE_BYTES, TEXT_CHARACTERS, Refusal
from mtkit.server.requests import (
    Fields,
    Upload,
    checked,
    described,
    downloads_of,
    on_a_thread,
    read_fields,
    read_upload,
    service_of,
    while_awaited,
)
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

    @property
    def known_source(self) -> str | None:
        return None if self.source == "auto" else self.source


class Translate(Text, Languages):
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=10)
    align: bool = Field(False, description="Add word alignments. Only mtkit has this.")
    details: bool = Field(False, description="Add match and confidence. Only mtkit has this.")


class File(Languages):
    file: Upload


class Passage(Languages):
    q: str


class Suggestion(Passage):
    s: str = Field(description="The better translation of q.")


async def _read(request: Request, schema: type[Fields]) -> Fields:
    fields = await read_fields(request)
    service_of(request).limits.check_key(checked(Keyed, fields).api_key)
    return checked(schema, fields)


@router.post("/translate", openapi_extra=described(Translate))
async def translate(request: Request) -> dict[str, Any]:
    """Translate a text, or a list of texts. Each field of the answer is then a list too."""
    asked = await _read(request, Translate)
    source = asked.known_source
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
        fields["detectedLanguage"] = [_detected(each.source, each.probability) for each in answers]
    if asked.alternatives:
        fields["alternatives"] = [each.alternatives for each in answers]
    if asked.align:
        fields["alignment"] = [each.alignment for each in answers]
    if asked.details:
        fields["match"] = [each.match for each in answers]
        fields["confidence"] = [each.confidence for each in answers]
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
    asked, downloads = await _read(request, File), downloads_of(request)
    name, content = await read_upload(asked.file)
    order = Order([], asked.known_source, asked.target)
    work = partial(service_of(request).translate_file, content, name, order)
    token = downloads.start(partial(while_awaited, request, work), len(content), None)
    await downloads.wait(token)
    file = downloads.job(token, None).result()
    url = f"{request.base_url}download_file/{token}/{quote(file.name)}"
    return {"translatedFileUrl": url} | ({"warnings": file.warnings} if file.warnings else {})


@router.get("/download_file/{token}/{name}")
async def download_file(request: Request, token: str, name: str) -> Response:
    """A translated document, until it expires."""
    return attachment(downloads_of(request).job(token, None).result())


@router.post("/suggest", openapi_extra=described(Suggestion))
async def suggest(request: Request) -> dict[str, bool]:
    """Correct a translation, from the next request on."""
    asked, correct = await _read(request, Suggestion), service_of(request).correct
    await on_a_thread(
        request, lambda _: correct(asked.q, asked.s, asked.known_source, asked.target)
    )
    return {"success": True}


@router.post("/frontend/sentences", include_in_schema=False)
async def sentences(request: Request) -> dict[str, Any]:
    """Cut a text for the page, which then asks only for the sentences that are new to it."""
    asked = await _read(request, Passage)
    work = partial(service_of(request).sentences, asked.q, asked.known_source, asked.target)
    language, parts = await while_awaited(request, lambda _: work())
    return {"language": language, "sentences": [each._asdict() for each in parts]}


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
        "fileByteLimit": FILE_BYTES,
        "filesTranslation": True,
        "suggestions": bool(service_of(request).corrections),
        "supportedFilesFormat": list(SUFFIXES),
        "language": {"source": source, "target": target},
    }


def _detected(language: str, confidence: float) -> dict[str, Any]:
    return {"language": language, "confidence": round(100 * confidence, 1)}
