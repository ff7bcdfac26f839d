"""Translation memories in TMX."""

import re
from collections.abc import Iterator
from pathlib import Path

from mtkit.formats.inline import plain_text
from mtkit.formats.units import TranslationUnit
from mtkit.formats.xml import attributes, read_elements
from mtkit.text.lines import Reading

_OMEGAT_TAG = re.compile(r"</?[a-zA-Z]+\d+/?>")  # it stores them as text


def read_tmx(path: Path, reading: Reading) -> Iterator[TranslationUnit]:
    header: dict[str, str] = {}
    for unit in read_elements(path, ("header", "tu"), reading):
        if unit.tag == "header":
            header = {name: value.lower() for name, value in attributes(unit).items()}
            continue
        texts: dict[str, str] = {}  # of several translations into one language, the first
        for variant in unit.iterchildren("tuv"):
            text = plain_text(variant.find("seg"))
            text = _OMEGAT_TAG.sub("", text) if "omegat" in header.get("creationtool", "") else text
            texts.setdefault(attributes(variant).get("lang", "no language"), text)
        source = header.get("srclang", "").partition("-")[0]
        languages = tuple(sorted(texts, key=lambda name: name.lower().partition("-")[0] != source))
        yield TranslationUnit(unit.sourceline or 1, languages, tuple(texts[x] for x in languages))
