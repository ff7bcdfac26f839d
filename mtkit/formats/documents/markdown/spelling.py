"""Write a translation as Markdown, and read it back to be sure that it means the same."""

import re
from collections.abc import Callable, Iterator
from itertools import product

import regex
from markdown_it.token import Token

from mtkit.formats.documents.markdown.syntax import (
    BARE_LABEL,
    MODULE_CODE,
    TEXT_TOKENS,
    markdown_parser,
)
from mtkit.formats.documents.tags import pairs, source_of
from mtkit.formats.documents.templates import MARKER
from mtkit.text.markup import Markup, Tag

# Templates and MDX take these for syntax. The last three could pair up with one beyond a line of a
# template, which ends a paragraph only for this parser.
_ALWAYS_ESCAPED = re.compile(r"[{\xa0]|<(?! )|`|\](?=\()|(?<! )\*|\*(?! )")
_INLINE_SYNTAX = re.compile(
    r"[\\`*\[\]<${\xa0]|(?<![^\W_])_|_(?![^\W_])|~(?!\w)|^~|&(?=#?\w+;)|!$|([+=^])(?=\1)"
)
_BLOCK_SYNTAX = re.compile(r"(?<=\d)[.)](?!\S)|^[^\w\s\\&]|^_|^[ie](?=mport|xport)")
_READ_AS_TEXT = re.compile(f"{MARKER}|{BARE_LABEL}")
_ENTITIES = {"&": "&amp;", "<": "&lt;", "\xa0": "&nbsp;"}
_EMPHASIS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "del"}  # and in HTML


def spelling_of(
    markup: Markup,
    parse: Callable[[str], list[Token]],
    starts_line: bool = False,
    is_trial: bool = False,
) -> str | None:
    """Give the plainest Markdown that reads back as the same text and tags, if there is any.

    A trial comes before the translations of attributes exist, so such tags get a stand-in.
    """
    sources = {
        part: "![](x)" if is_trial and callable(part.payload.source) else source_of(part)
        for part in markup
        if isinstance(part, Tag)
    }
    sources |= dict.fromkeys(_short_links(markup, sources), "]")
    as_text = {part for part, source in sources.items() if _READ_AS_TEXT.fullmatch(source)}
    steps = [_step(part) for part in sources if part not in as_text]
    words = (x if isinstance(x, str) else sources[x] * (x in as_text) for x in markup)
    expected = "".join("".join(words).split())
    for uses_html, syntax in product((False, True), (_ALWAYS_ESCAPED, _INLINE_SYNTAX)):
        if uses_html:  # asterisks do not work between a letter and a bracket
            sources |= {x: _as_html(x) for x in sources if _step(x)}
            steps = [0] * len(steps)
        parts = [_escaped(syntax, x) if isinstance(x, str) else sources[x] for x in markup]
        if starts_line and not _is_paragraph("".join(parts)):
            parts = _with_line_starts_escaped(markup, parts)
            if not _is_paragraph("".join(parts)):
                continue
        tokens = parse("".join(parts))
        text = "".join(x.content for x in tokens if x.type in TEXT_TOKENS)
        read = [x.nesting * (x.markup in _EMPHASIS) for x in tokens if x.type not in TEXT_TOKENS]
        if (read, "".join(text.split())) == (steps, expected):
            return "".join(parts)
    return None


def _short_links(markup: Markup, sources: dict[Tag, str]) -> Iterator[Tag]:
    """Find the ends of the links whose text is still their label, so that [a][a] can stay [a]."""
    parts = [x if isinstance(x, str) else sources[x] for x in [*markup, ""]]
    for start, end in pairs(markup).items():
        is_label = parts[end] == f"][{''.join(parts[start + 1 : end])}]"
        is_short = is_label and not parts[end + 1].startswith(("(", "[", ":"))
        if is_short and isinstance(closing := markup[end], Tag) and closing.payload.name == "link":
            yield closing


def _is_paragraph(text: str) -> bool:
    """Whether the text starts no other block, and could not pass for a rule or an underline."""
    # HTML blocks do not count: only a fixed tag can start one, and it did so in the source too.
    blocks = markdown_parser(is_mdx=True).parse(text)
    is_one = len(blocks) == 3 and blocks[0].type == "paragraph_open"
    return is_one and bool(text.strip("-=_*:| ")) and not regex.search(MODULE_CODE, text)


def _escaped(syntax: re.Pattern[str], text: str) -> str:
    """Use a backslash where every dialect knows one, and elsewhere an entity."""

    def escape(match: re.Match[str]) -> str:
        character = match[0]
        if character in "\\`*_[]()#+-.!>":
            return "\\" + character
        return _ENTITIES.get(character, f"&#{ord(character)};")

    return syntax.sub(escape, text)


def _with_line_starts_escaped(markup: Markup, parts: list[str]) -> list[str]:
    escaped = []
    for part, spelling, before in zip(markup, parts, ["\n", *parts], strict=False):
        lines = spelling.split("\n")
        first = 0 if before.endswith("\n") else 1
        if isinstance(part, str):
            lines[first:] = [_escaped(_BLOCK_SYNTAX, line.lstrip()) for line in lines[first:]]
        escaped.append("\n".join(lines))
    return escaped


def _step(part: Tag) -> int:
    """It is 1 for a tag that starts emphasis, -1 for one that ends it, and 0 for any other."""
    return {"open": 1, "close": -1}.get(part.kind, 0) * (part.payload.source in _EMPHASIS)


def _as_html(emphasis: Tag) -> str:
    return f"<{'/' * (emphasis.kind == 'close')}{_EMPHASIS[source_of(emphasis)]}>"
