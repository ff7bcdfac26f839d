"""XLIFF as a document. An untranslated segment gets a target that awaits review."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from html import escape
from itertools import groupby

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.elements import TEXT, XML_ENCODING, Node, escape_text, parse_xml
from mtkit.formats.documents.html import end_tags, inline_tag
from mtkit.formats.documents.messages import Message, Syntax
from mtkit.formats.documents.passages import Outcome, Passage
from mtkit.formats.documents.tags import Piece, fixed, joined, tag
from mtkit.formats.inline import Part, parts_of, text_of
from mtkit.formats.units import State, is_language, is_original
from mtkit.formats.xliff import ELEMENTS, Segment, segments_in
from mtkit.formats.xml import Element, read_root
from mtkit.text.markup import Tag

_SYNTAX = Syntax(adds_plurals=False, escape=escape_text)  # a copy would repeat the codes' ids
_HALVES = {"bpt": "open", "bx": "open", "sc": "open", "sm": "open"}
_HALVES |= {"ept": "close", "ex": "close", "ec": "close", "em": "close"}
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")
_ANGULAR_BLOCK = re.compile(r"PARAGRAPH|LIST|HEADING|TABLE|BLOCK_|^TAG_(DIV|LI|D[DT]|P|H\d)$")
_REVIEW_2 = {"state": "translated", "subState": "mtkit:needs-review"}
_MATCHES = {"xmlns:mtc": "urn:oasis:names:tc:xliff:matches:2.0"}
_FROM_MEMORY = 99  # from this match on, the text is the memory's and not the model's


class Xliff(TextDocument):
    ENCODING = XML_ENCODING
    UPDATES_BY = "name"
    is_bilingual = True

    def _read(self, text: str) -> None:
        root, tree = read_root(text, self.name), parse_xml(self, self.template)
        if root.tag != "xliff":
            message = f"its root is <{tree.name}>, not <xliff>. Export it as XLIFF."
            raise self.error(tree.line, message)
        # lxml's elements tell what the file means, and our nodes tell where each stands in it.
        nodes = (node for node in tree.walk() if not node.name.startswith("#"))
        self._nodes = dict(zip(root.iter(), nodes, strict=True))
        self._namespaces = {k: v for k, v in tree.attributes.items() if k.startswith("xmlns:")}
        if isinstance(earlier := self.context.earlier, Xliff):  # its units may use them
            for name in sorted(earlier._namespaces.keys() - self._namespaces.keys()):
                tree.set(name, escape(earlier._namespaces[name]))
        is_version_2 = root.get("version", "").startswith("2")
        keys = ("srcLang", "trgLang") if is_version_2 else ("source-language", "target-language")
        for file in [root] if is_version_2 else root.findall("file"):
            node, stated = self._nodes[file], tuple(file.get(key, "") for key in keys)
            self._from_targets = is_original(
                stated, self.languages, f"{self.name}, line {node.line}"
            )
            if self._from_targets or not stated[1]:
                node.set(keys[1], self.target)
            self.is_bilingual &= not self._from_targets
            for unit, segments in groupby(segments_in(file.iter(*ELEMENTS)), _unit_of):
                self._read_unit(unit, list(segments))

    def _read_unit(self, unit: Element, segments: list[Segment]) -> None:
        node, known = self._nodes[unit], len(self.units)
        wanted = list(filter(self._is_wanted, segments))
        self._units_of: dict[int, Sequence[int]] = {}
        for holder, group in groupby(wanted, lambda segment: segment.holder):
            self._fill(self._nodes[holder], list(group))
        if wanted:
            self._annotate(node, wanted)
        left = [segment for segment in segments if not self._is_wanted(segment)]
        done = [segment for segment in left if segment.state is State.TRANSLATED]
        self.confirmed += [(_spelled(x.parts), _spelled(parts_of(x.target))) for x in done]
        # A tool may cut a unit into other segments, so its name holds all of its source.
        file = next(unit.iterancestors("file"), unit)
        sources = unit.findall("source") + unit.findall("*/source[1]") * (unit.tag == "unit")
        source = " ".join("".join(_spelled(parts_of(x)) for x in sources).split())
        name = repr((file.get("original"), unit.get("id"), source))
        targets = "".join(segment.texts[1] for segment in segments)
        passage = Passage(node.raw, node.source, node.line, (), name + targets, name)
        passage.units, passage.is_open = range(known, len(self.units)), bool(wanted and not done)
        passage.fuzzy = sum(segment.state is State.UNCONFIRMED for segment in left)
        self._passages.append(passage)
        self.template.replace(node.start, node.end, passage)

    def _is_wanted(self, segment: Segment) -> bool:
        if not self._from_targets:
            is_redone = self.context.redo_fuzzy and segment.state is State.UNCONFIRMED
            is_open = is_redone or segment.state is State.UNTRANSLATED
            return is_open and bool(self._nodes[segment.source].children)
        if segment.state is State.UNTRANSLATED:
            return is_language(segment.languages[0], self.languages[0])
        return segment.state is not State.LOCKED

    def _fill(self, holder: Node, segments: list[Segment]) -> None:
        """Write the target of a <trans-unit> or a <segment>, and mark it for review."""
        source, target = holder.find("seg-source") or holder.find("source"), holder.find("target")
        assert source
        known = len(self.units)
        if segments[0].source.tag == "mrk":
            content = self._sentences(segments, source, target)
        else:
            content = self._translation(segments[0])
        units = range(known, len(self.units))
        attributes: dict[str, Piece] = {
            **{k: escape(v) for k, v in source.attributes.items() if k == "xml:space"},
            **{k: escape(v) for k, v in (target.attributes if target else {}).items()},
        }
        if self._from_targets and "xml:lang" in attributes:
            attributes["xml:lang"] = self.target
        if holder.local == "segment":
            _set(holder, _REVIEW_2)
            if "id" not in holder.attributes:  # a match must refer to it
                holder.set("id", lambda: _segment_id(holder) * bool(self.summary(units).entry))
        else:
            attributes |= self._marks(units, _standard_marks)
            marks = self._marks(units, _unit_marks)
            names = {name: name.rpartition(":")[2] for name in holder.attributes}
            _set(holder, {name: marks[local] for name, local in names.items() if local in marks})
        written = _element(f"{source.prefix}target", attributes, content)
        if target:
            self.template.replace(target.start, target.end, written)
        else:
            self.template.replace(source.end, source.end, joined(_indent(holder), written))

    def _marks(
        self, units: Sequence[int], marks: Callable[[int], dict[str, str]]
    ) -> dict[str, Piece]:
        """Give attributes whose values depend on the match, which is known only later."""
        return {
            name: partial(lambda x: marks(self.summary(units).match)[x], name) for name in marks(0)
        }

    def _annotate(self, unit: Node, segments: list[Segment]) -> None:
        """Add the warnings as notes, and the memory's entries as the unit's matches."""
        units = [self._units_of[id(segment)] for segment in segments]
        prefix, indent, is_version_2 = unit.prefix, _indent(unit), unit.local == "unit"
        author = "category" if is_version_2 else "from"
        notes = [x for x in unit.walk() if x.local == "note"]
        outdated = [x for x in notes if x.attributes.get(author) == "mtkit"]
        notes_list = unit.find("notes")
        if notes_list and outdated == notes:  # no list may stay empty
            outdated, notes_list = [notes_list], None
        for node in outdated:
            self.template.replace(node.start, node.end, "")

        def write_notes() -> str:
            warnings = self.summary([index for each in units for index in each]).warnings
            start, end = f'{indent}<{prefix}note {author}="mtkit">', f"</{prefix}note>"
            return "".join(start + escape_text(warning) + end for warning in warnings)

        def write_matches() -> str:
            outcomes = zip(segments, map(self.summary, units), strict=True)
            matches = (_match(self._nodes[x.holder], x, y) for x, y in outcomes if y.entry)
            return "".join(indent + match for match in matches if match not in unit.raw)

        if is_version_2:
            self._add_to_list(unit, unit.find("matches"), "mtc:matches", write_matches)
            self._add_to_list(unit, notes_list, f"{prefix}notes", write_notes)
        else:
            last = unit.find("target") or unit.find("seg-source") or unit.find("source")
            assert last
            self.template.replace(last.end, last.end, joined(write_notes, write_matches))

    def _add_to_list(
        self, unit: Node, old: Node | None, name: str, write: Callable[[], str]
    ) -> None:
        """A unit of version 2 has its matches, its notes and its segments, in that order."""
        if old and old.children:
            self.template.replace(old.inner_start, old.inner_start, write)
            return
        indent, core = _indent(unit), ("notes", "originalData", "segment", "ignorable")
        offset = next(child.start for child in unit.children if child.local in core)
        element = _element(name, _MATCHES if name == "mtc:matches" else {}, joined(write, indent))
        self.template.replace(offset, offset, lambda: write() and element() + indent)

    def _sentences(self, segments: list[Segment], source: Node, target: Node | None) -> Piece:
        """The content of a target in which each sentence has a mark. Old translations stay."""
        new: dict[str | None, Piece] = {}
        for segment in segments:
            mark = self._nodes[segment.source]
            new[mark.attributes.get("mid")] = _like(mark, self._translation(segment))
            if segment.trados_status is not None:
                marks = self._marks(self._units_of[id(segment)], _trados_marks)
                _set(self._nodes[segment.trados_status], marks)
        frame = target if target and _sentence_marks(target) else source
        pieces: list[Piece] = []
        position = frame.inner_start
        for mark in _sentence_marks(frame):
            old = mark.raw if frame is target else _like(mark, "")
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
        message = Message(self, text, self._nodes[segment.source].line, _SYNTAX, codes=codes)
        self._units_of[id(segment)] = message.units
        return message.write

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


def _unit_of(segment: Segment) -> Element:
    return next(segment.holder.iterancestors("unit"), segment.holder)


def _spelled(parts: Iterable[Part]) -> str:
    """Write a segment for the memory, with each code as a bare tag."""
    spellings = {"start": '<g id="{}">', "end": "</g>", "code": '<x id="{}"/>'}
    return "".join(
        x.text if x.kind == "text" else spellings[x.kind].format(x.element.get("id", ""))
        for x in parts
    )


def _standard_marks(match: int) -> dict[str, str]:
    origin = {100: "exact-match", _FROM_MEMORY: "fuzzy-match"}.get(match, "mt-suggestion")
    return {"state": "needs-review-translation", "state-qualifier": origin}


def _trados_marks(match: int) -> dict[str, str]:
    origin, percent = ("tm", str(match)) if match >= _FROM_MEMORY else ("mt", "")
    return {"conf": "Draft", "origin": origin, "percent": percent}


def _unit_marks(match: int) -> dict[str, str]:
    """A unit gets only those that it has already: memoQ's status, and Phrase's last two."""
    return {
        "approved": "no",
        "status": "PreTranslated" if match == 100 else "MachineTranslated",
        "confirmed": "0",
        "trans-origin": "tm" if match == 100 else "mt",
    }


def _match(holder: Node, segment: Segment, outcome: Outcome) -> str:
    source, target, origin = outcome.entry
    attributes = {"origin": escape(origin)} if origin else {}
    if holder.local == "segment":
        reference = escape(_segment_id(holder))
        name = "mtc:match"
        attributes |= _MATCHES
        attributes |= {"ref": f"#{reference}", "type": "tm", "similarity": str(outcome.match)}
    else:
        name = f"{holder.prefix}alt-trans"
        attributes |= {"match-quality": str(outcome.match)}
        attributes |= {"mid": escape(mid)} if (mid := segment.source.get("mid")) else {}
    sides = zip(("source", "target"), map(escape_text, (source, target)), strict=True)
    return _element(
        name, attributes, joined(*(_element(holder.prefix + x, {}, y) for x, y in sides))
    )()


def _segment_id(segment: Node) -> str:
    return segment.attributes.get("id", f"mtkit-{segment.start}")


def _indent(parent: Node) -> str:
    first = parent.children[0]
    return re.sub(r"\S", "", first.raw) if first.name == TEXT else ""


def _like(node: Node, content: Piece) -> Piece:
    return _element(node.name, {k: escape(v) for k, v in node.attributes.items()}, content)


def _element(name: str, attributes: Mapping[str, Piece], content: Piece) -> Callable[[], str]:
    """The values are escaped already."""
    spellings = (joined(f' {key}="', value, '"') for key, value in attributes.items())
    return joined(f"<{name}", *spellings, ">", content, f"</{name}>")


def _set(node: Node, attributes: Mapping[str, Piece]) -> None:
    for name, value in attributes.items():
        node.set(name, value)
