"""Markdown and MDX. Each paragraph, heading and cell is replaced where it stands."""

import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import regex
from markdown_it.common.html_blocks import block_names
from markdown_it.token import Token

from mtkit.formats.documents.base import MAX_DEPTH, MAX_PASSAGE, Template
from mtkit.formats.documents.html import (
    KEPT,
    MARKED_AS_KEPT,
    Flow,
    end_tags,
    inline_tag,
    parse_html,
)
from mtkit.formats.documents.markdown_syntax import BRACES, markdown_parser
from mtkit.formats.documents.site import HeadingAnchors, Site
from mtkit.formats.documents.tags import fixed, merged, source_of, tag
from mtkit.formats.documents.templates import CODE_BLOCK, MARKER, SCRIPT, TEMPLATE_TAG, Page, Syntax
from mtkit.text.markup import Markup, Tag

# Syntax inside code is only an example, and need not be balanced.
_CODE = (
    r"(?P<fence>^[ \t>*+\d.-]*+(?P<run>`{3,}+|~{3,}+)[^`\n]*+\n"
    r"(?:.*+\n)*?(?:[ \t>]*+(?P=run)[`~]*+[ \t]*+$|.*\Z))"
    r"|(?P<code>(?<![`\\])(?P<ticks>`++).*?(?<!`)(?P=ticks)(?!`))"
)
_MODULE_CODE = (  # MDX's imports and exports
    r"""^(?:import (?:[\w\s,*${}]{1,999}?\bfrom *)?["']"""
    r"|export (?:[{*]|(?:const|let|var) (?:\w+ *=|[{\[])"
    r"|default |(?:async )?function \w+\(|class \w+ [{e])).*+(?:\n.++|\n++[ \t)}\]].*+)*+"
)
_MATH = (
    r"^[ \t]*+\K(?:\$\$(?:(?!\$\$|\n\n)[\s\S])*+\$\$|\\\[\n(?:(?!\\[\[\]]|\n\n)[\s\S])*+\\\]"
    r"|\\begin\{.*+(?:\n.++)*+)"
)
_TEMPLATE_SYNTAX = regex.compile(
    rf"{_CODE}|{SCRIPT}|(?P<module>{_MODULE_CODE})|(?P<fixed>{_MATH})|(?P<tag>{TEMPLATE_TAG})"
    r"""|(?P<word>\bdata:[\w/.+;=-]{0,99},[^\s)"'>]{200,})""",
    regex.MULTILINE,
)
_ELEMENTS = (
    rf"{_CODE}|(?P<fixed><!--(?:(?!<!--|-->)[\s\S])*+-->)"
    rf"""|(?<!\\)(?P<tag></?[A-Za-z][\w.:-]*+(?:\s(?:"[^"]*+"|'[^']*+'|{BRACES}|[^<>"'{{])*+)?/?>|</?>)"""
)
_HTML_SYNTAX = regex.compile(_ELEMENTS, regex.MULTILINE)
_JSX_SYNTAX = regex.compile(rf"{_ELEMENTS}|^[ \t]*+\K(?P<word>{BRACES})", regex.MULTILINE)
_JSX_TAG = re.compile(r"""</?(?:>|[A-Z][A-Z\d]*[a-z.])|(?:[^{"']|"[^"]*"|'[^']*')*\{""")
_STARTS_BLOCK = re.compile(rf"(?i)<[!?]|</?(?:{'|'.join(block_names)}|pre|script|style)[\s/>]")

_ALWAYS_ESCAPED = re.compile(r"[{\xa0]|<(?! )")  # templates and MDX take them for syntax
_INLINE_SYNTAX = re.compile(
    r"[\\`*\[\]<${\xa0]|(?<![^\W_])_|_(?![^\W_])|~(?!\w)|^~|&(?=#?\w+;)|!$|([+=^])(?=\1)"
)
_BLOCK_SYNTAX = re.compile(r"(?<=\d)[.)](?!\S)|^[^\w\s\\&]|^_|^[ie](?=mport|xport)")
_ENTITIES = {"&": "&amp;", "<": "&lt;", "\xa0": "&nbsp;"}
_EMPHASIS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "del"}  # and in HTML
_CELLS = ("th_open", "td_open")
_CONTAINERS = ("list_item", "blockquote", "box")
_TEXTS = ("text", "text_special", "softbreak")


class Markdown(Page):
    IS_MDX = False

    def __init__(
        self, content: bytes, name: str, languages: tuple[str, str], site: Site | None = None
    ) -> None:
        self._site = site or Site()
        self._is_mdx = self.IS_MDX or self._site.generator == "docusaurus"
        super().__init__(content, name, languages)

    def _hide_syntax(self, text: str) -> str:
        self._closed = end_tags(text)
        text = self._hide(text, _TEMPLATE_SYNTAX, self._choose_template_syntax)
        return self._hide(text, _JSX_SYNTAX if self._is_mdx else _HTML_SYNTAX, self._choose_element)

    def _choose_template_syntax(self, syntax: Syntax) -> Tag | None:
        raw, kind = syntax.match[0], syntax.match.lastgroup
        self._is_mdx |= kind == "module"
        if kind == "tag":
            return self._template_tag(syntax)
        if kind == "code" and "|" in raw:  # only on GitHub does it end a table's cell
            return tag("word", raw, text=raw.strip("` "))
        return _hidden_whole(syntax)

    def _choose_element(self, syntax: Syntax) -> Tag | None:
        """Hide comments, JSX, and the elements that are kept whole, which may span paragraphs."""
        raw = syntax.match[0]
        if syntax.match.lastgroup != "tag":
            return _hidden_whole(syntax)
        is_jsx = _JSX_TAG.match(raw)
        is_code = syntax.name.lower() in KEPT or (is_jsx and CODE_BLOCK.search(syntax.name))
        if syntax.block_end and (is_code or re.search(MARKED_AS_KEPT, raw)):
            raw = syntax.block
        elif not is_jsx:
            return None
        is_block = _STARTS_BLOCK.match(raw) or "\n\n" in raw
        return fixed(raw) if is_block else inline_tag(raw, raw, self._closed)

    def _read_body(self, text: str) -> None:
        self._parser = markdown_parser(self._is_mdx)
        self._references: dict[str, Any] = {}
        self._anchors = HeadingAnchors(self._site, self._body.text)
        lines, starts, end, depth = text.split("\n"), self.template.line_starts, 0, 0
        for parent, token in pairwise(
            [Token("", "", 0), *self._parser.parse(text, self._references)]
        ):
            first = token.map[0] if token.map else 0
            # Beyond its own limit, the library drops text unseen.
            depth += token.nesting * token.type.startswith(_CONTAINERS)
            self.limit(depth, MAX_DEPTH, "levels of lists and quotations", first + 1)
            content, known = token.content.strip(" \t\n"), len(self.units)
            if not content or token.type not in ("inline", "html_block"):
                continue
            if parent.type in _CELLS and token.type == "inline":
                raw = content.replace("|", "\\|")
                start = text.index(raw, max(end, starts[first]))
                end = start + len(raw)
            else:  # the content is its lines less their margins, so it is sought from the right
                stripped = [line.strip(" \t") for line in content.split("\n")]
                last = first + len(stripped) - 1
                start = starts[first] + lines[first].rindex(stripped[0])
                end = starts[last] + lines[last].rindex(stripped[-1]) + len(stripped[-1])
            if token.type == "html_block":
                Flow(self, parse_html(self, html := Template(content, first + 1)))
                write = html.write
            else:
                is_first = text.rfind("|", starts[first], start) < 0
                write = self._inline(content, first + 1, parent, is_first)
            if len(self.units) > known:
                text_start = start - (len(token.content) - len(token.content.lstrip(" ")))
                margin = text[starts[first] : max(text_start, 0)] if "\n" in content else ""
                self.template.replace(start, end, partial(_indented, write, margin))

    def _tokens(self, text: str) -> list[Token]:
        """Of an autolink's three tokens only the last stays, which has its source."""
        tokens = self._parser.inline.parse(text, self._parser, self._references, [])
        starts = {i for i, x in enumerate(tokens) if x.type == "link_open" and x.info == "auto"}
        return [x for i, x in enumerate(tokens) if i not in starts and i - 1 not in starts]

    def _inline(self, text: str, line: int, parent: Token, starts_line: bool) -> Callable[[], str]:
        self.limit(len(text), MAX_PASSAGE, "characters in a paragraph", line)
        steps = (1 if bracket == "[" else -1 for bracket in re.findall(r"(?<!\\)[][]", text))
        depths = accumulate(steps, lambda depth, step: max(depth + step, 0), initial=0)
        self.limit(max(depths), MAX_DEPTH, "nested brackets", line)
        tokens, is_atx = self._tokens(text), parent.markup.startswith("#")
        starts_line &= not is_atx and parent.type != "title"
        spell = partial(self._spelling, starts_line=starts_line)
        markup = self._markup(tokens, line, end_tags(text))
        translated = self.add(markup, line, lambda x: spell(x, is_trial=True) is not None)
        with_anchor: Callable[[str], str] = str
        if parent.type == "heading_open":
            shown = self.revealed("".join(token.content for token in tokens))
            with_anchor = self._anchors.keeper(re.sub("<[^<>]*>", "", shown))

        def write() -> str:
            if (spelling := spell(translated())) is None:
                message = "Markdown cannot spell the translation, so the source is kept."
                self.warnings.append((self._line_in_file(line), message))
                spelling = text
            if parent.type in _CELLS:
                return spelling.replace("|", "\\|") + " " * spelling.endswith("\\")
            if is_atx:  # at its end, hashes would close it
                spelling = re.sub(r"(?<![^ ])(?=#+$)", r"\\", spelling)
            return text if spelling == text else with_anchor(spelling)

        return write

    def _markup(self, tokens: list[Token], line: int, closed: set[str]) -> Markup:
        markup: Markup = []
        for token in tokens:
            source = token.meta.get("source", "")
            name, _, side = token.type.partition("_")
            if token.type in _TEXTS:
                # A line break stays where it lies outside all units, as between two tags.
                is_break = name == "softbreak"
                markup.append(source or "\n" if is_break else token.content.replace("\n", " "))
            elif name in ("hardbreak", "fixed"):  # a break cannot move to a paragraph's end
                markup.append(fixed(source or "  \n"))
            elif name == "html":
                Flow(self, parse_html(self, html := Template(token.content, line)))  # for its alt
                if _STARTS_BLOCK.match(token.content):
                    markup.append(fixed(html.write))
                else:
                    markup.append(inline_tag(token.content, html.write, closed))
            elif name == "image":
                markup.append(self._image(token, line))
            elif side in ("open", "close") and token.info != "auto":
                markup.append(tag(side, source or token.markup or "[", name))
            else:
                shown = self.revealed(token.content or source.strip("<>"))
                markup.append(tag("mark" if name == "mark" else "word", source, text=shown))
        return markup

    def _image(self, token: Token, line: int) -> Tag:
        start, end = tag("open", "[", "link"), tag("close", token.meta["source"], "link")
        alt = self.add(self._markup(token.children or [], line, set()), line)
        source = f"[{token.content}{token.meta['source']}"
        return tag("word", lambda: "!" + (self._spelling([start, *alt(), end]) or source))

    def _spelling(
        self, markup: Markup, starts_line: bool = False, is_trial: bool = False
    ) -> str | None:
        """The plainest Markdown that reads back as the same text and tags, if there is any.

        A trial comes before the translations of attributes exist, so such tags get a stand-in.
        """
        markup = _tidied(markup)
        sources = {
            part: "![](x)" if is_trial and callable(part.payload.source) else source_of(part)
            for part in markup
            if isinstance(part, Tag)
        }
        markers = {part for part, source in sources.items() if re.fullmatch(MARKER, source)}
        steps = [_step(part) for part in sources if part not in markers]
        words = (x if isinstance(x, str) else sources[x] * (x in markers) for x in markup)
        expected = "".join("".join(words).split())  # to the parser, a marker is text
        for uses_html, syntax in product((False, True), (_ALWAYS_ESCAPED, _INLINE_SYNTAX)):
            if uses_html:  # asterisks do not work between a letter and a bracket
                sources |= {x: _as_html(x) for x in sources if _step(x)}
                steps = [0] * len(steps)
            parts = [_escaped(syntax, x) if isinstance(x, str) else sources[x] for x in markup]
            if starts_line and not self._is_paragraph("".join(parts)):
                parts = _with_line_starts_escaped(markup, parts)
                if not self._is_paragraph("".join(parts)):
                    continue
            tokens = self._tokens("".join(parts))
            text = "".join(x.content for x in tokens if x.type in _TEXTS)
            read = [x.nesting * (x.markup in _EMPHASIS) for x in tokens if x.type not in _TEXTS]
            if (read, "".join(text.split())) == (steps, expected):
                return "".join(parts)
        return None

    def _is_paragraph(self, text: str) -> bool:
        """Whether it starts no other block, and is no rule or underline after another line."""
        blocks = markdown_parser(is_mdx=True).parse(text)  # tags at its start are in the source too
        is_one = [token.type for token in blocks[:4]] == [
            "paragraph_open",
            "inline",
            "paragraph_close",
        ]
        return is_one and bool(text.strip("-=_*:| ")) and not regex.search(_MODULE_CODE, text)


class Mdx(Markdown):
    IS_MDX = True


def _hidden_whole(syntax: Syntax) -> Tag | None:
    if syntax.match.lastgroup in ("module", "fixed"):
        return fixed(syntax.match[0])
    return tag("word", syntax.match[0]) if syntax.match.lastgroup == "word" else None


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


def _indented(write: Callable[[], str], margin: str) -> str:
    """Keep further lines inside the lists and quotations that the first line's margin opens."""
    return write().replace("\n", "\n" + re.sub(r"[^>\s]", " ", margin))


def _step(part: Tag) -> int:
    """It is 1 for a tag that starts emphasis, -1 for one that ends it, and 0 for any other."""
    return {"open": 1, "close": -1}.get(part.kind, 0) * (part.payload.source in _EMPHASIS)


def _as_html(emphasis: Tag) -> str:
    return f"<{'/' * (emphasis.kind == 'close')}{_EMPHASIS[source_of(emphasis)]}>"


def _tidied(markup: Markup) -> Markup:
    """Remove what Markdown cannot spell: empty emphasis, and two code spans that touch."""
    tidy: Markup = []
    for part in markup:
        if tidy and isinstance(last := tidy[-1], Tag) and isinstance(part, Tag):
            if (_step(last), _step(part)) == (1, -1):
                tidy.pop()
                continue
            if all(str(x.payload.source).endswith("`") for x in (last, part)):
                tidy.append(" ")
        tidy.append(part)
    return merged(tidy)
