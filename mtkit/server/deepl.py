"""DeepL's protocol."""

from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from mtkit.server.limits import Refusal
from mtkit.server.requests import checked, described, read_fields, service_of, while_awaited
from mtkit.server.service import Order
from mtkit.text.languages import english_name

router = APIRouter(prefix="/v2", tags=["DeepL"])

# Each would change the result. They are taken only empty, or with these values.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "formality": ("default", "prefer_more", "prefer_less"),
    "outline_detection": (True, "1", "true"),
    **dict.fromkeys(
        ("glossary_id", "glossary_ids", "context", "style_id", "custom_instructions"), ()
    ),
    **dict.fromkeys(("translation_memory_id", "splitting_tags", "non_splitting_tags"), ()),
}
_VARIANTS = {"en": ("EN-GB", "EN-US"), "pt": ("PT-BR", "PT-PT")}  # its clients insist on one
_NO_LIMIT = 10**12  # as DeepL writes it


class Translate(BaseModel):
    text: str | list[str]
    target_lang: str
    source_lang: str | None = None
    tag_handling: Literal["xml", "html", ""] = ""
    ignore_tags: str | list[str] = ""
    split_sentences: Literal["0", "1", "nonewlines", 0, 1] = "1"


class Languages(BaseModel):
    type: Literal["source", "target"] = "source"


async def _read(request: Request) -> dict[str, Any]:
    fields = await read_fields(request)
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    key = key.strip() if scheme.lower() == "deepl-auth-key" else str(fields.get("auth_key", ""))
    service_of(request).limits.check_key(key)
    return fields


@router.post("/translate", openapi_extra=described(Translate))
async def translate(request: Request) -> dict[str, Any]:
    """Translate texts, which may be HTML or XML."""
    fields = await _read(request)
    for name, harmless in _UNSUPPORTED.items():
        if fields.get(name, "") not in ("", [], *harmless):
            raise Refusal(400, f"This server does not support {name}. Leave it out.")
    asked = checked(Translate, fields)
    tags = asked.ignore_tags if isinstance(asked.ignore_tags, str) else ",".join(asked.ignore_tags)
    if tags and asked.tag_handling == "html":
        raise Refusal(400, 'ignore_tags needs tag_handling=xml. In HTML, use translate="no".')
    order = Order(
        texts=[asked.text] if isinstance(asked.text, str) else asked.text,
        source=asked.source_lang or None,
        target=asked.target_lang,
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


@router.get("/languages")
@router.post("/languages", include_in_schema=False)
async def languages(request: Request) -> list[dict[str, Any]]:
    """The source languages, or with type=target the target languages."""
    is_target = checked(Languages, await _read(request)).type == "target"
    codes = dict.fromkeys(direction[is_target] for direction in service_of(request).directions)
    extra = {"supports_formality": False} if is_target else {}
    return [
        {"language": variant, "name": english_name(code), **extra}
        for code in codes
        for variant in (is_target and _VARIANTS.get(code)) or [code.upper()]
    ]


@router.get("/usage")
@router.post("/usage", include_in_schema=False)
async def usage(request: Request) -> dict[str, int]:
    """The characters translated since the server started."""
    await _read(request)
    return {"character_count": service_of(request).limits.translated, "character_limit": _NO_LIMIT}
