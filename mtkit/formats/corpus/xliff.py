"""XLIFF 1.2 and 2, with what Trados, memoQ and Phrase add to it."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.inline import plain_text, text_of_code
from mtkit.formats.corpus.tables import Pair, warn_of_unconfirmed
from mtkit.formats.corpus.xml_units import Unit, read_units
from mtkit.text.lines import Reading

Segment = tuple[str, str | None]  # the target is None if it is only a suggestion

_NOT_STARTED = ("new", "needs-translation", "initial", "NotStarted")
_FUZZY_STATE = re.compile("needs-(review-)?(translation|l10n)")
_SUGGESTED = re.compile(
    r"fuzzy|suggestion|rejected|machine|needs-review|(?<![a-z])n?mt(?![a-z])", re.IGNORECASE
)
_TRADOS_ENGINES = ("mt", "nmt", "amt", "automatic-translation")


def read_xliff(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    @lru_cache(maxsize=1000)
    def find(source: str, target: str) -> tuple[int, int] | None:
        target = target or columns.other_than(source)  # it may be left out
        return columns.find_languages((source, target), f"{path}, line {unit.line}")

    languages: tuple[str, ...] = ()
    has_pairs, unconfirmed, first = False, 0, 0
    codes: dict[str, str] = {}  # Trados says in its header what each <x id> stands for
    for unit in read_units(path, ("trans-unit", "unit", "tag"), reading):
        element = unit.element
        if element.tag == "tag":
            codes[element.get("id", "")] = "".join(map(text_of_code, element.findall("ph")))
            continue
        if unit.inherited.get("translate") == "no":
            continue
        languages = _languages(unit)
        places = find(*languages)
        has_pairs |= bool(places)
        segments = _segments_2(element) if element.tag == "unit" else _segments_1(element, codes)
        for source, target in segments:
            if places and target is None:
                unconfirmed, first = unconfirmed + 1, first or unit.line
            texts = source, target or ""
            yield Pair(unit.line, *((texts[places[0]], texts[places[1]]) if places else ("", "")))
    if not has_pairs:
        raise columns.not_found(str(path), languages)
    warn_of_unconfirmed(str(path), unconfirmed, first)


def _languages(unit: Unit) -> tuple[str, str]:
    def stated(side: str, short: str) -> str:
        element = unit.element.find(side if unit.element.tag != "unit" else f"segment/{side}")
        own = None if element is None else element.get("lang")
        return own or unit.inherited.get(f"{side}-language") or unit.inherited.get(short, "")

    return stated("source", "srcLang"), stated("target", "trgLang")


def _segments_1(unit: Element, codes: Mapping[str, str]) -> Iterator[Segment]:
    for code in unit.iter("x"):
        code.tail = codes.get(code.get("id", ""), "") + (code.tail or "")
    target = unit.find("target")
    status = unit.attrib | ({} if target is None else target.attrib)
    trados = {each.get("id"): each.attrib for each in unit.iterfind("seg-defs/seg")}
    sentences = unit.findall("seg-source//mrk[@mtype='seg']")
    marks = {mark.get("mid"): mark for mark in unit.iterfind("target//mrk[@mtype='seg']")}
    if not (sentences and marks):
        yield _segment(unit.find("source"), target, status)
        return
    for sentence in sentences:
        name = sentence.get("mid", "")
        own = trados.get(name.replace("_x0020_", " "), {})  # as in "1 a", half of a split one
        yield _segment(sentence, marks.get(name), status | own)


def _segments_2(unit: Element) -> Iterator[Segment]:
    data = {each.get("id"): each.text for each in unit.iterfind("originalData/data")}
    for code in unit.iterfind("segment//*[@dataRef]"):
        code.text = data.get(code.get("dataRef"))
    suggested = {
        plain_text(match.find("target"))
        for match in unit.iterfind("matches/match")
        if match.get("type") == "mt" or _is_fuzzy(match.get("similarity", "100"))
    }
    for segment in unit.iterfind("segment"):
        status = {"state": "initial"} | segment.attrib
        source, target = _segment(segment.find("source"), segment.find("target"), status)
        is_suggestion = target and status["state"] == "initial" and target in suggested
        yield source, None if is_suggestion else target


def _segment(source: Element | None, target: Element | None, status: Mapping[str, str]) -> Segment:
    text, translation = plain_text(source), plain_text(target)
    if not translation or (translation == text and _is_untouched(status)):  # it holds the place
        return text, ""
    return text, None if _is_suggestion(status) else translation


def _is_untouched(status: Mapping[str, str]) -> bool:
    if status.get("origin") == "source":  # Trados
        return status.get("conf", "Draft") == "Draft"
    return status.get("state", status.get("status")) in _NOT_STARTED


def _is_suggestion(status: Mapping[str, str]) -> bool:
    """A fuzzy match or a machine's output that nobody has confirmed, or a rejected translation.

    A translator's own draft and an exact match from a memory are translations.
    """
    state, percent = status.get("state", ""), status.get("percent", "0")
    if status.get("approved") == "yes" or state in ("reviewed", "signed-off", "final"):
        return False
    if "conf" in status or "origin" in status:  # Trados
        level, origin = status.get("conf", "Draft"), status.get("origin")
        is_fuzzy = origin in ("tm", "auto-propagated") and _is_fuzzy(percent)
        is_offered = is_fuzzy or origin in _TRADOS_ENGINES
        return level.startswith("Rejected") or (level == "Draft" and is_offered)
    if level := status.get("status", ""):  # memoQ
        if level == "PreTranslated":
            return _is_fuzzy(percent)
        return level in ("MachineTranslated", "AssembledFromFragments", "Rejected")
    if "confirmed" in status:  # Phrase
        return status["confirmed"] == "0" and status.get("trans-origin") == "mt"
    qualifier = "" if state == "translated" else status.get("state-qualifier", "")
    return bool(_FUZZY_STATE.match(state) or _SUGGESTED.search(status.get("subState", qualifier)))


def _is_fuzzy(percent: str) -> bool:
    return not re.match(r"1\d\d", percent)  # memoQ counts a match in context as 101
