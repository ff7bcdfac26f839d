"""CommonMark with GitHub's tables. Each paragraph, heading and cell is replaced where it stands."""

import re
from collections.abc import Callable
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from mtkit.documents.base import MAX_DEPTH, MAX_PASSAGE, Template, TextDocument
from mtkit.documents.html import INLINE_HTML, Flow, end_tags, inline_tag, parse_html
from mtkit.documents.tags import fixed, merged, plain, source_of, tag
from mtkit.text.markup import Markup, Tag

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(?!\n)(?:.*\n)*?(?:\1|\.\.\.)[ \t]*(?=\n|\Z)")
# What GitHub and site generators add to CommonMark, and what in it has no rule that keeps it.
_KEPT = re.compile(
    r"(?P<fixed>(?:\A|\n) *(?:\[\^[^\]\s]{1,99}\]:|(?:\[![A-Z]+\]|:::|!!! ).*(?:\n *(?!:::))?)"
    r"|\A\[[ xX]\] |\{[#:][^{}\n]*\}|\{%[^{}]*%\})"
    r"|(?P<mark>\[\^[^\]\s]{1,99}\])"
    r"|(?P<word>\{\{[^{}]*\}\}|\$\$[^$]+\$\$|(?<!\w)\$[^\s$\d`](?:[^$\n`]*[^\s$`])?\$(?!\w))"
    rf"|(?=<[^<>]*>[^\0]{{0,1000}}?</)(?P<element>{INLINE_HTML.partition('|</?')[0]})"
)
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]<${]|(?<![^\W_])_|_(?![^\W_])|~(?!\w)|^~|&(?=#?\w+;)|!$")
_BLOCK_SYNTAX = re.compile(
    r"^ *(?:\d{1,9}(?=[.)](?: |$))|(?=#{1,6}(?: |$)|[-+*](?: |$)|[-=_*:| ]+$|>|<[A-Za-z/!?]|```|~~~"
    r"|:::|!!!|\[[^\]]*\]:))"
)
_EMPHASIS = {"em": "em", "strong": "strong", "s": "del"}  # with their names in HTML

_Rule = Callable[[StateInline, bool], bool]


def _keep(state: StateInline, silent: bool) -> bool:
    if silent or not (found := _KEPT.match(state.src, state.pos, state.posMax)):
        return False
    state.push(str(found.lastgroup), "", 0).meta["source"] = found[0]
    state.pos = found.end()
    return True


def _with_source(rule: _Rule) -> _Rule:
    """Make a rule note what it read, which the library's tokens do not."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent and len(state.tokens) > count:
            if rule in (rules_inline.link, rules_inline.image):  # only what follows the text
                bracket = state.src.index("[", start)
                start = state.md.helpers.parseLinkLabel(state, bracket)
                if state.src[start : state.pos] in ("]", "][]"):  # the text is also the label
                    state.tokens[-1].meta["source"] = "]" + state.src[bracket : start + 1]
                    return True
            state.tokens[-1].meta["source"] = state.src[start : state.pos]
        return True

    return noting


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 2})
    parser.enable(["table", "strikethrough"])
    parser.core.ruler.disable(["inline", "text_join"])  # each paragraph's size is checked first
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.inline.ruler.before("text", "keep", _keep)
    parser.inline.ruler.at("backticks", _with_source(rules_inline.backtick))
    for name in ("link", "image", "autolink", "escape"):
        parser.inline.ruler.at(name, _with_source(getattr(rules_inline, name)))
    return parser


class Markdown(TextDocument):
    def _read(self, text: str) -> None:
        self._parser = _parser()
        self._references: dict[str, Any] = {}
        front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
        tokens = self._parser.parse("\n" * front.count("\n") + text[len(front) :], self._references)
        lines, starts, position = text.split("\n"), self.template.line_starts, 0
        for index, token in enumerate(tokens):
            first = token.map[0] if token.map else 0
            # Beyond its own limit, the library drops text unseen.
            self.limit(token.level, MAX_DEPTH, "nested lists and quotations", first + 1)
            if token.type not in ("inline", "html_block") or not token.content.strip():
                continue
            content, parent = token.content.strip(" \t\n"), tokens[index - 1].tag
            if token.type == "inline" and parent in ("td", "th"):
                raw = content.replace("|", "\\|")
                start = text.index(raw, max(position, starts[first]))
                position = start + len(raw)
            else:  # the content is its lines less their markers, so it is sought from the right
                own = [line.strip(" \t") for line in content.split("\n")]
                last = first + len(own) - 1
                start = starts[first] + lines[first].rindex(own[0])
                position = starts[last] + lines[last].rindex(own[-1]) + len(own[-1])
            known = len(self.units)
            write = (
                self._html(content, first + 1).write
                if token.block and token.type != "inline"
                else self._inline(content, first + 1, parent)
            )
            if len(self.units) > known:
                indent = (
                    re.sub(r"[^>\s]", " ", text[starts[first] : start]) if "\n" in content else ""
                )
                self._replace(start, position, write, indent)

    def _replace(self, start: int, end: int, write: Callable[[], str], indent: str) -> None:
        self.template.replace(start, end, lambda: write().replace("\n", "\n" + indent))

    def _html(self, text: str, line: int) -> Template:
        template = Template(text, line)
        Flow(self, parse_html(self, template))
        return template

    def _tokens(self, text: str) -> list[Token]:
        return self._parser.inline.parse(text, self._parser, self._references, [])

    def _inline(self, text: str, line: int, parent: str) -> Callable[[], str]:
        self.limit(len(text), MAX_PASSAGE, "characters in a paragraph", line)
        translated = self.add(self._markup(self._tokens(text), line, end_tags(text)), line)

        def write() -> str:
            text = self._write_inline(translated(), starts_block=parent == "p" or parent[0] == "h")
            if parent in ("td", "th"):
                return text.replace("|", "\\|")
            return re.sub(r"(?<= )(?=#+$)", r"\\", text) if parent[0] == "h" else text

        return write

    def _markup(self, tokens: list[Token], line: int, closed: set[str]) -> Markup:
        markup: Markup = []
        for token in _without_autolinks(tokens):
            source = token.meta.get("source", "")
            name, _, side = token.type.partition("_")
            if name == "text" or token.type == "softbreak":
                markup.append(token.content if name == "text" else " ")
            elif token.type in ("hardbreak", "fixed"):  # a break cannot move to a paragraph's end
                markup.append(fixed(source or "  \n"))
            elif token.type == "html_inline":
                is_tag = token.content[1] not in "!?"  # a comment at a line's start is a block
                html = self._html(token.content, line)
                markup.append(
                    inline_tag(token.content, html, closed) if is_tag else fixed(token.content)
                )
            elif token.type == "image":
                markup.append(self._image(token, line))
            elif side in ("open", "close") and token.info != "auto":
                markup.append(tag(side, source or token.markup or "[", name))
            else:
                kind = "mark" if token.type == "mark" else "word"
                markup.append(
                    tag(kind, source, text=token.content or re.sub("<[^<>]*>", "", source))
                )
        return markup

    def _image(self, token: Token, line: int) -> Tag:
        text = self.add(self._markup(token.children or [], line, set()), line)
        ends = tag("open", "[", "link"), tag("close", token.meta["source"], "link")
        return tag("word", lambda: "!" + self._write_inline([ends[0], *text(), ends[1]]))

    def _write_inline(self, markup: Markup, starts_block: bool = False) -> str:
        """The plainest spelling that reads back as the same text."""
        markup = _tidied(markup)
        sources = {part: source_of(part) for part in markup if isinstance(part, Tag)}
        expected = "".join(plain(markup).split()), len(sources)
        for level in range(3):
            parts: list[str] = []
            for part in markup:
                if isinstance(part, str):
                    text = _INLINE_SYNTAX.sub(r"\\\g<0>", part) if level else part
                    if parts[-1].rstrip(" ").endswith("\n") if parts else starts_block:
                        text = _BLOCK_SYNTAX.sub(r"\g<0>\\", text)
                    parts.append(text.replace("\xa0", "&nbsp;").replace("\n", "&#10;"))
                elif level == 2 and part.payload.name in _EMPHASIS and sources[part][0] != "<":
                    # Asterisks do not work everywhere, as between a letter and a quote mark.
                    parts.append(f"<{'/' * (part.kind == 'close')}{_EMPHASIS[part.payload.name]}>")
                else:
                    parts.append(sources[part])
            tokens = _without_autolinks(self._tokens("".join(parts)))
            texts = [x.content for x in tokens if x.type.startswith("text")]
            if ("".join("".join(texts).split()), len(tokens) - len(texts)) == expected:
                break
        return "".join(parts)


def _without_autolinks(tokens: list[Token]) -> list[Token]:
    """Of an autolink's three tokens only the last stays, which has its source."""
    starts = {i for i, x in enumerate(tokens) if x.type == "link_open" and x.info == "auto"}
    return [x for i, x in enumerate(tokens) if i not in starts and i - 1 not in starts]


def _tidied(markup: Markup) -> Markup:
    """Without what Markdown cannot spell: empty emphasis, and two code spans that touch."""
    tidy: Markup = []
    for part in markup:
        last = tidy[-1] if tidy else ""
        if isinstance(part, Tag) and isinstance(last, Tag):
            if (last.kind, part.kind) == ("open", "close") and last.payload.source in (
                "*",
                "**",
                "_",
                "__",
                "~~",
            ):
                tidy.pop()
                continue
            if all(
                isinstance(x, str) and x.endswith("`")
                for x in (last.payload.source, part.payload.source)
            ):
                tidy.append(" ")
        tidy.append(part)
    return merged(tidy)
