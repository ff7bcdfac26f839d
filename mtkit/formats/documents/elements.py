"""A tree of HTML or XML elements that knows where each one stands in the text."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape, unescape

from mtkit.formats.documents.base import MAX_ELEMENT_DEPTH, Document
from mtkit.formats.documents.edits import Template
from mtkit.formats.documents.tags import Piece, tag, text_of
from mtkit.formats.xml import read_root
from mtkit.text.markup import Tag

TEXT, OTHER = "#text", "#other"  # the other nodes are comments, declarations and stray end tags
XML_ENCODING = r"""\A[^<]{0,8}<\?xml[^>]{0,80}encoding\s*=\s*["']([\w.-]+)"""

_ATTRIBUTE = re.compile(r"""([^\s/>=]+)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)]]>", re.DOTALL)
_XML_TOKEN = re.compile(  # of XML that is known to be well-formed
    r"(?P<text>[^<]+|<!\[CDATA\[.*?]]>)|<!--.*?-->|<\?.*?\?>|</[^>]*>"
    r"""|<(?:!|(?P<name>[^\s/>]+))(?P<attributes>(?:[^<>"']+|"[^"]*"|'[^']*')*)>?""",
    re.DOTALL,
)


@dataclass(slots=True, eq=False)
class Node:
    template: Template
    name: str
    attributes: dict[str, str]
    start: int
    inner_end: int = sys.maxsize  # where its end tag starts; without one, where it ends
    end: int = sys.maxsize
    children: list["Node"] = field(default_factory=list)

    @property
    def inner_start(self) -> int:
        return self.children[0].start if self.children else self.inner_end

    @property
    def local(self) -> str:
        return self.name.rpartition(":")[2]

    @property
    def prefix(self) -> str:
        return self.name.removesuffix(self.local)

    @property
    def line(self) -> int:
        return self.template.line(self.start)

    @property
    def raw(self) -> str:
        return self.template.text[self.start : self.end]

    @property
    def source(self) -> Piece:
        """The node as the file spells it, with the edits inside it."""
        return self.template.span(self.start, self.end)

    @property
    def text(self) -> str:
        parts = (_CDATA.split(node.raw) for node in self.walk() if node.name == TEXT)
        return "".join(x if i % 2 else unescape(x) for each in parts for i, x in enumerate(each))

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    def find(self, local: str) -> "Node | None":
        return next((child for child in self.children if child.local == local), None)

    def pair(self) -> tuple[Tag, Tag]:
        return (
            tag("open", self.template.span(self.start, self.inner_start), self.name),
            tag("close", self.template.span(self.inner_end, self.end), self.name),
        )

    def set(self, name: str, value: Piece) -> None:
        """Replace or add an attribute. The value is escaped already; an empty one removes it."""
        start = end = self.start + len(self.name) + 1
        before = f" {name}"
        for match in _ATTRIBUTE.finditer(self.template.text, start, self.inner_start):
            start, end = end, match.end()
            if match[1].lower() == name.lower():
                before = self.template.text[start : match.end(1)]
                break
            start = end
        self.template.replace(start, end, lambda: (x := text_of(value)) and f'{before}="{x}"')


def escape_text(text: str) -> str:
    return escape(text, quote=False).replace("\r", "&#13;")


class TreeBuilder:
    """Takes the offset at which each token starts, which is also where the one before ends."""

    def __init__(self, document: Document, template: Template) -> None:
        self._document, self._template = document, template
        self.open = [Node(template, "", {}, 0)]
        self._last: Node | None = None  # the node that the last token completed

    def leaf(self, offset: int, name: str, attributes: dict[str, str] | None = None) -> Node:
        if not (name == TEXT and self._last and self._last.name == TEXT):
            self._end_last(offset)
            self._last = Node(self._template, name, attributes or {}, offset)
            self.open[-1].children.append(self._last)
        return self.open[-1].children[-1]

    def start(self, offset: int, name: str, attributes: dict[str, str]) -> None:
        self.open.append(self.leaf(offset, name, attributes))
        self._last = None
        if (depth := len(self.open) - 1) > MAX_ELEMENT_DEPTH:
            self._document.limit(depth, MAX_ELEMENT_DEPTH, "nested elements", self.open[-1].line)

    def end(self, offset: int) -> None:
        self._end_last(offset)
        self._last = self.open.pop()
        self._last.inner_end = offset

    def finish(self, offset: int) -> Node:
        root = self.open[0]
        while self.open:
            self.end(offset)
        self._end_last(offset)
        return root

    def _end_last(self, offset: int) -> None:
        if self._last:
            self._last.inner_end, self._last.end = min(self._last.inner_end, offset), offset


def parse_xml(document: Document, template: Template, is_fragment: bool = False) -> Node:
    """The root element. lxml checks the XML, but does not tell where in it each token stands."""
    text, tree = template.text, TreeBuilder(document, template)
    # Inside a root, a declaration can only pass as a processing instruction.
    wrapped = "<r>" + re.sub(r"\A(\s*)<\?xml", r"\1<?___", text) + "</r>" if is_fragment else text
    read_root(wrapped, document.name)
    for token in _XML_TOKEN.finditer(text):
        if token["name"]:
            add = tree.leaf if token[0].endswith("/>") else tree.start
            pairs = _ATTRIBUTE.findall(token["attributes"])
            add(token.start(), token["name"], {k: unescape(v[1:-1]) for k, v in pairs})
        elif token[0].startswith("</"):
            tree.end(token.start())
        else:
            tree.leaf(token.start(), TEXT if token["text"] else OTHER)
    top = tree.finish(len(text))
    return top if is_fragment else next(x for x in top.children if x.name not in (TEXT, OTHER))
