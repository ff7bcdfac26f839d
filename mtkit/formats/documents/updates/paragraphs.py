"""Move a reviewer's paragraph from one Word file into another."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from mtkit.formats.documents.elements import Node
from mtkit.formats.documents.passages import Passage
from mtkit.formats.documents.tags import source_of, text_of

# These refer to other parts of their own file, by ids that mean something else in another.
_LINKED = re.compile(r"hyperlink|drawing|object|pict|AlternateContent|oMath\w*|\w+Reference|sectPr")
RANGE = re.compile(r"(bookmark|perm|\w+Range)(Start|End)")
_FORMATTING = ("b", "i", "u", "strike", "vertAlign", "rStyle")

_Twins = dict[tuple[str, str], list[Node]]


@dataclass
class Paragraph:
    node: Node
    content: list[Node]  # without its properties
    links: dict[str, str]  # what the ids of its part stand for

    def summary(self) -> str:
        """Name its emphasis, fields, links and images, in a way that outlasts a save in Word."""
        nodes = [x for child in self.content for x in child.walk()]
        styles = sorted({x.local for x in nodes if x.local in _FORMATTING})
        fields = "".join(x.text for x in nodes if x.local == "instrText")
        linked = [self._address(x) for x in _linked(self.content) if x.local != "commentReference"]
        return repr((styles, fields, linked))

    def adopted(self, kept: list[Passage]) -> str:
        """Write the content of the reviewer's paragraphs, with this one's links and images."""
        twins: _Twins = defaultdict(list)
        for node in _linked(self.content):
            twins[self._address(node)].append(node)
        w, parts = self.node.prefix, []
        for index, other in enumerate(x.node for x in kept if x.node):
            nodes = other.node.children if index else other.content  # an added one has its style
            parts += [f"</{w}p><{w}p>" * bool(index), *(other._copy(x, twins) for x in nodes)]
        # A bookmark or a comment of the source now covers the whole paragraph.
        starts, ends = ([x.raw for x in self.content if _bound(x) == y] for y in ("Start", "End"))
        comments = [f"<{w}r>{x.raw}</{w}r>" for x in twins["commentReference", ""]]
        return "".join([*starts, *parts, *ends, *comments])

    def _copy(self, node: Node, twins: _Twins) -> str:
        """Write a node for another file, in which the `twins` stand for its links and images."""
        if node.name.startswith("#"):
            return node.raw
        if _LINKED.fullmatch(node.local):
            choices = twins[self._address(node)]
            twin = choices.pop(0) if choices else None
            if node.local != "hyperlink":
                return text_of(twin.source) if twin else ""
            inner = "".join([self._copy(child, twins) for child in node.children])
            start, end = map(source_of, twin.pair()) if twin and twin.children else ("", "")
            return start + inner + end
        if _bound(node) or node.prefix != self.node.prefix:  # which that file may not declare
            return ""
        names = (x for x in node.attributes if x.startswith((node.prefix, "xml:")))
        attributes = "".join(f' {x}="{escape(node.attributes[x])}"' for x in names)
        inner = "".join([self._copy(child, twins) for child in node.children])
        return f"<{node.name}{attributes}" + (f">{inner}</{node.name}>" if inner else "/>")

    def _address(self, node: Node) -> tuple[str, str]:
        """A translation may swap two links or images, so each is known by more than its place."""
        if node.local == "hyperlink":
            target = self.links.get(node.attributes.get("r:id", ""), "")
            return node.local, f"{target}#{node.attributes.get(f'{node.prefix}anchor', '')}"
        names = (x.attributes.get("name", "") for x in node.walk() if x.local == "docPr")
        return node.local, next(names, "")


def _linked(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        if is_linked := _LINKED.fullmatch(node.local):
            yield node
        if node.local == "hyperlink" or not is_linked:
            yield from _linked(node.children)


def _bound(node: Node) -> str | None:
    """Tell which end of a bookmark or another range it is, if any."""
    return match[2] if (match := RANGE.fullmatch(node.local)) else None
