"""The content of a segment in TMX, XLIFF or TBX: its text and its inline codes."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from lxml import etree

from mtkit.formats.xml import Element, attributes

# These hold the original document's markup, not its text.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec", "sm", "em", "cp"}
_BREAK = re.compile(
    r"(^[{\[]?|<|&lt;)(\w+[:-])?(br|lb|tab|line[-_]?break|mq:ch)\b|^\s+$"
    r"|\\(n|t|tab|line|par|cell)(?![a-z])|\\~",  # an escape or RTF, but not \nosupersub or \pard
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w{1,32};")
_TRADOS_DELETIONS = ("x-sdl-deleted", "x-sdl-feedback-deleted")


class Part(NamedTuple):
    kind: Literal["text", "code", "start", "end"]  # a start and an end enclose other parts
    element: Element
    text: str = ""  # what a reader sees of it
    is_protected: bool = False  # from translation


def plain_text(segment: Element | None) -> str:
    return text_of(parts_of(segment))


def text_of(parts: Iterable[Part]) -> str:
    return "".join([part.text for part in parts])


def parts_of(segment: Element | None, protecting: set[object] | None = None) -> Iterator[Part]:
    """Yield a segment's parts in order. Tracked changes count as accepted.

    `protecting` holds the open marks that forbid translation, which may span several segments.
    """
    if segment is None:
        return
    protecting = set() if protecting is None else protecting
    yield Part("text", segment, segment.text or "", bool(protecting))
    if not len(segment):  # as in most segments
        return
    walker = etree.iterwalk(segment, events=("start", "end"))
    for event, element in walker:
        if element is segment:
            continue
        get = attributes(element).get
        is_deleted = get("mtype") in _TRADOS_DELETIONS or get("tctype") == "del"  # as in memoQ
        is_pair = not is_deleted and element.tag not in _CODES
        if event == "end":
            if is_pair:
                yield Part("end", element, "", bool(protecting))
            protecting -= {element, get("startRef")}
            yield Part("text", element, element.tail or "", bool(protecting))
            continue
        if get("translate") == "no" or get("mtype") == "protected":
            protecting.add(get("id", "") if element.tag == "sm" else element)
        if is_pair:
            yield Part("start", element, "", bool(protecting))
            yield Part("text", element, element.text or "", bool(protecting))
        else:
            walker.skip_subtree()
            if not is_deleted:
                yield Part("code", element, _text_of_code(element), bool(protecting))


def _text_of_code(code: Element) -> str:
    """A reader sees nothing of most codes, but some stand for a break or a character."""
    text = code.text or ""
    if code.tag == "cp" or any(map(_BREAK.search, (text, *code.values()))):
        return " "
    if code.get("name") == "nonbreakhyphen":  # Word's, in Trados
        return "-"
    return html.unescape(text) if _ENTITY.fullmatch(text) and html.unescape(text) != text else ""
