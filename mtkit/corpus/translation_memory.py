"""The files of translation tools: TMX, and XLIFF 1.2 and 2."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element

from mtkit.corpus.columns import Columns
from mtkit.corpus.tables import Pair
from mtkit.corpus.xml_units import Unit, read_units
from mtkit.text.lines import Reading

# These hold the original document's markup, not its text.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec", "cp"}
_BREAK = re.compile(r"\b(br|lb|tab|linebreak|mq:ch)\b|\\[nt]|^\s+$", re.IGNORECASE)
_OMEGAT_TAG = re.compile(r"</?[a-zA-Z]+\d+/?>")  # it stores them as text
_UNTRANSLATED = ("new", "needs-translation", "initial")


def read_tmx(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    @lru_cache(maxsize=1000)
    def find(languages: tuple[str, ...]) -> tuple[int, int] | None:
        return _find(columns, languages, f"{path}, line {unit.line}")

    seen: dict[str, None] = {}
    has_pairs = is_omegat = False
    for unit in read_units(path, ("header", "tu"), reading):
        if unit.element.tag == "header":
            is_omegat = "omegat" in unit.element.get("creationtool", "").lower()
            continue
        variants: dict[str, Element] = {}
        for variant in unit.element.findall("tuv"):  # of several translations, the first
            variants.setdefault(variant.get("lang", ""), variant)
        if places := find(tuple(variants)):
            has_pairs = True
            segments = [variant.find("seg") for variant in variants.values()]
            texts = (_text(segments[place]) for place in places)
            yield Pair(unit.line, *(_OMEGAT_TAG.sub("", x) if is_omegat else x for x in texts))
        else:
            seen |= dict.fromkeys(variants) if len(seen) < 100 else {}
            yield Pair(unit.line, "", "")
    if not has_pairs:
        raise columns.not_found(str(path), list(seen))


def read_xliff(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    @lru_cache(maxsize=1000)
    def find(source: str, target: str) -> tuple[int, int] | None:
        if not target:  # it may be left out
            target = columns.languages[1 if Columns(columns.languages).fit(source, 0) else 0]
        return _find(columns, (source, target), f"{path}, line {unit.line}")

    languages: tuple[str, ...] = ()
    has_pairs = False
    codes: dict[str | None, str | None] = {}
    for unit in read_units(path, ("trans-unit", "segment", "originalData"), reading):
        if unit.element.tag == "originalData":  # XLIFF 2 keeps its codes before the segments
            codes = {data.get("id"): data.text for data in unit.element}
            continue
        if unit.inherited.get("translate") == "no":
            continue
        for code in unit.element.iterfind(".//*[@dataRef]"):
            code.text = codes.get(code.get("dataRef"))
        languages = _languages(unit)
        places = find(*languages)
        has_pairs |= bool(places)
        for texts in _segments(unit.element):
            yield Pair(unit.line, *((texts[places[0]], texts[places[1]]) if places else ("", "")))
    if not has_pairs:
        raise columns.not_found(str(path), languages)


def _find(columns: Columns, languages: tuple[str, ...], where: str) -> tuple[int, int] | None:
    """--columns may be meant for the tables of the same command."""
    return columns.find(languages, where) or Columns(columns.languages).find(languages, where)


def _languages(unit: Unit) -> tuple[str, str]:
    def stated(side: str, short: str) -> str:
        element = unit.element.find(side)
        own = None if element is None else element.get("lang")
        return own or unit.inherited.get(f"{side}-language") or unit.inherited.get(short, "")

    return stated("source", "srcLang"), stated("target", "trgLang")


def _segments(unit: Element) -> Iterator[tuple[str, str]]:
    source, target = unit.find("source"), unit.find("target")
    state = (unit if target is None else target).get("state") or unit.get("state")
    if state in _UNTRANSLATED and _text(source) == _text(target):  # a copy that holds the place
        target = None
    sentences = unit.findall("seg-source//mrk[@mtype='seg']")
    marks = [] if target is None else target.findall(".//mrk[@mtype='seg']")
    if sentences and marks:
        translations = {mark.get("mid"): mark for mark in marks}
        yield from ((_text(each), _text(translations.get(each.get("mid")))) for each in sentences)
    else:
        yield _text(source), _text(target)


def _text(element: Element | None) -> str:
    if element is None or element.get("mtype") == "x-sdl-deleted":  # Trados's tracked changes
        return ""
    parts = [element.text or ""]
    for child in element:
        if child.tag not in _CODES:
            parts.append(_text(child))
        elif child.tag == "cp" or any(
            map(_BREAK.search, (child.text or "", *child.attrib.values()))
        ):
            parts.append(" ")
        parts.append(child.tail or "")
    return "".join(parts)
