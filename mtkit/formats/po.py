"""The one reader of gettext's catalogues, PO and MO.

PO is parsed here because polib and Babel read neither octal nor hex escapes, let a string without
its closing quote pass, and do not tell where in the text an entry's translation stands.
"""

import gettext
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mtkit.formats.units import State, TranslationUnit
from mtkit.text.lines import BAD_CHARACTER, Reading, open_input, read_lines
from mtkit.util.errors import MtkitError

_NOT_PO = "this is not valid PO. `msgfmt -c` tells what to correct."
_STRING = re.compile(r'"([^"\\\n]*(?:\\.[^"\\\n]*)*)"')
_FIELD = re.compile(
    r"\s*(?:(?P<comment>#.*)|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr)(?:\[(?P<form>\d\d?)])?"
    rf"(?P<strings>(?:\s*{_STRING.pattern})+)|(?P<fault>\S.*)|\Z)"
)
_FOLLOWS = {  # what may come before each keyword, and before a comment or the end
    "#": ("#", "msgstr"),
    "msgctxt": ("#", "msgstr"),
    "msgid": ("#", "msgstr", "msgctxt"),
    "msgid_plural": ("msgid",),
    "msgstr": ("msgid", "msgid_plural", "msgstr"),
}
_ESCAPES = dict(zip('ntrabfv"\\', '\n\t\r\a\b\f\v"\\', strict=True))
_BYTE = r"\\(?:([0-7]{1,3})|x([0-9A-Fa-f]+))"
_SPELLINGS = str.maketrans(
    {chr(code): f"\\{code:03o}" for code in range(32)} | {v: f"\\{k}" for k, v in _ESCAPES.items()}
)


@dataclass
class Entry:
    """One message. Offsets count characters of the catalogue's text."""

    line: int = 1
    source: str = ""
    plural: str = ""
    targets: dict[int, str] = field(default_factory=dict)  # by plural form
    flags: list[str] = field(default_factory=list)
    context: str | None = None
    start: int = -1  # with its comments
    targets_span: tuple[int, int] = (0, 0)

    @property
    def state(self) -> State:
        if not any(self.targets.values()):
            return State.UNTRANSLATED
        return State.UNCONFIRMED if "fuzzy" in self.flags else State.TRANSLATED


class Catalogue:
    def __init__(self, entries: list[Entry]) -> None:
        self.messages = [entry for entry in entries if entry.source]
        self.header = next((entry for entry in entries if not entry.source), None)
        text = self.header.targets.get(0, "") if self.header else ""
        self.metadata: dict[str, str] = dict(re.findall(r"(?m)^([^:\n]+):[ \t]*(.*)", text))
        stated = (self.metadata.get(key, "") for key in ("X-Source-Language", "Language"))
        self.languages = tuple(re.split("[.@]", each.strip())[0] for each in stated)
        self.plural_forms = plural_forms(self.metadata.get("Plural-Forms", ""))

    def by_number(self, entry: Entry) -> list[tuple[str, str]]:
        """An entry's source and target for one thing, and for several if it has a plural."""
        if not entry.plural:
            return [(entry.source, entry.targets.get(0, ""))]
        forms = {number: form for form, each in enumerate(self.plural_forms) for number in each}
        # In Arabic the first form is for none. In a language with one form, the plural wins.
        sources = {forms.get(1, 0): entry.source, forms.get(5, 1): entry.plural}
        return [(source, entry.targets.get(form, "")) for form, source in sources.items()]

    def units(self) -> Iterator[TranslationUnit]:
        for entry in self.messages:
            for texts in self.by_number(entry):
                yield TranslationUnit(entry.line, self.languages, texts, entry.state)


def read_po(path: Path, reading: Reading) -> Iterator[TranslationUnit]:
    return parse_po("\n".join(read_lines(path, reading)), str(path)).units()


def read_mo(path: Path, _: Reading) -> Iterator[TranslationUnit]:
    """A compiled catalogue has no lines, so its entries are numbered."""
    import polib

    try:
        with open_input(path) as stream:
            compiled = polib.mofile(stream.read())
    except Exception as error:  # polib has no error type of its own for a damaged file
        raise MtkitError(f"{path} is not a whole MO file ({error}). Compile it again.") from None
    entries = [
        Entry(number, each.msgid, each.msgid_plural, each.msgstr_plural or {0: each.msgstr})
        for number, each in enumerate([compiled.metadata_as_entry(), *compiled])
    ]
    return Catalogue(entries).units()


def parse_po(text: str, name: str) -> Catalogue:
    """Read the entries that are not obsolete."""
    charset = re.search(r'(?m)^"Content-Type:.{0,40}charset=(?!CHARSET)([\w.-]+)|\Z', text)
    entries, entry, last, line, position = [], Entry(), "#", 1, 0
    for match in _FIELD.finditer(text):
        comment, keyword = match["comment"] or "", match["keyword"]
        start = match.end() - len(match[0].lstrip())
        line, position = line + text.count("\n", position, start), start
        if match["fault"] or last not in _FOLLOWS[keyword or "#"]:
            raise MtkitError(f"{name}, line {line}: {_NOT_PO}")
        if comment.startswith("#~") or (entry.targets and keyword != "msgstr"):
            entry = Entry()
        if entry.start < 0 and not comment.startswith("#~"):
            entry.start = start
        if comment.startswith("#,"):
            entry.flags += re.findall(r"[^\s,]+", comment[2:])
        if (last := keyword or "#") == "#":
            continue
        try:
            value = _unquoted(match["strings"], charset and charset[1])
        except (UnicodeError, LookupError):
            raise MtkitError(
                f"{name}, line {line}: its escapes spell no text in the catalogue's encoding. "
                "Convert it: msgconv -t UTF-8"
            ) from None
        if keyword == "msgctxt":
            entry.context = value
        elif keyword == "msgid":
            entry.line, entry.source = line, value
            entries.append(entry)
        elif keyword == "msgid_plural":
            entry.plural = value
        elif keyword == "msgstr":
            entry.targets[int(match["form"] or 0)] = value
            entry.targets_span = entry.targets_span[0] or start, match.end()
    return Catalogue(entries)


def plural_forms(rule: str) -> list[list[int]]:
    """Some numbers that each form of a Plural-Forms rule is for; nothing if it is not valid."""
    if match := re.search(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)", rule):
        with suppress(ValueError, SyntaxError, ArithmeticError):
            form_of = gettext.c2py(match[2].strip())
            numbers = (*range(200), 10**6)  # French has a form for millions
            return [[n for n in numbers if form_of(n) == form] for form in range(int(match[1]))]
    return []


def spell_field(keyword: str, text: str) -> str:
    """Write a keyword and its string, broken after each line break as gettext does."""
    lines = re.findall(r".*\n|.+", text)
    lines = lines if len(lines) == 1 else ["", *lines]
    return f"{keyword} " + "\n".join(f'"{line.translate(_SPELLINGS)}"' for line in lines)


def _unquoted(strings: str, charset: str | None) -> str:
    def unescaped(match: re.Match[str]) -> str:
        if match["letter"]:
            return _ESCAPES.get(match["letter"], match[0])
        numbers = (int(x, 8) if x else int(y, 16) for x, y in re.findall(_BYTE, match[0]))
        return bytes(x % 256 for x in numbers).decode(charset or "utf-8")

    # The strings are joined last, so that an escape does not take the next string's digits.
    escape = rf"(?:{_BYTE})+|\\(?P<letter>.)"
    text = "".join(re.sub(escape, unescaped, string) for string in _STRING.findall(strings))
    return text.replace("\0", BAD_CHARACTER)
