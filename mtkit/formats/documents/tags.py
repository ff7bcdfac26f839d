"""Tags that know how a file spells them, and where a passage with such tags is cut into units."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mtkit.text.markup import Markup, Tag

# Text of the file. A function is called while rendering, since its text holds translations.
Piece = str | Callable[[], str]

LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class Code:
    """The payload of a document's tag: how the file spells it."""

    source: Piece
    name: str = ""  # a pair's two tags share it
    is_fixed: bool = False


def tag(kind: Any, source: Piece, name: str = "", text: str = "") -> Tag:
    return Tag(kind, text, Code(source, name))


def fixed(source: Piece) -> Tag:
    """A tag that stays between two units, and that the translator never sees."""
    return Tag("mark", payload=Code(source, is_fixed=True))


def text_of(piece: Piece) -> str:
    return piece if isinstance(piece, str) else piece()


def joined(*pieces: Piece) -> Callable[[], str]:
    return lambda: "".join([text_of(piece) for piece in pieces])


def source_of(part: Tag) -> str:
    return text_of(part.payload.source)


def written(markup: Markup, escape: Callable[[str], str]) -> str:
    return "".join([escape(x) if isinstance(x, str) else source_of(x) for x in markup])


def kind_of(part: str | Tag) -> str:
    return "text" if isinstance(part, str) else part.kind


def plain(markup: Markup) -> str:
    return "".join(part for part in markup if isinstance(part, str))


def merged(parts: Iterable[str | Tag]) -> Markup:
    """Join strings that stand side by side, and drop empty ones."""
    markup: Markup = []
    for is_text, group in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        run = list(group)
        markup += [plain(run)] if is_text else run
    return markup


def pairs(markup: Markup) -> dict[int, int]:
    """Map each opening tag's index to its closing tag's, if no boundary lies between them."""
    closing: dict[int, int] = {}
    opened: list[tuple[int, str]] = []
    for index, part in enumerate(markup):
        if isinstance(part, str):
            continue
        if part.kind == "open":
            opened.append((index, part.payload.name))
        elif part.kind == "close" and opened and opened[-1][1] == part.payload.name:
            closing[opened.pop()[0]] = index
        elif part.kind == "close" or _ends_unit(markup, index):
            opened.clear()
    return closing


def unpaired(markup: Markup) -> set[int]:
    paired = {index for pair in pairs(markup).items() for index in pair}
    return {index for index, x in enumerate(markup) if kind_of(x) in ("open", "close")} - paired


def boundaries(markup: Markup) -> list[int]:
    """Find the tags between units. Half a pair is one, since moving it would break the nesting."""
    return sorted(unpaired(markup) | {i for i in range(len(markup)) if _ends_unit(markup, i)})


def _ends_unit(markup: Markup, index: int) -> bool:
    part = markup[index]
    if isinstance(part, Tag) and part.kind == "space":  # most line breaks part two items
        return not plain(markup[index + 1 : index + 4]).lstrip()[:1].islower()
    return isinstance(part, Tag) and part.payload.is_fixed


def trim(markup: Markup) -> tuple[Markup, Markup, Markup]:
    """Set apart what only surrounds the text: white space, marks, and pairs around all of it."""

    def is_blank(part: str | Tag) -> bool:
        return part.isspace() if isinstance(part, str) else part.kind in ("mark", "space")

    closing, low, high = pairs(markup), 0, len(markup)
    while low < high:
        if is_blank(markup[low]):
            low += 1
        elif is_blank(markup[high - 1]):
            high -= 1
        elif closing.get(low) == high - 1:
            low, high = low + 1, high - 1
        else:
            break
    before, core, after = markup[:low], markup[low:high], markup[high:]
    if core and isinstance(first := core[0], str):
        core[0] = first.lstrip()
        before.append(first[: len(first) - len(first.lstrip())])
    if core and isinstance(last := core[-1], str):
        core[-1] = last.rstrip()
        after.insert(0, last[len(last.rstrip()) :])
    return before, core, after
