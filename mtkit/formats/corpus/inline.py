"""The plain text of a segment in TMX, XLIFF or TBX, without its inline codes."""

import html
import re
from xml.etree.ElementTree import Element

# These hold the original document's markup, not its text.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec", "cp"}
_BREAK = re.compile(
    r"\b(br|lb|tab|linebreak|mq:ch)\b|^\s+$"
    r"|\\(n|t|line|par|cell)(?![a-z])|\\~",  # an escape or RTF, but not \nosupersub or \pard
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w{1,32};")
_TRADOS_DELETIONS = ("x-sdl-deleted", "x-sdl-feedback-deleted")


def plain_text(element: Element | None) -> str:
    """Tracked changes count as accepted."""
    if element is None or element.get("mtype") in _TRADOS_DELETIONS:
        return ""
    if element.get("tctype") == "del":  # memoQ
        return ""
    parts = [element.text or ""]
    for child in element:
        parts += text_of_code(child) if child.tag in _CODES else plain_text(child), child.tail or ""
    return "".join(parts)


def text_of_code(code: Element) -> str:
    """What a reader sees of it: mostly nothing, but it may stand for a break or a character."""
    text = code.text or ""
    if code.tag == "cp" or any(map(_BREAK.search, (text, *code.attrib.values()))):
        return " "
    if code.get("name") == "nonbreakhyphen":  # Word's, in Trados
        return "-"
    return html.unescape(text) if _ENTITY.fullmatch(text) and html.unescape(text) != text else ""
