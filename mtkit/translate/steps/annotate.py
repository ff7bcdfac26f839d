"""Take the tags and placeables out of a request's text, and note at which offsets they stood.

    Open <b>the file</b> %s now.    becomes    Open the file _ now.

with a Span around "the file" and a Slot at the "_". project.py puts both into the translation.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mtkit.text.markup import Markup, Tag
from mtkit.text.placeables import is_ordered, with_placeables
from mtkit.translate.steps.request import Request

MASK = "\ue000"  # fills a slot; to the sentence splitter it is no initial and no ordinal
LETTER, DIGIT = re.compile(r"[^\W\d_]"), re.compile(r"\d")
# What a raised or lowered number belongs to, as in 10<sup>6</sup>, m<sup>2</sup> or H<sub>2</sub>O.
_BASE = r"\b(?:\d(?:[\d.,]{0,20}\d)?|[A-Z][A-Za-z]?|[kcm]m|[a-z])\b"
_BASE_AT_START, _BASE_AT_END = re.compile(_BASE), re.compile(rf"(?<!['’]){_BASE}\Z")
_ORDINALS = (["st"], ["nd"], ["rd"], ["th"], ["er"], ["e"])  # as in 1<sup>st</sup>
_BEFORE_FOOTNOTE = re.compile(r"[A-Za-zÀ-ԯ.,;:!?)”\"]\Z")


@dataclass
class Slot:
    """A word that the translation must have as it is. The model reads a stand-in for it."""

    start: int
    end: int
    content: Markup
    tag: Tag  # tells which kind of stand-in suits it
    is_hidden: bool = False  # it is plain text, which the model could not read or copy


@dataclass
class Span:
    """A pair of tags and the text between them, or with no `closing` a tag between two words."""

    start: int
    end: int
    opening: Markup
    closing: Markup = field(default_factory=list)
    children: list["Span"] = field(default_factory=list)
    spaces: tuple[bool, bool] = (False, False)  # whether it had one before and after it
    separates: bool = False  # as <br> does
    leads: bool = False  # it stands in or before a word, as the mark of a shortcut key does


class Group(NamedTuple):
    """One tag, or several that move together. `kind` is as a Tag's."""

    kind: str
    content: Markup


@dataclass(slots=True)
class Annotated:
    """A request's text with no tags. All offsets of the later steps count in this `text`."""

    request: Request
    is_protected: bool  # or the model reads the line as it is
    keep: Sequence[str]  # the user's patterns for more placeables
    items: Markup  # the request's markup, in which the placeables are tags too
    groups: Sequence[str | Group]  # the same items
    text: str
    slots: Sequence[Slot] = ()
    spans: Sequence[Span] = ()  # the outermost ones
    offsets: Sequence[tuple[Tag, int]] = ()  # of every tag, in order
    cuts: Sequence[int] = ()  # no sentence runs across these


def annotate(request: Request, protects: bool, keep: Sequence[str]) -> Annotated:
    items: Markup = []
    for item in request.markup:
        if isinstance(item, Tag):
            items.append(item)
        elif text := unicodedata.normalize("NFC", item):
            items += filter(None, with_placeables(text, keep)) if protects else [text]
    if len(items) == 1 and isinstance(items[0], str):  # most lines
        return Annotated(request, protects, keep, items, (items[0],), " ".join(items[0].split()))

    groups, writer = _grouped(items), _Writer()
    slots, offsets, cuts, opened = [], [], [], [Span(0, 0, [])]
    for group, following in zip(groups, [*groups[1:], ""], strict=False):
        if isinstance(group, str):
            writer.add_text(group)
            continue
        tags = [item for item in group.content if isinstance(item, Tag)]
        next_character = following[:1] if isinstance(following, str) else ""
        # The alternatives around {% else %} are no sentence together, and must stay in order.
        is_cut = group.kind != "word" and any(x.is_boundary or is_ordered(x) for x in tags)
        offset = writer.length
        if group.kind == "word":
            offset = writer.add_mask()
            word = next((tag for tag in tags if tag.kind == "word"), Tag("word"))
            slots.append(Slot(offset, offset + 1, group.content, word))
        elif group.kind == "close":
            span = opened.pop()
            span.end, span.closing = offset, group.content
            span.spaces = span.spaces[0], next_character.isspace()
            writer.add_tag(is_cut)
        else:
            span = Span(offset, offset, group.content, separates=is_cut or group.kind == "space")
            span.spaces = writer.is_after_space, next_character.isspace()
            span.leads = group.kind == "mark" and not is_cut and joins(next_character)
            opened[-1].children.append(span)
            if group.kind == "open":
                opened.append(span)
            writer.add_tag(span.separates)
        if is_cut:
            cuts.append(offset)
        offsets += [(tag, offset) for tag in tags]
    text, spans = "".join(writer.parts), opened[0].children
    return Annotated(request, protects, keep, items, groups, text, slots, spans, offsets, cuts)


def joins(character: str) -> bool:
    """Whether a character makes one word with its neighbour. Chinese and Korean letters do not."""
    return character.isdigit() or character.lower() != character.upper()


def is_inside_word(text: str, offset: int) -> bool:
    return joins(text[offset - 1 : offset]) and joins(text[offset : offset + 1])


def _grouped(items: Markup) -> list[str | Group]:
    """Join each pair of tags that holds nothing to translate, and words that touch each other."""
    groups: list[str | Group] = []
    openings: list[int] = []
    for item in items:
        group = item if isinstance(item, str) else Group(item.kind, [item])
        if _kind(group) == "open":
            openings.append(len(groups))
        elif _kind(group) == "close":
            start = openings.pop()
            if kind := _kind_of_pair(groups[start - 1] if start else "", groups[start + 1 :]):
                group = Group(kind, [*_flat(groups[start:]), item])
                del groups[start:]
                before = groups[-1] if groups and kind == "word" else ""
                if isinstance(before, str) and (base := _BASE_AT_END.search(before[-30:])):
                    groups[-1:] = filter(None, [before.removesuffix(base[0])])
                    group.content.insert(0, base[0])
        last = groups[-1] if groups else ""
        if isinstance(last, Group) and last.kind == "word":
            if _kind(group) == "word":
                last.content.extend(_flat([group]))
                continue
            if (
                isinstance(group, str)
                and last.content[1:]
                and (base := _BASE_AT_START.match(group))
            ):
                last.content.append(base[0])
                group = group[base.end() :]
        if group:
            groups.append(group)
    return groups


def _kind_of_pair(before: str | Group, inside: list[str | Group]) -> str | None:
    """What a pair of tags is as a whole, unless the model is to read what it holds."""
    if any(isinstance(x, str) and LETTER.search(x) for x in inside):
        is_ordinal = isinstance(before, str) and before[-1:].isdigit() and inside in _ORDINALS
        return "word" if is_ordinal else None
    text, kinds = "".join(x for x in inside if isinstance(x, str)), set(map(_kind, inside))
    if "word" in kinds:
        return "word"
    if not text.strip():
        return "space" if text or "space" in kinds else "mark"
    if isinstance(before, Group):
        return before.kind if before.kind in ("word", "mark") else None
    if _BASE_AT_END.search(before[-30:]):
        return "word"
    return "mark" if _BEFORE_FOOTNOTE.match(before[-1:]) else None


def _kind(group: str | Group) -> str:
    return "text" if isinstance(group, str) else group.kind


def _flat(groups: Sequence[str | Group]) -> Markup:
    return [item for x in groups for item in ([x] if isinstance(x, str) else x.content)]


class _Writer:
    """Normalised text that grows. A space is written only once more text follows."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length = 0
        self.is_after_space = False  # with no tag since
        self._needs_space = False

    def add_text(self, text: str) -> None:
        is_after_mask = self.parts[-1:] in ([MASK], [f" {MASK}"])
        self._needs_space |= text[0].isspace() or (is_after_mask and joins(text[0]))
        self.is_after_space = text[-1].isspace()
        if words := " ".join(text.split()):
            self.parts.append(f" {words}" if self._needs_space and self.length else words)
            self.length += len(self.parts[-1])
            self._needs_space = self.is_after_space

    def add_mask(self) -> int:
        """Write a slot's mask as a word of its own, and give its offset."""
        last = self.parts[-1][-1] if self.parts else ""
        self._needs_space |= joins(last) or last == MASK
        self.add_text(MASK)
        return self.length - 1

    def add_tag(self, separates: bool) -> None:
        self.is_after_space = False
        self._needs_space |= separates
