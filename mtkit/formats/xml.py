"""The one reader of XML, for files of any size. No entity is expanded, and nothing is fetched.

lxml gets text and not bytes. What tools write against the rules must be mended first, in UTF-16
too, and lxml would believe a declared encoding that an editor has since changed.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from lxml import etree

from mtkit.text.lines import Reading, open_input, read_text
from mtkit.util.errors import MtkitError

Element: TypeAlias = etree._Element

MAX_UNIT_CHARACTERS = 30_000_000  # Trados puts the whole original document before the first unit
_DECLARATION = re.compile(r"\A(\s*)<\?xml\s[^<>?]*\?>")
_DOCTYPE = re.compile(
    r"(?:\s|<!--(?:(?!-->).)*-->)*<!DOCTYPE[^\[>]*(?:\[[^\]]*?<!ENTITY[\s%]+(\S+))?", re.DOTALL
)
_UNFINISHED = re.compile(r"&[&#;\w]*\Z")  # references, which may go on in the next chunk
# XML forbids these control characters, and an emoji written as its two UTF-16 halves.
_FORBIDDEN = re.compile(
    "[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]|&#x0*1?[0-9A-Fa-f];|&#0*(?:[12]?[0-9]|3[01]);"
)
_SURROGATES = re.compile("&#x(d[89ab][0-9a-f]{2});&#x(d[c-f][0-9a-f]{2});", re.IGNORECASE)


def read_elements(path: Path, names: Sequence[str], reading: Reading) -> Iterator[Element]:
    """Yield the elements with these names. Each is forgotten when the next has been read."""
    with open_input(path) as stream:
        for element in _parse(read_text(stream, str(path), reading), str(path), names):
            yield _simplified(element)
            for ancestor in (element, *element.iterancestors()):
                while (parent := ancestor.getparent()) is not None and parent[0] is not ancestor:
                    del parent[0]


def read_root(text: str, name: str) -> Element:
    *_, root = _parse([text], name, ["*"])
    return _simplified(root)


def attributes(element: Element | None) -> dict[str, str]:
    """An element's attributes, by their names without a namespace."""
    return {} if element is None else {_local(name): value for name, value in element.items()}


def _parse(texts: Iterable[str], name: str, names: Sequence[str]) -> Iterator[Element]:
    # `recover` lets a prefix pass that was never declared. Every fatal error is raised below.
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{each}" for each in names],
        resolve_entities=False,
        no_network=True,
        recover=True,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
    )
    size = 0
    for text in chain(_mended(texts, name), [None]):
        parser.close() if text is None else parser.feed(text)
        for error in parser.feed_error_log.filter_from_fatals():
            raise MtkitError(
                f"{name}, line {error.line}: the XML is broken or cut short ({error.message}). "
                "Export the file again; in text, write & as &amp; and < as &lt;."
            )
        size += len(text or "")
        for _, element in parser.read_events():
            size = 0
            yield element
        if size > MAX_UNIT_CHARACTERS:
            raise MtkitError(
                f"{name}: a unit has more than {MAX_UNIT_CHARACTERS:,} characters. Remove it."
            )


def _mended(texts: Iterable[str], name: str) -> Iterator[str]:
    held = ""
    for index, text in enumerate(texts):
        text = held + text if index else _with_doctype(text, name)
        tail = _UNFINISHED.search(text, max(len(text) - 24, 0))
        text, held = (text[: tail.start()], tail[0]) if tail else (text, "")
        text = _SURROGATES.sub(lambda x: bytes.fromhex(x[1] + x[2]).decode("utf-16-be"), text)
        yield _FORBIDDEN.sub(" ", text)
    yield held


def _with_doctype(text: str, name: str) -> str:
    """With a DTD, though it is never read, HTML's entities such as &nbsp; are no errors."""
    text = _DECLARATION.sub(r"\1", text)
    doctype = _DOCTYPE.match(text)
    if doctype and doctype[1]:
        line = doctype[0].count("\n") + 1
        raise MtkitError(
            f"{name}, line {line}: it declares {doctype[1]} in a DTD, which is not read. "
            "Remove the declaration."
        )
    return text if doctype else f'<!DOCTYPE any SYSTEM "">{text}'


def _simplified(root: Element) -> Element:
    """Drop the namespaces from the names of elements, and turn HTML's entities into text."""
    for element in root.iter(etree.Element):
        with suppress(ValueError):  # a:1 is a name, but 1 is none
            element.tag = _local(str(element.tag))
    for entity in root.iter(etree.Entity):
        entity.tail = html.unescape(entity.text or "") + (entity.tail or "")
    etree.strip_elements(root, etree.Entity, with_tail=False)
    return root


def _local(name: str) -> str:
    return name.rpartition("}")[2].rpartition(":")[2]
