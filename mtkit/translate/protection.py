"""Take out of a line what the model must not touch. restoration.py puts it back."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle

from mtkit.text.literals import Literal, with_literals
from mtkit.text.markup import Markup, Tag

# What the model reads in place of a word that it must keep. Most models copy these.
LETTERS = list("XYZQWK")
_NUMBERS = ["34", "23", "15", *map(str, range(35, 50))]
_COUNTS = re.compile(r"\+?[\d-]+|%[\d$]*l*[diu]|%\(\w+\)d|\W+(?:count|n|num|number|total)\W+")
_MASK = "\ue000"  # to the splitter, a stand-in is no initial and no ordinal


@dataclass
class Slot:
    """Words of the source whose translation is given."""

    start: int
    end: int
    content: Markup
    stand_in: str = ""
    targets: tuple[str, ...] = ()  # of a glossary's term


@dataclass
class Span:
    """A pair of tags and the text between them, or with no `closing` one tag between words."""

    start: int
    end: int
    opening: Markup
    closing: Markup = field(default_factory=list)
    children: list["Span"] = field(default_factory=list)
    spaces: tuple[bool, bool] = (False, False)  # before and after it
    separates: bool = False  # as <br> does
    leads: bool = False  # it stands in or before a word, as the mark of a shortcut key does


@dataclass
class Protected:
    text: str  # normalised, with stand-ins and without tags
    slots: list[Slot] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)

    @cached_property
    def masked(self) -> str:
        """The text with neutral characters for its stand-ins."""
        characters = list(self.text) if self.slots else [self.text]
        for slot in self.slots:
            characters[slot.start : slot.end] = _MASK * (slot.end - slot.start)
        return "".join(characters)


def protect(markup: Markup, knows_letters: bool) -> Protected:
    """A model that has hardly seen a lone letter is better at copying a number."""
    items = [
        x
        for item in markup
        for x in (with_literals(item) if isinstance(item, str) else [item])
        if x
    ]
    taken = set(re.findall(r"\w+", " ".join(x for x in items if isinstance(x, str)), re.ASCII))
    letters, numbers = (
        cycle([x for x in pool if x not in taken] or pool) for pool in (LETTERS, _NUMBERS)
    )
    text, slots, stack = _Text(), [], [Span(0, 0, [])]
    for index, item in enumerate(items):
        if isinstance(item, str):
            text.add(unicodedata.normalize("NFC", item))
            continue
        content: Markup = [item.text if isinstance(item, Literal) else item]
        if item.kind == "word":
            spelling = item.text or str(item.payload)
            stand_in = next(
                numbers if _COUNTS.fullmatch(spelling) or not knows_letters else letters
            )
            if item.text.isdigit() and not isinstance(item, Literal):  # a plural form's count
                stand_in = item.text
            text.add_word(stand_in)
            slots.append(Slot(text.length - len(stand_in), text.length, content, stand_in))
        elif item.kind == "close":
            span = stack.pop()
            span.end, span.closing = text.length, content
            span.spaces = span.spaces[0], _next_character(items, index).isspace()
            # Tags around a lone literal go wherever it goes.
            inside = slots[-1].content if slots and not span.children else []
            before = items[max(index - len(inside) - 1, 0) : index]
            if inside and before[0] is span.opening[0] and all(isinstance(x, Tag) for x in before):
                slots[-1].content = [*span.opening, *inside, *content]
                stack[-1].children.pop()
        else:
            spaces = text.is_after_space, _next_character(items, index).isspace()
            span = Span(
                text.length, text.length, content, spaces=spaces, separates=item.kind == "space"
            )
            span.leads = item.kind == "mark" and _joins(_next_character(items, index) or " ")
            stack[-1].children.append(span)
            stack += [span] * (item.kind == "open")
            text.is_after_space = False
            text.needs_space |= span.separates
    return Protected("".join(text.parts), slots, stack[0].children)


class _Text:
    """Normalised text that grows. A space is written only once more text follows."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length, self.needs_space, self.is_after_space, self._is_after_stand_in = (
            0,
            False,
            False,
            False,
        )

    def add(self, text: str) -> None:
        self.needs_space |= text[0].isspace() or (self._is_after_stand_in and _joins(text[0]))
        if words := " ".join(text.split()):
            self.parts.append(" " * (self.needs_space and self.length > 0) + words)
            self.length, self.needs_space = self.length + len(self.parts[-1]), text[-1].isspace()
        self.is_after_space, self._is_after_stand_in = text[-1].isspace(), False

    def add_word(self, stand_in: str) -> None:
        self.needs_space |= bool(self.parts) and _joins(self.parts[-1][-1])
        self.add(stand_in)
        self._is_after_stand_in = True


def _joins(character: str) -> bool:
    """Whether it would make one word with a stand-in. Chinese and Korean letters do not."""
    return character.isdigit() or character.lower() != character.upper()


def _next_character(items: list[str | Tag], index: int) -> str:
    return item[0] if index + 1 < len(items) and isinstance(item := items[index + 1], str) else ""
