"""WMT's test sets since 2021: one XML file, in which each document has its references."""

from collections.abc import Iterator
from pathlib import Path

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.inline import plain_text
from mtkit.formats.corpus.tables import Pair
from mtkit.formats.corpus.xml_units import read_units
from mtkit.text.lines import Reading


def read_wmt(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    seen: dict[str, None] = {}
    has_pairs = False
    for unit in read_units(path, ("doc",), reading):
        if "testsuite" in unit.element.attrib:  # no part of the set, for sacreBLEU either
            continue
        sides: dict[str, dict[str | None, str]] = {}  # by language, then by the segment's id
        for side in (*unit.element.findall("src"), *unit.element.findall("ref")):
            texts = sides.setdefault(side.get("lang", ""), {})
            for segment in side.iter("seg"):  # of several references, the first that has it
                texts[segment.get("id")] = texts.get(segment.get("id")) or plain_text(segment)
        seen |= dict.fromkeys(sides)
        if places := columns.find_languages(list(sides), f"{path}, line {unit.line}"):
            has_pairs = True
            sources, targets = (list(sides.values())[place] for place in places)
            for name in next(iter(sides.values())):  # in the original's order
                yield Pair(unit.line, sources.get(name, ""), targets.get(name, ""))
    if not has_pairs:
        raise columns.not_found(str(path), list(seen))
