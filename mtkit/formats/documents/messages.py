"""A program's messages, as PO, JSON and XLIFF hold them: placeholders, HTML and ICU choices."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from html import unescape
from itertools import pairwise

from mtkit.formats.documents.base import MAX_DEPTH, MAX_PASSAGE, Document
from mtkit.formats.documents.html import INLINE_HTML, end_tags, inline_tag
from mtkit.formats.documents.tags import Piece, fixed, joined, source_of, tag
from mtkit.text.languages import base_language
from mtkit.text.markup import Markup, Tag

_CONVERSION = r"[-+#0']{0,5}(?:\*|\d{1,3})?(?:\.(?:\*|\d*))?(?:<PRI\w+>|[hlLqjzt]{0,2}[a-zA-Z@])"
_UNNUMBERED = re.compile(rf"%%|%m|(% ?{_CONVERSION}|\{{(?:[:!][^{{}}]*)?\}})")
_COUNT = re.compile(r"#|%[\d$']*[lzj]*[diu]|\W+(count|counter|n|num|number)\W+[sd]?", re.IGNORECASE)
_BRANCH = re.compile(r"\s*(?:offset:\s*\d+\s+)?(=?[\w.-]+)\s*\{")
_END = re.compile(r"\s*\}")
_CHOICE = r"\{\s*[\w.]+\s*,\s*(?P<type>plural|select|selectordinal)\s*,"


@dataclass(frozen=True)
class Syntax:
    doubled: str = ""  # characters that are written twice to stand for themselves
    is_numbered: bool = False  # whether printf knows %2$s
    adds_plurals: bool = True  # to an ICU choice that lacks some of the target's
    escape: Callable[[str], str] = str  # for the file that holds the message


@cache
def _tokens(doubled: str) -> re.Pattern[str]:
    is_printf = "%" in doubled
    words = [
        r"%(?:\d+\$|\([^()\0]*\))?" + " ?" * is_printf + _CONVERSION,
        r"%L?\d+|%%|%<\w+>\w?|\$t\([^()\0]*\)|\$[A-Za-z_](?a:\w*)\$?|\$\d(?![.,]?\d)|'[{}]+'",
        r"[$%]?\{(?:[^{}\0]|\{[^{}\0]*\})*\}",
        *map(re.escape, doubled),
    ]
    if not is_printf:
        words.insert(0, r"""https?://[^\s<>"{}$\0]*[\w/]|%\w\w+%(?![a-z])""")
    groups = {
        "code": r"\0",
        "doubled": "|".join(re.escape(2 * character) for character in doubled) or "(?!)",
        "choice": _CHOICE,
        "html": INLINE_HTML,
        "entity": r"&#?\w{1,32};",
        "word": "|".join(words),
        "hash": "#",
        "shortcut": r"(?:(?<!\S)|(?<=\b[A-Z]))[_&](?=[^\W\d_]+\b)",  # _File, E&xit
        "colour": r"\x1b\[[\d;]*m",
        "gap": r"\s{2,}|[^\S \xa0\u202f\u3000]",
        "fixed": r"[{}|\x01-\x1f]",
    }
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items()))


@cache
def plural_numbers(language: str) -> dict[str, list[int]]:
    """Some numbers of each CLDR plural category that a language has."""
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
        self._is_html = bool(self._closed or re.search(r"&#?\w{1,32};|<br\b", text))
        self._has_ampersand = bool(re.search(r"&(?!#?\w{1,32};)", text))
        self._sigils: set[str] = set()  # the first characters of its placeholders
        self._quotes_braces = "'{" in text
        self.write = self._passage(0, 0, count)[0]

    def _passage(
        self, position: int, depth: int, count: int | None
    ) -> tuple[Callable[[], str], int]:
        """Read to the end of the message, or of an ICU branch."""
        self._document.limit(depth, MAX_DEPTH, "nested choices", self._line)
        markup: Markup = []
        text, end = self._text, len(self._text)
        while found := _tokens(self._syntax.doubled).search(text, position):
            if depth and found[0] == "}":
                end = found.start()
                break
            markup.append(text[position : found.start()])
            if found.lastgroup == "choice":
                choice, position = self._choice(found, depth, count)
                markup.append(choice)
            else:
                markup.append(self._token(found, depth, count))
                position = found.end()
        markup.append(text[position:end])
        translated = self._document.add(markup, self._line)
        return lambda: self._write(self._with_arguments(translated(), markup), depth), end

    def _token(self, found: re.Match[str], depth: int, count: int | None) -> str | Tag:
        raw, source = found[0], self._syntax.escape(found[0])
        match found.lastgroup:
            case "code":
                return self._codes.get(found.start()) or fixed(source)
            case "doubled":
                return raw[0]
            case "html":
                return inline_tag(raw, source, self._closed)
            case "entity":
                return tag("word", source, text=unescape(raw))
            case "hash" if not depth:
                return raw
            case "word" | "hash":
                self._sigils |= {raw[0]} - set(self._syntax.doubled)
                is_count = count is not None and _COUNT.fullmatch(raw)
                return tag("word", source, text=str(count) if is_count else raw)
            case "shortcut" | "colour":
                return tag("mark", source)
            case "gap" if raw.count("\n") == 1:
                return tag("space", source)
        return fixed(source)

    def _choice(self, head: re.Match[str], depth: int, count: int | None) -> tuple[Tag, int]:
        text, escape, position = self._text, self._syntax.escape, head.end()
        numbers = plural_numbers(self._document.target) if head["type"] == "plural" else {}
        pieces: list[Piece] = [escape(head[0])]
        seen = set()
        while branch := _BRANCH.match(text, position):
            seen.add(name := branch[1])
            write, end = self._passage(branch.end(), depth + 1, numbers.get(name, [count])[0])
            # Copies of a branch with choices of its own would multiply.
            is_simple = name == "other" and not re.search(_CHOICE, text[branch.end() : end])
            for category in numbers if is_simple and self._syntax.adds_plurals else ():
                rest = [n for n in numbers[category] if f"={n}" not in seen and n < 10**6]
                if rest and category not in seen:
                    copy = self._passage(branch.end(), depth + 1, rest[0])[0]
                    pieces += [branch[0].replace(name, category), copy, "}"]
            pieces += [escape(branch[0]), write, "}"]
            position = end + 1
        if not (seen and (close := _END.match(text, position))):
            message = "a message's plural or select is broken. Check its braces."
            raise self._document.error(self._line, message)
        return tag("word", joined(*pieces, escape(close[0]))), close.end()

    def _with_arguments(self, translation: Markup, source: Markup) -> Markup:
        """A bare %s takes the next argument, so it may move only if it can get a number."""

        def has_arguments(part: Tag) -> bool:
            raw = part.payload.source
            is_format = "%" in self._syntax.doubled  # then a tag's attribute may have one too
            return isinstance(raw, str) and bool(is_format or _UNNUMBERED.fullmatch(raw))

        def arguments(markup: Markup) -> dict[tuple[Tag, int], str]:
            tags = (x for x in markup if isinstance(x, Tag) and has_arguments(x))
            found = ((x, each) for x in tags for each in _UNNUMBERED.finditer(source_of(x)))
            return {(x, each.start()): each[1] for x, each in found if each[1]}

        old, new = arguments(source), arguments(translation)
        if list(old) == list(new):
            return translation
        spelling = dict(zip(new, old.values(), strict=True))
        if self._syntax.is_numbered and not re.search(r"[*{]", "".join(old.values())):
            spelling = {key: f"%{n}${old[key][1:]}" for n, key in enumerate(old, 1)}

        def respelt(part: Tag) -> Tag:
            raw = _UNNUMBERED.sub(lambda x: spelling.get((part, x.start()), x[0]), source_of(part))
            return tag(part.kind, raw)

        return [respelt(x) if isinstance(x, Tag) and has_arguments(x) else x for x in translation]

    def _write(self, markup: Markup, depth: int) -> str:
        parts = [self._escape(x, depth) if isinstance(x, str) else source_of(x) for x in markup]
        for index, (part, following) in enumerate(pairwise([*parts, "}" * depth])):
            if isinstance(markup[index], str):
                # In ICU, an apostrophe before its syntax starts a quotation.
                is_exposed = following.startswith(("{", "}", "#")) and not self._syntax.doubled
                if part.endswith("'") and is_exposed and not self._quotes_braces:
                    parts[index] = part[:-1] + "’"
            elif re.fullmatch(r"\$[A-Za-z_]\w* \w|(\$|%L?)\d+ \d", f"{part} {following[:1]}", re.A):
                parts[index] += " "  # or the placeholder's name would grow
        return "".join(parts)

    def _escape(self, text: str, depth: int) -> str:
        """The source's own syntax is in tags, so any in the text is the model's invention."""
        for character in self._syntax.doubled:
            text = text.replace(character, 2 * character)
        if "%" in self._sigils:
            text = re.sub(r"%(?=[\w(])", "% ", text)
        if "$" in self._sigils:
            text = text.replace("$", "＄")
        if "{" not in self._syntax.doubled:  # no escape for them works in every library
            text = text.replace("{", "(").replace("}", ")")
        if depth:  # in a plural, it is the number
            text = text.replace("#", "＃")
        if self._is_html:
            text = re.sub(r"&(?=#?\w+;)" if self._has_ampersand else "&", "&amp;", text)
            text = re.sub(r"<(?=[\w/!?])", "&lt;", text)
        return self._syntax.escape(text)
