"""The one reader of XLIFF 1.2 and 2, with what Trados, memoQ and Phrase add to it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mtkit.formats.inline import Part, parts_of, plain_text, text_of
from mtkit.formats.units import State, TranslationUnit
from mtkit.formats.xml import Element, attributes, read_elements
from mtkit.text.lines import Reading

ELEMENTS = ("trans-unit", "unit", "tag-defs")

_NOT_STARTED = ("new", "needs-translation", "initial", "NotStarted")
_FUZZY_STATE = re.compile("needs-(review-)?(translation|l10n)")
_SUGGESTED = re.compile(
    r"fuzzy|suggestion|rejected|machine|needs-review|(?<![a-z])n?mt(?![a-z])", re.IGNORECASE
)
_TRADOS_ENGINES = ("mt", "nmt", "amt", "automatic-translation")


@dataclass(kw_only=True)
class Segment(TranslationUnit):
    """A unit, or one sentence of it, with the elements that it was read from."""

    parts: list[Part]  # of the source
    holder: Element  # the <trans-unit>, or version 2's <segment>
    source: Element  # the <source>, or one sentence's <mrk>
    target: Element | None
    trados_status: Element | None = None


def read_xliff(path: Path, reading: Reading) -> Iterator[Segment]:
    return segments_in(read_elements(path, ELEMENTS, reading))


def segments_in(elements: Iterable[Element]) -> Iterator[Segment]:
    """Yield the segments of a file, given its ELEMENTS."""
    trados_codes: dict[str | None, tuple[str | None, str]] = {}
    for element in elements:
        if element.tag == "tag-defs":  # Trados says in its header what each <x> stands for
            for tag in element:
                for code in tag.findall("ph"):
                    trados_codes[tag.get("id")] = code.text, code.get("name", "")
        elif element.tag == "unit":
            yield from _segments_2(element)
        else:
            for code in element.iter("x"):
                if code.get("id") in trados_codes:
                    code.text, code.attrib["name"] = trados_codes[code.get("id")]
            yield from _segments_1(element)


def _segments_1(unit: Element) -> Iterator[Segment]:
    source, target = unit.find("source"), unit.find("target")
    status = attributes(unit) | attributes(target)
    sentences = unit.findall("seg-source//mrk[@mtype='seg']")
    marks = {mark.get("mid"): mark for mark in unit.iterfind("target//mrk[@mtype='seg']")}
    if sentences and (marks or not plain_text(target).strip()):
        statuses = {each.get("id"): each for each in unit.iterfind("seg-defs/seg")}
        for sentence in sentences:
            name = sentence.get("mid")
            trados = statuses.get((name or "").replace("_x0020_", " "))  # "1 a" is half of 1
            segment = _segment(unit, sentence, marks.get(name), status | attributes(trados))
            segment.trados_status = trados
            yield segment
    elif source is not None:
        yield _segment(unit, source, target, status)


def _segments_2(unit: Element) -> Iterator[Segment]:
    originals = {each.get("id"): each.text for each in unit.iterfind("originalData/data")}
    for code in unit.iterfind("segment//*[@dataRef]"):
        code.text = originals.get(code.get("dataRef"))
    suggestions = {
        plain_text(match.find("target"))
        for match in unit.iterfind("matches/match")
        if match.get("type") == "mt" or _is_fuzzy(match.get("similarity", "100"))
    }
    protecting: set[object] = set()
    for holder in unit.iterchildren("segment", "ignorable"):
        if (source := holder.find("source")) is None:
            continue
        status = {"state": "initial"} | attributes(holder)
        if status["state"] == "initial" and plain_text(holder.find("target")) in suggestions:
            status["subState"] = "suggestion"
        segment = _segment(holder, source, holder.find("target"), status, protecting)
        if holder.tag == "segment":
            yield segment


def _segment(
    holder: Element,
    source: Element,
    target: Element | None,
    status: Mapping[str, str],
    protecting: set[object] | None = None,
) -> Segment:
    inherited: dict[str, str] = {}
    for element in (holder, *holder.iterancestors()):
        inherited = dict(element.items()) | inherited
    languages = tuple(
        attributes(holder.find(side)).get("lang")
        or inherited.get(f"{side}-language")
        or inherited.get(short, "")
        for side, short in (("source", "srcLang"), ("target", "trgLang"))
    )
    parts, translation = list(parts_of(source, protecting)), list(parts_of(target))
    texts = text_of(parts), text_of(translation)
    is_empty = not (texts[1].strip() or any(part.kind == "code" for part in translation))
    is_locked = inherited.get("translate") == "no"
    if is_empty or (texts[0] == texts[1] and _is_untouched(status)):
        is_locked |= status.get("approved") == "yes" or status.get("locked") in ("true", "locked")
        state = State.UNTRANSLATED
    else:
        state = State.UNCONFIRMED if _is_suggestion(status) else State.TRANSLATED
    return Segment(
        holder.sourceline or 1,
        languages,
        texts,
        State.LOCKED if is_locked else state,
        parts=parts,
        holder=holder,
        source=source,
        target=target,
    )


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
