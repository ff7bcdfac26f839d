"""A program's messages, as PO, JSON and XLIFF hold them: placeholders, HTML and choices."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cache
from html import unescape
from itertools import pairwise

from mtkit.formats.documents.base import MAX_DEPTH, MAX_PASSAGE, Document
from mtkit.formats.documents.html import INLINE_HTML, end_tags, inline_tag
from mtkit.formats.documents.passages import Compound
from mtkit.formats.documents.tags import Piece, fixed, joined, source_of, tag
from mtkit.text.languages import base_language
from mtkit.text.markup import Markup, Tag
from mtkit.text.placeables import (
    CONVERSION,
    PLACEABLES,
    Kind,
    Match,
    Placeable,
    find_placeables,
    is_count,
)
from mtkit.util.errors import MtkitError

_ICU_CHOICE = r"\{\s*[\w.]+\s*,\s*(?P<type>plural|select|selectordinal)\s*,"
_WIKI_CHOICE = r"\{\{(?i:plural|gender):[^|{}]*(?=\|)"
_CHOICE = re.compile(f"(?P<icu>{_ICU_CHOICE})|(?P<wiki>{_WIKI_CHOICE})|{INLINE_HTML}")
_ICU_BRANCH = re.compile(r"\s*(?:offset:\s*\d+\s+)?(=?[\w.-]+)\s*\{")
_WIKI_BRANCH = re.compile(r"\|(?:\d+=)?")
_BRACKET = re.compile(r"'[{}]+'|[{}|]|\[\[|\]\]")
_CONTROL = re.compile("[\0-\x1f\ufffe\uffff]")
_END = re.compile(r"\s*\}")
_ENTITY = r"&#?\w{1,32};"
_ARGUMENT = re.compile(rf"%%|%m|%( ?{CONVERSION})")  # the group is set for one without a number
# A placeholder, a space, and a character that would become part of its name.
_GROWING_NAME = re.compile(
    r"(?:(?:[$:@]|@:)[A-Za-z_][\w.]*|%[a-z_]{4,}) \w|(?:\$|%L?)\d+ \d", re.ASCII
)


@dataclass(frozen=True)
class Syntax:
    """What a file says about its messages."""

    doubled: str = ""  # characters that are written twice to stand for themselves
    is_numbered: bool = False  # whether printf knows %2$s
    adds_plurals: bool = True  # to an ICU choice that lacks some of the target's
    escape: Callable[[str], str] = str  # for the file that holds the message


@cache
def _table(doubled: str) -> tuple[Placeable, ...]:
    """Give the table of placeables, with the rows that would misread text outside a message."""
    is_printf = "%" in doubled
    first = {
        "code": r"\0",
        "doubled": "|".join(re.escape(2 * character) for character in doubled) or "(?!)",
        "html": INLINE_HTML,
        "entity": _ENTITY,
        "hash": r"#(?![{\ufe0f\u20e3]|#?\w+#)",
        # In Laravel and Symfony, it tells the counts of a form: {0} None|[1,*] Some
        "range": r"^\{\d+\}(?=[^|]*\|[][{])|(?<=\|)\{\d+\}|(?<![^|])[][][\w*-]+,[\w *]+[][]",
        "text": r"\b[A-Z][a-z]*(?=_[a-z]+\b)",  # Cu_t is no identifier
    }
    words = [r"\$\d(?![.,]?\d)|'[{}]+'|<[A-Za-z][^<>\s\0]{0,200}>", *map(re.escape, doubled)]
    words[:0] = [rf"%(?:\d+\$|\([^()\0]*\))? ?{CONVERSION}"] * is_printf
    last = {
        "shortcut": r"(?u:(?:_|(?<!\S)&|(?<=\b[A-Z])&)(?=[^\W\d_]+\b))",  # _File, E&xit
        "colour": r"\x1b\[[\d;]*m",
        "gap": r"(?u:\s{2,}|[^\S \xa0\u202f\u3000])",
        "stray": r"[{}|\x01-\x1f]|<(?=[A-Za-z/!?])",
    }
    return (
        *(Placeable(name, Kind.MARK, pattern) for name, pattern in first.items()),
        *(x for x in PLACEABLES if not (is_printf and x.name == "percent_name")),
        Placeable("argument", Kind.NAME, "|".join(words)),
        *(Placeable(name, Kind.MARK, pattern) for name, pattern in last.items()),
    )


@cache
def plural_numbers(language: str) -> dict[str, list[int]]:
    """Give some numbers of each CLDR plural category that a language has."""
    from babel import Locale, localedata

    code = base_language(language)
    category = Locale(code if localedata.exists(code) else "en").plural_form
    numbers: dict[str, list[int]] = {}
    for number in (*range(1, 200), 0, 10**6):
        numbers.setdefault(category(number), []).append(number)
    return numbers


class Message:
    """Adds a message's units to a document, and writes it translated.

    `codes` are the file's own tags, by the offset of the zero that stands for each in `text`.
    `count` is shown to the model in place of a plural's number, so that it can inflect for it.
    """

    def __init__(
        self,
        document: Document,
        text: str,
        line: int,
        syntax: Syntax,
        count: int | None = None,
        codes: Mapping[int, Tag] | None = None,
    ) -> None:
        document.limit(len(text), MAX_PASSAGE, "characters in a message", line)
        self._document, self._text, self._line, self._syntax = document, text, line, syntax
        self._codes, self._closed = codes or {}, end_tags(text)
        self._is_html = bool(self._closed or re.search(rf"{_ENTITY}|<br\b", text))
        self._has_ampersand = "&" in re.sub(_ENTITY, "", text)
        self._sigils: set[str] = set()  # the first characters of its placeholders
        self._has_plain_dollar = bool(re.search(r"\$(?![\w{]|$)|\$\d[.,]?\d", text))
        self._quotes_braces = "'{" in text
        self._signs = set(_CONTROL.findall(text))  # and its placeholders and tags
        self._order: list[str] = []  # of the placeholders that have no name or number
        known = len(document.units)
        self._from_units = self._passage(0, len(text), 0, count)
        self.units = range(known, len(document.units))
        self._whole = ""
        if len(self.units) > 1 and not self._codes:
            document.compounds.append(Compound(text, self.units, self._take))

    def write(self) -> str:
        return self._whole or self._from_units()

    def _take(self, translation: str) -> bool:
        """Take a translator's own text, if it has the same syntax and has not lost its lines."""
        scratch = copy(self._document)
        scratch.units, scratch.compounds = [], []
        text = self._text.replace(self._text.strip(), translation, 1)
        with suppress(MtkitError):
            other = Message(scratch, text, self._line, self._syntax)
            if (other._signs, other._order) == (self._signs, self._order):
                self._whole = self._syntax.escape(text)
        return bool(self._whole)

    def _passage(self, start: int, end: int, depth: int, count: int | None) -> Callable[[], str]:
        """Read the whole message, or one branch of a choice."""
        self._document.limit(depth, MAX_DEPTH, "nested choices", self._line)
        text, codes = self._without_choices(start, end, depth, count)
        markup: Markup = []
        arguments: list[Tag] = []  # the tags whose order matters
        position = 0
        for match in find_placeables(text, _table(self._syntax.doubled)):
            raw = text[match.start : match.end]
            part = next(codes) if raw == "\0" else self._part(match, raw, depth, count)
            markup += [text[position : match.start], part]
            if isinstance(part, Tag) and self._takes_argument(match, raw, part):
                arguments.append(part)
                self._order.append(raw)
            if isinstance(part, Tag) and match.placeable.name not in ("gap", "shortcut", "entity"):
                self._signs.add(raw)
            position = match.end
        markup.append(text[position:])
        places = {argument: place for place, argument in enumerate(arguments)}

        def is_in_order(translation: Markup) -> bool:
            order = [places[x] for x in translation if isinstance(x, Tag) and x in places]
            return order == sorted(order)

        numbered = self._numbered(arguments)
        translated = self._document.add(markup, self._line, None if numbered else is_in_order)

        def write() -> str:
            if is_in_order(translation := translated()):
                return self._write(translation, depth)
            if not numbered:
                warning = "the translation changes the order of placeholders, so the source stays."
                self._document.warnings.append((self._line, warning))
                return self._write(markup, depth)
            return self._write([numbered.get(x, x) for x in translation], depth)

        return write

    def _part(self, match: Match, raw: str, depth: int, count: int | None) -> str | Tag:
        source, name = self._syntax.escape(raw), match.placeable.name
        match name:
            case "doubled":
                return raw[0]
            case "html":
                return inline_tag(raw, source, self._closed)
            case "entity":
                return tag("word", source, text=unescape(raw))
            case "text":
                return raw
            case "hash" if not depth:
                return raw
            case "shortcut" | "colour":
                return tag("mark", source)
            case "gap" if raw.count("\n") == 1:
                return tag("space", source)
            case "gap" | "range" | "stray" | "template_tag":
                return fixed(source)
        if not (match.placeable.is_syntax or re.search("[$%{}#'<]", raw)):
            return raw  # the translator protects it, and may first find a user's pattern in it
        self._sigils |= {raw[0]} - set(self._syntax.doubled)
        shown = str(count) if count is not None and is_count(raw) else raw
        return tag("word" if name == "hash" else match.kind, source, name, shown)

    def _takes_argument(self, match: Match, raw: str, part: Tag) -> bool:
        """Whether it takes the program's next argument, as a bare %s does."""
        if raw == "\0":
            return any(x.placeable.is_ordered for x in find_placeables(part.text))
        if "%" in self._syntax.doubled:  # then a URL or a tag's attribute may take one too
            return any(_ARGUMENT.findall(raw))
        return match.placeable.is_ordered

    def _numbered(self, arguments: list[Tag]) -> dict[str | Tag, Tag]:
        """Give each argument as %1$s, %2$s and so on, if the format allows that."""
        sources = [source_of(x) for x in arguments] if self._syntax.is_numbered else []
        if not all(map(_ARGUMENT.search, sources)) or re.search(r"%[^a-zA-Z]*\*", "".join(sources)):
            return {}
        numbers = iter(range(1, MAX_PASSAGE))

        def numbered(match: re.Match[str]) -> str:
            return f"%{next(numbers)}${match[1]}" if match[1] else match[0]

        pairs = zip(arguments, sources, strict=False)
        return {x: tag(x.kind, _ARGUMENT.sub(numbered, source)) for x, source in pairs}

    def _without_choices(
        self, start: int, end: int, depth: int, count: int | None
    ) -> tuple[str, Iterator[Tag]]:
        """Give a passage with a zero for each choice, and the tags of all its zeros."""
        parts: list[str] = []
        tags: list[Tag] = []
        position = start

        def add_text(stop: int) -> None:
            parts.append(self._text[position:stop])
            zeros = (position + zero.start() for zero in re.finditer("\0", parts[-1]))
            tags.extend(self._codes.get(zero) or fixed("\0") for zero in zeros)

        while head := _CHOICE.search(self._text, start, end):
            start = head.end()
            if head["icu"] or head["wiki"]:
                add_text(head.start())
                read = self._icu_branches if head["icu"] else self._wiki_branches
                pieces, start = read(head, depth + 1, count)
                if not (pieces and (close := _END.match(self._text, start))):
                    message = "a message's plural or select is broken. Check its braces."
                    raise self._document.error(self._line, message)
                position = start = close.end()
                parts.append("\0")
                escape = self._syntax.escape
                tags.append(tag("word", joined(escape(head[0]), *pieces, escape(close[0]))))
        add_text(end)
        return "".join(parts), iter(tags)

    def _icu_branches(
        self, head: re.Match[str], depth: int, count: int | None
    ) -> tuple[list[Piece], int]:
        """Read `one {...} other {...}`, and add the target's other plural categories."""
        numbers = plural_numbers(self._document.target) if head["type"] == "plural" else {}
        pieces: list[Piece] = []
        seen, position = set(), head.end()
        while branch := _ICU_BRANCH.match(self._text, position):
            seen.add(name := branch[1])
            start, end = branch.end(), self._end_of_branch(branch.end(), "}")
            write = self._passage(start, end, depth, numbers.get(name, [count])[0])
            # Copies of a branch with choices of its own would multiply.
            is_simple = name == "other" and not re.search(_ICU_CHOICE, self._text[start:end])
            for category in numbers if is_simple and self._syntax.adds_plurals else ():
                rest = [n for n in numbers[category] if f"={n}" not in seen and n < 10**6]
                if rest and category not in seen:
                    copy = self._passage(start, end, depth, rest[0])
                    pieces += [branch[0].replace(name, category), copy, "}"]
            pieces += [self._syntax.escape(branch[0]), write, "}"]
            position = end + 1
        return pieces, position

    def _wiki_branches(
        self, head: re.Match[str], depth: int, count: int | None
    ) -> tuple[list[Piece], int]:
        """Read the forms of MediaWiki's `{{PLURAL:$1|one|other}}`."""
        pieces: list[Piece] = []
        position = head.end()
        while branch := _WIKI_BRANCH.match(self._text, position):
            position = self._end_of_branch(branch.end(), "|}")
            pieces += [branch[0], self._passage(branch.end(), position, depth, count)]
        return [*pieces, "}"], position + 1

    def _end_of_branch(self, start: int, stops: str) -> int:
        """Find the first of `stops` that is in no inner brackets."""
        steps = {"{": 1, "}": -1} | ({"[[": 1, "]]": -1} if "|" in stops else {})
        level = 0
        for bracket in _BRACKET.finditer(self._text, start):
            if level <= 0 and bracket[0] in stops:
                return bracket.start()
            level += steps.get(bracket[0], 0)
        return len(self._text)

    def _write(self, markup: Markup, depth: int) -> str:
        parts = [self._escape(x, depth) if isinstance(x, str) else source_of(x) for x in markup]
        for index, (part, following) in enumerate(pairwise([*parts, "}" * depth])):
            if isinstance(markup[index], str):
                # In ICU, an apostrophe before its syntax starts a quotation.
                is_exposed = following.startswith(("{", "}", "#")) and not self._syntax.doubled
                if part.endswith("'") and is_exposed and not self._quotes_braces:
                    parts[index] = part[:-1] + "’"
            elif _GROWING_NAME.fullmatch(f"{part} {following[:1]}"):
                parts[index] += " "
        return "".join(parts)

    def _escape(self, text: str, depth: int) -> str:
        """The source's own syntax is in tags, so any in the text is the model's invention."""
        for character in self._syntax.doubled:
            text = text.replace(character, 2 * character)
        if "%" in self._sigils:
            text = re.sub(r"%(?=[\w(])", "% ", text)
        if "{" not in self._syntax.doubled:
            text = text.replace("{", "(").replace("}", ")")
        if self._is_html:
            text = re.sub(r"&(?=#?\w+;)" if self._has_ampersand else "&", "&amp;", text)
            text = re.sub(r"<(?=[\w/!?])", "&lt;", text)
        # No escape for these works in every library, so they get their full-width forms.
        syntax = [r"<(?=[A-Za-z/!?]|\d+>)|@(?=:|\.\w+:)|\||\$(?=t\()"]
        if "$" in self._sigils and not self._has_plain_dollar:
            syntax.append(r"\$")
        if depth:  # in a plural, it is the number
            syntax.append("#")
        text = re.sub("|".join(syntax), lambda x: chr(ord(x[0]) + 0xFEE0), text)
        return self._syntax.escape(text)
