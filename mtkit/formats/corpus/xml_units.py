"""The elements of one kind from an XML file of any size, with no entity expanded or fetched."""

import codecs
import html.entities
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mtkit.text.lines import NotTextError, Reading, open_input, read_text
from mtkit.util.errors import MtkitError

MAX_UNIT_BYTES = 8_000_000
_DEEPEST = 100
_UNFINISHED = re.compile(r"&[&#;\w]*\Z")  # references, which may go on in the next chunk
# XML forbids these control characters, but translation tools write them.
_FORBIDDEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x0*(?:1?[0-9A-Fa-f]);|&#0*(?:[12]?[0-9]|3[01]);"
)
_SURROGATES = re.compile("&#x(d[89ab][0-9a-f]{2});&#x(d[c-f][0-9a-f]{2});", re.IGNORECASE)


@dataclass(frozen=True)
class Unit:
    line: int
    element: Element  # names have lost their prefixes
    inherited: dict[str, str]  # the attributes of all that encloses it


def read_units(path: Path, names: tuple[str, ...], reading: Reading) -> Iterator[Unit]:
    collector, held, lines = _Collector(path, names), "", 1
    reading = replace(reading, declared=_declared_encoding(path))
    try:
        with open_input(path) as stream:
            for index, text in enumerate(read_text(stream, str(path), reading)):
                lines += text.count("\n")
                text = held + text if index else text.lstrip()
                tail = _UNFINISHED.search(text, max(len(text) - 24, 0))
                text, held = (text[: tail.start()], tail[0]) if tail else (text, "")
                yield from collector.feed(text)
        yield from collector.feed(held, final=True)
    except NotTextError as error:
        raise MtkitError(f"{path}, line {lines}: {error}") from None
    except expat.ExpatError as error:
        raise MtkitError(
            f"{path}, line {error.lineno}: the XML is broken or cut short "
            f"({expat.ErrorString(error.code)}). Export the file again; in text, write & as "
            "&amp; and < as &lt;."
        ) from None


def _declared_encoding(path: Path) -> str | None:
    """The parser gets text and not bytes, since `_FORBIDDEN` must be replaced in UTF-16 too."""
    parser, found = expat.ParserCreate(), []
    parser.XmlDeclHandler = lambda _version, encoding, _standalone: found.append(encoding)
    with open_input(path) as stream, suppress(Exception):  # a fault is for the reader to report
        parser.Parse(stream.read(200).lstrip())
    return legacy_encoding(found[0] if found else None)


def legacy_encoding(declared: str | None) -> str | None:
    """The codec for an encoding that a file names, unless its bytes tell that better."""
    try:
        name = codecs.lookup(declared or "ascii").name
    except LookupError:
        return None
    is_silent = name.startswith("utf") or name == "ascii"
    return None if is_silent else {"iso8859-1": "cp1252"}.get(name, name)  # as browsers take it


def _joined(halves: re.Match[str]) -> str:
    """Some tools write an emoji as its two UTF-16 halves."""
    return bytes.fromhex(halves[1] + halves[2]).decode("utf-16-be")


class _Collector:
    def __init__(self, path: Path, names: tuple[str, ...]) -> None:
        self._path, self._names = path, names
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.UseForeignDTD(True)  # makes &nbsp; a skipped entity, not an error
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.SkippedEntityHandler = self._entity
        parser.EntityDeclHandler = self._declaration
        self._open: list[dict[str, str]] = []  # the attributes in force at each depth
        self._builder: TreeBuilder | None = None
        self._depth = self._line = 0  # of the unit being built
        self._fed = self._settled = 0  # bytes, and those of them that hold no memory
        self._units: list[Unit] = []

    def feed(self, text: str, final: bool = False) -> list[Unit]:
        data = _FORBIDDEN.sub(" ", _SURROGATES.sub(_joined, text)).encode()
        self._parser.Parse(data, final)
        self._fed += len(data)
        if self._fed - self._settled > MAX_UNIT_BYTES:
            raise self._error(f"a unit has more than {MAX_UNIT_BYTES:,} bytes. Split or remove it.")
        units, self._units = self._units, []
        return units

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        attributes = {key.rpartition(":")[2]: value for key, value in attributes.items()}
        if len(self._open) > _DEEPEST:
            raise self._error(f"elements nest more than {_DEEPEST} deep. Export the file again.")
        if self._builder is None and name in self._names:
            self._builder, self._depth = TreeBuilder(), len(self._open)
            self._line = self._parser.CurrentLineNumber
        if self._builder is not None:
            self._builder.start(name, attributes)
        self._open.append((self._open[-1] if self._open else {}) | attributes)

    def _end(self, name: str) -> None:
        inherited = self._open.pop()
        if self._builder is not None:
            self._builder.end(name.rpartition(":")[2])
            if len(self._open) == self._depth:
                self._units.append(Unit(self._line, self._builder.close(), inherited))
                self._builder = None
        self._text("")

    def _text(self, text: str) -> None:
        if self._builder is None:
            self._settled = self._parser.CurrentByteIndex
        else:
            self._builder.data(text)

    def _entity(self, name: str, _is_parameter: bool) -> None:
        if f"{name};" not in html.entities.html5:
            raise self._error(f"&{name}; is not a known entity. Write & as &amp;.")
        self._text(html.entities.html5[f"{name};"])

    def _declaration(self, name: str, *_: object) -> None:
        raise self._error(f"it declares the entity {name}, which is not expanded. Remove it.")

    def _error(self, message: str) -> MtkitError:
        return MtkitError(f"{self._path}, line {self._parser.CurrentLineNumber}: {message}")
