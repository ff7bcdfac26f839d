"""XLIFF 1.2 and 2. A source that has no translation gets a target that awaits review."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import quoteattr

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.elements import OTHER, TEXT, XML_ENCODING, Node, escape_text, parse_xml
from mtkit.formats.documents.messages import Message, Syntax
from mtkit.formats.documents.tags import fixed, tag
from mtkit.text.markup import Tag

_SYNTAX = Syntax(adds_plurals=False, escape=escape_text)  # a copy would repeat the codes' ids
_HALVES = dict.fromkeys(("bpt", "bx", "sc", "sm"), "open") | dict.fromkeys(
    ("ept", "ex", "ec", "em"), "close"
)
_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_REVIEW_2 = {"state": "translated", "subState": "mtkit:needs-review"}
_UNTRANSLATED = ("new", "needs-translation", "initial")


class Xliff(TextDocument):
    ENCODING = XML_ENCODING

    def _read(self, text: str) -> None:
        root = parse_xml(self, self.template)
        if root.local != "xliff":
            message = f"its root is <{root.name}>, not <xliff>. Export it as XLIFF."
            raise self.error(root.line, message)
        self._is_version_2 = root.attributes.get("version", "").startswith("2")
        self._visit(root, is_kept=False)

    def _visit(self, node: Node, is_kept: bool) -> None:
        get = node.attributes.get
        is_kept = get("translate", "no" if is_kept else "yes") == "no" or get("approved") == "yes"
        if node.local == ("xliff" if self._is_version_2 else "file"):
            name = "trgLang" if self._is_version_2 else "target-language"
            self.check_target(get(name, ""), node.line)
            if not get(name):
                node.set(name, self.target)
        if node.local not in ("trans-unit", "segment"):
            for child in node.children:
                self._visit(child, is_kept)
        elif not is_kept and (source := node.find("seg-source") or node.find("source")):
            self._read_unit(node, source, node.find("target"))

    def _read_unit(self, unit: Node, source: Node, target: Node | None) -> None:
        if target:
            state = (unit if self._is_version_2 else target).attributes.get("state")
            is_copy = state in _UNTRANSLATED and target.text == source.text
            has_codes = any(
                x.local not in (TEXT, OTHER, "target", "mrk", "g") for x in target.walk()
            )
            if (target.text.strip() or has_codes) and not is_copy:
                return
        if not source.children:
            return
        texts, codes, length = [], {}, 0
        for part in _inline(source):
            if isinstance(part, Tag):
                codes[length] = part
            texts.append(part if isinstance(part, str) else "\0")
            length += len(texts[-1])
        message = Message(self, "".join(texts), source.line, _SYNTAX, codes=codes)
        for key, value in _REVIEW_2.items() if self._is_version_2 else ():
            unit.set(key, value)
        attributes = {k: v for k, v in source.attributes.items() if k == "xml:space"}
        attributes |= target.attributes if target else {}
        attributes |= {} if self._is_version_2 else _REVIEW_1
        spelt = "".join(f" {key}={quoteattr(value)}" for key, value in attributes.items())
        name, start, end, indent = f"{source.prefix}target", source.end, source.end, ""
        if target:
            start, end = target.start, target.end
        elif (first := unit.children[0]).name == TEXT:
            indent = re.sub(r"\S", "", first.raw)
        self.template.replace(
            start, end, lambda: f"{indent}<{name}{spelt}>{message.write()}</{name}>"
        )


def _inline(parent: Node) -> Iterator[str | Tag]:
    for node in parent.children:
        get = node.attributes.get
        is_kept = get("mtype") == "protected" or get("translate") == "no"
        if node.name == TEXT:
            yield node.text
        elif node.local in ("g", "pc", "mrk") and node.children and not is_kept:
            start, end = node.pair()
            if get("mtype") == "seg" or get("canReorder", "yes") != "yes":
                start, end = fixed(start.payload.source), fixed(end.payload.source)
            yield from (start, *_inline(node), end)
        elif get("canReorder", "yes") != "yes" or node.local == "it":
            yield fixed(node.raw)
        elif node.local in _HALVES:
            name = get("startRef") or get("rid") or get("id", "")
            yield tag(_HALVES[node.local], node.raw, name)
        elif get("ctype") == "lb" or get("subType") == "xlf:lb":
            yield tag("space", node.raw)
        else:
            shown = node.text if is_kept else get("equiv-text") or get("disp", "")
            yield tag(
                "mark" if node.local in (OTHER, "mrk") and not shown else "word",
                node.raw,
                text=shown,
            )
