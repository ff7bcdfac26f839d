"""gettext's catalogues and templates as documents. Only the new lines are written."""

import re

from babel import localedata
from babel.messages.plurals import get_plural

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.messages import Message, Syntax
from mtkit.formats.po import Catalogue, Entry, parse_po, plural_forms, spell_field
from mtkit.formats.units import State, is_original
from mtkit.text.languages import base_language

_NUMBERED = {"c", "objc", "php", "perl", "awk", "javascript", "java-printf", "tcl", "gcc-internal"}
_DOUBLED = {
    **dict.fromkeys([*_NUMBERED, "python", "ruby", "lua", "boost", "elisp", "go"], "%"),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], "{}"),
    "java": "'",
}


class Po(TextDocument):
    ENCODING = r'(?m)^"Content-Type:[^\n]{0,40}charset=([\w.-]+)'

    def _read(self, text: str) -> None:
        catalogue = parse_po(text, self.name)
        where = f"{self.name}, line {catalogue.header.line if catalogue.header else 1}"
        from_targets = is_original(catalogue.languages, self.languages, where)
        forms = self._update_header(catalogue, from_targets)
        for entry in catalogue.messages:
            if entry.source == "translator-credits":
                continue
            if from_targets:
                texts = [target or source for source, target in catalogue.by_number(entry)]
                self._fill(entry, texts[0], texts[-1], forms)
            elif entry.state is State.UNTRANSLATED:
                self._fill(entry, entry.source, entry.plural, forms)

    def _update_header(self, catalogue: Catalogue, from_targets: bool) -> list[list[int]]:
        """State the target's language and plural rule, and return the numbers of each form."""
        old = catalogue.metadata
        language = "" if from_targets else old.get("Language")
        new = old | {
            "Language": language or self.target.replace("-", "_"),
            "Content-Type": old.get("Content-Type", "text/plain; charset=UTF-8"),
        }
        counts = {
            len(entry.targets)
            for entry in catalogue.messages
            if entry.plural and entry.state is not State.UNTRANSLATED and not from_targets
        }
        if not ((counts or language) and catalogue.plural_forms):  # a template has the source's
            codes = filter(localedata.exists, (new["Language"], base_language(self.target), "en"))
            # Existing translations may have been made for gettext's default, English's rule.
            rule = max(map(get_plural, codes), key=lambda rule: rule.num_plurals in counts)
            new["Plural-Forms"] = str(rule)
        header = spell_field("msgstr", "".join(f"{key}: {value}\n" for key, value in new.items()))
        if not catalogue.header:
            self.template.replace(0, 0, f'msgid ""\n{header}\n\n')
        elif new != old:
            self.template.replace(*catalogue.header.targets_span, header)
        return plural_forms(new["Plural-Forms"])

    def _fill(self, entry: Entry, singular: str, plural: str, forms: list[list[int]]) -> None:
        formats = {flag.removesuffix("-format") for flag in entry.flags}
        doubled = "".join(sorted({_DOUBLED.get(name, "") for name in formats}))
        syntax = Syntax(doubled, is_numbered=bool(formats & _NUMBERED))
        messages = {}
        for form, numbers in enumerate(forms if entry.plural else []):
            source = singular if _takes_singular(numbers, singular, plural) else plural
            count = min(filter(None, numbers), default=0)
            messages[f"msgstr[{form}]"] = Message(self, source, entry.line, syntax, count)
        messages = messages or {"msgstr": Message(self, singular, entry.line, syntax)}

        def write() -> str:
            texts = (_with_ends_of(entry.source, each.write()) for each in messages.values())
            return "\n".join(map(spell_field, messages, texts))

        offset = entry.flags_offset
        if not self.template.text.startswith("#,", offset):
            self.template.replace(offset, offset, "#, fuzzy\n")
        elif "fuzzy" not in entry.flags:
            self.template.replace(offset, offset + len("#,"), "#, fuzzy,")
        self.template.replace(*entry.targets_span, write)


def _takes_singular(numbers: list[int], singular: str, plural: str) -> bool:
    """Russian's first form is also for 21, so it cannot come from "One file"."""
    one, many = (len(re.findall("[%{]", source)) for source in (singular, plural))
    return 1 in numbers and (max(numbers) == 1 or (2 not in numbers and one == many))


def _with_ends_of(source: str, text: str) -> str:
    """msgfmt wants a line break at either end only where the source has one."""
    text = text if source.startswith("\n") else text.lstrip("\n")
    return text if source.endswith("\n") else text.rstrip("\n")
