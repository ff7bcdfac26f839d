"""Markdown and MDX. Each paragraph, heading and cell is replaced where it stands."""

import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from markdown_it.common.html_blocks import block_names
from markdown_it.token import Token

from mtkit.formats.documents.base import MAX_DEPTH, MAX_PASSAGE
from mtkit.formats.documents.edits import Template
from mtkit.formats.documents.html import KEPT, Flow, end_tags, inline_tag, parse_html
from mtkit.formats.documents.markdown.site import HeadingAnchors
from mtkit.formats.documents.markdown.spelling import spelling_of
from mtkit.formats.documents.markdown.syntax import (
    BARE_LABEL,
    PAGE_SYNTAX,
    TEMPLATE_SYNTAX,
    markdown_parser,
    parse_inline,
)
from mtkit.formats.documents.tags import fixed, tag
from mtkit.formats.documents.templates import CODE_BLOCK, Page, Syntax
from mtkit.text.markup import MARKED_AS_KEPT, Markup, Tag

_JSX_TAG = re.compile(r"""</?(?:>|[A-Z][A-Z\d]*[a-z.])|(?:[^{"']|"[^"]*"|'[^']*')*\{""")
_STARTS_BLOCK = re.compile(rf"(?i)<[!?]|</?(?:{'|'.join(block_names)}|pre|script|style)[\s/>]")

_HEADING = re.compile(r'(?s)(?:<a id="[^"]*"></a>)*(.*?)(?: \{#[^{}\s]+\})?')  # and its anchors

_CELLS = ("th_open", "td_open")
_CONTAINERS = ("list_item", "blockquote", "box")


class Markdown(Page):
    IS_MDX = False

    def _hide_syntax(self, text: str) -> str:
        self._is_mdx = self.IS_MDX or self.context.generator == "docusaurus"
        self._closed = end_tags(text)
        text = self._hide(text, TEMPLATE_SYNTAX, self._template_tag)
        return self._hide(text, PAGE_SYNTAX, self._page_syntax)

    def _page_syntax(self, syntax: Syntax) -> Tag | None:
        raw, kind = syntax.match[0], syntax.match.lastgroup
        self._is_mdx |= kind == "module"
        if kind == "tag":
            return self._element(syntax)
        if kind == "code" and "|" in raw:  # only on GitHub does it end a table's cell
            return tag("word", raw, text=raw.strip("` "))
        if kind == "word":
            return tag("word", raw)
        return fixed(raw) if kind in ("module", "fixed") else None

    def _element(self, syntax: Syntax) -> Tag | None:
        """Hide JSX's tags, and the elements that are kept whole, which may span paragraphs."""
        raw = syntax.match[0]
        is_jsx = _JSX_TAG.match(raw)
        is_code = syntax.name.lower() in KEPT or (is_jsx and CODE_BLOCK.search(syntax.name))
        if syntax.block_end and (is_code or re.search(MARKED_AS_KEPT, raw)):
            raw = syntax.block
        elif not is_jsx:
            return None
        is_block = _STARTS_BLOCK.match(raw) or "\n\n" in raw
        return fixed(raw) if is_block else inline_tag(raw, raw, self._closed)

    def _read_body(self, text: str) -> None:
        parser = markdown_parser(self._is_mdx)
        references: dict[str, Any] = {}
        tokens = parser.parse(text, references)
        self._parse = partial(parse_inline, parser, references)
        self._anchors = HeadingAnchors(self.context, self._body.text)
        lines, starts, end, depth = text.split("\n"), self.template.line_starts, 0, 0
        for parent, token in pairwise([Token("", "", 0), *tokens]):
            first = token.map[0] if token.map else 0
            # Beyond its own limit, the library drops text unseen.
            depth += token.nesting * token.type.startswith(_CONTAINERS)
            self.limit(depth, MAX_DEPTH, "levels of lists and quotations", first + 1)
            content = token.content.strip(" \t\n")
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
            text_start = start - (len(token.content) - len(token.content.lstrip(" ")))
            margin = text[starts[first] : max(text_start, 0)] if "\n" in content else ""
            if token.type == "html_block":
                self._read_html(content, start, end, margin)
            elif parent.type == "heading_open":
                self._read_heading(content, start, end, margin, parent)
            else:
                is_first = text.rfind("|", starts[first], start) < 0
                self._read_text(content, start, end, margin, parent, is_first)

    def _read_html(self, text: str, start: int, end: int, margin: str) -> None:
        known, html = len(self.units), Template(text, self.template.line(start))
        Flow(self, parse_html(self, html))
        if len(self.units) == known:
            return
        if len(text) < end - start:  # its lines have lost their margins
            self.template.replace(start, end, partial(_indented, html.write, margin))
        else:
            for low, high, piece in html.edits():
                self.template.replace(start + low, start + high, piece)

    def _read_heading(self, text: str, start: int, end: int, margin: str, parent: Token) -> None:
        """Anchors are apart from the text, so that an update can add one and keep the text."""
        known, match = len(self.units), _HEADING.fullmatch(text)
        assert match
        low, high = start + match.start(1), end - (len(text) - match.end(1))
        self._read_text(match[1], low, high, margin, parent, starts_line=True)
        shown = self.revealed("".join(token.content for token in self._parse(text)))
        before, after = self._anchors.around(re.sub("<[^<>]*>", "", shown))
        if len(self.units) > known:
            self.template.replace(start, start, before)
            self.template.replace(end, end, after)

    def _read_text(
        self, text: str, start: int, end: int, margin: str, parent: Token, starts_line: bool
    ) -> None:
        known, line = len(self.units), self.template.line(start)
        self.limit(len(text), MAX_PASSAGE, "characters in a paragraph", line)
        steps = (1 if bracket == "[" else -1 for bracket in re.findall(r"(?<!\\)[][]", text))
        depths = accumulate(steps, lambda depth, step: max(depth + step, 0), initial=0)
        self.limit(max(depths), MAX_DEPTH, "nested brackets", line)
        tokens, is_atx = self._parse(text), parent.markup.startswith("#")
        starts_line &= not is_atx and parent.type != "title"
        spell = partial(spelling_of, parse=self._parse, starts_line=starts_line)
        markup = self._markup(tokens, line, end_tags(text))
        translated = self.add(markup, line, lambda x: spell(x, is_trial=True) is not None)

        def write() -> str:
            if (spelling := spell(translated())) is None:
                message = "Markdown cannot spell the translation, so the source is kept."
                self.warnings.append((self._line_in_file(line), message))
                spelling = text
            if parent.type in _CELLS:
                return spelling.replace("|", "\\|") + " " * spelling.endswith("\\")
            if is_atx:  # at its end, hashes would close it
                spelling = re.sub(r"(?<![^ ])(?=#+$)", r"\\", spelling)
            return spelling

        if len(self.units) > known:
            self.template.replace(start, end, partial(_indented, write, margin))

    def _markup(self, tokens: list[Token], line: int, closed: set[str]) -> Markup:
        markup: Markup = []
        for token in tokens:
            source = token.meta.get("source", "")
            name, _, side = token.type.partition("_")
            if name == "softbreak":  # it stays if it lies outside all units, as between two tags
                markup.append(source or "\n")
            elif name == "text":
                parts = enumerate(re.split(f"({BARE_LABEL})", token.content.replace("\n", " ")))
                markup += [tag("word", x, text=x) if i % 2 else x for i, x in parts]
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
        return tag("word", lambda: "!" + (spelling_of([start, *alt(), end], self._parse) or source))


class Mdx(Markdown):
    IS_MDX = True


def _indented(write: Callable[[], str], margin: str) -> str:
    """Keep further lines inside the lists and quotations that the first line's margin opens."""
    return write().replace("\n", "\n" + re.sub(r"[^>\s]", " ", margin))
