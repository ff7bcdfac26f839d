"""CommonMark with GitHub's tables. Each paragraph, heading and cell is replaced where it stands."""

import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from mtkit.formats.documents.base import MAX_DEPTH, MAX_PASSAGE, Template, TextDocument
from mtkit.formats.documents.html import KEPT_HTML, Flow, end_tags, inline_tag, parse_html
from mtkit.formats.documents.tags import fixed, merged, plain, source_of, tag
from mtkit.text.markup import Markup, Tag

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(?!\n)(?:.*\n)*?(?:\1|\.\.\.)[ \t]*(?=\n|\Z)")
# What GitHub and site generators add to CommonMark, and what in it has no rule that keeps it.
_KEPT = re.compile(
    r"(?P<fixed>(?:\A|\n) *(?:\[\^[^\]\s]{1,99}\]:|(?:\[![A-Z]+\]|:::|!!! ).*(?:\n *(?!:::))?)"
    r"|\A\[[ xX]\] |\{[#:][^{}\n]*\}|\{%[^{}]*%\})"
    r"|(?P<mark>\[\^[^\]\s]{1,99}\])"
    r"|(?P<word>\{\{[^{}]*\}\}|\$\$[^$]+\$\$|(?<!\w)\$[^\s$\d`](?:[^$\n`]*[^\s$`])?\$(?!\w))"
    rf"|(?P<element>{KEPT_HTML})"
)
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]<${]|(?<![^\W_])_|_(?![^\W_])|~(?!\w)|^~|&(?=#?\w+;)|!$")
_BLOCK_SYNTAX = re.compile(
    r"^(?:\d{1,9}(?=[.)](?: |$))|(?=#{1,6}(?: |$)|[-+*](?: |$)|[-=_*:| ]+$|>|<[A-Za-z/!?]|```|~~~"
    r"|:::|!!!|\[[^\]]*\]:))"
)
_EMPHASIS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "del"}  # and in HTML
_CELLS = ("th_open", "td_open")
_TEXTS = ("text", "text_special")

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
        lines, starts, end, open_kept = text.split("\n"), self.template.line_starts, 0, ""
        for before, token in pairwise([Token("", "", 0), *tokens]):
            first = token.map[0] if token.map else 0
            # Beyond its own limit, the library drops text unseen.
            self.limit(token.level, MAX_DEPTH, "levels of lists and quotations", first + 1)
            content, known = token.content.strip(" \t\n"), len(self.units)
            if open_kept or not content or token.type not in ("inline", "html_block"):
                open_kept *= f"</{open_kept}>" not in content  # as of <div translate="no">
                continue
            if before.type in _CELLS:
                raw = content.replace("|", "\\|")
                start = text.index(raw, max(end, starts[first]))
                end = start + len(raw)
            else:  # the content is its lines less their markers, so it is sought from the right
                own = [line.strip(" \t") for line in content.split("\n")]
                last = first + len(own) - 1
                start = starts[first] + lines[first].rindex(own[0])
                end = starts[last] + lines[last].rindex(own[-1]) + len(own[-1])
            if token.type == "html_block":
                html = Template(content, first + 1)
                write, open_kept = html.write, Flow(self, parse_html(self, html)).open_kept
            else:
                is_first = text.rfind("|", starts[first], start) < 0
                write = self._inline(content, first + 1, before, is_first)
            if len(self.units) > known:
                margin = start - (len(token.content) - len(token.content.lstrip(" ")))
                markers = text[starts[first] : max(margin, 0)] if "\n" in content else ""
                self.template.replace(start, end, partial(_indented, write, markers))

    def _tokens(self, text: str) -> list[Token]:
        return self._parser.inline.parse(text, self._parser, self._references, [])

    def _inline(self, text: str, line: int, parent: Token, starts_line: bool) -> Callable[[], str]:
        self.limit(len(text), MAX_PASSAGE, "characters in a paragraph", line)
        steps = (1 if bracket == "[" else -1 for bracket in re.findall(r"(?<!\\)[][]", text))
        depths = accumulate(steps, lambda depth, step: max(depth + step, 0), initial=0)
        self.limit(max(depths), MAX_DEPTH, "nested brackets", line)
        translated = self.add(self._markup(self._tokens(text), line, end_tags(text)), line)

        def write() -> str:
            if parent.type in _CELLS:
                text = self._write_inline(translated(), starts_line).replace("|", "\\|")
                return text + " " * text.endswith("\\")
            if parent.markup.startswith("#"):
                return re.sub(r"(?<![^ ])(?=#+$)", r"\\", self._write_inline(translated()))
            return self._write_inline(translated(), starts_line)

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
            elif token.type == "html_inline" and token.content[1] in "!?":
                markup.append(fixed(token.content))  # at a line's start, it would begin a block
            elif token.type == "html_inline":
                Flow(self, parse_html(self, html := Template(token.content, line)))  # for its alt
                markup.append(inline_tag(token.content, html.write, closed))
            elif token.type == "image":
                markup.append(self._image(token, line))
            elif side in ("open", "close") and token.info != "auto":
                markup.append(tag(side, source or token.markup or "[", name))
            else:
                shown = token.content or re.sub("<[^<>]*>", "", source)
                markup.append(tag("mark" if name == "mark" else "word", source, text=shown))
        return markup

    def _image(self, token: Token, line: int) -> Tag:
        text = self.add(self._markup(token.children or [], line, set()), line)
        ends = tag("open", "[", "link"), tag("close", token.meta["source"], "link")
        return tag("word", lambda: "!" + self._write_inline([ends[0], *text(), ends[1]]))

    def _write_inline(self, markup: Markup, starts_line: bool = False) -> str:
        """The plainest spelling that reads back as the same text, in the same nesting."""
        markup = _tidied(markup)
        sources = {part: source_of(part) for part in markup if isinstance(part, Tag)}
        expected = [_step(part) for part in sources], "".join(plain(markup).split())
        for escapes, uses_html in ((False, False), (True, False), (True, True)):
            parts: list[str] = []
            for part in markup:
                if isinstance(part, str):
                    text = _INLINE_SYNTAX.sub(r"\\\g<0>", part) if escapes else part
                    if parts[-1].rstrip(" \t").endswith("\n") if parts else starts_line:
                        text = _BLOCK_SYNTAX.sub(r"\g<0>\\", text.lstrip(" \t"))
                    parts.append(text.replace("\xa0", "&nbsp;").replace("\n", "&#10;"))
                elif uses_html and _step(part):  # * does not work between a letter and a bracket
                    parts.append(f"<{'/' * (part.kind == 'close')}{_EMPHASIS[sources[part]]}>")
                else:
                    parts.append(sources[part])
            tokens = _without_autolinks(self._tokens("".join(parts)))
            steps = [x.nesting * (x.markup in _EMPHASIS) for x in tokens if x.type not in _TEXTS]
            text = "".join(x.content for x in tokens if x.type in _TEXTS)
            if (steps, "".join(text.split())) == expected:
                break
        return "".join(parts)


def _indented(write: Callable[[], str], markers: str) -> str:
    """Keep further lines inside the lists and quotations that the first line's markers open."""
    return write().replace("\n", "\n" + re.sub(r"[^>\s]", " ", markers))


def _step(part: Tag) -> int:
    """Into emphasis, or out of it."""
    return {"open": 1, "close": -1}.get(part.kind, 0) * (part.payload.source in _EMPHASIS)


def _without_autolinks(tokens: list[Token]) -> list[Token]:
    """Of an autolink's three tokens only the last stays, which has its source."""
    starts = {i for i, x in enumerate(tokens) if x.type == "link_open" and x.info == "auto"}
    return [x for i, x in enumerate(tokens) if i not in starts and i - 1 not in starts]


def _tidied(markup: Markup) -> Markup:
    """Without what Markdown cannot spell: empty emphasis, and two code spans that touch."""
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
