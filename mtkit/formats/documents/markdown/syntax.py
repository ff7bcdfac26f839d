"""Markdown's parser: CommonMark and GitHub's tables, with what site generators add to them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import regex
from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from mtkit.formats.documents.base import MAX_DEPTH
from mtkit.formats.documents.templates import MARKER, PROSE_BLOCK, TEMPLATE_TAGS

_BRACES = r"\{(?:[^{}]++|\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\})*+\}"  # up to four deep
_ATTRIBUTES = regex.compile(r"\{ *(?:[.#:]|[\w-]+=|/\*)[^{}\n]*\}")
# It may be a link that an included file defines, so it stays. To the parser, it is text.
BARE_LABEL = r"\[[^\W\d][\w.-]*(?: [\w.-]+){0,2}\]"
TEXT_TOKENS = ("text", "text_special", "softbreak")

# What is hidden before parsing, in two passes. Code is matched only to be passed over, since the
# syntax in it is an example, and need not be balanced.
_CODE = (
    r"(?P<fence>^[ \t>*+\d.-]*+(?P<run>`{3,}+|~{3,}+)[^`\n]*+\n"
    r"(?:.*+\n)*?(?:[ \t>]*+(?P=run)[`~]*+[ \t]*+$|.*\Z))"
    r"|(?P<code>(?<![`\\])(?P<ticks>`++).*?(?<!`)(?P=ticks)(?!`))"
)
_EMBEDDED_FILE = r"""\bdata:[\w/.+;=-]{0,99},[^\s)"'>]{200,}"""
TEMPLATE_SYNTAX = regex.compile(rf"(?m){_CODE}|{TEMPLATE_TAGS.pattern}|(?P<word>{_EMBEDDED_FILE})")
MODULE_CODE = (  # MDX's imports and exports, as far as their lines are indented or adjacent
    r"""^(?:import (?:[\w\s,*${}]{1,999}?\bfrom *)?["']"""
    r"|export (?:[{*]|(?:const|let|var) (?:\w+ *=|[{\[])"
    r"|default |(?:async )?function \w+\(|class \w+ [{e])).*+(?:\n.++|\n++[ \t)}\]].*+)*+"
)
_MATH = (
    r"\$\$(?:(?!\$\$|\n\n)[\s\S])*+\$\$|\\\[\n(?:(?!\\[\[\]]|\n\n)[\s\S])*+\\\]"
    r"|\\begin\{.*+(?:\n.++)*+"
)
_RAW_BLOCK = r"///+ *html *\| *(?:pre|code|script|style|textarea)\b.*+(?:\n(?![ \t]*///).*+)*+"
_COMMENT = r"<!--(?:(?!<!--|-->)[\s\S])*+-->"
_TAG = rf"""</?[A-Za-z][\w.:-]*+(?:\s(?:"[^"]*+"|'[^']*+'|{_BRACES}|[^<>"'{{])*+)?/?>|</?>"""
PAGE_SYNTAX = regex.compile(
    rf"(?m){_CODE}|(?P<module>{MODULE_CODE})|(?<!\\)(?P<tag>{_TAG})"
    rf"|^[ \t]*+\K(?:(?P<fixed>{_MATH}|{_RAW_BLOCK})|(?!{MARKER})(?P<word>{_BRACES}))"
    rf"|(?P<fixed>{_COMMENT})"
)

# Inline syntax that stays as it is. Each group names the token that it becomes.
_KEPT = regex.compile(
    rf"(?P<text>{MARKER})"
    rf"|(?P<fixed>\A\[[ xX]\] |{_ATTRIBUTES.pattern}|\\{MARKER}|\\ "
    # Other dialects start a list item or a fence where CommonMark goes on with the paragraph.
    r"|\n[ \t]*(?:(?:\d+|[a-z#]|[ivx]+)[.)]|[A-Z][.)] |[-*+]) |\n[ \t]+(?:```|~~~)[\s\S]*)"
    r"|(?P<fixed>\A(?:[A-Za-z#]|[ivx]+)[.)]  +)"
    r"|(?P<softbreak>(?<!  )\n[ \t]+)"  # the library's token lacks the indentation
    r"|(?P<mark>\^\[[^\[\]]*\]|\[\^[^\]\s]{1,99}\])"
    rf"|(?P<word>{_BRACES}(?:`[^`]+`)?|\+\+\w[\w-]*(?:\+(?:[\w-]+|\"[^\"]+\"))*\+\+"
    r"|\\[#@:][\w-]+"  # without its backslash, it would be an issue, a user or an emoji
    r"|\$\$[^$]+\$\$|(?<!\w)\$[^\s$\d`](?:[^$\n`]*[^\s$`])?\$(?!\w)|\\\((?:(?!\\\().)*?\\\))"
)
# Pairs around text: ==marked==, ^^inserted^^, and what looks like a link and is none to
# CommonMark, because it is defined in another file or has a space in its target.
_PAIR = regex.compile(
    r"(?<![=^])(==|\^\^)(?![\s=^])(?P<text>[^=^`]+)(?<!\s)\1"
    r"|(?<![\w\]])!?\[(?P<text>[^\[\]]+)(?<!\\)\](?:\([^()]*\)|\[[^\[\]]+\])"
)
# A link whose text is also its target.
_NAMED_LINK = regex.compile(r"(?P<word>!?\[\[[^\[\]]*\]\]|\[[^\[\]]+\]\[\])")

# A line of syntax, which joins no paragraph. Only its title, if it has one, is translated.
_SYNTAX_LINE = regex.compile(
    rf"(?:(?P<markers>(?:{MARKER} *)+)|\[[^\[\]]+\]: +\S+(?: +[\"'(].*)?|\*\[.+\]:.*"
    rf"|{_ATTRIBUTES.pattern}|\[TOC\]|\[\[_?(?i:toc)_?\]\]|-+8<-+.*"
    rf"|:::+ ?(?:{PROSE_BLOCK.pattern})(?:\[(?P<title>.*)\].*| +(?P<title>[^{{}}]*))"
    r"|:::.*|///+(?:[^|]*\|[ #]*(?P<title>\p{Lu}.*)|.*)"  # in lower case, it is a selector
    r"|\[!\w[^\[\]]*\](?![(\[])[-+ #]*(?P<title>.*)"
    r"|#{1,6}(?P<title>\p{L}.*))"
)
# The first line of a block whose content is indented: a box, a tab, a footnote or a definition.
_BOX = regex.compile(r'(?:!!!|\?\?\?\+?) ?[\w-][^"]*(?:"(?P<title>.*)")?|===[!+]* +"(?P<title>.*)"')
_NOTE = regex.compile(r"\[\^[^\]\s]{1,99}\]:[ \t]*|:[ \t]+")
_HEADER_RULE = regex.compile(r"(?=.*\|)[|: ]*-[-|: ]*")
_MARKDOWN_IN_HTML = regex.compile(r"```|~~~|\]\(|<\w[^<>]*\smarkdown\b")

_InlineRule = Callable[[StateInline, bool], bool]


@cache
def markdown_parser(is_mdx: bool) -> MarkdownIt:
    """It parses blocks only. Their text is parsed on request, once its size has been checked."""
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MAX_DEPTH + 4})  # a list takes two levels
    parser.enable(["table", "strikethrough"]).disable(["inline", "text_join"])
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.normalizeLink = parser.normalizeLinkText = str  # type: ignore[method-assign,assignment]

    blocks, interrupted = parser.block.ruler, ["paragraph", "reference", "blockquote"]
    blocks.before("reference", "indented_block", _indented_block, {"alt": interrupted})
    blocks.after("reference", "syntax_line", _syntax_line, {"alt": interrupted})
    blocks.after("syntax_line", "loose_table", _loose_table, {"alt": ["paragraph"]})
    blocks.at("html_block", _html_block, {"alt": interrupted})
    if is_mdx:  # there, what is indented or inside tags is Markdown like the rest
        parser.disable(["code", "html_block"])

    inline = parser.inline.ruler
    inline.before("text", "kept", _keeping(_KEPT))
    inline.after("image", "pair", _pair)
    inline.after("image", "named_link", _keeping(_NAMED_LINK))
    inline.at("backticks", _with_source(rules_inline.backtick))
    for name in ("link", "image", "autolink", "escape"):
        inline.at(name, _with_source(getattr(rules_inline, name)))
    return parser


def parse_inline(parser: MarkdownIt, references: dict[str, Any], text: str) -> list[Token]:
    """Parse a paragraph's text. Of an autolink's three tokens, only the last stays."""
    tokens = parser.inline.parse(text, parser, references, [])
    starts = {i for i, x in enumerate(tokens) if x.type == "link_open" and x.info == "auto"}
    return [x for i, x in enumerate(tokens) if i not in starts and i - 1 not in starts]


def _line_text(state: StateBlock, line: int) -> str:
    start = state.bMarks[line] + state.tShift[line]
    return "" if state.is_code_block(line) else state.src[start : state.eMarks[line]].rstrip(" \t")


def _push_text(state: StateBlock, kind: str, text: str | None, line: int) -> None:
    """Add the text of a title or a cell, after a token that says which it is."""
    state.push(kind, "", 0)
    token = state.push("inline", "", 0)
    token.content, token.map = text or "", [line, line + 1]


def _syntax_line(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    text = _line_text(state, line)
    if not (match := _SYNTAX_LINE.fullmatch(text)):
        return False
    if silent:  # a table's rows go on, even inside a template's loop
        return not (state.parentType == "table" and match["markers"])
    _push_text(state, "title", match["title"], line)
    state.line = line + 1
    return True


def _loose_table(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Other dialects allow a table with no header, or with too few cells in it."""
    text = _line_text(state, line)
    is_header = "|" in text and _HEADER_RULE.fullmatch(_line_text(state, line + 1))
    if not (text.startswith("|") or is_header):
        return False
    while not silent and line < end_line and "|" in (text := _line_text(state, line)):
        for cell in regex.split(r"(?<!\\)\|", text):
            _push_text(state, "td_open", cell.replace("\\|", "|"), line)
        state.line = line = line + 1
    return True


def _indented_block(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    text = _line_text(state, line)
    box, note = _BOX.fullmatch(text), _NOTE.match(text)
    if silent or not (box or note):
        return bool(box or note)
    state.push("box_open", "", 1).map = [line, line + 1]
    outer_indent, state.blkIndent = state.blkIndent, state.sCount[line] + (4 if box else 2)
    if note and note.end() < len(text):  # the content starts on this line, after the label
        state.bMarks[line] += state.tShift[line] + note.end()
        state.tShift[line], state.sCount[line] = 0, state.blkIndent
    else:
        _push_text(state, "title", box["title"] if box else None, line)
        line += 1
    state.line = line
    state.md.block.tokenize(state, line, end_line)
    state.blkIndent = outer_indent
    state.push("box_close", "", -1)
    return True


def _html_block(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """HTML with Markdown inside, which many generators allow, is read as a paragraph with tags."""
    start = state.bMarks[line]
    block = state.src[start : start + 2000].partition("\n\n")[0]
    is_html = _line_text(state, line).startswith("<") and not _MARKDOWN_IN_HTML.search(block)
    return is_html and rules_block.html_block(state, line, end_line, silent)


def _pair(state: StateInline, silent: bool) -> bool:
    if silent or not (match := _PAIR.match(state.src, state.pos, state.posMax)):
        return False
    outer_end, (start, end) = state.posMax, match.span("text")
    state.push("pair_open", "", 1).meta["source"] = state.src[state.pos : start]
    state.pos, state.posMax = start, end
    state.md.inline.tokenize(state)
    state.push("pair_close", "", -1).meta["source"] = state.src[end : match.end()]
    state.pos, state.posMax = match.end(), outer_end
    return True


def _keeping(pattern: "regex.Pattern[str]") -> _InlineRule:
    def keep(state: StateInline, silent: bool) -> bool:
        if silent or not (match := pattern.match(state.src, state.pos, state.posMax)):
            return False
        token = state.push(str(match.lastgroup), "", 0)
        token.content = token.meta["source"] = match[0]
        state.pos = match.end()
        return True

    return keep


def _with_source(rule: _InlineRule) -> _InlineRule:
    """Make a rule note the text that it read, which the library's tokens do not hold."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if silent or len(state.tokens) == count:
            return True
        source = state.src[start : state.pos]
        if rule in (rules_inline.link, rules_inline.image):  # only what follows the link's text
            opening = state.src.index("[", start)
            closing = state.md.helpers.parseLinkLabel(state, opening)
            source = state.src[closing : state.pos]
            if source in ("]", "][]"):  # the text is also the label
                source = "]" + state.src[opening : closing + 1]
        # A list of attributes must go on touching its element.
        attributes = _ATTRIBUTES.match(state.src, state.pos, state.posMax)
        if attributes and rule is not rules_inline.escape:
            source, state.pos = source + attributes[0], attributes.end()
        state.tokens[-1].meta["source"] = source
        return True

    return noting
