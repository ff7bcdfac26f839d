"""What the server can translate, and how much it has."""

from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from mtkit.server.deepl.calls import Call
from mtkit.server.requests import checked, service_of
from mtkit.text.languages import base_language, english_name

router = APIRouter(tags=["DeepL"])

_VARIANTS = {"en": ("en-GB", "en-US"), "pt": ("pt-BR", "pt-PT")}  # its clients insist on one
_NO_LIMIT = 10**12  # as DeepL writes it


class Side(BaseModel):
    type: Literal["source", "target"] = "source"


class Resource(BaseModel):
    resource: str


@router.get("/v2/languages")
@router.post("/v2/languages", include_in_schema=False)
async def languages_of_one_side(request: Request, call: Call) -> list[dict[str, Any]]:
    """The source languages, or with type=target the target languages."""
    is_target = checked(Side, call.fields).type == "target"
    codes = dict.fromkeys(direction[is_target] for direction in service_of(request).directions)
    extra = {"supports_formality": False} if is_target else {}
    return [
        {"language": variant.upper(), "name": english_name(code), **extra}
        for code in codes
        for variant in (is_target and _VARIANTS.get(code)) or [code]
    ]


@router.get("/v3/languages")
async def languages(request: Request, call: Call) -> list[dict[str, Any]]:
    """The languages of a resource: translate_text, translate_document or glossary."""
    resource = checked(Resource, call.fields).resource
    sources, targets = (list(side) for side in zip(*service_of(request).directions, strict=True))
    features = {}
    if resource == "glossary":
        sources, targets = (list(map(base_language, side)) for side in (sources, targets))
    elif resource in ("translate_text", "translate_document"):
        targets += [variant for code in targets for variant in _VARIANTS.get(code, ())]
        features = {name: {"status": "stable"} for name in ("glossary", "tag_handling")}
    else:
        return []  # a client asks before it tries to rephrase, say
    return [
        {
            "lang": code,
            "name": english_name(code),
            "usable_as_source": code in sources,
            "usable_as_target": code in targets,
            "status": "stable",
            "features": features,
        }
        for code in dict.fromkeys(sources + targets)
    ]


@router.get("/v2/glossary-language-pairs")
async def glossary_language_pairs(request: Request, _: Call) -> dict[str, Any]:
    """The directions in which a glossary can be used, which are all."""
    pairs = dict.fromkeys(tuple(map(base_language, x)) for x in service_of(request).directions)
    return {"supported_languages": [{"source_lang": x, "target_lang": y} for x, y in pairs]}


@router.get("/v2/usage")
@router.post("/v2/usage", include_in_schema=False)
async def usage(request: Request, _: Call) -> dict[str, int]:
    """The characters translated since the server started."""
    return {"character_count": service_of(request).limits.translated, "character_limit": _NO_LIMIT}
