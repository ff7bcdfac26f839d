"""Word documents. Paragraphs with words get new runs, and all else is copied."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from html import escape
from itertools import groupby
from typing import NamedTuple

from mtkit.formats.documents.base import MAX_BYTES, MAX_DEPTH, MAX_PACKED_BYTES, Document
from mtkit.formats.documents.edits import Template
from mtkit.formats.documents.elements import TEXT, Node, escape_text, parse_xml
from mtkit.formats.documents.passages import Passage
from mtkit.formats.documents.tags import LETTER, Piece, fixed, joined, source_of, tag, written
from mtkit.formats.documents.updates.paragraphs import RANGE, Paragraph
from mtkit.formats.xml import read_root
from mtkit.text.languages import base_language, home_region
from mtkit.text.markup import Markup, Tag, visible_text

MAX_MEMBERS = 10_000

_PARTS = ("document", "header", "footer", "footnotes", "endnotes", "comments", "styles")
_PART = re.compile(rf"word/({'|'.join(_PARTS)})\d*\.xml")
_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "dir", "bdo"}
_HINTS = {TEXT, "proofErr", "lastRenderedPageBreak", "softHyphen"}  # of the old text's layout
_WORDS = {"drawing", "object", "sym", "oMath", "fldSimple", "noBreakHyphen", "ruby"}
_FIXED = {"tab", "ptab", "fldChar", "instrText", "oMathPara"}
# Word starts a new run where these change, though nothing shows.
_UNSEEN = re.compile(r'<[\w:]*(?:lang|noProof)\b[^>]*/>|</?[\w:]*rPr/?>|<[\w:]+ \w+:hint="\w+"/>')
_STYLE = "#style"  # the name of a pair whose source is a run's properties
_NO_STYLE = "#tag"


class _Text(NamedTuple):
    text: str
    style: str


class Docx(Document):
    UPDATES_BY = "place"
    UNSEEN = "<[^<>]*>"

    def _open(self, content: bytes) -> None:
        name, self._members = self.name, self._unpack(content)
        parts = [(x, data) for x, data in self._members if _PART.fullmatch(x.filename)]
        parts.sort(key=lambda part: _PARTS.index(_PART.findall(part[0].filename)[0]))
        if not (parts and parts[0][0].filename.startswith("word/document")):
            raise self.error(None, "it has no word/document.xml. Save it as a Word document.")
        self._templates: dict[str, Template] = {}
        self._paragraphs = self._style_size = 0
        for member, data in parts:
            self.name = f"{name} ({member.filename})"  # for errors
            self._templates[member.filename] = Template(self._with_language(self.decode(data)))
            root = parse_xml(self, self._templates[member.filename])
            self._read_part(root, self._links_of(member.filename))
        self.name = name

    def _read_part(self, root: Node, links: dict[str, str]) -> None:
        end = -1  # of the paragraph before
        for node in root.walk():
            known = len(self.units)
            if node.name == f"{root.prefix}p":
                if node.start != end:  # an update tells by this that they are no neighbours
                    self._passages.append(Passage("", "", self._paragraphs, is_gap=True))
                self._read_paragraph(node, links)
                end = node.end
            elif node.local == "docPr" and LETTER.search(text := node.attributes.get("descr", "")):
                write = partial(_description, self.add([text], self._paragraphs))
                gap = Passage("", "", self._paragraphs, is_gap=True)
                passage = Passage(
                    escape(text), write, self._paragraphs, range(known, len(self.units)), text
                )
                self._passages += [gap, passage]
                node.set("descr", passage)

    def _links_of(self, part: str) -> dict[str, str]:
        """Find what a part's ids stand for. Word numbers them anew whenever it saves a file."""
        name = f"word/_rels/{part.removeprefix('word/')}.rels"
        texts = [self.decode(data[:MAX_BYTES]) for x, data in self._members if x.filename == name]
        links = [link for text in texts for link in read_root(text, self.name)]
        return {link.get("Id", ""): link.get("Target", "") for link in links}

    def _unpack(self, content: bytes) -> list[tuple[zipfile.ZipInfo, bytes]]:
        self.limit(len(content), MAX_PACKED_BYTES, "bytes")
        try:
            archive = zipfile.ZipFile(io.BytesIO(content))
            members = archive.infolist()
            self.limit(len(members), MAX_MEMBERS, "parts")
            self.limit(sum(x.file_size for x in members), MAX_PACKED_BYTES, "bytes unpacked")
            text_size = sum(x.file_size for x in members if _PART.fullmatch(x.filename))
            self.limit(text_size, MAX_BYTES, "bytes of XML")
            # Only with these methods, and a size, does reading stop at the size that was stated.
            if any(
                x.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for x in members
            ):
                raise zipfile.BadZipFile("unusual compression")
            return [(x, archive.open(x).read(x.file_size + 1)) for x in members]
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            message = f"it is damaged, encrypted or not DOCX ({error}). Save it again as DOCX."
            raise self.error(None, message) from None

    def _with_language(self, text: str) -> str:
        """State the target's language, or Word would check the spelling by the source's."""
        region = "" if "-" in self.target else home_region(self.target).upper()
        code = f"{self.target}-{region}" if region else self.target
        source = base_language(self.languages[0])
        text = re.sub(r"\A(<\?xml[^>]*encoding=.)(?i:(?!utf-8))[\w.-]+", r"\1UTF-8", text)
        return re.sub(rf'(<\w+:lang \w+:val="){source}(-\w+)*"', rf'\g<1>{code}"', text)

    def write(self) -> bytes:
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for member, data in self._members:
                template = self._templates.get(member.filename)
                archive.writestr(copy(member), template.write().encode() if template else data)
        return output.getvalue()

    def _read_paragraph(self, paragraph: Node, links: dict[str, str]) -> None:
        self._paragraphs += 1
        content, w = _content(paragraph), paragraph.prefix
        items = self._items(content, w)
        if not any(isinstance(x, _Text) and LETTER.search(x.text) for x in items):
            return
        markup, usual = _styled(items)
        known, translated = len(self.units), self.add(markup, self._paragraphs)
        text = "".join(x.raw for x in content)
        passage = Passage(text, lambda: _runs(translated(), usual, w), self._paragraphs)
        passage.units, passage.node = (
            range(known, len(self.units)),
            Paragraph(paragraph, content, links),
        )
        passage.source = visible_text(markup) + passage.node.summary()
        passage.adopt = passage.node.adopted
        self._passages.append(passage)
        paragraph.template.replace(content[0].start, paragraph.inner_end, passage)

    def _items(self, nodes: list[Node], w: str) -> list[_Text | Tag]:
        items: list[_Text | Tag] = []
        fields: list[tuple[int, list[str], list[int]]] = []  # start, instruction, result's start
        for node, style in _pieces(nodes, w):
            self._style_size += len(style or "")  # each piece of a run gets a copy
            self.limit(self._style_size, 2 * MAX_BYTES, "characters of formatting")
            inner = node.find("sdtContent") or node
            if node.name == f"{w}t":
                items.append(_Text(node.text, style or ""))
            elif node.local in _CONTAINERS and (content := _content(inner)):
                start = node.template.span(node.start, content[0].start)
                end = node.template.span(inner.inner_end, node.end)
                items += [tag("open", start), *self._items(content, w), tag("close", end)]
            else:
                items.append(_tag(node, style, w))
            step = node.attributes.get(f"{w}fldCharType")
            if step == "begin":
                fields.append((len(items) - 1, [], []))
                self.limit(len(fields), MAX_DEPTH, "nested fields")
            elif fields and node.local == "instrText":
                fields[-1][1].append(node.text)
            elif fields and step == "separate":
                fields[-1][2].append(len(items))
            elif fields and step == "end":
                _join_field(items, *fields.pop(), w)
        return items


def _description(translated: Callable[[], Markup]) -> str:
    return written(translated(), escape_text).replace('"', "&quot;")


def _content(parent: Node) -> list[Node]:
    return [x for x in parent.children if x.local not in _HINTS and not x.local.endswith("Pr")]


def _pieces(nodes: list[Node], w: str) -> Iterator[tuple[Node, str | None]]:
    """The nodes, with each run replaced by its content, which comes with the run's properties."""
    for node in nodes:
        if node.name == f"{w}r":
            properties = node.find("rPr")
            yield from ((child, properties.raw if properties else "") for child in _content(node))
        else:
            yield node, None


def _tag(node: Node, style: str | None, w: str) -> Tag:
    source = node.source if style is None else joined(f"<{w}r>{style}", node.source, f"</{w}r>")
    if bound := RANGE.fullmatch(node.local):
        name = bound[1] + node.attributes.get(f"{w}id", "")
        return tag("open" if bound[2] == "Start" else "close", source, name)
    if node.local in _FIXED or node.attributes.get(f"{w}type") in ("page", "column"):
        return fixed(source)
    if node.local in _WORDS and not node.find("anchor"):
        shown = "".join(x.text for x in node.walk() if x.local == "t" and node.local != "drawing")
        return tag("word", source, text="-" if node.local == "noBreakHyphen" else shown)
    return tag("space" if node.local in ("br", "cr") else "mark", source)


def _join_field(
    items: list[_Text | Tag], start: int, instruction: list[str], results: list[int], w: str
) -> None:
    """A link's text is translated. Word computes any other field, so it is one word."""

    def source(parts: list[_Text | Tag]) -> Piece:
        return joined(*(x.payload.source if isinstance(x, Tag) else _run(*x, w) for x in parts))

    result = results[0] if results else len(items)
    if results and "".join(instruction).lstrip().startswith("HYPERLINK"):
        items[-1] = tag("close", source(items[-1:]))
        items[start:result] = [tag("open", source(items[start:result]))]
    else:
        shown = "".join(x.text for x in items[result:] if isinstance(x, _Text))
        items[start:] = [tag("word" if shown else "mark", source(items[start:]), text=shown)]


def _styled(items: list[_Text | Tag]) -> tuple[Markup, str]:
    """The commonest style needs no tags. Each stretch in another one becomes a pair."""
    styles: dict[str, str] = {}
    lengths: Counter[str] = Counter()

    def style_of(item: _Text | Tag) -> str:
        if isinstance(item, Tag):
            return _NO_STYLE
        return styles.setdefault(_UNSEEN.sub("", item.style), item.style)

    groups = [(style, list(group)) for style, group in groupby(items, style_of)]
    for style, group in groups:
        lengths[style] += sum(len(x.text) for x in group if isinstance(x, _Text))
    usual = lengths.most_common(1)[0][0]
    markup: Markup = []
    for style, group in groups:
        parts = [x if isinstance(x, Tag) else x.text for x in group]
        if style not in (_NO_STYLE, usual):
            parts = [tag("open", style, _STYLE), *parts, tag("close", "", _STYLE)]
        markup += parts
    return markup, usual


def _runs(markup: Markup, usual: str, w: str) -> str:
    styles, parts = [usual], []
    for part in markup:
        if isinstance(part, str):
            parts.append(_run(part, styles[-1], w))
        elif part.payload.name != _STYLE:
            parts.append(source_of(part))
        elif part.kind == "open":
            styles.append(source_of(part))
        else:
            styles.pop()
    return "".join(parts)


def _run(text: str, style: str, w: str) -> str:
    return f'<{w}r>{style}<{w}t xml:space="preserve">{escape_text(text)}</{w}t></{w}r>'
