"""Translate texts and documents."""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from mtkit.server.deepl.calls import Call
from mtkit.server.downloads import attachment
from mtkit.server.gate import explained
from mtkit.server.glossaries import direction_of
from mtkit.server.limits import Refusal
from mtkit.server.requests import (
    Upload,
    checked,
    described,
    downloads_of,
    on_a_thread,
    read_upload,
    service_of,
    while_awaited,
)
from mtkit.server.service import Order

router = APIRouter(prefix="/v2", tags=["DeepL"])

# Each would change the result. They are taken only empty, or with these values.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "formality": ("default", "prefer_more", "prefer_less"),
    "outline_detection": (True, "1", "true"),
    **dict.fromkeys(("glossary_ids", "context", "style_id", "custom_instructions"), ()),
    **dict.fromkeys(("translation_memory_id", "splitting_tags", "non_splitting_tags"), ()),
}
# Seconds that an upload waits for its translation. The clients give up after 10, and if a document
# is not done when they first ask, they sleep for 5.
_PATIENCE = 3


class Wanted(BaseModel):
    target_lang: str
    source_lang: str | None = None
    glossary_id: str = ""


class Translate(Wanted):
    text: str | list[str]
    tag_handling: Literal["xml", "html", ""] = ""
    ignore_tags: str | list[str] = ""
    split_sentences: Literal["0", "1", "nonewlines", 0, 1] = "1"


class Document(Wanted):
    file: Upload
    filename: str = ""
    output_format: str = ""


class Handle(BaseModel):
    document_key: str


async def _order(call: Call, asked: Wanted) -> Order:
    for name, harmless in _UNSUPPORTED.items():
        if call.fields.get(name, "") not in ("", [], *harmless):
            raise Refusal(400, f"This server does not support {name}. Leave it out.")
    order = Order([], asked.source_lang or None, asked.target_lang)
    if not asked.glossary_id:
        return order
    if not order.source:
        raise Refusal(400, "A glossary needs source_lang.")
    glossary = await asyncio.to_thread(call.glossaries.get, call.key, asked.glossary_id)
    return replace(order, terms=glossary.terms(direction_of(order.source, order.target)))


@router.post("/translate", openapi_extra=described(Translate))
async def translate(request: Request, call: Call) -> dict[str, Any]:
    """Translate texts, which may be HTML or XML."""
    asked = checked(Translate, call.fields)
    tags = asked.ignore_tags if isinstance(asked.ignore_tags, str) else ",".join(asked.ignore_tags)
    if tags and asked.tag_handling == "html":
        raise Refusal(400, 'ignore_tags needs tag_handling=xml. In HTML, use translate="no".')
    order = replace(
        await _order(call, asked),
        texts=[asked.text] if isinstance(asked.text, str) else asked.text,
        format=asked.tag_handling and f"{asked.tag_handling}-fragment",
        ignore_tags=tags.replace(",", " ").split(),
        split=str(asked.split_sentences) != "0",
        splits_lines=str(asked.split_sentences) == "1",
    )
    if not order.texts:
        raise Refusal(400, "Invalid request: text is empty.")
    answers = await while_awaited(request, partial(service_of(request).translate, order))
    translations = [
        {
            "detected_source_language": x.source.partition("-")[0].upper(),
            "text": x.text,
            "billed_characters": len(text),
        }
        for text, x in zip(order.texts, answers, strict=True)
    ]
    return {"translations": translations}


@router.post("/document", openapi_extra=described(Document, "multipart/form-data"))
async def upload_document(request: Request, call: Call) -> dict[str, str]:
    """Start to translate a document."""
    asked, downloads = checked(Document, call.fields), downloads_of(request)
    name, content = await read_upload(asked.file, asked.filename)
    if asked.output_format.lower() not in ("", PurePath(name).suffix[1:].lower()):
        raise Refusal(400, "A document keeps its format here. Give the output the same suffix.")
    work = partial(service_of(request).translate_file, content, name, await _order(call, asked))
    token = downloads.start(partial(on_a_thread, request, work), len(content), call.key)
    await downloads.wait(token, _PATIENCE)
    half = len(token) // 2
    return {"document_id": token[:half], "document_key": token[half:]}


@router.post("/document/{document_id}", openapi_extra=described(Handle))
async def document_status(request: Request, call: Call, document_id: str) -> dict[str, Any]:
    """Whether a document is done."""
    job = downloads_of(request).job(_token(call, document_id), call.key)
    answer = {"document_id": document_id}
    if not job.done():
        return answer | {"status": "translating"}
    if error := job.exception():
        return answer | {"status": "error", "error_message": explained(error)[1]}
    return answer | {"status": "done", "billed_characters": job.result().characters}


@router.post("/document/{document_id}/result", openapi_extra=described(Handle))
async def download_document(request: Request, call: Call, document_id: str) -> Response:
    """A translated document, which the server then forgets."""
    token, downloads = _token(call, document_id), downloads_of(request)
    if not (job := downloads.job(token, call.key)).done():
        raise Refusal(503, "The document is still being translated. Ask for its status.")
    downloads.drop(token)
    return attachment(job.result())


def _token(call: Call, document_id: str) -> str:
    return document_id + checked(Handle, call.fields).document_key
