"""Pages that a template engine or a site generator reads before their own parser does.

The engine's tags may stand anywhere, even inside a link or an attribute, and HTML and Markdown
know nothing of them. So each is replaced by a marker before the page is parsed, and is put back
when the page is written.
"""

from abc import abstractmethod
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import regex

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.edits import Template
from mtkit.formats.documents.front_matter import read_front_matter
from mtkit.formats.documents.passages import Check
from mtkit.formats.documents.tags import fixed, merged, source_of, tag
from mtkit.text.markup import Markup, Tag
from mtkit.text.placeables import pattern_of
from mtkit.util.errors import MtkitError

# Neither a file nor a translation can hold a lone surrogate, so no text passes for a marker.
MARKER = "\\{\ud800\\d+\\}"
_SCRIPT = r"(?i:<(?:script|style)[\s>](?:(?!</?(?:script|style)[\s>])[\s\S])*+(?=</))"
# Scripts and styles are matched only to be passed over, since their braces belong to no template.
TEMPLATE_TAGS = regex.compile(f"{_SCRIPT}|(?P<tag>{pattern_of('template_tag', 'template_value')})")

# The names of blocks that hold code, and of those that hold prose or only steer the template.
CODE_BLOCK = regex.compile(
    r"^(highlight|comment|(java)?script|style(sheet)?|schema)$"
    r"|(?i:code|mermaid|math|[kl]atex|uml|graphviz|diagram|terminal)"
)
PROSE_BLOCK = regex.compile(
    r"admonition|alert|attention|callout|caution|danger|error|hint|important|info|note|notice"
    r"|success|tip|warning|details|expand|(block)?quote|tab(s|pane)?|columns?|cards?|steps"
    r"|if\w*|unless|for|case|switch|with|raw|verbatim|block|(block)?trans(late)?|macro|call|cache"
    r"|form|autoescape|spaceless|paginate|tablerow|embed|language"
)
_SLOT_FOR_CODE = regex.compile(r"\{%[-\s]*block +\w*(?:js|css|class|url|_id)\b")
_NAME = regex.compile(r"(\{\{[<%]|\{%|<)[-+~\s]*(/|end)?\s*(\w[\w./-]*\w|\w)")
# These print a value, where other tags are statements.
_VALUE = regex.compile(
    r"<%=|<\?=|\{\{(?![-~\s]*(?:[#/^!]|(?:if|else|end|range|with|define|block)\b))"
    r"|\{%[-\s]*(?:trans|translate|url|link|post_url|now)\b"
)
_LINE_START = regex.compile(r"(?<=(?:\A|\n)[ \t]{0,200})")
_LINE_END = regex.compile(r"[ \t]*+(?:\n|\Z)")


@dataclass
class Syntax:
    """One match of a pattern for syntax. The pattern's group says what kind it is."""

    match: "regex.Match[str]"
    name: str = ""  # of a tag
    block_end: int = 0  # if it opens a block, the end of the closing tag
    closes_block: bool = False

    @property
    def block(self) -> str:
        return self.match.string[self.match.start() : self.block_end]


class Page(TextDocument):
    """A page of HTML or Markdown. Its template holds the body, with markers in it."""

    HAS_FRONT_MATTER = True
    # For each marker's line in the template, how many lines are hidden up to that marker.
    _hidden_lines: tuple[tuple[int, int], ...] = ((0, 0),)

    def _read(self, text: str) -> None:
        self._hidden: list[Tag] = []  # by the numbers in their markers
        self._markers: dict[tuple[str, bool, str], str] = {}
        self._front_matter = read_front_matter(self, text if self.HAS_FRONT_MATTER else "")
        first_line = self._front_matter.text.count("\n") + 1
        self._body = Template(text[len(self._front_matter.text) :], first_line)
        self.template = Template(self._hide_syntax(self._body.text))
        hidden_lines = [(0, first_line - 1)]
        for marker in regex.finditer(MARKER, self.template.text):
            if count := self.revealed(marker[0]).count("\n"):
                line = self.template.line(marker.start())
                hidden_lines.append((line, hidden_lines[-1][1] + count))
        self._hidden_lines = tuple(hidden_lines)
        self._read_body(self.template.text)

    def _hide_syntax(self, text: str) -> str:
        return self._hide(text, TEMPLATE_TAGS, self._template_tag)

    @abstractmethod
    def _read_body(self, text: str) -> None: ...

    def _templates(self) -> list[Template]:
        return [self._front_matter, self.template]

    def add(self, markup: Markup, line: int, accepts: Check | None = None) -> Callable[[], Markup]:
        parts: Markup = []
        for part in merged(markup):
            if isinstance(part, str) and self._hidden:
                pieces = enumerate(regex.split(f"({MARKER})", part))
                parts += [self._tag_of_marker(x) if i % 2 else x for i, x in pieces]
            else:
                parts.append(part)
        return super().add(parts, self._line_in_file(line), accepts)

    def error(self, line: int | None, message: str) -> MtkitError:
        return super().error(line and self._line_in_file(line), message)

    def revealed(self, text: str) -> str:
        """Put back what the markers in a text hide."""
        return regex.sub(MARKER, lambda x: self.revealed(source_of(self._hidden_by(x[0]))), text)

    def _hide(
        self, text: str, pattern: "regex.Pattern[str]", choose: Callable[[Syntax], Tag | None]
    ) -> str:
        """Replace syntax by markers. `choose` gives the tag that holds the text to hide, if any."""
        parts, position = [], 0
        for syntax in _find_syntax(pattern, text):
            start = syntax.match.start()
            if start >= position and (hidden := choose(syntax)):
                end = start + len(source := source_of(hidden))
                if _LINE_START.match(text, start) and _LINE_END.match(text, end):
                    hidden = fixed(source)  # it has a line to itself, and keeps it
                parts += [text[position:start], self._marker_for(hidden)]
                position = end
        return "".join(parts) + text[position:]

    def _template_tag(self, syntax: Syntax) -> Tag | None:
        """Choose what to hide of a template's tag. A block stays whole unless it holds prose."""
        raw, kind = syntax.match[0], syntax.match.lastgroup
        if kind != "tag":
            return tag("word", raw) if kind == "word" else None
        if syntax.block_end:
            is_one_line = syntax.match.string.find("\n", syntax.match.start(), syntax.block_end) < 0
            is_code = CODE_BLOCK.search(syntax.name) or _SLOT_FOR_CODE.match(raw)
            if is_code or (syntax.name == "raw" and is_one_line):
                return tag("word", syntax.block) if is_one_line else fixed(syntax.block)
            if not (PROSE_BLOCK.fullmatch(syntax.name.lower()) or raw.startswith("{{%")):
                message = f"the block {syntax.name!r} may hold code, so it is not translated."
                self.warnings.append((self._body.line(syntax.match.start()), message))
                return fixed(syntax.block)
        is_value = _VALUE.match(raw) and not (syntax.block_end or syntax.closes_block)
        return tag("word", raw, text=raw) if is_value else fixed(raw)

    def _marker_for(self, hidden: Tag) -> str:
        """Equal syntax gets equal markers, so that a link's label still finds its definition."""
        key = hidden.kind, hidden.payload.is_fixed, source_of(hidden)
        if key not in self._markers:
            self._markers[key] = f"{{\ud800{len(self._hidden)}}}"
            self._hidden.append(hidden)
        return self._markers[key]

    def _hidden_by(self, marker: str) -> Tag:
        return self._hidden[int(marker[2:-1])]

    def _tag_of_marker(self, marker: str) -> Tag:
        """Make a tag like the hidden one, which is written as the marker."""
        hidden = self._hidden_by(marker)
        return Tag(hidden.kind, self.revealed(hidden.text), replace(hidden.payload, source=marker))

    def _line_in_file(self, line: int) -> int:
        return line + self._hidden_lines[bisect_left(self._hidden_lines, (line, 0)) - 1][1]


def _find_syntax(pattern: "regex.Pattern[str]", text: str) -> list[Syntax]:
    """Find all matches, and pair up the opening and closing tags among those of the group `tag`."""
    matches = [Syntax(match) for match in pattern.finditer(text)]
    stacks: dict[str, list[Syntax]] = defaultdict(list)  # the open tags of each language
    open_names: Counter[tuple[str, str]] = Counter()
    for syntax in matches:
        if syntax.match.lastgroup != "tag" or not (name := _NAME.match(syntax.match[0])):
            continue
        language, closes, syntax.name = name[1][:2], name[2], name[3]
        stack = stacks[language]
        if not closes and not syntax.match[0].endswith(("/>", "/>}}", "/%}}")):
            stack.append(syntax)
            open_names[language, syntax.name] += 1
        is_known = open_names[language, syntax.name] > 0
        # Hugo lets a closing tag with a wrong name close the last shortcode.
        while closes and stack and (is_known or language == "{{") and not syntax.closes_block:
            opening = stack.pop()
            open_names[language, opening.name] -= 1
            if opening.name == syntax.name or not is_known:
                opening.block_end, syntax.closes_block = syntax.match.end(), True
    return matches
