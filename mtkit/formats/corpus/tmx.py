"""Translation memories in TMX."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.inline import plain_text
from mtkit.formats.corpus.tables import Pair
from mtkit.formats.corpus.xml_units import read_units
from mtkit.text.lines import Reading

_OMEGAT_TAG = re.compile(r"</?[a-zA-Z]+\d+/?>")  # it stores them as text


def read_tmx(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    @lru_cache(maxsize=1000)
    def find(languages: tuple[str, ...]) -> tuple[int, int] | None:
        return columns.find_languages(languages, f"{path}, line {unit.line}")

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
            texts = (plain_text(segments[place]) for place in places)
            yield Pair(unit.line, *(_OMEGAT_TAG.sub("", x) if is_omegat else x for x in texts))
        else:
            seen |= dict.fromkeys(variants) if len(seen) < 100 else {}
            yield Pair(unit.line, "", "")
    if not has_pairs:
        raise columns.not_found(str(path), list(seen))
