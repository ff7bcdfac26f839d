"""WMT's test sets since 2021: one XML file, in which each document has its references."""

from collections.abc import Iterator
from pathlib import Path

from mtkit.formats.inline import plain_text
from mtkit.formats.units import TranslationUnit
from mtkit.formats.xml import read_elements
from mtkit.text.lines import Reading


def read_wmt(path: Path, reading: Reading) -> Iterator[TranslationUnit]:
    for document in read_elements(path, ("doc",), reading):
        if "testsuite" in document.attrib:  # no part of the set, for sacreBLEU either
            continue
        sides: dict[str, dict[str | None, str]] = {}  # by language, then by the segment's id
        for side in (*document.findall("src"), *document.findall("ref")):
            texts = sides.setdefault(side.get("lang", "no language"), {})
            for segment in side.iter("seg"):  # of several references, the first that has it
                texts[segment.get("id")] = texts.get(segment.get("id")) or plain_text(segment)
        for name in next(iter(sides.values()), {}):  # in the original's order
            segments = tuple(texts.get(name, "") for texts in sides.values())
            yield TranslationUnit(document.sourceline or 1, tuple(sides), segments)
