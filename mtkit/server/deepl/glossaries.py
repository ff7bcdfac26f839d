"""Make, read, change and delete glossaries. One of version 3 may have several directions."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from mtkit.server.deepl.calls import Call
from mtkit.server.glossaries import Glossary, direction_of, parse_terms
from mtkit.server.limits import Refusal
from mtkit.server.requests import checked, described
from mtkit.server.service import CODE

router = APIRouter(tags=["DeepL"])

_Name = Annotated[str, Field(min_length=1, max_length=1024)]


class Languages(BaseModel):
    source_lang: str = Field(pattern=f"^{CODE}$")
    target_lang: str = Field(pattern=f"^{CODE}$")

    @property
    def direction(self) -> str:
        return direction_of(self.source_lang, self.target_lang)


class Dictionary(Languages):
    entries: str
    entries_format: Literal["tsv", "csv"] = "tsv"

    def terms(self) -> dict[str, str]:
        return parse_terms(self.entries, self.entries_format, self.direction)


class Bilingual(Dictionary):
    name: _Name


class Multilingual(BaseModel):
    name: _Name
    dictionaries: list[Dictionary] = Field(min_length=1)


class Changes(BaseModel):
    name: _Name | None = None
    dictionaries: list[Dictionary] = []


@router.post("/v2/glossaries", status_code=201, openapi_extra=described(Bilingual))
def create_bilingual(call: Call) -> dict[str, Any]:
    """Make a glossary for one direction."""
    asked = checked(Bilingual, call.fields)
    glossary = Glossary(name=asked.name, dictionaries={asked.direction: asked.terms()})
    call.glossaries.save(call.key, glossary)
    return _bilingual(glossary)


@router.get("/v2/glossaries")
def list_bilingual(call: Call) -> dict[str, Any]:
    """This key's glossaries that have one direction."""
    glossaries = call.glossaries.all(call.key)
    return {"glossaries": [_bilingual(each) for each in glossaries if len(each.dictionaries) == 1]}


@router.get("/v2/glossaries/{glossary_id}")
def read_bilingual(call: Call, glossary_id: str) -> dict[str, Any]:
    """A glossary's name, direction and size."""
    return _bilingual(call.glossaries.get(call.key, glossary_id))


@router.get("/v2/glossaries/{glossary_id}/entries")
def bilingual_entries(call: Call, glossary_id: str) -> Response:
    """A glossary's terms, as TSV."""
    glossary = call.glossaries.get(call.key, glossary_id)
    terms = glossary.terms(_only_direction(glossary))
    return Response(_tsv(terms), media_type="text/tab-separated-values")


@router.post("/v3/glossaries", status_code=201, openapi_extra=described(Multilingual))
def create(call: Call) -> dict[str, Any]:
    """Make a glossary with a dictionary for each direction."""
    asked = checked(Multilingual, call.fields)
    glossary = Glossary(name=asked.name, dictionaries={})
    _merge(glossary, asked.dictionaries)
    call.glossaries.save(call.key, glossary)
    return _multilingual(glossary)


@router.get("/v3/glossaries")
def list_all(call: Call) -> dict[str, Any]:
    """This key's glossaries."""
    return {"glossaries": list(map(_multilingual, call.glossaries.all(call.key)))}


@router.get("/v3/glossaries/{glossary_id}")
def read(call: Call, glossary_id: str) -> dict[str, Any]:
    """A glossary's name, and the size of each dictionary."""
    return _multilingual(call.glossaries.get(call.key, glossary_id))


@router.get("/v3/glossaries/{glossary_id}/entries")
def entries(call: Call, glossary_id: str) -> dict[str, Any]:
    """The terms of the dictionary that source_lang and target_lang name."""
    direction = checked(Languages, call.fields).direction
    terms = call.glossaries.get(call.key, glossary_id).terms(direction)
    fields = {"entries": _tsv(terms), "entries_format": "tsv"}
    return {"dictionaries": [_summary(direction, terms) | fields]}


@router.patch("/v3/glossaries/{glossary_id}", openapi_extra=described(Changes))
def change(call: Call, glossary_id: str) -> dict[str, Any]:
    """Rename a glossary, or add terms to it."""
    asked = checked(Changes, call.fields)
    with call.glossaries.changing(call.key, glossary_id) as glossary:
        glossary.name = asked.name or glossary.name
        _merge(glossary, asked.dictionaries)
    return _multilingual(glossary)


@router.put("/v3/glossaries/{glossary_id}/dictionaries", openapi_extra=described(Dictionary))
def replace_dictionary(call: Call, glossary_id: str) -> dict[str, Any]:
    """Replace the terms of one direction."""
    asked = checked(Dictionary, call.fields)
    with call.glossaries.changing(call.key, glossary_id) as glossary:
        glossary.dictionaries[asked.direction] = terms = asked.terms()
    return _summary(asked.direction, terms)


@router.delete("/v3/glossaries/{glossary_id}/dictionaries", status_code=204)
def delete_dictionary(call: Call, glossary_id: str) -> None:
    """Delete the terms of the direction that source_lang and target_lang name."""
    with call.glossaries.changing(call.key, glossary_id) as glossary:
        glossary.dictionaries.pop(checked(Languages, call.fields).direction, None)


@router.delete("/v2/glossaries/{glossary_id}", status_code=204)
@router.delete("/v3/glossaries/{glossary_id}", status_code=204)
def delete(call: Call, glossary_id: str) -> None:
    """Delete a glossary."""
    call.glossaries.delete(call.key, glossary_id)


def _merge(glossary: Glossary, dictionaries: list[Dictionary]) -> None:
    for each in dictionaries:
        glossary.dictionaries.setdefault(each.direction, {}).update(each.terms())


def _only_direction(glossary: Glossary) -> str:
    if len(glossary.dictionaries) != 1:
        raise Refusal(400, "This glossary has no single direction. Read it through /v3/glossaries.")
    return next(iter(glossary.dictionaries))


def _bilingual(glossary: Glossary) -> dict[str, Any]:
    direction = _only_direction(glossary)
    return _heading(glossary) | _summary(direction, glossary.terms(direction)) | {"ready": True}


def _multilingual(glossary: Glossary) -> dict[str, Any]:
    summaries = [_summary(*each) for each in glossary.dictionaries.items()]
    return _heading(glossary) | {"dictionaries": summaries}


def _heading(glossary: Glossary) -> dict[str, Any]:
    return glossary.model_dump(include={"glossary_id", "name", "creation_time"})


def _summary(direction: str, terms: dict[str, str]) -> dict[str, Any]:
    source, target = direction.split("-")
    return {"source_lang": source, "target_lang": target, "entry_count": len(terms)}


def _tsv(terms: dict[str, str]) -> str:
    return "\n".join(map("\t".join, terms.items()))
