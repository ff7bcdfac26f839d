"""gettext catalogues and templates. polib reads them, and only the new lines are written."""

import gettext
import re
from collections.abc import Callable
from typing import Any

import polib
from babel import localedata
from babel.messages.plurals import get_plural

from mtkit.formats.documents.base import MAX_PASSAGE, TextDocument
from mtkit.formats.documents.messages import Message, Syntax
from mtkit.text.languages import base_language

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_MSGSTR = rf"msgstr(?:\[\d+\])?[ \t]*{_STRING}(?:\s*{_STRING})*"
_TRANSLATION = re.compile(rf"^[ \t]*({_MSGSTR}(?:\s*{_MSGSTR})*)", re.MULTILINE)
_HEADER = re.compile(rf'^[ \t]*msgid[ \t]*""\s*({_MSGSTR})', re.MULTILINE)
_FLAGS = re.compile(r"^[ \t]*(?:(#,)|#\||msgctxt|msgid)", re.MULTILINE)  # or what follows them
_OPEN_STRING = re.compile(rf'^[ \t]*(?:msg[\w\[\]]+[ \t]*)?(?!{_STRING}[ \t]*$)"', re.MULTILINE)

_NUMBERED = {"c", "objc", "php", "perl", "awk", "javascript", "java-printf", "tcl", "gcc-internal"}
_DOUBLED = {
    **dict.fromkeys([*_NUMBERED, "python", "ruby", "lua", "boost", "elisp", "go"], "%"),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], "{}"),
    "java": "'",
}


class Po(TextDocument):
    ENCODING = r'(?m)^"Content-Type:[^\n]{0,40}charset=([\w.-]+)'

    def _read(self, text: str) -> None:
        catalogue = self._parse(text)
        forms = self._read_header(catalogue, text)
        for entry in catalogue:
            is_translated = entry.msgstr or any(entry.msgstr_plural.values())
            if not (is_translated or entry.obsolete or entry.msgid in ("", "translator-credits")):
                self._read_entry(entry, forms, text)

    def _parse(self, text: str) -> Any:
        longest = max(map(len, re.split(r"(?m)^(?:#~ )?msgid ", text)))
        self.limit(longest, MAX_PASSAGE, "characters in an entry")
        remedy = "this is not valid PO. `msgfmt -c` tells what to correct."
        if fault := _OPEN_STRING.search(text):  # polib lets it pass
            raise self.error(self.template.line(fault.start()), remedy)
        # polib does not know the octal escapes of terminals, and ends lines at too much.
        text = re.sub(r"\\\\|\\(00[1-7]|033)", lambda x: chr(int(x[1], 8)) if x[1] else x[0], text)
        text = re.sub("[\v\f\x1c-\x1e\x85\u2028\u2029]", " ", text)
        try:
            return polib.pofile(text + "\n")  # or it could be a file's name, which polib would open
        except OSError as error:
            line = re.search(r"line (\d+)", str(error))
            raise self.error(line and int(line[1]), remedy) from None

    def _read_header(self, catalogue: Any, text: str) -> list[list[int]]:
        """Give the numbers that each plural form is for."""
        header, old = _HEADER.search(text), catalogue.metadata
        line = self.template.line(header.start(1)) if header else 1
        self.check_target(old.get("Language", ""), line)
        new = old | {
            "Language": old.get("Language") or self.target.replace("-", "_"),
            "Content-Type": old.get("Content-Type", "text/plain; charset=UTF-8"),
        }
        counts = {len(x.msgstr_plural) for x in catalogue if any(x.msgstr_plural.values())}
        is_own = counts or old.get("Language")  # a template may have the source's rule
        if not (is_own and _forms(old.get("Plural-Forms", ""))):
            codes = filter(localedata.exists, (new["Language"], base_language(self.target), "en"))
            # Existing translations may have been made for gettext's default, English's rule.
            rule = max(map(get_plural, codes), key=lambda rule: rule.num_plurals in counts)
            new["Plural-Forms"] = str(rule)
        if new != old:
            field = _field("msgstr", "".join(f"{key}: {value}\n" for key, value in new.items()))
            if header:
                self.template.replace(*header.span(1), field)
            else:
                self.template.replace(0, 0, f'msgid ""\n{field}\n\n')
        return _forms(new["Plural-Forms"])

    def _read_entry(self, entry: Any, forms: list[list[int]], text: str) -> None:
        start = self.template.line_starts[max(entry.linenum, 1) - 1]
        flags, old = _FLAGS.search(text, start), _TRANSLATION.search(text, start)
        if not (flags and old):
            raise self.error(entry.linenum, "an entry has no msgstr. Copy the file again.")
        line = self.template.line(old.start())
        formats = {flag.removesuffix("-format") for flag in entry.flags}
        doubled = "".join(sorted({_DOUBLED.get(name, "") for name in formats}))
        syntax = Syntax(doubled, is_numbered=bool(formats & _NUMBERED))
        fields: dict[str, Callable[[], str]] = {}
        for index, numbers in enumerate(forms if entry.msgid_plural else []):
            source = entry.msgid if _is_singular(entry, numbers) else entry.msgid_plural
            count = min(filter(None, numbers), default=0)
            fields[f"msgstr[{index}]"] = Message(self, source, line, syntax, count).write
        fields = fields or {"msgstr": Message(self, entry.msgid, line, syntax).write}

        def write() -> str:
            return "\n".join(_field(x, _with_ends(entry.msgid, fields[x]())) for x in fields)

        if not entry.fuzzy:
            place = flags.end() if flags[1] else flags.start()
            self.template.replace(place, place, " fuzzy," if flags[1] else "#, fuzzy\n")
        self.template.replace(*old.span(1), write)


def _forms(rule: str) -> list[list[int]]:
    """Empty if the rule is not valid."""
    if not (found := re.search(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)", rule)):
        return []
    try:
        plural = gettext.c2py(found[2].strip())
        numbers = (*range(200), 10**6)  # French has a form for millions
        return [[n for n in numbers if plural(n) == form] for form in range(int(found[1]))]
    except (ValueError, SyntaxError, ZeroDivisionError):
        return []


def _is_singular(entry: Any, numbers: list[int]) -> bool:
    """Russian's first form is also for 21, so it cannot come from "One file"."""
    one, many = (len(re.findall("[%{]", x)) for x in (entry.msgid, entry.msgid_plural))
    return 1 in numbers and (max(numbers) == 1 or (2 not in numbers and one == many))


def _with_ends(source: str, text: str) -> str:
    """msgfmt wants a line break at either end only where the source has one."""
    text = text if source.startswith("\n") else text.lstrip("\n")
    return text if source.endswith("\n") else text.rstrip("\n")


def _field(name: str, text: str) -> str:
    lines = re.findall(r".*\n|.+", text)
    lines = lines if len(lines) == 1 else ["", *lines]
    return f"{name} " + "\n".join(f'"{polib.escape(line)}"' for line in lines)
