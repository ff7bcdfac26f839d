"""XLIFF as a document. An untranslated segment gets a target that awaits review."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.sax.saxutils import quoteattr

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.elements import TEXT, XML_ENCODING, Node, escape_text, parse_xml
from mtkit.formats.documents.html import end_tags, inline_tag
from mtkit.formats.documents.messages import Message, Syntax
from mtkit.formats.documents.tags import Piece, fixed, joined, tag
from mtkit.formats.inline import Part, parts_of, text_of
from mtkit.formats.units import State, is_language, is_original
from mtkit.formats.xliff import ELEMENTS, Segment, segments_in
from mtkit.formats.xml import read_root
from mtkit.text.markup import Tag

_SYNTAX = Syntax(adds_plurals=False, escape=escape_text)  # a copy would repeat the codes' ids
_HALVES = {"bpt": "open", "bx": "open", "sc": "open", "sm": "open"}
_HALVES |= {"ept": "close", "ex": "close", "ec": "close", "em": "close"}
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")
_ANGULAR_BLOCK = re.compile(r"PARAGRAPH|LIST|HEADING|TABLE|BLOCK_|^TAG_(DIV|LI|D[DT]|P|H\d)$")
# What marks a new target as a machine's, in the standard and for each tool.
_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_REVIEW_2 = {"state": "translated", "subState": "mtkit:needs-review"}
_REVIEW_TRADOS = {"conf": "Draft", "origin": "mt"}
_REVIEW_UNIT = {
    "approved": "no",
    "status": "MachineTranslated",  # memoQ
    "confirmed": "0",  # Phrase
    "trans-origin": "mt",
}


class Xliff(TextDocument):
    ENCODING = XML_ENCODING

    def _read(self, text: str) -> None:
        root, tree = read_root(text, self.name), parse_xml(self, self.template)
        if root.tag != "xliff":
            message = f"its root is <{tree.name}>, not <xliff>. Export it as XLIFF."
            raise self.error(tree.line, message)
        # lxml's elements tell what the file means, and our nodes tell where each stands in it.
        nodes = (node for node in tree.walk() if not node.name.startswith("#"))
        self._nodes = dict(zip(root.iter(), nodes, strict=True))
        is_version_2 = root.get("version", "").startswith("2")
        keys = ("srcLang", "trgLang") if is_version_2 else ("source-language", "target-language")
        for file in [root] if is_version_2 else root.findall("file"):
            node, stated = self._nodes[file], tuple(file.get(key, "") for key in keys)
            self._from_targets = is_original(
                stated, self.languages, f"{self.name}, line {node.line}"
            )
            if self._from_targets or not stated[1]:
                node.set(keys[1], self.target)
            wanted = filter(self._is_wanted, segments_in(file.iter(*ELEMENTS)))
            for holder, segments in groupby(wanted, lambda segment: segment.holder):
                self._fill(self._nodes[holder], list(segments))

    def _is_wanted(self, segment: Segment) -> bool:
        if not self._from_targets:
            return segment.state is State.UNTRANSLATED and bool(
                self._nodes[segment.source].children
            )
        if segment.state is State.UNTRANSLATED:
            return is_language(segment.languages[0], self.languages[0])
        return segment.state is not State.LOCKED

    def _fill(self, holder: Node, segments: list[Segment]) -> None:
        """Write the target of a <trans-unit> or a <segment>, and mark it for review."""
        source, target = holder.find("seg-source") or holder.find("source"), holder.find("target")
        assert source
        attributes = {k: v for k, v in source.attributes.items() if k == "xml:space"}
        attributes |= target.attributes if target else {}
        if self._from_targets and "xml:lang" in attributes:
            attributes["xml:lang"] = self.target
        if holder.local == "segment":
            _set(holder, _REVIEW_2)
        else:
            attributes |= _REVIEW_1
            names = {name: name.rpartition(":")[2] for name in holder.attributes}
            _set(holder, {k: _REVIEW_UNIT[v] for k, v in names.items() if v in _REVIEW_UNIT})
        if segments[0].source.tag == "mrk":
            content = self._sentences(segments, source, target)
        else:
            content = self._translation(segments[0])
        written = _element(f"{source.prefix}target", attributes, content)
        if target:
            self.template.replace(target.start, target.end, written)
        else:
            first = holder.children[0]
            indent = re.sub(r"\S", "", first.raw) if first.name == TEXT else ""
            self.template.replace(source.end, source.end, joined(indent, written))

    def _sentences(self, segments: list[Segment], source: Node, target: Node | None) -> Piece:
        """The content of a target in which each sentence has a mark. Old translations stay."""
        new: dict[str | None, Piece] = {}
        for segment in segments:
            mark = self._nodes[segment.source]
            translation = _element(mark.name, mark.attributes, self._translation(segment))
            new[mark.attributes.get("mid")] = translation
            if segment.trados_status is not None:
                _set(self._nodes[segment.trados_status], _REVIEW_TRADOS)
        frame = target if target and _sentence_marks(target) else source
        pieces: list[Piece] = []
        position = frame.inner_start
        for mark in _sentence_marks(frame):
            old = mark.raw if frame is target else _element(mark.name, mark.attributes, "")
            pieces.append(self.template.text[position : mark.start])
            pieces.append(new.pop(mark.attributes.get("mid"), old))
            position = mark.end
        missing = (joined(" ", mark) for mark in new.values())
        return joined(*pieces, self.template.text[position : frame.inner_end], *missing)

    def _translation(self, segment: Segment) -> Piece:
        has_original = self._from_targets and segment.state is not State.UNTRANSLATED
        parts = list(parts_of(segment.target)) if has_original else segment.parts
        text, codes = "", {}
        for part in self._markup(parts):
            if isinstance(part, Tag):
                codes[len(text)] = part
            text += part if isinstance(part, str) else "\0"
        return Message(self, text, self._nodes[segment.source].line, _SYNTAX, codes=codes).write

    def _markup(self, parts: list[Part]) -> Iterator[str | Tag]:
        closed = end_tags("".join(_original(part) for part in parts if part.kind == "code"))
        for is_protected, group in groupby(parts, lambda part: part.is_protected):
            run = list(group)
            if not is_protected:
                yield from (x.text if x.kind == "text" else self._tag(x, closed) for x in run)
                continue
            spelling = "".join(map(self._spelling, run))
            starts, ends = ({x.element for x in run if x.kind == kind} for kind in ("start", "end"))
            # A stretch that holds half of a pair cannot move.
            yield tag("word", spelling, text=text_of(run)) if starts == ends else fixed(spelling)

    def _spelling(self, part: Part) -> str:
        node, text = self._nodes[part.element], self.template.text
        match part.kind:
            case "start":
                return text[node.start : node.inner_start]
            case "end":
                return text[node.inner_end : node.end]
        return node.raw if part.kind == "code" else escape_text(part.text)

    def _tag(self, part: Part, closed: set[str]) -> Tag:
        get, name, spelling = part.element.get, str(part.element.tag), self._spelling(part)
        if get("canReorder", "yes") != "yes" or name == "it":
            return fixed(spelling)
        if part.kind != "code" and not self._nodes[part.element].children:
            return tag("word" if part.kind == "start" and name != "mrk" else "mark", spelling)
        if part.kind != "code":
            return tag("open" if part.kind == "start" else "close", spelling, name)
        if name in _HALVES:
            return tag(_HALVES[name], spelling, get("startRef") or get("rid") or get("id", ""))
        if angular := _ANGULAR_TAG.fullmatch(get("equiv") or get("id", "")):
            kind = "open" if angular[1] == "START" else "close"
            is_block = _ANGULAR_BLOCK.search(angular[2])
            return fixed(spelling) if is_block else tag(kind, spelling, angular[2])
        if part.text == " ":
            return tag("space", spelling)
        if re.fullmatch(r"</?[a-zA-Z][^<>]*>", _original(part)):
            return inline_tag(_original(part), spelling, closed)
        return tag("word", spelling, text=part.text or get("equiv-text") or get("disp", ""))


def _original(code: Part) -> str:
    """What a code replaced in the original document, if the file tells."""
    return code.element.text or code.element.get("equiv-text") or code.element.get("disp", "")


def _sentence_marks(parent: Node) -> list[Node]:
    return [node for node in parent.walk() if node.attributes.get("mtype") == "seg"]


def _element(name: str, attributes: dict[str, str], content: Piece) -> Piece:
    spelling = "".join(f" {key}={quoteattr(value)}" for key, value in attributes.items())
    return joined(f"<{name}{spelling}>", content, f"</{name}>")


def _set(node: Node, attributes: dict[str, str]) -> None:
    for name, value in attributes.items():
        node.set(name, value)
