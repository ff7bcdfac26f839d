"""Text with inline tags: how it is held, and how a line with HTML or XML tags is read."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

_NAME = r"[A-Za-z][\w:.-]*"
_TAG = (
    rf"<!--[^<>]*-->|</(?P<closes>{_NAME})\s?>|<(?P<opens>{_NAME})"
    rf"""(?:\s{_NAME}(?: ?= ?(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?)*\s?(?P<empty>/)?>"""
)
_ENTITY = r"(&#?\w{1,32};)"
# The elements of HTML and XLIFF whose content is not text to translate.
KEPT_ELEMENTS = frozenset(
    ["code", "kbd", "samp", "tt", "var", "math", "svg", "rt", "rp", "script", "style", "bpt", "ept"]
)
MARKED_AS_KEPT = r"""(?i:translate=["']?no|notranslate)"""
_BREAKS = ("br", "hr", "lb")
_BLOCK = re.compile("p|div|[uod]l|li|d[td]|t[rdh]|table|h[1-6]|blockquote")
_DEEPEST = 256


@dataclass(frozen=True, eq=False)
class Tag:
    """Something in a sentence that is not text to translate.

    open, close: a pair that wraps words, such as <b> and </b>. Pairs nest.
    word: it stands for a word, as a code span or a placeholder does.
    space: it separates words, as <br> does.
    mark: it has no width, as an anchor has none.
    """

    kind: Literal["open", "close", "word", "space", "mark"]
    text: str = ""  # what a reader sees of a `word`, if anything
    payload: Any = None  # whatever its owner needs to write it again
    is_boundary: bool = False  # no sentence runs across it, as none does across <li> or a tab


# Strings are plain text, with no entities. A translation has the same Tag objects, each once.
Markup = list[str | Tag]


def visible_text(markup: Markup) -> str:
    return "".join([item if isinstance(item, str) else item.text for item in markup])


class TaggedLine:
    """A line of text, which may hold tags and tabs. The tags need not be well formed."""

    def __init__(self, line: str) -> None:
        self.markup: Markup = []
        self._entities: dict[int, str] = {}  # how the line writes a character
        if "<" in line and (tags := list(re.finditer(_TAG, line))):
            self._read(line, tags)
        else:
            self._add_plain(line)

    def write(self, translation: Iterable[str | Tag]) -> str:
        return "".join(
            x.translate(self._entities) if isinstance(x, str) else x.payload for x in translation
        )

    def _read(self, line: str, tags: list[re.Match[str]]) -> None:
        closing, position = _pairs(tags), 0
        closers = set(closing.values())
        for tag in tags:
            if tag.start() < position:  # inside code
                continue
            self._add_text(line[position : tag.start()])
            position, name = tag.end(), (tag["opens"] or tag["closes"] or "").lower()
            is_block = bool(_BLOCK.fullmatch(name))
            if tag in closing and _is_kept(tag):
                position = closing[tag].end()
                self.markup.append(Tag("word", payload=line[tag.start() : position]))
            elif tag in closing or tag in closers:
                kind: Any = "open" if tag in closing else "close"
                self.markup.append(Tag(kind, payload=tag[0], is_boundary=is_block))
            elif name in _BREAKS or is_block:
                self.markup.append(Tag("space", payload=tag[0], is_boundary=is_block))
            else:  # between spaces it takes a word's place, as in: Type <name> here
                is_free = (
                    line[tag.start() - 1 : tag.start()] == " " and not line[position:][:1].isalnum()
                )
                self.markup.append(
                    Tag("word" if is_free and tag["opens"] else "mark", payload=tag[0])
                )
        self._add_text(line[position:])
        # What the model adds must not become markup, but a bare & or > stays as it was.
        bare = re.sub(f"{_TAG}|{_ENTITY}", "", line)
        self._entities = {ord(c): html.escape(c) for c in "&<>" if c not in bare} | self._entities

    def _add_text(self, text: str) -> None:
        plain = ""
        for index, part in enumerate(re.split(_ENTITY, text)):
            meant = html.unescape(part) if index % 2 else part
            if index % 2 and (len(meant) != 1 or not meant.isprintable() or meant == " "):
                kind: Any = "space" if meant.isspace() else "mark" if len(meant) < 2 else "word"
                self._add_plain(plain)
                self.markup.append(Tag(kind, payload=part))
                plain = ""
                continue
            if index % 2:
                self._entities[ord(meant)] = part
            plain += meant
        self._add_plain(plain)

    def _add_plain(self, text: str) -> None:
        self.markup += [
            Tag("space", x, x, True) if x == "\t" else x for x in re.split("(\t)", text) if x
        ]


def _is_kept(tag: re.Match[str]) -> bool:
    return tag["opens"].lower() in KEPT_ELEMENTS or bool(re.search(MARKED_AS_KEPT, tag[0]))


def _pairs(tags: list[re.Match[str]]) -> dict[re.Match[str], re.Match[str]]:
    """The closing tag of each opening one, where they nest."""
    closing = {}
    opened: list[re.Match[str]] = []
    for tag in tags:
        if tag["opens"] and not tag["empty"] and len(opened) < _DEEPEST:
            opened.append(tag)
        elif tag["closes"] and any(
            each["opens"].lower() == tag["closes"].lower() for each in opened
        ):
            while (last := opened.pop())["opens"].lower() != tag["closes"].lower():
                pass
            closing[last] = tag
    return closing
