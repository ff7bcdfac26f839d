"""Move a reviewer's paragraph from one Word file into another."""

import re
from collections import defaultdict
from dataclasses import dataclass
from html import escape

from mtkit.formats.documents.base import Passage
from mtkit.formats.documents.elements import Node
from mtkit.formats.documents.tags import text_of

# These refer to other parts of their own file, by ids that mean something else in another.
_LINKED = re.compile(r"hyperlink|drawing|object|pict|AlternateContent|oMath\w*|\w+Reference|sectPr")
_RANGE = re.compile(r"(?:bookmark|perm|\w+Range)(Start|End)")
_FORMATTING = ("b", "i", "u", "strike", "vertAlign", "rStyle")


@dataclass
class Paragraph:
    node: Node
    content: list[Node]  # without its properties
    links: dict[str, str]  # what the ids of its part stand for

    def summary(self) -> str:
        """Name its links, notes, images and emphasis, in a way that outlasts a save in Word."""
        nodes = [x for child in self.content for x in child.walk()]
        styles = sorted({x.local for x in nodes if x.local in _FORMATTING})
        linked = [x for x in self._linked(self.content) if x.local != "commentReference"]
        return repr((styles, [(x.local, self._address(x)) for x in linked if not _is_range(x)]))

    def adopted(self, kept: list[Passage]) -> str:
        """Write the content of the reviewer's paragraphs, with this one's links and images."""
        own: dict[str, list[Node]] = defaultdict(list)
        for node in self._linked(self.content):
            own[node.local].append(node)
        others: list[Paragraph] = [x.node for x in kept if x.node]
        w, parts = self.node.prefix, []
        for other in others:
            if other is not others[0]:
                properties = other.node.find("pPr")
                parts += [
                    f"</{w}p><{w}p>",
                    self._copy(properties, other, own) if properties else "",
                ]
            parts += [self._copy(node, other, own) for node in other.content]
        # A bookmark or a comment of the source now covers the whole paragraph.
        ranges = [x for nodes in own.values() for x in nodes if _is_range(x)]
        starts, ends = ([x.raw for x in ranges if x.local.endswith(y)] for y in ("Start", "End"))
        comments = [f"<{w}r>{x.raw}</{w}r>" for x in own["commentReference"]]
        return "".join([*starts, *parts, *ends, *comments])

    def _copy(self, node: Node, other: "Paragraph", own: dict[str, list[Node]]) -> str:
        if node.name.startswith("#"):
            return node.raw
        if not _LINKED.fullmatch(node.local) and (
            _is_range(node) or node.prefix != other.node.prefix
        ):
            return ""  # the new file may not declare that prefix
        is_link = node.local == "hyperlink"
        if _LINKED.fullmatch(node.local):
            choices = [x for x in own[node.local] if self._address(x) == other._address(node)]
            if twin := next(iter(choices), None):
                own[node.local].remove(twin)
            if not is_link:
                return text_of(twin.source) if twin else ""
        inner = "".join([self._copy(child, other, own) for child in node.children])
        if is_link:
            return (
                text_of(twin.pair()[0].payload.source) + inner + f"</{twin.name}>"
                if twin and twin.children
                else inner
            )
        names = (x for x in node.attributes if x.startswith((node.prefix, "xml:")))
        attributes = "".join(f' {x}="{escape(node.attributes[x])}"' for x in names)
        return f"<{node.name}{attributes}" + (f">{inner}</{node.name}>" if inner else "/>")

    def _linked(self, nodes: list[Node]) -> list[Node]:
        linked = []
        for node in nodes:
            is_linked = _LINKED.fullmatch(node.local) or _is_range(node)
            linked += [node] if is_linked else []
            linked += (
                self._linked(node.children) if node.local == "hyperlink" or not is_linked else []
            )
        return linked

    def _address(self, node: Node) -> str:
        """A translation may swap two links or images, so each is known by more than its place."""
        if node.local == "hyperlink":
            target = self.links.get(node.attributes.get("r:id", ""), "")
            return f"{target}#{node.attributes.get(f'{node.prefix}anchor', '')}"
        return next((x.attributes.get("name", "") for x in node.walk() if x.local == "docPr"), "")


def _is_range(node: Node) -> bool:
    return bool(_RANGE.fullmatch(node.local))
